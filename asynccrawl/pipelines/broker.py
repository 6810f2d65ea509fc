"""Items as persistent messages in RabbitMQ, each confirmed by the broker."""

import asyncio
import os
from typing import Any

from ..remote.address import Address, refuse_others, take_option
from ..remote.amqp import OPTIONS, Broker, BrokerError, checked_name
from .keys import places_of
from .output import Batch, Opening, Outage

_AT_ONCE = 500
_PERSISTENT = 2


class RabbitMQ:
    """`url` is `amqp://user:password@host/vhost`. Items go to `queue`, or to an `exchange` that exists."""

    remote = True

    def __init__(
        self,
        url: str,
        *,
        queue: str | None = None,
        exchange: str | None = None,
        routing_key: str | None = None,
        rejects: str | os.PathLike[str] | None = None,
    ) -> None:
        address = Address.parse(url)
        options = address.options
        self._broker = Broker(address)
        queue, exchange = take_option(options, "queue", queue), take_option(options, "exchange", exchange)
        routing_key = take_option(options, "routing_key", routing_key)
        self.rejects = take_option(options, "rejects", None if rejects is None else os.fspath(rejects))
        if (queue if exchange is not None else routing_key) is not None:
            raise ValueError(f"The output {self._broker.name} takes either a queue, or an exchange and a routing_key")
        if exchange is None:
            self._exchange, self._route = "", checked_name("queue", "items" if queue is None else queue)
            self.name = f"{self._broker.name}?queue={self._route}"
        else:
            self._exchange = checked_name("exchange", exchange)
            self._route = checked_name("routing_key", routing_key) if routing_key else ""
            self.name = f"{self._broker.name}?exchange={exchange}&routing_key={self._route}"
        refuse_others(options, ("queue", "exchange", "routing_key", "rejects", *OPTIONS), self.name)
        self._channel: Any = None

    async def check(self, opening: Opening) -> None:
        try:
            await self._broker.connect()
            if self._exchange:
                await self._broker.call(self._check_exchange(await self._broker.channel()))
        finally:
            await self._broker.close()

    async def _check_exchange(self, channel: Any) -> None:
        try:
            await channel.exchange_declare(self._exchange, passive=True)
        except self._broker.driver.exceptions.ChannelNotFoundEntity:
            raise BrokerError(f"{self._broker.name} has no exchange {self._exchange!r}; declare it first") from None

    async def open(self, opening: Opening) -> None:
        self._crawl = opening.crawl
        # The places of this batch's items that need not be sent again, with the reason for any that was refused.
        self._settled: dict[str, str | None] = {}
        self._one_by_one = False

    async def write(self, items: Batch) -> None:
        places = places_of(items, self._crawl)
        try:
            while unsent := [pair for pair in zip(places, items.lines, strict=True) if pair[0] not in self._settled]:
                if self._channel is None or self._channel.is_closed:
                    await self._connect()
                await self._broker.call(self._publish(unsent[: 1 if self._one_by_one else _AT_ONCE]))
        except BaseException:
            await self.close()
            raise
        for index, place in enumerate(places):
            if reason := self._settled[place]:
                items.reject(index, reason)
        self._settled, self._one_by_one = {}, False

    async def close(self) -> None:
        self._channel = None
        await self._broker.close()

    async def _connect(self) -> None:
        await self.close()
        await self._broker.connect()
        if not self._exchange:
            await self._broker.ensure_queue(self._route)
        self._channel = await self._broker.channel()

    async def _publish(self, messages: list[tuple[str, bytes]]) -> None:
        errors = self._broker.driver.exceptions
        results = await asyncio.gather(*(self._send(*message) for message in messages), return_exceptions=True)
        faults = [result for result in results if result is not None]
        if too_large := next((fault for fault in faults if isinstance(fault, errors.ChannelPreconditionFailed)), None):
            # The broker closes the channel without saying which message was at fault.
            self._one_by_one = len(messages) > 1
            if not self._one_by_one:
                self._settled[messages[0][0]] = str(too_large)
        elif faults and isinstance(faults[0], errors.PublishError):
            raise Outage(f"{self.name} leads to no queue")
        elif faults and isinstance(faults[0], errors.DeliveryError):
            raise Outage(f"{self.name} takes no more; its queue may be full")
        elif faults:
            raise faults[0]

    async def _send(self, place: str, line: bytes) -> None:
        properties = self._broker.driver.spec.Basic.Properties(
            content_type="application/json", delivery_mode=_PERSISTENT, message_id=place
        )
        await self._channel.basic_publish(
            line, exchange=self._exchange, routing_key=self._route, properties=properties, mandatory=True, wait=False
        )
        self._settled[place] = None
