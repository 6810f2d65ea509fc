"""Reading a TOML job file."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .. import Site
from .settings import SETTINGS, Setting, Values, explained
from .values import UsageError, nearest
from .wording import as_options

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")
_BEFORE_PASSWORD, _AFTER_PASSWORD = re.compile(r"://[^/@\s]*$"), re.compile(r"[^/\s]*@")

# A key may also be spelt as its option is.
_SPELT = {one.option.lstrip("-").replace("-", "_").lower(): one for one in SETTINGS.values()}
_NEGATED = {key: one for key, one in _SPELT.items() if one.default is True and not one.metavar}
_KEYS = {key: one for key, one in _SPELT.items() if key not in _NEGATED} | SETTINGS
_SITE_KEYS = {key: one for key, one in _KEYS.items() if one.owner is Site}
_SITE_KEYS["concurrency"] = SETTINGS["host_concurrency"]
# Unlike `name` or `state`, these are not what anyone calls a field.
_NEVER_NAMES = {"output", "each", "follow", "deny", "only", "within", "every", "seeds", "proxies", "proxy", "executor"}
# Of settings that take text, values that no field, header or cookie of the same name is likely to have.
_TELLING = {"state": r".*\.(?:db|sqlite3?)|rediss?://.*", "role": "master|worker", "scope": "host|domain|all"}
_SELECTORS = ("fields", "each", "within", "wait_for")
_TWO_FILES = r"(?i)\.(?:csv|tsv|txt|jsonl?|parquet|gz)\s*[,;]"
_SEVERAL = {"allowed_domains": "[,;]", "output": _TWO_FILES, "seeds": _TWO_FILES}


def read_job(file: str, only: tuple[str, ...] = (), role: str | None = None) -> Values:
    """The job's settings, or `only` these, with those of each `[sites."host"]` under "sites"."""
    table = _load(file)
    if only:
        table = {key: value for key, value in table.items() if key in only}
    elif (
        role or _read_table(file, {key: table[key] for key in table.keys() & {"role"}}, _KEYS, "").get("role")
    ) == "worker":
        # These are the master's, so a worker's machine needs neither their files nor their passwords.
        table = {key: value for key, value in table.items() if key not in ("output", "seeds")}
    sites = table.pop("sites", {})
    if table.get("follow") is False:
        table["no_follow"] = not table.pop("follow")
    elif table.get("follow") is True:
        table["follow"] = "."
    job = _read_table(file, table, _KEYS, "")
    if not isinstance(sites, dict) or not all(isinstance(site, dict) for site in sites.values()):
        raise UsageError(f'{file}: sites must hold a table for each host, such as [sites."example.org"]')
    for host, site in sites.items():
        if any(isinstance(value, dict) and key not in _SITE_KEYS for key, value in site.items()) and "." not in host:
            raise UsageError(f'{file}: a host needs quotes, as in [sites."example.org"]')
        job.setdefault("sites", {})[host] = _read_table(file, site, _SITE_KEYS, f'sites."{host}".')
    return job


def _load(file: str) -> dict[str, Any]:
    try:
        text = Path(file).read_text("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8, which TOML must be. Save it again as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: {error}{_syntax_hint(text, str(error))}") from None


def _syntax_hint(text: str, error: str) -> str:
    """The line itself is not shown, since it may hold a secret."""
    place = re.search(r"line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    if line.lstrip().startswith("```"):
        return ". Remove the ``` lines, which are Markdown"
    if "\0" in text:
        return ". The file is not UTF-8; save it again as UTF-8"
    if re.search("[“”‘’]", line):
        return ". Use straight quotes in place of curly ones"
    if re.search("[\xa0\u200b\u3000\ufeff]", line):
        return ". That line has an invisible character, such as a non-breaking space; type it again"
    if "\\" in line:
        return ". Put a pattern or path that has backslashes in 'single quotes'"
    if "Invalid value" in error:
        return ". Text goes in quotes, and true and false are in lower case"
    return ""


def _read_table(file: str, table: dict[str, Any], known: Mapping[str, Setting], prefix: str) -> Values:
    job: Values = {}
    for spelt, given in table.items():
        key, label = spelt.replace("-", "_"), f"{file}: {prefix}{spelt}"
        if key in _NEGATED and isinstance(given, bool):
            key, given = _NEGATED[key].key, not given
        if key not in known:
            guess = nearest(key.lower(), [*known, "sites"])
            hint = f"Did you mean {guess!r}?" if guess else "The keys are the options of 'asynccrawl crawl --help'"
            if prefix and key in _KEYS:
                hint = "It holds for the whole crawl, so move it above the first [table]"
            raise UsageError(f"{file}: there is no key {prefix + spelt!r}. {hint}")
        setting, secrets = known[key], dict[str, str]()
        if setting.key in job:
            raise UsageError(f"{label} repeats the setting {setting.key!r}")
        try:
            _refuse_strays(setting, given)
            given = _expanded(given, secrets)
            for one in given if isinstance(given, list) else [given]:
                _refuse_misread(setting, one)
            job[setting.key] = setting.value(_beside(Path(file).parent, given) if setting.path else given)
        except ValueError as error:
            message = as_options(explained("", error))
            for name, secret in secrets.items():
                message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", f"${{{name}}}", message)
            raise UsageError(label + message) from None
    return job


def _refuse_strays(setting: Setting, given: Any) -> None:
    """A setting written below `[fields]` or `[headers]` belongs to that table, and would be silently misread."""
    if setting.shape != "table" or not isinstance(given, dict):
        return
    for name, value in given.items():
        key = name.replace("-", "_")
        if key in _KEYS.keys() | _NEGATED.keys() and _looks_like_setting(name, key, value):
            pair = f"{name}: ..." if setting.key == "headers" else f"{name}=..."
            raise ValueError(
                f"has {name!r}, which looks like a setting. Move it above [{setting.key}], "
                f'or, if it belongs there, write {setting.key} = ["{pair}"]'
            )


def _looks_like_setting(name: str, key: str, value: Any) -> bool:
    if key in _NEVER_NAMES or "_" in name or not isinstance(value, str | dict):
        return True
    if key not in _KEYS or not isinstance(value, str):
        return False
    if key in _TELLING:
        return re.fullmatch(_TELLING[key], value) is not None
    # A time, a number or a login is telling too. `a::text` only looks like a login.
    try:
        return "::" not in value and not isinstance(_KEYS[key].value(value), str | list | dict)
    except ValueError:
        return False


def _refuse_misread(setting: Setting, given: Any) -> None:
    """Values that the setting would take, and that mean something else to whoever wrote them."""
    if isinstance(given, float) and isinstance(setting.value(given), str | list):
        raise ValueError("is text, so put it in quotes")
    if not isinstance(given, str):
        return
    as_list = 'give several as a list, such as ["one", "two"]'
    if "\n" in given and setting.key not in _SELECTORS and not given.startswith("(?x"):
        advice = f", and {as_list}" if setting.shape != "one" else ""
        raise ValueError(f"has a line break. Put a pattern or path that has backslashes in 'single quotes'{advice}")
    if setting.key in _SEVERAL and re.search(_SEVERAL[setting.key], given):
        raise ValueError(f"has more than one value in a pair of quotes; {as_list}")
    if setting.key == "follow" and given.lower() in ("true", "false", "yes", "no", "none"):
        raise ValueError(f"would look for {given!r} in URLs. Write true or false without quotes, or else '({given})'")
    if setting.path and (variable := re.match(r"\$(\w+)[/\\]|%(\w+)%", given)):
        raise ValueError(f"starts with a variable, which is written ${{{variable[1] or variable[2]}}}")


def _expanded(given: Any, secrets: dict[str, str]) -> Any:
    if isinstance(given, list):
        return [_expanded(one, secrets) for one in given]
    if isinstance(given, dict):
        return {name: _expanded(one, secrets) for name, one in given.items()}
    if not isinstance(given, str):
        return given
    if re.search("[\b\t\f\r]", given):
        raise ValueError("has a control character. Put a pattern or path that has backslashes in 'single quotes'")

    def variable(found: re.Match[str]) -> str:
        escaped, name, fallback = found.groups()
        if escaped:
            return found[0][1:]
        if not (value := os.environ.get(name)):
            if fallback is None:
                raise ValueError(f"needs the environment variable {name}, which is not set")
            return str(fallback)
        if _BEFORE_PASSWORD.search(given[: found.start()]) and _AFTER_PASSWORD.match(given[found.end() :]):
            value = quote(value, safe="")
        secrets[name] = value
        return value

    # A text in triple quotes, or a variable that was read from a file, ends in a line break.
    return _VARIABLE.sub(variable, given).strip("\n")


def _beside(folder: Path, given: Any) -> Any:
    """So that a job does the same from any working directory, as under cron."""
    if isinstance(given, list):
        return [_beside(folder, one) for one in given]
    given = given.strip() if isinstance(given, str) else given
    if not isinstance(given, str) or given in ("", "-") or "://" in given or folder == Path():
        return given
    return os.path.join(folder, os.path.expanduser(given))
