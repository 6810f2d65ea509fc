"""What every store must do. A new store joins by adding a line to `STORES`, and a fixture that gives its `state`."""

import asyncio
import os
import random
from datetime import UTC, datetime

import pytest
from xxhash import xxh3_128_digest

from asynccrawl import BloomFilter, Counts, Request, Scheduler, StateError
from asynccrawl.job import Again, Dropped, Failed, Job, Lease, Pace
from asynccrawl.scheduler.journal import JOURNAL_ITEMS
from asynccrawl.scheduler.memory import MemoryStore
from asynccrawl.scheduler.store import Changes, Demand, Done, Entry, Outcome, Settings
from asynccrawl.urls import host_of

# The fixture that gives the state, and what makes the seen set.
STORES = {
    "memory": ("in_memory", lambda: None),
    "memory-bloom": ("in_memory", lambda: BloomFilter(50)),
    "sqlite": ("in_file", lambda: None),
    "sqlite-bloom": ("in_file", lambda: BloomFilter(50)),
    "sqlite-set": ("in_file", set),
    "redis": ("redis_url", lambda: None),
}


@pytest.fixture
def in_memory():
    return None


@pytest.fixture
def in_file(tmp_path):
    return tmp_path / "crawl.db"


def url(name):
    """ "a1" is on the host a.test."""
    return f"http://{name[0]}.test/{name}"


def key(name):
    return xxh3_128_digest(url(name).encode())


def entry(name, depth=0, seed=False, **fields):
    job = Job.of(Request(url(name), **fields), seed)
    job.depth = depth
    return Entry(key(name), host_of(job.url), job)


def names(leases):
    return [lease.job.url.rpartition("/")[2] for lease in leases]


def done(*entries, items=(), keys=None):
    return Done([entry(one) if isinstance(one, str) else one for one in entries], list(items), len(items), keys)


class Crawl:
    """Drives a store as a dispatcher would. Each run has a new store object, if the state outlives one."""

    def __init__(self, make, is_durable):
        self._make, self._is_durable = make, is_durable
        self.store = make()
        self.is_open = False

    async def start(self, **settings):
        await self.stop()
        if self._is_durable:
            self.store = self._make()
        self.accepted = self.duplicates = self.repeats = 0
        self.facts = {}
        opened = await self.store.open(Settings(name="test", **settings))
        self.is_open = True
        return opened

    async def stop(self, ended=False):
        if self.is_open:
            self.is_open = False
            await self.store.close(ended)

    def admin(self):
        return self.store.admin("test", True)

    def _count(self, committed):
        if committed:
            self.accepted += committed.accepted
            self.duplicates += committed.duplicates
            self.repeats += committed.repeats

    async def commit(self, **changes):
        self._count(await self.store.commit(Changes(**changes)))

    async def add(self, *entries):
        await self.commit(entries=[entry(one) if isinstance(one, str) else one for one in entries])

    async def grant(self, count=0, slots=100, turns=(), seeding=False, more_roots=False, last=False):
        grant = await self.store.lease(Demand(slots, count, list(turns), seeding, more_roots, last))
        self._count(grant.committed)
        self.facts |= grant.facts
        return grant

    async def settled(self):
        return await self.grant(last=True)

    async def take(self, count=100, **demand):
        """As many leases as there are, opening each host wide."""
        taken = []
        while len(taken) < count and (leases := (await self.grant(count - len(taken), **demand)).leases):
            await self.commit(paces=[Pace(lease.id, lease.host, 100, False, 0, False) for lease in leases])
            taken += leases
        return taken

    async def awaited(self, count=1):
        taken = []
        async with asyncio.timeout(10):
            while len(taken := taken + await self.take(count - len(taken))) < count:
                await asyncio.sleep(0.005)
        return taken

    async def end(self, lease, verdict=None, wait=0, shelve=False):
        pace = Pace(lease.id, lease.host, 100, False, wait, True, shelve)
        await self.commit(paces=[pace], outcomes=[Outcome(lease, verdict or done())])

    async def drain(self):
        order = []
        while leases := await self.take(1):
            order += names(leases)
            await self.end(leases[0])
        return order


@pytest.fixture(params=STORES)
async def crawl(request):
    fixture, seen = STORES[request.param]
    state = request.getfixturevalue(fixture)
    crawl = Crawl(lambda: Scheduler(state, seen=seen()).store, state is not None)
    await crawl.start()
    yield crawl
    await crawl.stop()


async def test_the_order_is_priority_then_arrival_across_hosts(crawl):
    await crawl.add("a1", "b1", entry("a2", priority=-(2**31)), "a3", entry("b2", priority=2**31 - 1), "c1")
    assert await crawl.drain() == ["b2", "a1", "b1", "a3", "c1", "a2"]


async def test_a_link_of_higher_priority_goes_next(crawl):
    await crawl.add("a1", "a2")
    [lease] = await crawl.take(1)
    await crawl.end(lease, done("a3", entry("a4", priority=1)))
    assert await crawl.drain() == ["a4", "a2", "a3"]


async def test_the_first_request_wins_in_a_batch_a_run_and_the_next_run(crawl):
    await crawl.add(entry("a1", label="first"), entry("a1", label="second"))
    [lease] = await crawl.take()
    assert lease.job.field("label") == "first"
    await crawl.end(lease, done("a1", "a2", "a2"))
    await crawl.settled()
    assert (crawl.accepted, crawl.duplicates) == (2, 3)
    assert (await crawl.start()).known
    await crawl.add("a1", "a2", entry("a1", revisit=True))
    assert await crawl.drain() == ["a2", "a1"]


async def test_a_request_is_unchanged_by_the_store(crawl):
    extra = {"中": [1, 2.5, None, True, {"k": "\0"}], "big": 2**63}
    given = entry(
        "a1", 3, True, method="PUT", body=bytes(range(256)), headers={"X-A": "é"}, extra=extra, label="😀", priority=7
    )
    expected = given.job.request()
    await crawl.add(given)
    await crawl.start()
    [lease] = await crawl.take()
    assert (lease.job.request(), lease.job.depth, lease.job.seed, lease.priority) == (expected, 3, True, 7)


async def test_a_new_host_gets_one_lease_until_it_is_paced(crawl):
    await crawl.add("a1", "a2", "a3", "a4", "b1")
    first, other = (await crawl.grant(10)).leases
    assert names([first, other]) == ["a1", "b1"]
    assert first.gated
    await crawl.commit(paces=[Pace(first.id, "a.test", 3, False, 0, False)])
    assert names((await crawl.grant(10)).leases) == ["a2", "a3"]


async def test_a_waiting_host_holds_back_no_other_and_waits_on_after_a_restart(crawl):
    await crawl.add("a1", "a2", "b1")
    [lease] = await crawl.take(1)
    await crawl.end(lease, wait=60)
    assert await crawl.drain() == ["b1"]
    await crawl.start()
    grant = await crawl.grant(10)
    assert (grant.leases, grant.pending, grant.idle) == ([], 1, False)
    assert 0 < grant.wake_in <= 60


async def test_a_shelved_host_lets_the_crawl_end_and_gets_a_new_chance(crawl):
    await crawl.add("a1", "a2")
    [lease] = await crawl.take(1)
    await crawl.end(lease, Again(lease.job), wait=300, shelve=True)
    grant = await crawl.grant(10)
    assert (grant.leases, grant.pending, grant.shelved, grant.idle) == ([], 2, 2, True)
    await crawl.start()
    assert await crawl.drain() == ["a1", "a2"]


async def test_turns_go_ahead_of_the_backlog(crawl):
    await crawl.add("a1")
    grant = await crawl.grant(10, turns=[Lease(0, "a.test", Job(url("a9")))])
    assert (names(grant.turns), grant.leases) == (["a9"], [])


async def test_a_redirect_goes_to_the_front_of_its_new_host_and_a_retry_keeps_its_attempts(crawl):
    await crawl.add("a1", "b1")
    [lease] = await crawl.take(1)
    await crawl.end(lease, Again(Job(url("a1"), hops=[url("b9")])))
    [lease] = await crawl.take(1)
    assert (lease.host, lease.job.target) == ("b.test", url("b9"))
    await crawl.end(lease, Again(lease.job.restarted(2), 0.05))
    await crawl.start()
    assert {lease.job.url: lease.job.attempts for lease in await crawl.awaited(2)} == {url("a1"): 2, url("b1"): 0}


async def test_leases_come_back_first_in_the_next_run(crawl):
    await crawl.add("a1", "a2", "a3")
    await crawl.take(2)
    await crawl.start()
    assert await crawl.drain() == ["a1", "a2", "a3"]


async def test_a_crawl_is_idle_only_with_nothing_pending_unwritten_or_to_seed(crawl):
    await crawl.start(outputs=("out",))
    assert (await crawl.grant()).idle
    assert not (await crawl.grant(seeding=True)).idle
    await crawl.add("a1")
    [lease] = await crawl.take()
    assert not (await crawl.grant()).idle
    await crawl.end(lease, done("a2"))
    assert not (await crawl.grant()).idle
    await crawl.end((await crawl.take())[0], done(items=[b"{}"]))
    assert not (await crawl.grant()).idle
    await crawl.store.advance("out", 1, None)
    assert (await crawl.grant()).idle


async def test_max_pages_is_a_budget_over_stops_that_starts_over_after_an_end(crawl):
    await crawl.start(max_pages=3)
    await crawl.add(*(f"a{n}" for n in range(9)))
    first, second, _ = await crawl.take()
    await crawl.end(first)
    await crawl.end(second, Failed("HTTP 500"))
    await crawl.start(max_pages=3)
    assert await crawl.drain() == ["a2", "a3"]
    assert (await crawl.grant()).spent
    await crawl.stop(ended=True)
    await crawl.start(max_pages=3)
    assert await crawl.drain() == ["a4", "a5", "a6"]


async def test_by_level_nothing_deeper_starts_while_a_shallower_request_is_unfinished(crawl):
    await crawl.start(by_level=True)
    await crawl.add("a1", "b1")
    first, second = await crawl.take()
    await crawl.end(first, done(entry("a2", 1, priority=5)))
    assert await crawl.take() == []
    await crawl.end(second, Again(second.job, 0.2))
    await crawl.start(by_level=True)
    [again] = await crawl.awaited()
    assert names([again]) == ["b1"]
    await crawl.end(again)
    assert await crawl.take(more_roots=True) == []
    assert names(await crawl.take()) == ["a2"]


async def test_max_depth_may_be_set_or_lifted_between_runs(crawl):
    await crawl.add(entry("a1", 2), entry("a2", 1))
    await crawl.start(by_level=True)
    await crawl.add(entry("a3", 3))
    await crawl.start()
    assert sorted(await crawl.drain()) == ["a1", "a2", "a3"]


async def test_a_delayed_request_waits_across_a_restart(crawl):
    await crawl.add(entry("a1", delay=600), entry("a2", delay=0.05))
    await crawl.start()
    assert names(await crawl.awaited()) == ["a2"]
    assert await crawl.take() == []
    assert (await crawl.grant()).pending == 2


async def test_a_recurring_request_never_piles_up(crawl):
    for _ in range(3):
        await crawl.start()
        await crawl.add(entry("a1", seed=True, every=0.02))
        [lease] = await crawl.awaited()
        await asyncio.sleep(0.06)
        assert await crawl.take() == []
        await crawl.end(lease, Failed("HTTP 500"))
        grant = await crawl.settled()
        assert (grant.pending, grant.idle) == (1, False)
    async with crawl.admin() as admin:
        assert await admin.causes() == {"HTTP 500": 1}
        await crawl.end((await crawl.awaited())[0])
        await crawl.settled()
        assert await admin.causes() == {}


async def test_a_recurring_request_keeps_its_time_and_takes_its_seeds_new_period(crawl):
    await crawl.add(entry("a1", seed=True, every=600))
    await crawl.drain()
    await crawl.start()
    await crawl.add(entry("a1", seed=True, every=600), entry("a1", every=0.01))
    assert await crawl.take() == []
    async with crawl.admin() as admin:
        [recurring] = await admin.recurring()
    assert 500 < (recurring.due - datetime.now(UTC)).total_seconds() <= 600
    await crawl.add(entry("a1", seed=True, every=0.01))
    assert (await crawl.awaited())[0].job.field("every") == 0.01


async def test_a_removed_recurring_request_finishes_its_round_and_ends(crawl):
    await crawl.add(entry("a1", every=600), entry("a2", every=600), entry("a3", every=600))
    resting, under_way, put_back = await crawl.take()
    await crawl.end(resting)
    await crawl.settled()
    async with crawl.admin() as admin:
        assert await admin.remove_recurring([key("a1"), key("a2"), key("a3"), key("a4")]) == 3
        assert await admin.recurring() == []
        await crawl.add(entry("a3", every=600))
        await crawl.end(under_way)
        await crawl.end(put_back)
        assert (await crawl.settled()).pending == 1
        assert [one.url for one in await admin.recurring()] == [url("a3")]


def revisit(name, seed=True, in_program=True, in_flight=0, **fields):
    one = entry(name, seed=seed, revisit=True, **fields)
    one.in_program, one.in_flight = in_program, in_flight
    return one


@pytest.mark.parametrize("seed", [True, False], ids=["own", "from-a-sitemap"])
async def test_a_revisit_seed_of_the_program_is_fetched_again_only_after_a_run_has_ended(crawl, seed):
    for ended, fetched in ((False, ["a1"]), (False, []), (False, []), (True, ["a1"]), (False, []), (True, ["a1"])):
        await crawl.stop(ended)
        await crawl.start()
        await crawl.add(revisit("a1", seed))
        assert await crawl.drain() == fetched


@pytest.mark.parametrize("ended", [True, False])
async def test_a_revisit_seed_that_was_left_pending_is_fetched_once_however_late_it_is_read(crawl, ended):
    await crawl.add(revisit("a1"), revisit("a2"))
    await crawl.stop(ended)
    await crawl.start()
    await crawl.add(revisit("a1"))
    assert await crawl.drain() == ["a1", "a2"]
    await crawl.add(revisit("a2"))
    assert await crawl.drain() == []


async def test_a_revisit_seed_that_is_added_is_fetched_each_time_but_never_waits_twice(crawl):
    await crawl.add(revisit("a1"), revisit("a1"), revisit("a1", in_program=False))
    [lease] = await crawl.take()
    await crawl.end(lease, Failed("HTTP 500"))
    await crawl.add(revisit("a1", in_program=False))
    async with crawl.admin() as admin:
        assert await admin.add([revisit("a1", in_program=False)], {}) == 0
        await admin.retry(None, None)
        assert (await admin.summary(0)).pending == 1
    [lease] = await crawl.take()
    await crawl.add(*(revisit("a1", in_program=False, in_flight=1) for _ in range(2)))
    await crawl.end(lease)
    assert await crawl.drain() == ["a1"]


async def test_revisit_seeds_of_one_url_differ_by_label_and_extra(crawl):
    await crawl.add(revisit("a1"), revisit("a1", label="x"), revisit("a1", extra={"n": 1}), revisit("a1", priority=1))
    assert await crawl.drain() == ["a1"] * 3


async def test_a_claim_belongs_to_its_first_owner_across_runs(crawl):
    await crawl.add("a1")
    claims = [crawl.store.claim(key("c1"), key(owner)) for owner in ("a1", "b1", "a1", "b1")]
    assert await asyncio.gather(*claims) == [True, False, True, False]
    await crawl.start()
    assert await crawl.store.claim(key("c1"), key("a1"))
    assert not await crawl.store.claim(key("c1"), key("b1"))
    assert not await crawl.store.claim(key("a1"), key("b1"))
    await crawl.add("c1")
    assert await crawl.drain() == ["a1"]


async def test_each_output_has_its_own_cursor_and_mark(crawl):
    first = await crawl.start(outputs=("fast", "slow"))
    await crawl.add("a1")
    await crawl.end((await crawl.take())[0], done(items=[b"1", b"2", b"3"]))
    await crawl.store.advance("fast", 0, None)
    assert await crawl.store.read_items("fast", 2) == (0, [b"1", b"2"])
    await crawl.store.advance("fast", 3, b"mark")
    await crawl.store.advance("slow", 1, None)
    await crawl.start()
    assert (await crawl.grant()).idle
    opened = await crawl.start(outputs=("fast", "slow", "new"))
    assert (opened.crawl, opened.marks) == (first.crawl, {"fast": b"mark", "slow": None})
    for output, position in [("fast", 3), ("slow", 1), ("new", 1)]:
        assert (await crawl.store.read_items(output, 9))[0] == position
        await crawl.store.advance(output, position, None)
    assert await crawl.store.read_items("fast", 9) == (3, [])
    assert await crawl.store.read_items("slow", 9) == await crawl.store.read_items("new", 9) == (1, [b"2", b"3"])


async def test_a_full_journal_holds_back_leases(crawl):
    await crawl.start(outputs=("out",))
    await crawl.add("a1", "a2")
    await crawl.end((await crawl.take(1))[0], done(items=[b"{}"] * JOURNAL_ITEMS))
    await crawl.settled()
    assert await crawl.take() == []
    await crawl.store.advance("out", JOURNAL_ITEMS, None)
    assert names(await crawl.take()) == ["a2"]


async def test_an_item_whose_key_was_committed_is_left_out(crawl):
    await crawl.start(outputs=("out",))
    await crawl.add("a1", "a2")
    await crawl.end((await crawl.take(1))[0], done(items=[b"1", b"2", b"3"], keys=[b"x", b"x", None]))
    assert await crawl.store.known_items([b"x", b"y"]) == {b"x"}
    await crawl.start(outputs=("out",))
    await crawl.end((await crawl.take(1))[0], done(items=[b"4", b"5", b"6"], keys=[None, b"x", b"y"]))
    await crawl.settled()
    assert crawl.repeats == 1
    await crawl.store.advance("out", 0, None)
    assert await crawl.store.read_items("out", 9) == (0, [b"1", b"3", b"4", b"6"])


async def test_items_that_were_read_and_not_written_are_there_as_the_next_run_starts(crawl):
    await crawl.start(outputs=("out",))
    await crawl.store.advance("out", 0, None)
    await crawl.add("a1")
    await crawl.end((await crawl.take())[0], done(items=[b"1", b"2", b"3"]))
    await crawl.store.read_items("out", 3)
    await crawl.store.advance("out", 1, None)
    for _ in range(2):
        await crawl.start(outputs=("out",))
        assert await crawl.store.read_items("out", 9) == (1, [b"2", b"3"])


async def test_items_that_were_read_are_still_there_for_an_output_that_sat_a_run_out(crawl):
    await crawl.start(outputs=("out", "other"))
    await crawl.store.advance("out", 0, None)
    await crawl.add("a1")
    await crawl.end((await crawl.take())[0], done(items=[b"1", b"2", b"3"]))
    await crawl.store.read_items("out", 3)
    await crawl.start(outputs=("other",))
    await crawl.store.advance("other", 1, None)
    await crawl.start(outputs=("out", "other"))
    assert await crawl.store.read_items("out", 9) == (1, [b"2", b"3"])


async def test_facts_come_back_in_the_first_grant_unless_this_run_has_newer(crawl):
    await crawl.commit(facts={"kept": b"", "forgotten": b"1", "replaced": b"1"})
    await crawl.commit(facts={"forgotten": None})
    await crawl.start()
    await crawl.commit(facts={"replaced": b"2"})
    facts = (await crawl.grant()).facts
    assert facts.pop("replaced", b"2") == b"2"
    assert facts == {"kept": b""}


async def test_fresh_forgets_everything(crawl):
    before = await crawl.start(outputs=("out",))
    await crawl.add("a1", "a2", "a3", entry("a4", every=60))
    first, second = await crawl.take(2)
    await crawl.end(first, done(items=[b"1", b"2"], keys=[b"x", b"y"]))
    await crawl.end(second, Failed("HTTP 500"))
    await crawl.commit(facts={"cookie": b"1"})
    await crawl.settled()
    await crawl.store.advance("out", 1, b"mark")
    opened = await crawl.start(outputs=("out",), fresh=True)
    assert (opened.known, opened.marks) == (False, {})
    assert opened.crawl != before.crawl
    assert await crawl.store.known_items([b"x"]) == set()
    async with crawl.admin() as admin:
        summary = await admin.summary(5)
    assert (summary.pending, summary.unwritten, summary.failures, summary.recurring, summary.days) == (0, 0, 0, 0, {})
    await crawl.add("a1")
    assert (await crawl.drain(), crawl.facts) == (["a1"], {})


async def test_the_summary_adds_up(crawl):
    await crawl.start(outputs=("out",))
    await crawl.add("a1", "a2", "a3", "a4", "b1", "b2", "c1", entry("d1", every=60, delay=60))
    verdicts = [done(items=[b"1", b"2"]), Failed("HTTP 404"), Dropped("robots")]
    for verdict in verdicts:
        await crawl.end((await crawl.take(1))[0], verdict)
    await crawl.take(1)
    await crawl.settled()
    async with crawl.admin() as admin:
        summary = await admin.summary(1)
        assert (summary.running, summary.pending, summary.unwritten) == (True, 5, 2)
        assert (summary.failures, summary.recurring, summary.hosts) == (1, 1, {"b.test": 2})
        assert summary.total == Counts(pages=1, items=2, failed=1, dropped=1)
        assert sum(day.items for day in summary.days.values()) == 2
        assert (datetime.now(UTC).date() - max(summary.days)).days in (0, 1)
        await crawl.stop()
        assert not (await admin.summary(1)).running


async def test_an_order_reaches_the_running_node_once_and_no_later_run(crawl):
    async def next_order():
        async with asyncio.timeout(10):
            while (grant := await crawl.grant()).order is None:
                await asyncio.sleep(0.005)
        return grant.order

    async with crawl.admin() as admin:
        await admin.order("pause")
        assert (await admin.summary(0)).paused
        assert await next_order() == "pause"
        await admin.order("resume")
        assert await next_order() == "resume"
        assert ((await crawl.settled()).order, (await admin.summary(0)).paused) == (None, False)
        await admin.order("stop")
        await admin.order("resume")
        assert await next_order() == "stop"
        await crawl.start()
        await admin.order("pause")
        await crawl.stop()
        await admin.order("stop")
        await crawl.start()
        assert ((await crawl.settled()).order, (await admin.summary(0)).paused) == (None, False)


async def test_a_node_is_listed_with_the_counts_of_its_run(crawl):
    await crawl.add("a1", "a2", "a3", "a4")
    await crawl.end((await crawl.take(1))[0])
    await crawl.start()
    first, second, _ = await crawl.take()
    await crawl.end(first, done(items=[b"1", b"2"]))
    await crawl.end(second, Failed("HTTP 500"))
    await crawl.settled()
    async with crawl.admin() as admin:
        [node] = await admin.nodes()
        assert (node.role, node.pages, node.items, node.failed, node.leased) == (None, 1, 2, 1, 1)
        assert str(os.getpid()) in node.name
        assert 0 <= node.seen < 10
        await crawl.stop()
        assert await admin.nodes() == []


async def test_failures_are_paged_counted_by_cause_and_retried(crawl):
    causes = ["HTTP 500 (4 attempts)", "HTTP 404", "HTTP 500 (2 attempts) (at http://b.test/)", "HTTP 500"]
    await crawl.add(*(entry(f"a{n}", label="x") for n in range(4)))
    for lease, cause in zip(await crawl.take(), causes, strict=True):
        lease.job.attempts = 3
        await crawl.end(lease, Failed(cause, 500, "Traceback"))
    await crawl.start()
    async with crawl.admin() as admin:
        assert list((await admin.causes()).items()) == [("HTTP 500", 3), ("HTTP 404", 1)]
        page = await admin.failures(None, 0, 3)
        page += await admin.failures(None, page[-1].id, 3)
        assert [failure.cause for failure in page] == causes
        assert (page[0].request, page[0].status, page[0].traceback) == (Request(url("a0"), label="x"), 500, "Traceback")
        assert await admin.failures("HTTP 404", 0, 9) == [page[1]]
        assert await admin.retry([], None) == 0
        assert await admin.retry([page[3].id, page[1].id], "HTTP 500") == 1
        assert await admin.retry(None, None) == 3
        assert await admin.retry(None, None) == 0
    leases = await crawl.awaited(4)
    assert names(leases) == ["a3", "a0", "a1", "a2"]
    assert {lease.job.attempts for lease in leases} == {0}


async def test_retrying_a_recurring_failure_makes_it_due(crawl):
    await crawl.add(entry("a1", every=600))
    await crawl.end((await crawl.take())[0], Failed("HTTP 500"))
    await crawl.settled()
    async with crawl.admin() as admin:
        assert await admin.retry(None, None) == 1
    await crawl.end((await crawl.awaited())[0])
    assert (await crawl.settled()).pending == 1


async def test_a_running_crawl_gets_added_requests_with_their_facts_and_leases_none_twice(crawl):
    await crawl.add("a1", "a2")
    [first] = await crawl.take(1)
    async with crawl.admin() as admin:
        assert await admin.add([entry("a1"), entry("a3"), entry("b1")], {"origin b": b""}) == 2
    assert sorted(names(await crawl.awaited(3))) == ["a2", "a3", "b1"]
    assert crawl.facts == {"origin b": b""}
    await crawl.end(first, done("b1"))
    assert (await crawl.settled()).pending == 3


async def test_what_was_seen_can_be_warmed_and_rebuilt(crawl):
    await crawl.start(outputs=("out",))
    await crawl.add("a1", "a2")
    await crawl.end((await crawl.take(1))[0], done(items=[b"written", b"waiting"], keys=[b"written", b"waiting"]))
    await crawl.settled()
    await crawl.store.advance("out", 1, None)
    async with crawl.admin() as admin:
        with pytest.raises(StateError, match="while it runs"):
            await admin.forget_items(lambda line: line)
        await crawl.stop()
        await admin.forget_requests(lambda job: xxh3_128_digest(job.url.encode()))
        await admin.forget_items(lambda line: line)
        await admin.remember([key("a3")], [b"saved"])
    await crawl.start()
    await crawl.add("a1", "a2", "a3")
    assert await crawl.drain() == ["a2", "a1"]
    assert await crawl.store.known_items([b"written", b"waiting", b"saved"]) == {b"waiting", b"saved"}


@pytest.mark.parametrize("seed", range(4))
async def test_a_random_history_leases_what_the_memory_store_does(crawl, seed, monkeypatch):
    # A window far smaller than the backlog, so that rows are evicted and read again all the time.
    monkeypatch.setattr("asynccrawl.scheduler.sqlite.window.ROWS", 1)

    async def history(crawl):
        rng, order, held, by_level = random.Random(seed), [], [], seed % 2 == 1

        def found(depth):
            name = f"{rng.choice('abc')}{rng.randrange(150)}"
            return entry(name, depth, priority=rng.choice([0, 0, 0, 1, -1]))

        await crawl.start(by_level=by_level)
        await crawl.add(*(found(0) for _ in range(30)))
        while held or (await crawl.grant()).pending:
            if len(held) < 4:
                await crawl.settled()
                held += (leases := await crawl.take(1))
                order += names(leases)
            if held and rng.random() < 0.7:
                lease = held.pop(rng.randrange(len(held)))
                await crawl.end(lease, done(*(found(lease.job.depth + 1) for _ in range(rng.randrange(5)))))
            if not held and rng.random() < 0.05:
                await crawl.start(by_level=by_level)
        return order

    order = await history(crawl)
    assert order == await history(Crawl(MemoryStore, False))
    assert len(order) == len(set(order)) > 100
