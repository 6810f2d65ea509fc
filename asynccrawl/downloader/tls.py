"""A site's TLS settings as an SSLContext."""

import ssl

from ..remote.tls import identify, trusting
from ..site import Site


def needs_context(site: Site) -> bool:
    return site.cert is not None or not isinstance(site.verify, bool)


def build_context(site: Site) -> ssl.SSLContext:
    verify = site.verify
    if isinstance(verify, ssl.SSLContext):
        return verify
    context = trusting("verify", None if isinstance(verify, bool) else verify)
    if verify is False:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if site.cert is not None:
        certificate, key, password = (*(site.cert if isinstance(site.cert, tuple) else (site.cert,)), None, None)[:3]
        identify(context, "cert", certificate or "", key, str(password or ""))
    context.set_alpn_protocols(["http/1.1"])
    return context
