"""Making text fit for logs, reports and `repr`."""

import re

_NO_PORT = r"(?![0-9]+(?:[/?#\s'\",)]|$))"
_USERINFO = re.compile(
    rf"(?<=://)[\w.%~+-]+@[\w.-]+:{_NO_PORT}\S*@"  # the user is an e-mail address
    r"|(?<=://)[^/\s?#]*@"
    # As people mistype them: with a "/", "?" or "#" left in the password, and with no scheme.
    rf"|(?<=://)(?::|[\w.%~-]+:{_NO_PORT})\S*@"
    r"|^[\w.%~-]+:(?!//)\S+@"
)
_SECRET_NAME = (
    r"(?:[\w.\[%-]{0,40}?(?:"
    r"token(?:_hint)?|secret|passw(?:or)?d(?:\d|_confirm\w*)?|pass(?:phrase|code)|pwd|credentials?|sess(?:ion)?[_-]?id"
    r"|signature|hmac|assertion|verifier|authorization|(?:auth|authorization|device|oob)[_-]?code"
    r"|(?:api|app|access|auth|secret|private|license|subscription|resource|session)[_-]?key"
    r")(?:__|\]|%5D)?|key|rlkey|sig|pass|auth|jwt|otp|session|sid|hdnts|hdnea|SAMLResponse|SAMLart)"
)
# OAuth's `code` is also a country's or a product's, and only the length of its value tells them apart.
_SECRET_IF_LONG = r"(?:code|ticket|appid)"


def _parameter(before: str, equals: str, character: str) -> re.Pattern[str]:
    name = rf"{_SECRET_NAME}{equals}|{_SECRET_IF_LONG}{equals}(?={character}{{16}})"
    return re.compile(rf"({before}(?:{name})){character}+", re.IGNORECASE)


_ESCAPE = "%(?:25)?"  # in a URL that is a parameter of another, once or twice over
# The first group of each is what stays.
_SECRETS = (
    _parameter("[?&;#]", "=", r"[^&\s'\"]"),
    _parameter(f"{_ESCAPE}(?:3F|26|23)", f"{_ESCAPE}3D", rf"(?:(?!{_ESCAPE}26)[^&\s'\"])"),
    re.compile(rf"({_ESCAPE}3A(?:{_ESCAPE}2F){{2}})(?:(?!{_ESCAPE}(?:2F|3F))[\w.%~+-]){{1,500}}(?={_ESCAPE}40)", re.I),
    re.compile(r"(?<![\w-])()eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+"),  # a JSON Web Token, wherever it stands
)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str) -> str:
    """`text` without the passwords and tokens of any URL in it, and unable to drive a terminal."""
    text = _USERINFO.sub("***@", text)
    for secret in _SECRETS:
        text = secret.sub(r"\1***", text)
    return printable(text)


def printable(text: str) -> str:
    """`text` with control characters, other than tabs and line feeds, written as JSON escapes."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
