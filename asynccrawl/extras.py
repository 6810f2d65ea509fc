"""Optional dependencies, imported on use."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This feature needs the '{extra}' extra, and {module} could not be imported ({error}). "
            f"In asynccrawl's folder, run: pip install '.[{extra}]'"
        ) from error
