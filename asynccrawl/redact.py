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
_SECRET_PARAMETER = re.compile(
    r"([?&;#](?:[\w.-]{0,40}(?:token|secret|passw(?:or)?d|signature|credential|api[_-]?key|access[_-]?key|sess(?:ion)?[_-]?id)"
    r"|key|sig|pwd|pass|auth|jwt|session|sid)=)[^&\s'\"]+",
    re.IGNORECASE,
)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str) -> str:
    """`text` without the passwords and tokens of any URL in it, and unable to drive a terminal."""
    return printable(_SECRET_PARAMETER.sub(r"\1***", _USERINFO.sub("***@", text)))


def printable(text: str) -> str:
    """`text` with control characters, other than tabs and line feeds, written as JSON escapes."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
