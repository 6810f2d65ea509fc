"""aiohttp's errors, in words that a user can act on."""

import os
import socket
import ssl

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong
from yarl import URL

from ..calls import describe
from ..hop import Fault, Hop
from .heads import too_long
from .line import CLOSED_EARLY


def as_fault(error: Exception, hop: Hop) -> Exception:
    unsent = not hop.sent or isinstance(error, aiohttp.ClientConnectorError)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return Fault(f"the proxy answered HTTP {error.status}", unsent=True, of_proxy=error.status == 407)
    if distrust := _cause(error, ssl.SSLCertVerificationError):
        problem = getattr(getattr(distrust, "certificate_error", distrust), "verify_message", distrust)
        of_proxy = _names_proxy(error, hop)
        whose = "the proxy's" if of_proxy else "the"
        cause = f"{whose} TLS certificate is not trusted ({problem}); see Site(verify=...)"
        return Fault(cause, passing=False, unsent=True, of_proxy=of_proxy)
    if isinstance(error, aiohttp.ClientConnectorError):
        code = error.os_error.errno
        plain = code and code > 0 and not isinstance(error.os_error, ssl.SSLError | socket.gaierror)
        reason = os.strerror(code) if code and plain else error.os_error.strerror or describe(error.os_error)
        of_proxy = _names_proxy(error, hop) if isinstance(error, aiohttp.ClientSSLError) else hop.proxy is not None
        return Fault(
            f"cannot connect to {'the proxy' if of_proxy else error.host}: {reason}", unsent=True, of_proxy=of_proxy
        )
    if type(error).__module__.startswith(("aiohttp_socks", "python_socks")):
        # A reply with a code comes from a working proxy, and is about the host behind it.
        of_proxy = getattr(error, "error_code", None) is None
        return Fault(f"the SOCKS proxy failed: {describe(error)}", unsent=True, of_proxy=of_proxy)
    if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError):
        if _cause(error, LineTooLong):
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
        # Through SOCKS, these come bare, and are about the host behind the proxy.
        of_host = isinstance(error, ssl.SSLError | socket.gaierror)
        return Fault(describe(error), unsent=unsent, of_proxy=unsent and hop.proxy is not None and not of_host)
    return error


def _names_proxy(error: Exception, hop: Hop) -> bool:
    """Whether a failed TLS handshake was the one with an `https` proxy, and not the one through it."""
    if hop.proxy is None or not isinstance(error, aiohttp.ClientConnectorError):
        return False
    proxy = URL(hop.proxy, encoded=True)
    return (error.host, error.port) == (proxy.raw_host, proxy.port)


def _cause(error: BaseException | None, kind: type[Exception]) -> BaseException | None:
    return error if error is None or isinstance(error, kind) else _cause(error.__cause__ or error.__context__, kind)
