"""Reaching a Redis, and what is said of one that will not do."""

import asyncio

import pytest
import trustme

from asynccrawl import BloomFilter, CrawlState, Scheduler, Spider, StateError
from tests.redis_server import url_of
from tests.servers import PASSWORD
from tests.support import Collected, crawl, emit_and_follow, free_port, links, until

SITE = {"/": links("/a"), "/a": ""}


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr("asynccrawl.scheduler.redis.link.PATIENCE", 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": None}, "needs a name"),
        ({"name": " "}, "needs a name"),
        ({"role": "boss"}, "role must be"),
        ({"state": None, "role": "worker"}, "several machines share"),
        ({"state": "redis://127.0.0.1/news"}, "database's number"),
        ({"state": "redis://:s3cret@127.0.0.1:port"}, "must have the form"),
        ({"state": "redis://127.0.0.1?ssl_ca_certs=ca.pem"}, "rediss://"),
        ({"state": "redis://127.0.0.1?decode_responses=1"}, "no option 'decode_responses'"),
    ],
)
def test_a_wrong_argument_fails_at_once(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        Spider(emit_and_follow, **{"state": "redis://127.0.0.1", "name": "test"} | options)
    assert "s3cret" not in str(caught.value)


def test_what_was_seen_cannot_be_kept_in_one_node():
    with pytest.raises(ValueError, match="must share"):
        Scheduler("redis://127.0.0.1", seen=BloomFilter(10))


async def test_a_wrong_port_password_or_name_is_told_without_the_password(redis_url):
    for url, message in [
        (url_of(free_port()), "cannot be reached"),
        (redis_url.replace("s3cret", "s3cret-not"), "Check the user and password"),
        (redis_url, "'test' in the Redis at .* does not exist"),
    ]:
        with pytest.raises(StateError, match=message) as caught:
            await CrawlState(url, name="test").summary()
        assert "s3cret" not in repr(caught.getrepr(style="line").reprcrash.message)


@pytest.mark.parametrize(
    "form", [" REDIS://:{}@127.0.0.1:{}\n", "redis://{}@127.0.0.1:{}/", "redis://default:{}@127.0.0.1:{}?db=0"]
)
async def test_a_url_is_read_as_people_paste_it(redis_url, redis_server, form):
    await CrawlState(redis_url, name="test", create=True).add("http://a.test/")
    assert (await CrawlState(form.format(PASSWORD, redis_server.port), name="test").summary()).pending == 1


async def test_tls_is_verified(serve, own_redis):
    server, authority, port = own_redis(), trustme.CA(), free_port()
    authority.cert_pem.write_to_path(server.folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := server.folder / "redis.pem")
    settings = ("tls-cert-file", str(pem), "tls-key-file", str(pem), "tls-auth-clients", "no", "tls-port", port)
    server.ask("CONFIG", "SET", *settings)
    site, url = await serve(SITE), url_of(port, "rediss")
    with pytest.raises(StateError, match="ssl_ca_certs"):
        await crawl(site.url(), state=url, name="test")
    _, items = await crawl(site.url(), state=f"{url}?ssl_ca_certs={server.folder}/ca.pem", name="test")
    assert items.paths == ["/", "/a"]


async def test_in_a_redis_cluster_any_server_leads_to_the_crawl(serve, own_redis):
    buses = [free_port(), free_port()]
    servers = [own_redis("--cluster-enabled", "yes", "--cluster-port", bus) for bus in buses]
    servers[1].ask("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    servers[0].ask("CLUSTER", "MEET", "127.0.0.1", servers[1].port, buses[1])
    await until(lambda: all(b"cluster_state:ok" in server.ask("CLUSTER", "INFO") for server in servers), 30)
    _, items = await crawl((await serve(SITE)).url(), state=servers[0].url, name="test")
    assert (items.paths, servers[0].ask("DBSIZE")) == (["/", "/a"], 0)


async def test_in_a_redis_cluster_a_node_finds_the_server_that_replaces_a_dead_one(serve, own_redis):
    buses = [free_port(), free_port()]
    options = ("--cluster-enabled", "yes", "--repl-diskless-sync-delay", 0, "--masterauth", PASSWORD)
    replica, primary = (own_redis(*options, "--cluster-port", bus) for bus in buses)
    primary.ask("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    replica.ask("CLUSTER", "MEET", "127.0.0.1", primary.port, buses[1])
    await until(lambda: all(b"cluster_state:ok" in one.ask("CLUSTER", "INFO") for one in (replica, primary)), 30)
    replica.ask("CLUSTER", "REPLICATE", primary.ask("CLUSTER", "MYID"))
    await until(lambda: replica.ask("INFO", "replication").get("master_link_status") == "up", 30)
    site = await serve(SITE | {"/b": ""})
    spider, running = await waiting_node(replica.url, site)
    primary.ask("CLIENT", "PAUSE", 5000, "WRITE")
    offset = primary.ask("INFO", "replication")["master_repl_offset"]
    await until(lambda: replica.ask("INFO", "replication")["slave_repl_offset"] >= offset)
    primary.stop()
    replica.ask("CLUSTER", "FAILOVER", "TAKEOVER")
    async with asyncio.timeout(20):
        await spider.add(site.url("/b"))
    await until(lambda: spider.stats.pages == 3)
    await spider.stop()
    await running


async def test_a_redis_that_evicts_is_refused_and_one_that_is_full_loses_nothing(serve, own_redis):
    server, site = own_redis("--maxmemory-policy", "allkeys-lru"), await serve(SITE)
    with pytest.raises(StateError, match=r"evict keys \(maxmemory-policy allkeys-lru\)"):
        await crawl(site.url(), state=server.url, name="test")
    server.ask("CONFIG", "SET", "maxmemory-policy", "noeviction")
    await CrawlState(server.url, name="test", create=True).add(site.url())
    server.ask("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(StateError, match="raise its maxmemory"):
        await crawl((), state=server.url, name="test")
    server.ask("CONFIG", "SET", "maxmemory", 0)
    assert (await crawl((), state=server.url, name="test"))[1].paths == ["/", "/a"]


async def test_another_format_is_left_as_it_is(redis_url, redis_server):
    redis_server.ask("HSET", "asynccrawl:{test}:crawl", "format", "2")
    with pytest.raises(StateError, match="has format 2, and this asynccrawl reads format 1"):
        await crawl((), state=redis_url, name="test", fresh=True)
    assert redis_server.ask("KEYS", "*") == [b"asynccrawl:{test}:crawl"]


async def waiting_node(url, site):
    spider = Spider(emit_and_follow, site.url(), state=url, name="test", keep_alive=True, pipelines=[Collected()])
    running = asyncio.create_task(spider.run())
    await until(lambda: spider.stats.pages == 2)
    return spider, running


@pytest.mark.parametrize("key", [None, "crawl", "backlog", "seen"])
async def test_lost_data_is_an_error_and_never_an_empty_crawl(serve, redis_url, redis_server, key, monkeypatch):
    monkeypatch.setattr("asynccrawl.scheduler.redis.member.LEASE_SECONDS", 2)
    site = await serve(SITE)
    spider, running = await waiting_node(redis_url, site)
    spider.pause()
    await spider.add(site.url("/b"))
    redis_server.ask(*(["DEL", f"asynccrawl:{{test}}:{key}"] if key else ["FLUSHALL"]))
    with pytest.raises(StateError, match="has lost its data"):
        await running
    assert (await crawl(site.url(), state=redis_url, name="test", fresh=True))[0].pages == 2


async def test_a_redis_that_comes_back_with_older_data_is_an_error(serve, own_redis):
    server, site = own_redis(), await serve(SITE)
    spider, running = await waiting_node(server.url, site)
    server.ask("SAVE")
    await spider.add(site.url("/b"))
    server.stop()
    await asyncio.to_thread(server.start)
    with pytest.raises(StateError, match="has lost its latest changes"):
        await running


@pytest.mark.parametrize("end", ["stop", "cancel"])
async def test_a_node_can_be_ended_during_an_outage(serve, own_redis, end, caplog):
    server = own_redis()
    spider, running = await waiting_node(server.url, await serve(SITE))
    server.stop()
    await until(lambda: "Waiting for the Redis" in caplog.text)
    spider.stop() if end == "stop" else running.cancel()
    async with asyncio.timeout(10):
        with pytest.raises(StateError if end == "stop" else asyncio.CancelledError):
            await running
    assert PASSWORD not in caplog.text
