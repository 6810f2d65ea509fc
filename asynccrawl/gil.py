"""Telling a free-threaded Python from the usual one."""

import sys


def has_gil() -> bool:
    """Importing an extension may switch it back on."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())
