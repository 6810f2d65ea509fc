"""Outputs on a shared state. One node at a time holds an output's cursor, and the others stand by to take it over."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from ..calls import call_optional, describe
from ..pipelines.output import Batch, Opening, Outage
from ..redact import redact
from ..scheduler.store import CursorLost, Opened, SharedStore, StateError
from .writing import Outputs, Watch, Writer, largest_batch, wait_at_most

log = logging.getLogger("asynccrawl")

_ASK_EVERY = 0.5
# Each batch is two more calls to the server that all nodes share.
_GATHER_FOR = 0.1
# A node that cannot open an output leaves it to the others for this long.
_REST_AFTER_REFUSAL = 2.0


class RelayedOutputs(Outputs):
    """A file can be taken over only where it is found as its mark describes it: on its machine, or on a shared disk."""

    _store: SharedStore

    async def start(self, stack: AsyncExitStack, opened: Opened, watch: Watch) -> None:
        self._new = replace(self._new, crawl=opened.crawl, shared=True)
        self._finishing = asyncio.Event()
        self._refusals: dict[str, str] = {}
        openings = {}
        with self._telling_of_absent(opened):
            for writer in self._writers:
                writer.gather_for = _GATHER_FOR
                if writer.name in opened.elsewhere:
                    continue
                mark = opened.marks.get(writer.name)
                if mark is not None and not opened.alone:
                    # Another node may be the one that can open it, so a refusal is not to end this one.
                    await self._store.release_output(writer.name)
                else:
                    openings[writer] = await self._checked(writer, mark)
                    writer.warn_if_new(opened, openings[writer])
        for writer in self._writers:
            held = await self._open(writer, openings[writer]) if writer in openings else None
            if held is not None:
                stack.push_async_callback(held.aclose)
            self.tasks.append(task := watch(asyncio.create_task(self._keep(writer, held), name="asynccrawl-output")))
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(writer.finish)
            stack.callback(self._finishing.set)

    async def _checked(self, writer: Writer, mark: bytes | None) -> Opening:
        unwritten = Batch(*await self._store.read_items(writer.name, largest_batch(writer.output)))
        opening = replace(self._new, mark=mark, unwritten=unwritten)
        await call_optional(writer.output, "check", opening)
        return opening

    async def _open(self, writer: Writer, opening: Opening) -> AsyncExitStack:
        async with AsyncExitStack() as stack:
            await call_optional(writer.output, "open", opening)
            stack.push_async_callback(call_optional, writer.output, "close")
            await writer.begin(opening)
            return stack.pop_all()

    async def _keep(self, writer: Writer, held: AsyncExitStack | None) -> None:
        while held := held or await self._stand_by(writer):
            async with held:
                with suppress(CursorLost):
                    await writer.run()
                    await writer.account_for_unwritten()
                    return
            held = None

    async def _stand_by(self, writer: Writer) -> AsyncExitStack | None:
        """Returns the output, open, or None if the run ends first."""
        while True:
            last, wait = self._finishing.is_set(), _ASK_EVERY
            if cursor := await self._store.take_output(writer.name):
                try:
                    return await self._open(writer, await self._checked(writer, cursor.mark))
                except CursorLost:
                    pass
                except Exception as error:
                    # Without a mark it is nowhere else either, so it is refused for a fault in the program.
                    if isinstance(error, StateError) or (cursor.mark is None and not isinstance(error, Outage)):
                        raise
                    await self._store.release_output(writer.name)
                    self._tell_of_refusal(writer, describe(error))
                    wait = _REST_AFTER_REFUSAL
            if last:
                return None
            await wait_at_most(self._finishing, wait)

    def _tell_of_refusal(self, writer: Writer, cause: str) -> None:
        if self._refusals.get(writer.name) != cause:
            self._refusals[writer.name] = cause
            log.warning(
                "This node cannot take over the output %s. Its items are kept, and the crawl waits for a node that "
                "can, such as one on the machine that has the file. Here: %s",
                redact(writer.name),
                cause,
            )
