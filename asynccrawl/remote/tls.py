"""Certificates from files."""

import os
import ssl

from ..site import FilePath


def trusting(option: str, authority: FilePath | None) -> ssl.SSLContext:
    """`authority` is a PEM file or a folder of them, or None for the system's. `option` is what the user gave it as."""
    path = None if authority is None else os.path.expanduser(authority)
    try:
        if path and os.path.isdir(path):
            return ssl.create_default_context(capath=path)
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ValueError(f"{option}={authority!r} holds no PEM certificate that can be read: {error}") from None


def identify(
    context: ssl.SSLContext, option: str, certificate: FilePath, key: FilePath | None, password: str = ""
) -> None:
    try:
        # With no password at all, OpenSSL would stop to ask for one at the terminal.
        context.load_cert_chain(certificate, key, password)
    except OSError as error:
        raise ValueError(f"{option}={certificate!r} and its key cannot be loaded: {error}") from None
