"""aiohttp's errors, in words that a user can act on."""

import os
import socket
import ssl

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong

from ..calls import describe
from ..hop import Fault, Hop
from .heads import too_long
from .line import CLOSED_EARLY


def as_fault(error: Exception, hop: Hop) -> Exception:
    unsent = not hop.sent or isinstance(error, aiohttp.ClientConnectorError)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Fault(f"the proxy answered HTTP {error.status}", unsent=True, of_proxy=error.status == 407)
    if isinstance(error, aiohttp.ClientConnectorCertificateError | ssl.SSLCertVerificationError):
        problem = getattr(getattr(error, "certificate_error", error), "verify_message", error)
        return Fault(
            f"the TLS certificate is not trusted ({problem}); see Site(verify=...)", passing=False, unsent=True
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        code = error.os_error.errno
        plain = code and code > 0 and not isinstance(error.os_error, ssl.SSLError | socket.gaierror)
        reason = os.strerror(code) if code and plain else error.os_error.strerror or describe(error.os_error)
        of_proxy = hop.proxy is not None and not isinstance(error, aiohttp.ClientSSLError)
        return Fault(
            f"cannot connect to {'the proxy' if of_proxy else error.host}: {reason}", unsent=True, of_proxy=of_proxy
        )
    if type(error).__module__.startswith(("aiohttp_socks", "python_socks")):
        # A reply with a code comes from a working proxy, and is about the host behind it.
        of_proxy = getattr(error, "error_code", None) is None
        return Fault(f"the SOCKS proxy failed: {describe(error)}", unsent=True, of_proxy=of_proxy)
    if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError):
        if _caused_by(error, LineTooLong):
            return too_long()
        # The message goes on to quote the response, which may hold a cookie.
        return Fault(f"the response is not valid HTTP: {error.message.strip().partition(':')[0][:80]}")
    if isinstance(error, aiohttp.ClientPayloadError):
        return Fault("the body was cut short")
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return Fault(CLOSED_EARLY)
    if isinstance(error, UnicodeError | aiohttp.InvalidURL):
        return Fault("the host name is not valid", passing=False, unsent=True)
    if isinstance(error, aiohttp.ClientError | OSError | EOFError):
        return Fault(describe(error), unsent=unsent, of_proxy=unsent and hop.proxy is not None)
    return error


def _caused_by(error: BaseException | None, kind: type[Exception]) -> bool:
    return error is not None and (isinstance(error, kind) or _caused_by(error.__cause__, kind))
