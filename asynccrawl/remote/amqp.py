"""One connection to RabbitMQ, through aiormq."""

import asyncio
import ssl
from collections.abc import Coroutine
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import yarl

from ..calls import describe
from ..disk import in_thread
from ..extras import require
from .address import Address
from .names import dial
from .outage import Outage
from .tls import identify, trusting

T = TypeVar("T")

OPTIONS = ("cafile", "certfile", "keyfile", "heartbeat")

_CONNECT_SECONDS = 15
_CLOSE_SECONDS = 2


class BrokerError(OSError):
    """The broker refuses something, and waiting will not mend that."""


class Broker:
    """Calls raise Outage or BrokerError. After either, `close` and `connect` again."""

    def __init__(self, address: Address) -> None:
        if address.scheme not in ("amqp", "amqps"):
            raise ValueError(f"A broker's URL starts with amqp:// or amqps://, not {address.scheme}://")
        self._tls = address.scheme == "amqps"
        self.name = f"{address.scheme}://{address.authority(5671 if self._tls else 5672)}/{address.path}"
        if not self._tls and any(option.endswith("file") for option in address.options):
            raise ValueError(f"{self.name} is given certificates, so it must start with amqps://")
        self.driver = require("aiormq", "rabbitmq")
        self._address = address
        self._connection: Any = None

    async def connect(self) -> None:
        address = self._address
        url = yarl.URL.build(
            scheme=address.scheme,
            host=address.host.strip("[]") or "localhost",
            port=address.port,
            user=address.user,
            password=address.password,
            path="/" + address.path.replace("/", "%2F"),
            query={name: value for name, value in address.options.items() if name in OPTIONS},
        )
        self._connection = self.driver.Connection(url, transport_factory=self)
        await self.call(self._connection.connect(), _CONNECT_SECONDS)

    async def create(self, url: yarl.URL, **_: object) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """The driver's transport. Its own would look the name up and load certificates on the loop's executor."""
        host, port = url.host or "", url.port or 0
        tls: dict[str, Any] = {"ssl": await in_thread(self._context), "server_hostname": host} if self._tls else {}
        return await asyncio.open_connection(sock=await dial(host, port), **tls)

    def _context(self) -> ssl.SSLContext:
        options = self._address.options
        try:
            context = trusting("cafile", options.get("cafile"))
            if certificate := options.get("certfile"):
                identify(context, "certfile", certificate, options.get("keyfile"))
        except ValueError as error:
            raise BrokerError(f"{self.name}: {error}") from None
        return context

    async def channel(self) -> Any:
        """With publisher confirms, and an error for a message that reaches no queue."""
        return await self.call(self._connection.channel(on_return_raises=True), _CONNECT_SECONDS)

    async def ensure_queue(self, queue: str) -> None:
        """A queue that exists is taken as it is, whatever its type and arguments. A missing one is made durable."""
        channel = await self.channel()

        async def exists() -> bool:
            with suppress(self.driver.exceptions.ChannelNotFoundEntity):
                return bool(await channel.queue_declare(queue, passive=True))
            return False

        if not await self.call(exists(), _CONNECT_SECONDS):
            await self.call((await self.channel()).queue_declare(queue, durable=True), _CONNECT_SECONDS)

    async def call(self, work: Coroutine[Any, Any, T], seconds: float | None = None) -> T:
        """In a task of its own: the driver ends calls on a lost connection by cancelling them."""
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task], timeout=seconds)
        finally:
            answered = task.done()
            task.cancel()
            await _see_through(task)
        if not answered or task.cancelled():
            raise Outage(f"{self.name} {'has closed the connection' if answered else 'does not answer'}")
        errors = self.driver.exceptions
        try:
            return task.result()
        except (errors.ProbableAuthenticationError, errors.AuthenticationError):
            raise BrokerError(f"{self.name} refuses this user or password") from None
        except (errors.ChannelAccessRefused, errors.ConnectionNotAllowed, errors.InvalidFrameError) as error:
            raise BrokerError(f"{self.name} refuses; check the virtual host and the user's rights: {error}") from None
        except errors.ChannelLockedResource as error:
            raise BrokerError(f"{self.name}: {describe(error)}") from None
        except BrokerError:
            raise
        except (OSError, EOFError, errors.AMQPError, RuntimeError) as error:
            if isinstance(cause := error.__cause__ or error, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
                raise BrokerError(f"{self.name} fails TLS; check its port and cafile: {describe(cause)}") from None
            raise Outage(f"{self.name} cannot be reached: {describe(error)}") from None

    async def close(self) -> None:
        """Messages that were not acknowledged go back to their queue."""
        connection, self._connection = self._connection, None
        if connection is not None:
            await _see_through(asyncio.create_task(connection.close()))


async def _see_through(task: asyncio.Task[Any]) -> None:
    """Wait for a task's end even if cancelled meanwhile, so that no socket is left open. A slow one is cancelled."""
    cancelled, give_up = None, monotonic() + _CLOSE_SECONDS
    while not task.done():
        try:
            await asyncio.wait([task], timeout=0.1)
        except asyncio.CancelledError as error:
            cancelled = error
        if monotonic() > give_up:
            task.cancel()
    if not task.cancelled():
        task.exception()
    if cancelled:
        raise cancelled


def checked_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not 0 < len(name.encode()) <= 255:
        raise ValueError(f"{what} must be a name of 1 to 255 bytes, as an argument or as ?{what}= in the broker's URL")
    return name
