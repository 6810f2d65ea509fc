"""robots.txt, by RFC 9309."""

import codecs
import re
from time import monotonic
from weakref import WeakValueDictionary

REFRESH_AFTER = 86400.0
PARSED_BYTES = 512 * 2**10

_KEPT_BYTES = 64 * 2**20
_BYTES_FOR_ORIGIN = 256
_COMPATIBLE = re.compile(r"compatible;\s*([A-Za-z_-]+)")
_TOKEN = re.compile(r"[A-Za-z_-]*")
_AGENT_LINE = re.compile(r"^[ \t]*user[ -]?agent[ \t]*:[ \t]*(\*(?![^\s#])|[A-Za-z_-]*).*", re.I | re.M)
_HIGH_BYTE = re.compile("[\x80-\xff]|%([89A-Fa-f][0-9A-Fa-f])")


def product_token(user_agent: str) -> str:
    """The name that a robots.txt would know this user agent by. One that poses as a browser is still asynccrawl."""
    match = _COMPATIBLE.search(user_agent) or _TOKEN.match(user_agent)
    token = match[match.lastindex or 0].lower() if match else ""
    return "asynccrawl" if token in ("", "mozilla", "msie") else token


def _plain(text: str) -> str:
    """Spells each byte outside ASCII as `~XX`. Protego would read them as UTF-8, and take all others for the same."""
    return _HIGH_BYTE.sub(lambda byte: f"~{int(byte[1], 16) if byte[1] else ord(byte[0]):02X}", text)


class Rules:
    """What one robots.txt says to one crawler."""

    def __init__(self, body: bytes, token: str) -> None:
        self._token = token
        self._parsed = None
        self.size = len(body)
        self.delay = 0.0
        if body:
            from protego import Protego

            text = _plain(body.lstrip(codecs.BOM_UTF8).decode("latin-1")).replace("\r", "\n")
            self._parsed = Protego.parse(_AGENT_LINE.sub(self._exact_agent, text))
            self.delay = self._parsed.crawl_delay(token) or 0.0

    def _exact_agent(self, line: re.Match[str]) -> str:
        """Protego lets a group for `async` apply to `asynccrawl`, and not one for `asynccrawl/1.0`, unlike the RFC."""
        agent = line[1].lower()
        return f"user-agent: {agent if agent in ('*', self._token) else '0'}"

    def allows(self, url: str) -> bool:
        return self._parsed is None or self._parsed.can_fetch(_plain(url) if "%" in url else url, self._token)


class RobotsFiles:
    """Each origin's file, as text: many origins share one, and it is far smaller than its parsed form."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[bytes, float]] = {}
        self._size = 0
        self._in_use = WeakValueDictionary[tuple[bytes, str], Rules]()

    def get(self, origin: str, token: str) -> tuple[Rules, float] | None:
        """The rules, and when they expire."""
        kept = self._files.get(origin)
        if kept is None:
            return None
        body, expires = kept
        rules = self._in_use.get((body, token))
        if rules is None:
            rules = self._in_use[body, token] = Rules(body, token)
        return rules, expires

    def put(self, origin: str, body: bytes) -> None:
        if len(body) > PARSED_BYTES:
            body = body[:PARSED_BYTES].replace(b"\r", b"\n").rpartition(b"\n")[0]
        self._forget(origin)
        self._files[origin] = (body, monotonic() + REFRESH_AFTER)
        self._size += len(body) + _BYTES_FOR_ORIGIN
        if self._size > _KEPT_BYTES:
            for oldest in list(self._files)[: len(self._files) // 4 + 1]:
                self._forget(oldest)

    def extend(self, origin: str, seconds: float) -> None:
        self._files[origin] = (self._files[origin][0], monotonic() + seconds)

    def _forget(self, origin: str) -> None:
        if kept := self._files.pop(origin, None):
            self._size -= len(kept[0]) + _BYTES_FOR_ORIGIN
