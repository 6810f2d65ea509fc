"""Host names for aiohttp."""

import socket

from aiohttp.abc import AbstractResolver, ResolveResult

from ..urls import is_ip, is_within
from .names import look_up


class Resolver(AbstractResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        # A machine may have no IPv6 address but its loopback, or none of any kind, and must still reach itself.
        is_local = ":" in host or is_ip(host) or is_within(host.rstrip("."), "localhost")
        found = await look_up(host, port, family, 0 if is_local else socket.AI_ADDRCONFIG)
        numeric = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(hostname=host, host=_spelt(address), port=port, family=kind, proto=protocol, flags=numeric)
            for kind, _, protocol, _, address in found
        ]

    async def close(self) -> None:
        pass


def _spelt(address: tuple[object, ...]) -> str:
    """A link-local IPv6 address means nothing without its interface."""
    return f"{address[0]}%{address[3]}" if len(address) > 3 and address[3] else str(address[0])
