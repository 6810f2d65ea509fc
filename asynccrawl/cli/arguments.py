"""Reading the command line."""

import argparse
import shutil
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from .settings import GROUPS, SETTINGS, Setting, Values, explained
from .values import HelpShown, UsageError, nearest
from .wording import as_options


class _Layout(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=30, width=min(shutil.get_terminal_size().columns - 2, 110))

    def _format_action_invocation(self, action: argparse.Action) -> str:
        if action.option_strings and action.nargs != 0:
            return f"{', '.join(action.option_strings)} {action.metavar}"
        return super()._format_action_invocation(action)


class Parser(argparse.ArgumentParser):
    """For one command. `read` gives only what was typed, so that a job file or the library supplies the rest."""

    def __init__(self, command: str, usage: str, about: str) -> None:
        super().__init__(
            f"asynccrawl {command}",
            f"asynccrawl {command} {usage}",
            about,
            formatter_class=_Layout,
            argument_default=argparse.SUPPRESS,
            add_help=False,
            # An abbreviation in a script would break when an option is added.
            allow_abbrev=False,
        )
        self.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)
        self._settings: dict[str, Setting] = {}

    def positional(self, key: str, metavar: str, nargs: str | None = None) -> None:
        self.add_argument(key, metavar=metavar, nargs=nargs, help=argparse.SUPPRESS)
        if key in SETTINGS and nargs:
            self._settings[key] = SETTINGS[key]

    def groups(self, titles: Iterable[str], *, without: Sequence[str] = (), listed: bool = True) -> None:
        for title in titles:
            self.group(title, [setting for setting in GROUPS[title] if setting.key not in without], listed=listed)

    def group(self, title: str, settings: Iterable[Setting], *, listed: bool = True) -> None:
        group = self.add_argument_group(title)
        for setting in settings:
            how: dict[str, Any] = {"action": "store_const", "const": not setting.default}
            if setting.metavar:
                how = {"action": "store" if setting.shape == "one" else "append", "metavar": setting.metavar}
            about = _help(setting) if listed else argparse.SUPPRESS
            group.add_argument(*setting.options, dest=setting.key, help=about, **how)
            self._settings[setting.key] = setting

    def read(self, argv: Sequence[str]) -> Values:
        found, unknown = self.parse_known_intermixed_args(argv)
        if unknown:
            self._refuse(unknown)
        given = vars(found)
        for key in given.keys() & self._settings.keys():
            try:
                given[key] = self._settings[key].value(given[key])
            except ValueError as error:
                label = self._settings[key].option
                raise UsageError(as_options(explained(label, error)) if label.startswith("-") else str(error)) from None
        return given

    def _refuse(self, unknown: list[str]) -> NoReturn:
        options = [word.partition("=")[0] for word in unknown if word.startswith("-")]
        if not options:
            self.error(f"{unknown[0]!r} was not expected. Put quotes around a value that has spaces")
        guess = nearest(options[0], [option for option in self._option_string_actions if option.startswith("--")])
        if guess:
            raise UsageError(f"There is no option {options[0]}. Did you mean {guess}?")
        self.error(f"There is no option {options[0]}")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'")


def _help(setting: Setting) -> str:
    text, default = setting.help, setting.default
    if setting.metavar and type(default) in (int, float) and default:
        shown = f"{default / 2**20:g}MiB" if setting.metavar == "SIZE" else f"{default:g}"
        text += f" (default: {shown}{'s' * (setting.metavar == 'TIME')})"
    return text if setting.shape == "one" else f"{text}; repeatable"
