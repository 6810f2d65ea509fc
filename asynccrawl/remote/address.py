"""The URL that names a database, an index or a broker."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import unquote

# People paste passwords as they are, so all up to the last "@" before the options belongs to the login.
_URL = re.compile(
    r"(?P<scheme>[\w+]+)://(?:(?P<login>(?:(?!/[^/@]*\?\w+=).)*)@)?"
    r"(?P<host>\[[\da-fA-F:.]+\]|[\w.%-]*)(?::(?P<port>\d{1,5}))?(?:/(?P<path>[^?]*))?(?:\?(?P<query>.*))?"
)


@dataclass
class Address:
    scheme: str
    host: str
    port: int | None
    path: str
    user: str | None = field(repr=False)
    password: str | None = field(repr=False)
    options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        if not isinstance(url, str):
            raise TypeError(f"A server's URL must be a string, not {type(url).__name__}")
        match = _URL.fullmatch(url.strip())
        if match is None or int(match["port"] or 0) > 65535:
            # Nothing of it is shown, since there is no telling which part is the password.
            raise ValueError("A server's URL must have the form scheme://user:password@host:port/name?option=value")
        user, colon, password = (match["login"] or "").partition(":")
        return cls(
            match["scheme"].lower(),
            unquote(match["host"]),
            int(match["port"]) if match["port"] else None,
            unquote(match["path"] or ""),
            unquote(user) or None,
            unquote(password) if colon else None,
            parse_options(match["query"] or ""),
        )

    def authority(self, default_port: int) -> str:
        return f"{self.host or 'localhost'}:{self.port or default_port}"


def parse_options(query: str) -> dict[str, str]:
    """A plus sign stays one, as it must in an API key."""
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, _, value = map(unquote, pair.partition("="))
        options[name] = f"{options[name]},{value}" if name == "key" and name in options else value
    return options


def take_option(options: dict[str, str], name: str, argument: str | None) -> str | None:
    if name in options and argument is not None:
        raise ValueError(f"{name} is given both in the URL and as an argument")
    return options.pop(name, argument)


def refuse_others(options: Collection[str], known: Collection[str], server: str) -> None:
    for name in options:
        if name not in known:
            raise ValueError(f"{server} has no option {name!r}. It takes {', '.join(known) or 'none'}")
