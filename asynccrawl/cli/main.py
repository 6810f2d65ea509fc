"""Arguments in, exit code out."""

import gc
import importlib
import io
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from types import ModuleType

from .. import FetchError, __version__, redacted
from . import exits
from .screen import Screen
from .values import HelpShown, UsageError, nearest

# Each is a function of that name in its module, which is imported only when it is asked for.
_COMMANDS = {
    "crawl": ("crawl", "crawl a site, and extract items from its pages"),
    "run": ("crawl", "run a TOML job file, or a Python file that defines a spider"),
    "fetch": ("trying", "extract from one page"),
    "shell": ("trying", "try selectors on a page, at a prompt"),
    "status": ("admin", "show how far a crawl has got"),
    "add": ("admin", "add seeds to a crawl"),
    "failures": ("admin", "list the requests that were given up"),
    "retry": ("admin", "queue failures again"),
    "dashboard": ("admin", "watch and steer a crawl in a browser"),
    "demo": ("demo", "crawl a small bundled site, with no network"),
}

_HELP = """\
usage: asynccrawl COMMAND [options]

A fast web crawler that never loses a page.

commands:
{commands}

examples:
  asynccrawl demo
  asynccrawl crawl https://example.org/ -o pages.csv
  asynccrawl crawl https://shop.example/ --each .product -f name=h2 -f price=.price

'asynccrawl COMMAND --help' has each command's options, and more examples.

exit codes:
  0 success       1 some pages failed    2 wrong usage    3 nothing was crawled
  4 broke off     130 stopped by a signal
"""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            # It was closed by whoever started us, as `>&-` does.
            setattr(sys, name, io.TextIOWrapper(io.FileIO(os.devnull, "w")))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _dispatch(words, _import_for_good if argv is None else importlib.import_module)
        sys.stdout.flush()
    except HelpShown:
        code = exits.OK
    except KeyboardInterrupt:
        code = exits.INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wanted.
        code = exits.OK
    except Exception as error:
        code = _explain(error, words)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Python would try again as it exits, complain, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return code


def _import_for_good(name: str) -> ModuleType:
    """For a process that is ours. Collecting among the libraries, as they load and as it ends, is time lost."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _dispatch(words: list[str], load: Callable[[str], ModuleType]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    command = words[0] if words else None
    if command in (None, "-h", "--help"):
        listed = "\n".join(f"  {name:<11}{about}" for name, (_, about) in _COMMANDS.items())
        print(_HELP.format(commands=listed), end="", file=sys.stdout if command else sys.stderr)
        return exits.OK if command else exits.WRONG_USAGE
    if command in ("-V", "--version"):
        print(f"asynccrawl {__version__}")
        return exits.OK
    if command not in _COMMANDS:
        guess = nearest(words[0], list(_COMMANDS))
        if "://" in words[0] or words[0].endswith((".toml", ".py")):
            guess = f"{'crawl' if '://' in words[0] else 'run'} {words[0]}"
        hint = f"Did you mean 'asynccrawl {guess}'?" if guess else "See 'asynccrawl --help'"
        raise UsageError(f"There is no command {words[0]!r}. {hint}")
    module = load(f"{__package__}.{_COMMANDS[command][0]}")
    return int(getattr(module, command)(words[1:]))


def _explain(error: Exception, words: list[str]) -> int:
    from .. import StateError
    from .running import BrokeOff
    from .wording import as_options

    screen, verbose = Screen(), bool({"-v", "--verbose"} & set(words))
    if verbose:
        screen.say((redacted("".join(traceback.format_exception(error))), "dim"))
    cause = error.__cause__ if isinstance(error, BrokeOff) and error.__cause__ else error
    expected = isinstance(cause, UsageError | ValueError | OSError | ImportError | StateError | FetchError)
    if isinstance(cause, OSError) and cause.strerror:
        message = f"{cause.filename}: {cause.strerror}" if cause.filename else cause.strerror
    elif expected:
        message = str(cause)
    else:
        message = f"{type(cause).__name__}: {cause}{' (--verbose shows where)' * (not verbose)}"
    message = "\n".join([message, *getattr(cause, "__notes__", ()), *(error.args if cause is not error else ())])
    wrote_python = words[:1] == ["run"] and any(word.partition(":")[0].endswith(".py") for word in words)
    screen.error(redacted(message if wrote_python or isinstance(error, UsageError) else as_options(message)))
    if isinstance(error, FetchError):
        return exits.NOTHING_CRAWLED
    return exits.WRONG_USAGE if expected and cause is error else exits.BROKE_OFF
