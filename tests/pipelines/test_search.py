import json
import ssl
from base64 import b64encode
from datetime import UTC, datetime, timedelta, timezone

import pytest
import trustme
from aiohttp import web

from asynccrawl import Article, Elasticsearch, Opening, Outage
from tests.pipelines.targets import batch, emit, read_file, write
from tests.support import redirect

pytestmark = pytest.mark.timeout(300)


def fake_index(bulk):
    return {"/": lambda request: web.json_response({"version": {}}), "/news/_bulk": bulk, "*": 403}


async def answer(request, status_of=lambda item: 201):
    items = [json.loads(line) for line in (await request.read()).splitlines()[1::2]]
    error = {"error": {"type": "mapper_parsing_exception", "reason": "bad"}}
    outcomes = [{"index": {"status": (status := status_of(item))} | (error if status > 299 else {})} for item in items]
    return web.json_response({"errors": any("error" in outcome["index"] for outcome in outcomes), "items": outcomes})


async def test_ids_are_stable(opensearch):
    await write(Elasticsearch(opensearch.url), batch({"n": 0}), batch({"n": 0}, {"n": 1}), crawl="a")
    await write(Elasticsearch(opensearch.url), [{"n": 0}], crawl="b")
    assert len(await opensearch.documents()) == 3


async def test_a_key_is_the_id_however_long(opensearch):
    urls = ["/a", "/新闻" * 200 + "1", "/新闻" * 200 + "2"]
    items = [{"url": url, "v": v} for v in (1, 2) for url in urls]
    assert list(await write(Elasticsearch(opensearch.url + "?key=url"), [*items, {"v": 3}])) == [6]
    documents = await opensearch.documents()
    assert documents["/a"] == {"url": "/a", "v": 2}
    assert sorted(documents.values(), key=str) == items[3:]


async def test_only_datetimes_are_mapped_as_dates(opensearch):
    now, zoned = datetime.now(UTC), datetime(2024, 1, 2, tzinfo=timezone(timedelta(hours=8)))
    pairs = [("2024-01-02", None), ("标题", zoned), ("c", datetime(2024, 1, 2))]
    articles = [[Article(title, at, "u", None, None, "正文", now)] for title, at in pairs]
    assert not await write(Elasticsearch(opensearch.url), *articles)
    fields = (await opensearch.ask("GET", "_mapping"))[opensearch.name]["mappings"]["properties"]
    assert [fields[name]["type"] for name in ("title", "published_at", "fetched_at")] == ["text", "date", "date"]


async def test_a_document_that_the_index_rejects_fails_alone(opensearch, serve):
    await opensearch.ask("PUT", body={"mappings": {"properties": {"n": {"type": "long"}}}})
    report = await emit(serve, [{"url": "a", "n": 1}, {"url": "b", "n": "many"}, {"url": "c", "n": 3}], opensearch.url)
    assert [(failure.url, "mapper_parsing" in failure.cause) for failure in report.failures] == [("b", True)]
    assert len(await opensearch.documents()) == 2


async def test_an_index_that_is_read_only_or_closed_is_an_outage(opensearch):
    await opensearch.ask("PUT", body={"settings": {"index.blocks.write": True}})
    with pytest.raises(Outage, match="cluster_block"):
        await write(Elasticsearch(opensearch.url), [{"n": 1}])
    await opensearch.ask("PUT", "_settings", {"index.blocks.write": False})
    await opensearch.ask("POST", "_close")
    with pytest.raises(Outage, match="index_closed"):
        await write(Elasticsearch(opensearch.url), [{"n": 1}])


async def test_busy_answers_are_retried_and_then_one_item_is_reported(serve):
    answers = [
        lambda request: 503,
        lambda request: answer(request, lambda item: 429 if item["url"] == "a" else 400),
        lambda request: answer(request, lambda item: 400 if item["url"] == "b" else 201),
    ]
    index = await serve(fake_index(lambda request: answers.pop(0)(request)))
    report = await emit(serve, [{"url": url} for url in "abc"], index.url("/news"))
    assert (answers, report.ok, [failure.url for failure in report.failures]) == ([], False, ["b"])
    assert [line["item"] for line in read_file("rejected-items.jsonl")] == [{"url": "b"}]


async def test_a_request_that_is_too_large_is_split(serve):
    index = await serve(fake_index(lambda request: 413 if request.content_length > 1000 else answer(request)))
    items = [{"text": "x" * size} for size in (600, 600, 2000, 600)]
    assert list(await write(Elasticsearch(index.url("/news")), items)) == [2]


async def test_a_login_goes_over_tls_that_is_verified(serve, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    index = await serve(fake_index(answer), ssl=context)
    with pytest.raises(ConnectionError, match="verify=") as raised:
        await write(Elasticsearch(f"https://me:pw@{index.host}/news"))
    assert not isinstance(raised.value, Outage) and not index.hits
    await write(Elasticsearch(f"https://me:密%40@{index.host}/news?verify=ca.pem"), [{}])
    assert index.hits[-1].headers["Authorization"] == "Basic " + b64encode("me:密@".encode()).decode()
    await write(Elasticsearch(f"elasticsearch+https://{index.host}/news?api_key=a+b==", verify=False), [{}])
    assert index.hits[-1].headers["Authorization"] == "ApiKey a+b=="


async def test_a_server_that_is_no_index_gets_no_items(serve):
    elsewhere = await serve(fake_index(answer))
    for routes, message in [
        ({"/": "<p>"}, "like Elastic"),
        ({"/": redirect(elsewhere.url())}, "302"),
        ({"/": 401}, "login"),
    ]:
        with pytest.raises(OSError, match=message):
            await Elasticsearch((await serve(routes)).url("/news")).check(Opening("c"))
    assert not elsewhere.hits
