"""What the cases crawl: a generated shop, real manuals and news pages, and files, all from one nginx on loopback."""

import gzip
import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..hosts import loopback_listener
from ..manuals import MANUALS, served

SHOP_PAGES = 100
PRODUCTS = 24
# Manuals that nothing was tuned on. Where they are not installed, those of the headline benchmark stand in.
OTHER_MANUALS = [Path("/usr/share/doc/valgrind/html"), Path("/usr/share/doc/nodejs/api")]

_LARGEST_PAGE = 200_000
_COOKIES = " ".join(f'add_header Set-Cookie "pref{n}=value-{n}; Path=/; Max-Age=86400";' for n in range(8))
# nginx answers a request that names a whole URL, so this server is also a plain-HTTP proxy, with every host behind it.
_SERVER = r"""
server {
    listen 0.0.0.0:PORT backlog=4096; root ROOT; rewrite ^/copy\d+(/.*)$ $1;
    location ~ ^/moved(/.*)$ { return 301 $1; }
    location ~ ^/members/0\.html$ { COOKIES add_header Set-Cookie "session=$request_id; Path=/"; }
    location /members/ {
        if ($http_cookie !~ "pref7=value-7") { return 403; }
        if ($cookie_session = "") { return 403; }
        add_header Set-Cookie "session=$request_id; Path=/; Max-Age=3600; HttpOnly; SameSite=Lax";
    }
}
"""


@dataclass
class Web:
    root: Path  # what is put here is served
    port: int  # on every loopback address
    https: str
    authority: Path

    @property
    def http(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def copies(self, folder: str, count: int) -> list[str]:
        """`count` distinct URLs, which go round the folder's files."""
        names = sorted(path.name for path in (self.root / folder).iterdir())
        return [f"{self.http}/copy{n // len(names)}/{folder}/{names[n % len(names)]}" for n in range(count)]

    def publish(self, name: str, text: str) -> str:
        # A new name for new content, since nginx keeps files open.
        (self.root / name).write_text(text)
        return f"{self.http}/{name}"


@contextmanager
def serving(articles: Path | None) -> Iterator[Web]:
    """`articles` is a folder of news pages, as `.html.gz`. Without it, the manuals stand in for them."""
    chance = random.Random(0)
    installed = list(filter(Path.is_dir, OTHER_MANUALS)) or MANUALS.values()
    manuals = [path for folder in installed for path in sorted(folder.glob("*.html"))]
    pages = [path.read_bytes() for path in manuals if path.stat().st_size < _LARGEST_PAGE]
    news = [gzip.decompress(path.read_bytes()) for path in sorted(articles.glob("*.html.gz"))] if articles else pages
    if not (pages and news):
        sys.exit(f"There are no pages in {articles if pages else OTHER_MANUALS[0]}")
    shop = [_shop_page(number, chance).encode() for number in range(SHOP_PAGES)]
    folders = {
        "shop/{}.html": shop,
        "members/{}.html": shop,
        "manuals/{}.html": chance.sample(pages, len(pages)),
        "news/{}.html": news,
        "notes/{}.html": [b"<!doctype html><title>Note %d</title><p>Short." % number for number in range(100)],
        "images/{}.jpg": [chance.randbytes(30_000) for _ in range(100)],
        "videos/{}.mp4": [chance.randbytes(20_000_000) for _ in range(2)],
    }
    with tempfile.TemporaryDirectory() as name, loopback_listener() as listener:
        root, port = Path(name), listener.getsockname()[1]
        root.chmod(0o755)
        for pattern, bodies in folders.items():
            (root / pattern).parent.mkdir()
            for number, body in enumerate(bodies):
                (root / pattern.format(number)).write_bytes(body)
        (root / "robots.txt").write_text("User-agent: *\nDisallow: /admin/\n")
        listener.setblocking(False)
        listener.listen(4096)
        server = _SERVER.replace("PORT", str(port)).replace("ROOT", name).replace("COOKIES", _COOKIES)
        with served({"shop": root / "shop"}, "charset utf-8;" + server, [listener.fileno()]) as nginx:
            yield Web(root, port, nginx.https, nginx.authority)


def _shop_page(number: int, chance: random.Random) -> str:
    """About 13 kB. Every page can be reached from the first."""

    def words(count: int) -> str:
        return " ".join("".join(chance.choices("aeioulmnrsté", k=chance.randint(3, 9))) for _ in range(count))

    pages = [*range(10), *((number * 10 + step) % SHOP_PAGES for step in range(10))]
    menu = "".join(f'<li><a href="{page}.html">{words(2)}</a></li>\n' for page in pages)
    products = "".join(
        f"""<div class="product" data-stock="{chance.randrange(500)}">
  <a href="/products/{chance.randrange(10**6)}"><img src="/i/{chance.randrange(10**6)}.jpg" alt=""></a>
  <h2>{words(3)}</h2>
  <p class="about">{words(12)} <b>{words(2)}</b> {words(8)}</p>
  <span class="price">${chance.randrange(100, 99_999) / 100:.2f}</span>
  <time datetime="2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}">new</time>
  <ul><li class="tag">{words(1)}</li><li class="tag">{words(1)}</li></ul>
</div>
"""
        for _ in range(PRODUCTS)
    )
    head = f"<!doctype html><html><head><meta charset=utf-8><title>Shop, page {number}</title></head>"
    return f"{head}<body><nav><ul>{menu}</ul></nav><main>{products}</main></body></html>"
