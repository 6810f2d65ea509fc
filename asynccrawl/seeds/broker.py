"""Seeds from a RabbitMQ queue."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

from ..redact import redact
from ..remote.address import Address, refuse_others, take_option
from ..remote.amqp import OPTIONS, Broker, checked_name
from ..remote.outage import Outage
from ..request import Request
from ..source import Crawl
from .entries import BLANKS, Template
from .rounds import Patience, Requests, in_rounds

_UNACKNOWLEDGED = 256
_LOOK_EVERY = 1.0


class RabbitSeeds:
    """A seed for each message of a queue: a URL, or a JSON object with a `url`. It never ends."""

    endless = True

    def __init__(self, url: str, *, queue: str | None = None, **request_fields: Any) -> None:
        self._address = Address.parse(url)
        self._queue = checked_name("queue", take_option(self._address.options, "queue", queue))
        self._name = f"{Broker(self._address).name}?queue={self._queue}"
        refuse_others(self._address.options, ("queue", *OPTIONS), self._name)
        self._template = Template(request_fields)

    def __aiter__(self) -> Requests:
        return in_rounds(self._read)

    def __repr__(self) -> str:
        return f"RabbitSeeds({self._name!r})"

    async def _read(self, crawl: Crawl) -> Requests:
        broker, patience = Broker(self._address), Patience()
        while True:
            try:
                await broker.connect()
                await broker.ensure_queue(self._queue)
                patience.answered(self._name)
                async with aclosing(self._consume(broker, crawl)) as requests:
                    async for request in requests:
                        yield request
            except Outage as outage:
                wait = patience.after(self._name, outage)
            finally:
                await broker.close()
            await asyncio.sleep(wait)

    async def _consume(self, broker: Broker, crawl: Crawl) -> Requests:
        channel, inbox = await broker.channel(), asyncio.Queue[Any]()
        await broker.call(channel.basic_qos(prefetch_count=_UNACKNOWLEDGED))
        await broker.call(channel.basic_consume(self._queue, inbox.put))
        # The broker drops its consumers when a queue is deleted, or moves to another node.
        while channel.consumers and not channel.is_closed:
            messages = []
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_EVERY):
                    messages.append(await inbox.get())
            messages += [inbox.get_nowait() for _ in range(inbox.qsize())]
            last = None
            for message in messages:
                try:
                    request = self._request(message.body)
                except ValueError as error:
                    shown = redact(message.body[:8000].decode(errors="replace"))[:80]
                    await crawl.fail(f"{self._name} message {shown!r}", str(error))
                    # This sends it to the queue's dead-letter exchange, if it has one.
                    await broker.call(channel.basic_reject(message.delivery_tag, requeue=False))
                else:
                    last = message.delivery_tag
                    yield request
            if last is not None:
                await crawl.stored()
                await broker.call(channel.basic_ack(last, multiple=True))
        raise Outage("the broker has ended the subscription")

    def _request(self, body: bytes) -> Request:
        text = body.decode().strip(BLANKS)
        return self._template.of_json(text) if text.startswith(("{", '"')) else self._template.of_text(text)
