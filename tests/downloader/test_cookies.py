import pytest

from asynccrawl import Request, Site, Spider
from asynccrawl.downloader.cookies import CookieJar
from tests.downloader.servers import http, keep, texts

PAST = "Expires=Thu, 01-Jan-70 00:00:01 GMT"


def echo(head, _):
    return http(head.partition(b"\r\nCookie: ")[2].partition(b"\r")[0])


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        (["a=x/y==", 'b="q r"', "c=1,2", 'd={"k": 1}'], 'a=x/y==; b="q r"; c=1,2; d={"k": 1}'),
        (["u[id]=1", "a:b@c=2", "path=3", "$x=4", "bare", " s p = t "], "u[id]=1; a:b@c=2; path=3; $x=4; bare; s p=t"),
        (["a=caf\xe9"], "a=caf\xe9"),
        (["a=root; Path=/", "a=deep; Path=/d", "a=no; Path=/d/e", "a=no; Path=/other"], "a=deep; a=root"),
        (["a=1", "b=2", "a=3"], "a=3; b=2"),
        (["a=1", f"a=; {PAST}", "b=2", "b=; Max-Age=0", "c=; Max-Age=-1"], ""),
        (
            [f"a=1; Max-Age=60; {PAST}", "b=2; Expires=never", "c=3; Expires=Fri, 31 Dec 9999 23:59:59 GMT"],
            "a=1; b=2; c=3",
        ),
        (["a=1; SameSite=Lax; Partitioned; Odd=x; HttpOnly;; Path=nonsense"], "a=1"),
        (["a=1; Secure", "__Host-b=2", "__Secure-c=3", "d=" + "x" * 4096], ""),
        (["a=1; Domain=127.0.0.1", "b=2; Domain=0.0.1", "c=3; Domain=other.test", "d=4; Domain="], "a=1; d=4"),
    ],
)
async def test_cookies_set_on_a_redirect_come_back_as_from_a_browser(raw, lines, sent):
    headers = [b"Set-Cookie: " + line.encode("latin-1") for line in lines]
    server = await raw({"/d/set": http(b"", b"Location: echo", *headers, status=b"302 Found"), "/d/echo": echo})
    assert (await Spider(keep).fetch(server.url("/d/set"))).body == sent.encode("latin-1")


@pytest.mark.parametrize(
    ("setter", "attributes", "receiver", "sent"),
    [
        ("http://a.test/", "", "http://www.a.test/", False),
        ("http://a.test/", "", "https://a.test:8443/", True),
        ("http://www.a.test/", "Domain=.A.test", "http://img.a.test/", True),
        ("http://www.a.test/", "Domain=a.test", "http://aa.test/", False),
        ("http://a.test/", "Domain=www.a.test", "http://www.a.test/", False),
        ("http://a.test/", "Domain=a.test:80", "http://a.test/", False),
        ("http://a.co.uk/", "Domain=co.uk", "http://b.co.uk/", False),
        ("http://a.co.uk/", "Domain=co.uk", "http://a.co.uk/", False),
        ("http://a.github.io/", "Domain=github.io", "http://b.github.io/", False),
        ("http://a.co.uk./", "Domain=co.uk.", "http://b.co.uk./", False),
        ("http://localhost/", "Domain=localhost", "http://localhost/", True),
        ("https://a.test/", "Secure", "https://a.test/", True),
        ("https://a.test/", "Secure", "http://a.test/", False),
        ("http://a.test/d/e?x=/y/z", "", "http://a.test/d", True),
        ("http://a.test/d/e", "", "http://a.test/de", False),
    ],
)
def test_where_a_cookie_goes(setter, attributes, receiver, sent):
    jar = CookieJar()
    jar.update(setter, [f"a=1; {attributes}"])
    assert jar.header(receiver, None, []) == ("a=1" if sent else "")


def test_five_thousand_hosts_keep_their_cookies():
    jar = CookieJar()
    for number in range(5000):
        jar.update(f"http://h{number}.test/", [f"id={number}"])
    assert all(jar.header(f"http://h{number}.test/", None, []) == f"id={number}" for number in range(5000))


@pytest.mark.parametrize("given", [{"cookies": {"a": "old", "b": "2"}}, {"headers": {"cookie": "a=old; b=2"}}])
async def test_the_server_may_replace_the_users_cookies(raw, given):
    server = await raw({"/set": http(b"", b"Location: /", b"Set-Cookie: a=new", status=b"302 Found"), "/": echo})
    assert await texts(server.url(), site=Site(**given)) == ["a=old; b=2"]
    assert await texts(server.url("/set"), site=Site(**given)) == ["a=new; b=2"]


@pytest.mark.parametrize(
    ("line", "sent"),
    [
        (b"a=new", "a=new; b=2"),
        (b"a=caf\xe9", "a=caf\xe9; b=2"),
        (b"a=; Max-Age=0", "b=2"),
        (b"c=3", "a=own; b=2; c=3"),
    ],
)
async def test_a_redirect_may_replace_a_requests_own_cookies(raw, line, sent):
    first = http(b"", b"Location: /on", b"Set-Cookie: " + line, status=b"302 Found")
    server = await raw({"/set": first, "/on": http(b"", b"Location: /", status=b"302 Found"), "/": echo})
    assert await texts(Request(server.url("/set"), headers={"Cookie": "a=own; b=2"})) == [sent]


async def test_a_requests_own_cookies_yield_only_to_its_own_redirects_and_only_where_those_apply(raw):
    def renew(head, _):
        name = head.partition(b"\r\nCookie: sid=")[2].partition(b"\r")[0]
        lines = (b"Set-Cookie: sid=%s2" % name, b"Set-Cookie: sid=no; Path=/other") if name != b"cy" else ()
        return http(b"", b"Location: /", *lines, status=b"302 Found")

    server = await raw({"/renew": renew, "/": echo})
    seeds = [Request(server.url("/renew"), headers={"Cookie": f"sid={name}"}) for name in ("al", "bo", "cy")]
    assert sorted(await texts(seeds)) == ["sid=al2", "sid=bo2", "sid=cy"]
