"""Numbers, times and the library's messages, in the command line's words."""

import re
from functools import cache

from .. import Request
from .settings import SETTINGS, Setting

_PHRASES = {
    "make a new Spider with ": "pass ",
    "name the host in sites=": "name the host in a job file's [sites]",
    "sites={host: Site(...)}": 'a job file\'s [sites."host"]',
    "site= has auth, cookies or a login": "The crawl has --auth or --cookie",
    "Site(verify=...)": "--ca-file and --no-verify",
    "Give it to the spider as ": "Give it to the crawl as ",
    "overwrite and append": "--overwrite and --append",
    "pipelines names": "--output names",
    "use convert=, or regex=": "use a job file's regex key",
    "with format=": "with a job file's format key",
    "with decimal='.' or decimal=','": "with a job file's decimal key",
}
# Only at the start of a word, so that a URL's `?state=` or a file's name stays as it is.
_ARGUMENT = re.compile(
    r"(?<![^\s(])(?:(?:Site|Spider)\((?P<called>\w+)=(?P<passed>[^()]*)\)"
    r"|(?P<name>\w+)=(?P<value>True|False|\.\.\.|'[^']*'|\"[^\"]*\"|[\d.]*\d)?(?=$|[\s.,;:)])"
    r"|(?P<bare>[a-z]+_[a-z_]+)(?=$|[\s,;)]|\.(?!\w)))"
    r"|^(?P<first>state|role|name|encoding)(?= (?:must|needs|is) )"
)


@cache
def _by_argument() -> dict[str, Setting]:
    owned = [setting for setting in SETTINGS.values() if setting.owner and setting.owner is not Request]
    others = {"every": "every", "column": "seeds_column", "encoding": "seeds_encoding"}
    # An output has a `verify` too, which --no-verify does not reach.
    return {one.name: one for one in reversed(owned) if one.name != "verify"} | {
        name: SETTINGS[key] for name, key in others.items()
    }


def as_options(message: str) -> str:
    """`overwrite=True` becomes `--overwrite`, and `Site(robots=False)` becomes `--no-robots`."""

    def option(found: re.Match[str]) -> str:
        setting = _by_argument().get(found["called"] or found["name"] or found["bare"] or found["first"])
        if setting is None:
            return found[0]
        value = found["passed"] or found["value"]
        return setting.option if value in (None, "True", "False", "...") else f"{setting.option} {value}"

    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _ARGUMENT.sub(option, message)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{round(seconds, 2 if seconds < 1 else 1):g} s"
    rounded = round(seconds)
    for large, unit, small, part in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if rounded >= large:
            rest = rounded % large // small
            return f"{rounded // large} {unit}" + (f" {rest} {part}" if rest else "")
    return f"{rounded} s"


def rate(each_second: float, unit: str = "") -> str:
    return f"{each_second:,.{0 if each_second >= 10 else 1}f}{unit}/s"


def volume(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 10 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def shortened(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 3] + "..."
