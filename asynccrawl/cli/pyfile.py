"""Finding the spider that a Python file defines."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

import cloudpickle

from .. import Spider
from .values import UsageError

_GUARD = 'Keep it in a variable, as in spider = Spider(...), and call run_sync() only under if __name__ == "__main__"'


def spider_in(file: str, name: str | None) -> Spider:
    found = {key: value for key, value in vars(_load(file)).items() if isinstance(value, Spider)}
    if not found:
        raise UsageError(f"{file} defines no Spider at its top level. {_GUARD}")
    if name is None:
        if "spider" not in found and len(set(found.values())) > 1:
            raise UsageError(f"{file} defines {', '.join(found)}. Choose one, as in {file}:{next(iter(found))}")
        name = "spider" if "spider" in found else next(iter(found))
    if name not in found:
        raise UsageError(f"{file} has no Spider named {name!r}. It defines {', '.join(found)}")
    if found[name].status != "new":
        raise UsageError(f"{file} has already run its spider, as it was being read. {_GUARD}")
    return found[name]


def _load(file: str) -> ModuleType:
    """As `python FILE` would, but under another name, so that its `__main__` block stays out of it."""
    source = Path(file).read_bytes()
    module = sys.modules["__spider__"] = ModuleType("__spider__")
    module.__file__ = file
    # A worker process is sent the file's functions, as it is a script's, and does not run the file again.
    cloudpickle.register_pickle_by_value(module)
    sys.path.insert(0, str(Path(file).resolve().parent))
    sys.argv = [file]
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as error:
        places = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        if isinstance(error, SyntaxError) and not places:
            raise UsageError(f"{file}, line {error.lineno}: SyntaxError: {error.msg}") from error
        line = f", line {places[-1]}" if places else ""
        raise UsageError(f"{file}{line}: {type(error).__name__}: {error}") from error
    return module
