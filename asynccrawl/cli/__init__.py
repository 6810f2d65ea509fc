"""The `asynccrawl` command. It uses the public API only."""

from .main import main

__all__ = ["main"]
