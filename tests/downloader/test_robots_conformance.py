"""Google's robots.txt specification tests, each as a crawl of a real server."""

import ast
import re

import pytest

from asynccrawl import Site, Spider
from tests.downloader.servers import http
from tests.support import SHARED

FOLDER = SHARED / "conformance/robotstxt"
STRING = r'"(?:[^"\\]|\\.)*"'
FIELD = re.compile(rf"(\w+):\s*((?:{STRING}\s*)+|[A-Z_]+)|(\}})")

# These expect a path to be disallowed because its percent-encoding differs from that of the `Allow` line. RFC 9309
# normalises both sides, and a crawler never sends `ツ` unencoded.
MISSES = ["/foo/bar/baz", "/foo/bar/ツ", "/foo/bar/ツ"]


def cases():
    for path in sorted(FOLDER.glob("*.textproto")):
        case = {}
        for name, value, closing in FIELD.findall(path.read_bytes().decode("latin-1")):
            if closing and "testurl" in case:
                if case.get("test_type") != "GOOGLE_SPECIFIC":
                    yield case
                case = {"robotstxt": case["robotstxt"]}
            elif value.startswith('"'):
                case[name] = "".join(map(ast.literal_eval, re.findall(STRING, value))).encode("latin-1")
            elif name:
                case[name] = value


@pytest.mark.skipif(not FOLDER.is_dir(), reason="the conformance data is absent")
async def test_the_standard_cases(raw):
    server = await raw({"*": http()})
    count, misses = 0, []
    for case in cases():
        server.routes["/robots.txt"] = http(case["robotstxt"])
        path = re.sub(r"^\w+://[^/?]*", "", case["testurl"].decode())
        spider = Spider(lambda page: None, server.url(path), site=Site(user_agent=case["useragent"].decode()))
        report = await spider.run()
        assert report.pages + report.dropped.get("robots", 0) == 1
        count += 1
        if report.pages != (case["expected_outcome"] == "ALLOWED"):
            misses.append(path)
    assert (count, sorted(misses)) == (124, MISSES)
