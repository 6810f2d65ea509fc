"""The manual's pages, their blocks of code, and a local site to stand in for the hosts that they name."""

import asyncio
import os
import re
from dataclasses import dataclass

from aiohttp import web

from tests.support import ROOT, links

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

_EXAMPLE_HOST = re.compile(r"(https?://)?(?:[\w-]+\.)*(?:example\.org|(?<=\.)example|(?<=\.)test)\b(?::\d+)?")
_SERVICE = r"""\b{}://[^\s"'?]*"""


@dataclass
class Block:
    page: str
    line: int
    source: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(language, page=None):
    found = []
    for path in PAGES:
        text = path.read_text()
        if page in (None, path.name):
            fences = [fence for fence in FENCE.finditer(text) if fence[1] == language]
            found += [Block(path.name, text.count("\n", 0, fence.start()) + 1, fence[2]) for fence in fences]
    return found


def script(page):
    """A page's Python, as one who pastes it all into a file gets it."""
    return "\n".join(block.source for block in blocks("python", page))


def commands(block):
    return [line for line in block.source.replace("\\\n", " ").splitlines() if line.strip()]


def local(source, site, **services):
    """`source` with `site` for each example host, and with the URL in `services` for each URL of that scheme."""
    source = _EXAMPLE_HOST.sub(lambda host: site.origin if host[1] else site.host, source)
    for scheme, url in services.items():
        source = re.sub(_SERVICE.format(scheme), url, source)
    for authority in re.findall(r"""\w://([^\s/"']+)""", source):
        assert re.fullmatch(r"(.*@)?127\.0\.0\.1:\d+", authority), f"nothing local stands in for {authority}"
    return source


async def shell(line, folder, programs, **environment):
    """Start a line as it is typed, with the folder `programs` first on the PATH."""
    environment["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    return await asyncio.create_subprocess_shell(f"exec {line}", cwd=folder, env=os.environ | environment, **pipes)


async def output_of(line, folder, programs, typed="", **environment):
    """Run a line that must succeed, and return all that it printed."""
    process = await shell(line, folder, programs, **environment)
    printed = b"".join(await process.communicate(typed.encode())).decode()
    assert process.returncode == 0, f"{line}\n{printed}"
    return printed


def _product(name, price, href):
    return f'<div class=product><h2>{name}</h2><span class=price>{price} €</span><a href="{href}">more</a></div>'


def _xml(markup):
    return lambda request: web.Response(text=markup.format(request.url.origin()), content_type="application/xml")


async def _login(request):
    if dict(await request.post()) == {"user": "me", "password": "secret", "nonce": "1"}:
        return web.Response(text="Welcome", headers={"Set-Cookie": "session=1"})
    return "<form id=login method=post><input name=user><input name=password><input name=nonce value=1></form>"


# Following every link from "/" gives five pages.
SHOP = {
    "/": "<title>Shop</title>"
    + _product("Sencha", "9,80", "/tea/1")
    + _product("Assam", "6,40", "/tea/2")
    + '<a rel=next href="/?page=2">next</a>',
    "/?page=2": "<title>More</title>" + _product("Keemun", "10,30", "/tea/3"),
    **{f"/tea/{n}": f"<title>Tea</title><h1>Tea {n}</h1>" for n in (1, 2, 3)},
    "/items": links(title="Items"),
    "/new": links(title="New"),
    "/busy": 503,
    "/login": _login,
    "/account": lambda request: links(title="Account") if request.cookies else _login(request),
    "/papers": links("/tea.pdf"),
    "/tea.pdf": lambda request: web.Response(body=b"%PDF", content_type="application/pdf"),
    "/news/": links("/news/1"),
    "/news/1": "<h1>Harvest</h1>",
    "/sitemap.xml": _xml("<urlset><url><loc>{}/new</loc></url></urlset>"),
    "/rss": _xml("<rss><channel><item><link>{}/news/1</link></item></channel></rss>"),
}
