"""A site's TLS settings as an SSLContext."""

import os
import ssl

from ..site import Site


def needs_context(site: Site) -> bool:
    return site.cert is not None or not isinstance(site.verify, bool)


def build_context(site: Site) -> ssl.SSLContext:
    verify = site.verify
    if isinstance(verify, ssl.SSLContext):
        return verify
    try:
        if isinstance(verify, bool):
            context = ssl.create_default_context()
            context.check_hostname = verify
            context.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
        elif os.path.isdir(verify):
            context = ssl.create_default_context(capath=verify)
        else:
            context = ssl.create_default_context(cafile=verify)
    except OSError as error:
        raise ValueError(f"verify={verify!r} holds no PEM certificate that can be read: {error}") from None
    if site.cert is not None:
        certificate, key, password = (*(site.cert if isinstance(site.cert, tuple) else (site.cert,)), None, None)[:3]
        try:
            # With no password at all, OpenSSL would stop to ask for one at the terminal.
            context.load_cert_chain(certificate or "", key, str(password or ""))
        except OSError as error:
            raise ValueError(f"cert={certificate!r} and its key cannot be loaded: {error}") from None
    context.set_alpn_protocols(["http/1.1"])
    return context
