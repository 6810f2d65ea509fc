"""What turns each fragment of Python in the manual into a program that shows whether it works."""

import ast
import inspect
import re
from textwrap import dedent, indent

_OPENING = """\
import asyncio, os, sys, threading, zlib
from pathlib import Path
from urllib.parse import urlsplit
from asynccrawl import *
from given import *
"""

# By some text of the fragment. It goes at the `...`, and `it` is the value of its last line.
AROUND = {
    # downloading.md
    "async def log_in": """
        ...
        finish()
        assert emitted == [SITE + "account"]
    """,
    "company-ca.pem": """
        import trustme
        authority = trustme.CA()
        authority.cert_pem.write_to_path("company-ca.pem")
        client = authority.issue_cert("me")
        client.cert_chain_pems[0].write_to_path("client.pem")
        client.private_key_pem.write_to_path("client.key")
        ...
    """,
    "def sign(hop)": """
        signed = []
        signature = lambda method, url, body: signed.append(url) or "signed"
        ...
        Spider(parse, seeds, site=it).run_sync()
        assert SITE in signed
    """,
    "if page.file:": """
        ...
        Spider(parse, SITE + "papers").run_sync()
        assert [path.read_bytes() for path in Path("papers").iterdir()] == [b"%PDF"]
    """,
    'wait_for="ul.results li"': """
        page = Page.from_html("", url=SITE)
        ...
        assert page.requests[0].wait_for == "ul.results li"
    """,
    # extraction.md
    'page.form("#login"': """
        page = Page.from_html("<form id=login method=post><input name=user></form>", url=SITE)
        ...
        assert (page.requests[0].body, page.requests[0].label) == (b"user=ann&password=secret", "home")
    """,
    "class Review": """
        ...
        review = "<p class=review data-stars=4><time datetime=2026-01-02T03:04>"
        product = Page.from_html(f"<h1>Tea</h1><b class=price>$4.50</b>{review}").extract(Product)
        assert product == Product("Tea", Decimal("4.50"), None, [Review(4, datetime(2026, 1, 2, 3, 4))])
    """,
    # seeds.md
    'SeedFile("lists.csv"': """
        Path("lists.csv").write_text(f"url,section\\n{SITE}items,tea\\n")
        stop_after(8)
        ...
        assert {SITE + "items", SITE + "new", SITE + "news/1"} < set(emitted)
    """,
    "FROM list_pages WHERE active": """
        stop_after(5)
        ...
        Spider(parse, it)
    """,
    "RabbitSeeds(": """
        stop_after(5)
        ...
    """,
    # outputs.md
    "class Webhook": """
        statuses, posted = [503], {}
        async def post(item, idempotency_key):
            posted[idempotency_key] = item
            return statuses.pop() if statuses else 200
        ...
        Spider(parse, seeds, pipelines=[Webhook()]).run_sync()
        assert len(posted) == 5
    """,
    # state.md
    "if page.request.every:": """
        stop_after(1)
        ...
        assert "Harvest" in Path("news.jsonl").read_text()
    """,
    "await state.causes()": """
        spider = Spider(parse, [SITE, SITE + "busy"], state="crawl.db", site=Site(retries=0))
        await spider.run()
        ...
        assert (await spider.state.summary()).pending == 2
        sys.exit()
    """,
    "warm_urls(": """
        table = Sql("sqlite:///items.db")
        await Spider(parse, SITE + "tea/1", pipelines=[table]).run()
        spider = Spider(parse, seeds, state="crawl.db", unique="url", pipelines=[table])
        ...
        assert spider.stats.pages == 4
    """,
    # distributed.md
    "role = sys.argv[1]": """
        REDIS_URL, os.environ["DATABASE_URL"], sys.argv[1:] = "redis://", "sqlite:///items.db", ["master"]
        worker = Spider(parse, state=REDIS_URL, name="example", role="worker", pipelines=[clean])
        working = threading.Thread(target=worker.run_sync, daemon=True)
        working.start()
        ...
        working.join()
    """,
    "await state.nodes()": """
        REDIS_URL = "redis://"
        run = asyncio.create_task(Spider(parse, seeds, state=REDIS_URL, name="example", keep_alive=True).run())
        while not emitted:
            await asyncio.sleep(0.01)
        ...
        assert (await run).reason == "stopped" and node.pages is not None
    """,
    "dask.distributed": """
        from dask.distributed import LocalCluster
        place = {"protocol": "tcp", "host": "127.0.0.1", "scheduler_port": urlsplit("tcp://").port}
        cluster = LocalCluster(n_workers=1, processes=False, dashboard_address=None, **place)
        ...
        cluster.close()
    """,
    "shard = int(": """
        REDIS_URLS, DATABASE_URL, sys.argv[1:], all_seeds = ["redis://"], "sqlite:///items.db", ["0"], lambda: seeds
        ...
    """,
    # dashboard.md
    "listeners=[Dashboard()]": """
        stop_after(5)
        ...
    """,
}


def program(fragment):
    # A comment that is a string or a list says what its line gives.
    source = re.sub(r"(?m)^(\S.*?)  # (['\[].*['\]])$", r"assert \1 == \2", fragment)
    last = ast.parse(source).body[-1]
    if isinstance(last, ast.Expr):
        lines = source.splitlines(keepends=True)
        lines[last.lineno - 1] = f"it = {lines[last.lineno - 1]}"
        source = "".join(lines)
    around = next((dedent(around) for text, around in AROUND.items() if text in fragment), "\n...\n")
    source = around.replace("\n...\n", f"\n{source}\n")
    if compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT).co_flags & inspect.CO_COROUTINE:
        source = f"async def main():{indent(source, '    ')}\nasyncio.run(main())"
    return f"{_OPENING}{source}\nfinish()\n"
