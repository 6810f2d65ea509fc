"""Each example, run as a user would run it, against a local site."""

import json
import os

import pytest
from aiohttp import web

from tests.support import ROOT, links, redirect, run_python


@pytest.fixture
def example(tmp_path):
    async def run(name, *arguments, **environment):
        source = (ROOT / "examples" / f"{name}.py").read_text()
        code, out, err = await run_python(tmp_path, source, *arguments, env=os.environ | environment)
        assert code == 0, err
        return out

    return run


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


async def test_questions(serve, example, tmp_path):
    question = """<h1 class="big question">Why <b>tea</b>?</h1><div class="question-body"><p>One.<p>Two.</div>
        <div class="answer">Warmth<script>ad()</script></div><div class="answer best">Taste</div>"""
    server = await serve(
        {
            "/": links("/question/1", "/?page=2", "/user/1"),
            "/?page=2": links("/question/2", "/question/3"),
            "/question/1": question,
            "/question/2": question,
            "/question/3": "<p>This question was removed.",
        }
    )
    await example("questions", server.url(), "answers")
    saved = sorted((json.loads(file.read_text()) for file in tmp_path.glob("answers/*.json")), key=lambda q: q["url"])
    assert [item["url"] for item in saved] == [server.url("/question/1"), server.url("/question/2")]
    assert (saved[0]["title"], saved[0]["answers"]) == ("Why tea?", ["Warmth", "Taste"])
    assert saved[0]["question"].split() == ["One.", "Two."]
    assert "/user/1" not in server.paths


async def test_postcodes(serve, example, tmp_path):
    def page(html):
        return lambda request: web.Response(body=html.encode("gbk"), content_type="text/html")

    def table(*rows):
        return page("<table><tr><th>街道<th>邮编" + "".join(f"<tr><td>{street}<td>{code}" for street, code in rows))

    server = await serve(
        {
            "/": page('<ul id=provinces><li><a href="bj/">北京</a><li><a href="sh/">上海</a></ul>'),
            "/bj/": page('<ul id=districts><li><a href="1">东城区</a><li><a href="2">海淀区</a></ul>'),
            "/sh/": page('<ul id=districts><li><a href="1">黄浦区</a></ul>'),
            "/bj/1": table(("东华门", "100006"), ("景山", "100009")),
            "/bj/2": table(("中关村", "100080")),
            "/sh/1": table(("外滩", "200002")),
        }
    )
    await example("postcodes", server.url(), "out.jsonl")
    assert sorted(tuple(row.values()) for row in lines_of(tmp_path / "out.jsonl")) == [
        ("上海", "黄浦区", "外滩", "200002"),
        ("北京", "东城区", "东华门", "100006"),
        ("北京", "东城区", "景山", "100009"),
        ("北京", "海淀区", "中关村", "100080"),
    ]
    assert server.paths.index("/bj/2") < server.paths.index("/sh/1")


async def test_level_limit(serve, example):
    chain = {f"/{name}/{n}": links(f"/{name}/{n + 1}") for name in ("docs", "blog") for n in range(1, 9)}
    server = await serve({"/": links("/docs/1", "/blog/1"), **chain})
    assert len((await example("level_limit", server.url())).splitlines()) == 5
    assert sorted(server.paths) == ["/", "/blog/1", "/docs/1", "/docs/2", "/docs/3"]


async def test_shop(serve, example, tmp_path):
    pages_left = {}

    async def login(request):
        if request.method == "GET" or dict(await request.post()) != {"token": "t", "user": "buyer", "password": "p&ss"}:
            fields = "<input type=hidden name=token value=t><input name=user><input type=password name=password>"
            return f"<form id=login method=post>{fields}</form>"
        pages_left[session := str(len(pages_left))] = 2
        return web.Response(status=303, headers={"Location": "/welcome", "Set-Cookie": f"session={session}"})

    def products(request):
        session, n = request.cookies.get("session"), int(request.query.get("page", 1))
        if not pages_left.get(session):
            return redirect("/login")(request)
        pages_left[session] -= 1
        product = f"<div class=product><h2>Tea {n}</h2><p class=price>$1,00{n}.50{'<p class=in-stock>' * (n % 2)}</div>"
        return product + f'<a rel=next href="?page={n + 1}">next</a>' * (n < 5)

    server = await serve({"/login": login, "/welcome": "<p>Welcome", "/products": products})
    await example("shop", server.url("/products"), "out.jsonl", SHOP_USER="buyer", SHOP_PASSWORD="p&ss")
    expected = [{"name": f"Tea {n}", "price": f"100{n}.50", "in_stock": n % 2 == 1} for n in range(1, 6)]
    assert lines_of(tmp_path / "out.jsonl") == expected
    assert len(pages_left) == 3


async def test_json_api(serve, example):
    cursors = [None, "a+b=", "c&d", None]

    def orders(request):
        if request.headers["Authorization"] != "Bearer secret":
            return 401
        if len(server.paths) == 2:
            return web.Response(status=429, headers={"Retry-After": "1"})
        n = cursors.index(request.query.get("cursor"))
        return web.json_response({"orders": [{"id": n, "payment": {"total": 9.5}}], "next_cursor": cursors[n + 1]})

    server = await serve({"/orders": orders})
    assert await example("json_api", server.url("/orders"), API_TOKEN="secret") == "0 9.5\n1 9.5\n2 9.5\n"
    assert server.hits[3].at - server.hits[2].at >= 1


async def test_manual_to_markdown(serve, example, tmp_path):
    index = "<nav><a href=/blog>Blog</a></nav><main><h1>Guide</h1><p>See <a href=start.html>the start</a>.</main>"
    server = await serve({"/docs/": index, "/docs/start.html": "<pre><code>brew()</code></pre>"})
    await example("manual_to_markdown", server.url("/docs/"), "out.jsonl")
    assert [item["markdown"] for item in lines_of(tmp_path / "out.jsonl")] == [
        f"# Guide\n\nSee [the start]({server.url('/docs/start.html')}).",
        "```\nbrew()\n```",
    ]
    assert "/blog" not in server.paths
