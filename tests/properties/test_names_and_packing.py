"""File names, redaction, and what is packed for a store or a worker."""

import json
import re
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st
from multidict import CIMultiDict, CIMultiDictProxy

from asynccrawl import Request
from asynccrawl.downloader.files import file_name
from asynccrawl.items import encode, json_of
from asynccrawl.job import Download, Job
from asynccrawl.pipelines.folder import _label
from asynccrawl.processor.shipping import pack, unpack_download
from asynccrawl.redact import redact
from asynccrawl.scheduler import records
from asynccrawl.scheduler.redis import packing
from asynccrawl.scheduler.sqlite import rows
from asynccrawl.urls import absolute
from tests.properties.strategies import in_order, joined, one_of

PATHS = joined(*"/.aA?:*中", "..", "%2F", "%5C", "%00", "%FF", "CON", ".tar.gz", "𠀀" * 70, "x" * 300)
URLS = PATHS.map(lambda path: absolute("http://a.test/" + path))


@given(st.sets(URLS, min_size=2))
def test_file_names_are_short_safe_and_distinct(urls):
    names = [file_name(url) for url in urls]
    assert len({name.casefold() for name in names}) == len(urls)
    for name in names + [_label(url) + "0" * 32 + ".json" for url in urls]:
        assert re.fullmatch(r"\w[\w.-]*\w", name) and len(name.encode()) <= 230


SECRETS = in_order(joined(*"a1:@/?#%&'\"!é", most=3), "SECRET", joined(*"a1:@/?#%&'\"!é", most=3), "SECRET")
LINES = one_of("{}", "cannot reach {}: refused", "Request({!r})", "http://b.test/ -> {} -> ...")


@given(SECRETS, one_of("https", "redis", "mysql"), one_of("", "me", "me%40a.test", "me@a.test"), st.booleans(), LINES)
def test_a_password_is_masked_whether_or_not_it_was_escaped(secret, scheme, user, escaped, line):
    # Unescaped, `me:1/x@a.test` and `me:x@y/z@a.test` are good URLs of another host.
    secret = quote(secret, safe="") if escaped or re.match("1+[/?#'\"]|[^/?#]*@.*[/?#]", secret) else secret
    shown = redact(line.format(f"{scheme}://{user}:{secret}@a.test/db"))
    assert "SECRET" not in shown and "a.test/db" in shown


@given(SECRETS, one_of("token", "access_token", "API-KEY", "sig", "password"), LINES)
def test_a_token_is_masked(secret, name, line):
    shown = redact(line.format(absolute(f"http://a.test/?a=1&{name}={re.sub('[&#]', '', secret)}&b=2")))
    assert "SECRET" not in shown and "a=1" in shown and "b=2" in shown


@given(st.text(st.characters(max_codepoint=0xFF) | st.characters(categories=["Cs"])))
def test_no_text_can_drive_a_terminal(text):
    assert not re.search(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]", redact(text).encode())


NUMBERS = st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
OBJECTS = st.dictionaries(st.text(max_size=3), JSON, max_size=3)
PRIORITIES = st.integers(-(2**31), 2**31 - 1) | one_of(-(2**31), 0, 2**31 - 1)
REQUESTS = st.builds(Request, URLS, body=st.none() | st.binary(), priority=PRIORITIES, extra=OBJECTS, label=st.text())


@given(REQUESTS, st.lists(st.tuples(one_of("A", "b-c"), joined(*"a: é\udce9\x85\x0b\u2028"))), st.binary())
def test_a_request_and_its_answer_come_back_from_a_store_and_reach_a_worker(request, headers, body):
    job = records.unpack_job(records.pack(Job.of(request)))
    assert job.request() == request
    download = Download(job, 200, CIMultiDictProxy(CIMultiDict(headers)), body, "", None, 0.0)
    page = unpack_download(pack(download)).page()
    assert (page.request, page.body, list(page.headers.items())) == (request, body, headers)


@given(st.lists(st.tuples(st.integers(0, 2**16 - 1) | one_of(0, 1), PRIORITIES, st.integers(-(2**46), 2**46))))
def test_packed_ranks_sort_by_level_then_priority_then_arrival(places):
    places.sort(key=lambda place: (place[0], -place[1], place[2]))
    jobs = [Job("http://a.test/", level, {"priority": priority} if priority else None) for level, priority, _ in places]
    ranks = [rows.rank_of(rows.lane_of(job, True), place[2]) for job, place in zip(jobs, places, strict=True)]
    lanes = [packing.lane_of(job, job.depth) for job in jobs]
    assert (ranks, lanes) == (sorted(ranks), sorted(lanes))
    for place, job, rank, lane in zip(places, jobs, ranks, lanes, strict=True):
        assert (rows.level_of(rank), rows.priority_of(rank)) == place[:2]
        assert rows.split_place(f"a.test {rank}") == ("a.test", rank)
        lease = packing.lease_of(b"a.test\0" + lane.to_bytes(6) + bytes(7) + records.pack(job), 1, {})
        assert (lease.job, lease.priority) == (job, place[1])


@given(OBJECTS, st.none() | st.dates())
def test_an_item_is_one_line_of_the_journal(item, day):
    line = encode(item | {"a\tday": day})
    assert b"\n" not in line
    assert json.loads(json_of(line)) == item | {"a\tday": day and day.isoformat()}
