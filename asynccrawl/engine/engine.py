"""One run of a crawl."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from contextlib import AsyncExitStack, suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..job import Download, Failed, Lease
from ..pipelines import Console, Output
from ..processor.stage import Feeder, make_workers
from ..report import Report, Stats
from ..request import Found, Request
from ..scheduler.store import Settings, is_shared
from ..source import Seeds
from .events import Events, inside
from .network import Network
from .plan import Plan
from .relay import RelayedOutputs
from .seeding import Seeder
from .settling import Consumer, Settler
from .writing import Outputs

if TYPE_CHECKING:
    from .activity import Activity, Watch

log = logging.getLogger("asynccrawl")

# How long outputs get to write what is committed, once the run has been cancelled.
FLUSH_AFTER_CANCEL = 5.0
TURNS_AWAITED_AFTER_STOP = 5.0

_STARTED_TOGETHER = 16


class Engine:
    def __init__(self, plan: Plan, spider: object, added: list[Seeds], consumer: Consumer | None) -> None:
        self.stats = Stats()
        self.network = Network(plan, plan.scheduler, self.stats, keep_alive=plan.keep_alive)
        self.dispatcher = self.network.dispatcher
        self.ready = asyncio.Event()  # the network is running, or never will be
        self.closing = False
        self.has_consumer = consumer is not None
        self._plan = plan
        self._spider = spider
        self._store = plan.scheduler.store
        self._events = Events(plan.listeners)
        self._outputs: dict[str, Output] = plan.outputs
        if not (plan.outputs or plan.functions or consumer):
            self._outputs = {"console": Console()}
        if plan.role == "worker":
            self._outputs = {}
            # It queues no seeds, but a password in one is not in the state, so it is taken from here.
            for seed in plan.seeds if isinstance(plan.seeds, list) else ():
                if not isinstance(seed, Found):
                    plan.scope.adopt(seed.url)
        journals = bool(self._outputs) or plan.role == "worker"
        self._settler = Settler(plan, self.network, self.stats, self._events, consumer, journals)
        self.watch: Watch | None = None
        self.seeder = Seeder(
            self.dispatcher,
            self.network.intake,
            plan.concurrency,
            added,
            self._spawn,
            self._drain,
            self._settler.bad_seed,
            self.network.fetch_for_source,
            bool(plan.max_depth),
        )
        self._tasks: set[asyncio.Task[Any]] = set()
        writing = RelayedOutputs if is_shared(self._store) else Outputs
        self._writing = writing(plan, self._outputs, self.dispatcher, self._settler.output_failed)
        self.dispatcher.on_stop, self.dispatcher.on_doomed = self.stop, self._give_up
        self.dispatcher.feeds_others = plan.role == "master"
        self._errors: list[BaseException] = []
        self._abandoned = asyncio.get_running_loop().create_future()
        self._reason = "stopped"
        self._known = self._helps = self._has_ended = False
        self.task = asyncio.create_task(self._run(), name="asynccrawl")

    async def result(self) -> Report:
        """Wait for the run. If that wait is cancelled, so is the run, and its clean-up is seen through."""
        try:
            return await asyncio.shield(self.task)
        except asyncio.CancelledError:
            await self.cancel()
            raise

    async def cancel(self) -> None:
        if not self.closing:
            self.task.cancel()
        self._writing.stop_waiting()
        timer = asyncio.get_running_loop().call_later(FLUSH_AFTER_CANCEL, _cancel, self._writing.tasks)
        while not self.task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([self.task])
        timer.cancel()
        self.ready.set()
        if not self.task.cancelled():
            self.task.exception()

    async def _run(self) -> Report:
        inside.set(self)
        began = monotonic()
        try:
            async with AsyncExitStack() as stack:
                try:
                    for around in self._events.handlers["around_run"]:
                        await stack.enter_async_context(around(self._spider))
                    await self._start(stack)
                    await asyncio.wait([self.dispatcher.ended, self._abandoned], return_when=asyncio.FIRST_COMPLETED)
                    if self.dispatcher.ended.done() and not self._errors:
                        self._reason = self.dispatcher.ended.result()
                finally:
                    self.closing = self.dispatcher.stopping = True
        finally:
            self._has_ended = True
            if self.watch is not None:
                self.watch.end()
            self.ready.set()
        if self._errors:
            raise self._errors[0]
        report = self._report(monotonic() - began)
        await self._events.tell("on_end", report)
        return report

    async def _start(self, stack: AsyncExitStack) -> None:
        """Start each part, and leave on `stack` what ends it. They end in the reverse order."""
        plan, dispatcher, settler = self._plan, self.dispatcher, self._settler
        workers = make_workers(
            plan.processor,
            plan.executor,
            plan.workers,
            concurrency=plan.concurrency,
            live=settler.live,
            timeout=plan.process_timeout,
            fetch=self.network.fetcher.fetch,
        )
        if plan.role == "master":
            workers = []
        if plan.fresh and not is_shared(self._store):
            # An output that refuses a new crawl must say so while the old one can still be resumed.
            await self._writing.check_for_new_crawl()
        opened = await self._store.open(self._settings())
        stack.push_async_callback(lambda: self._store.close(ended=self._reason != "stopped"))
        plan.fresh, self._known = False, opened.known and opened.alone
        self._helps = plan.role == "worker" or not opened.alone
        await self._writing.start(stack, opened, self._watch)

        plan.knowledge.jar.on_change = dispatcher.remember
        plan.knowledge.jar.tell_all()
        stack.callback(setattr, plan.knowledge.jar, "on_change", None)
        self._watch(await stack.enter_async_context(self.network.running()))
        stack.push_async_callback(lambda: asyncio.gather(*(worker.close() for worker in workers)))
        stack.push_async_callback(self._end_tasks)
        self.ready.set()

        await self._events.tell("on_start", self._spider)
        await settler.given_up(opened.given_up)
        self.seeder.start([] if plan.role == "worker" else plan.seeds)
        if plan.role != "master":
            self._spawn(self._start_downloaders())
        for worker in workers:
            for lane in Feeder(worker, dispatcher.pages, settler.processed).lanes():
                self._spawn(lane)
        if settler.live:
            self._spawn(settler.run_functions())

    def _settings(self) -> Settings:
        plan, dispatcher = self._plan, self.dispatcher
        rules = {"function pipelines": plan.functions, "unique=": plan.unique, "max_depth=": plan.max_depth is not None}
        return Settings(
            plan.name,
            tuple(self._outputs),
            plan.max_pages,
            plan.max_depth is not None,
            plan.fresh,
            dispatcher.wake,
            role=plan.role,
            keep_alive=plan.keep_alive,
            rules=tuple(rule for rule, is_given in rules.items() if is_given),
            is_patient=lambda: not dispatcher.stopping,
            before_fresh=self._writing.check_for_new_crawl,
        )

    def _give_up(self, lease: Lease, failed: Failed) -> None:
        if not self.closing:
            self._spawn(self._settler.downloaded(lease, failed))

    async def _start_downloaders(self) -> None:
        """A few at a time. All at once would move in step, and none would send until the last had connected."""
        for count in range(1, self._plan.concurrency + 1):
            self._spawn(self._download())
            if count % _STARTED_TOGETHER == 0:
                await asyncio.sleep(0)

    async def _download(self) -> None:
        dispatcher, visit, settler = self.dispatcher, self.network.fetcher.visit, self._settler
        pages = dispatcher.pages
        while True:
            lease = await dispatcher.next_lease()
            verdict = await visit(lease)
            if type(verdict) is Download and verdict.job.hops is None:
                await pages.put((-lease.priority, lease.id, lease, verdict))
            else:
                await settler.downloaded(lease, verdict)
            del lease, verdict

    async def fetch(self, request: Request) -> Download | None:
        """None if this run is over before the page has come."""
        await self.ready.wait()
        if self.closing or self.task.done():
            return None

        async def attempt() -> Download | Exception:
            try:
                return await self.network.fetcher.fetch(request)
            except Exception as error:
                return error

        self.dispatcher.holds += 1
        self._tasks.add(task := asyncio.create_task(attempt()))
        task.add_done_callback(self._tasks.discard)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self.dispatcher.holds -= 1
            self.dispatcher.wake()
        result = None if task.cancelled() else task.result()
        if isinstance(result, Exception):
            raise result
        return result

    def activity(self, hosts: int, items: int) -> "Activity | None":
        from .activity import Watch

        if self._has_ended or self.task.done():
            return None
        self.watch = self.watch or Watch(self._plan, self.network, self._settler)
        return self.watch.activity(hosts, items)

    def pause(self, paused: bool) -> None:
        self.dispatcher.paused = paused
        self.dispatcher.wake()

    @property
    def is_abandoned(self) -> bool:
        return self._abandoned.done()

    def stop(self) -> None:
        if self.ready.is_set() and not self.dispatcher.stopping:
            self._spawn(self._outwait_no_host())
        self.dispatcher.stopping = True
        self.dispatcher.wake()
        self._writing.stop_waiting()

    async def _outwait_no_host(self) -> None:
        """A `page.fetch()` may wait for its host for an hour. Its page goes back to the store instead."""
        await asyncio.sleep(TURNS_AWAITED_AFTER_STOP)
        while not self.dispatcher.waits_for_a_host:
            await asyncio.sleep(0.1)
        self.abandon()

    def _drain(self, error: Exception) -> None:
        self._errors.append(error)
        self.stop()

    def abandon(self) -> None:
        """End now. Requests in flight go back to the store."""
        if not self._abandoned.done():
            self._abandoned.set_result(None)
        self._writing.stop_waiting()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := self._watch(asyncio.create_task(work, name="asynccrawl-stage")))
        return task

    def _watch(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if task.cancelled() and not self.closing:
            error = RuntimeError("A listener, pipeline or seed source raised CancelledError, which ended the crawl")
        if error is not None:
            self._errors.append(error)
            self.abandon()

    async def _end_tasks(self) -> None:
        # Again and again, since the user's code may swallow a cancellation.
        while self._tasks:
            _cancel(self._tasks)
            await asyncio.wait(self._tasks, timeout=0.1)

    def _report(self, elapsed: float) -> Report:
        stats = self.stats
        finished_before = self._known and self._reason == "finished" and not stats.requests
        if finished_before and not (stats.pages or stats.failed or self._writing.has_written):
            log.warning("This crawl had already finished. To start again, make a new Spider with fresh=True")
        # Among other nodes, it is no fault of this one if they left it no page.
        has_worked = bool(stats.pages or finished_before or self._helps)
        return Report(
            pages=stats.pages,
            items=stats.items,
            failed=stats.failed,
            pending=stats.pending,
            dropped=dict(stats.dropped),
            failures=list(stats.failures),
            reason=self._reason,
            elapsed=elapsed,
            ok=not stats.failed and self._reason != "hosts_down" and has_worked,
            hosts_down=self.network.fetcher.health.down() if stats.pending else {},
        )


def _cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
