import pytest

from asynccrawl import Site
from asynccrawl.scope import Scope, is_private_address
from asynccrawl.urls import host_of

PRIVATE = """127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 198.18.0.1 224.0.0.1 240.0.0.1
    [::1] :: fe80::1%lo fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"""
PUBLIC = "1.2.3.4 172.32.0.1 [2600::1] ::ffff:1.2.3.4 64:ff9b::102:304"


def refusal(scope, url):
    return scope.refusal(url, host_of(url))


@pytest.mark.parametrize("address", PRIVATE.split() + PUBLIC.split())
def test_private_addresses(address):
    assert is_private_address(address) == (address in PRIVATE.split())


@pytest.mark.parametrize(
    ("allowed", "url", "inside"),
    [
        ("a.test", "http://www.a.test:8080/", True),
        (".A.test.", "https://a.test/", True),
        ("a.test", "http://a.test./", True),
        ("faß.test", "http://xn--fa-hia.test/", True),
        ("a.test:8080", "http://a.test:8080/", True),
        ("a.test:8080", "http://a.test/", False),
        ("a.test", "http://aa.test/", False),
        ("a.test", "http://a.test.b.test/", False),
        ("a.test", "http://a.test@b.test/", False),
    ],
)
def test_allowed_domains(allowed, url, inside):
    assert refusal(Scope(Site(), {}, [allowed], False), url) == (None if inside else "domain")


@pytest.mark.parametrize("domains", [["https://a.test/"], ["*.a.test"], [], [""], [None]])
def test_allowed_domains_takes_only_host_names(domains):
    with pytest.raises(ValueError, match="allowed_domains"):
        Scope(Site(), {}, domains, False)


@pytest.mark.parametrize(
    ("seed", "origin", "own"),
    [
        ("http://a.test/", "https://a.test", True),
        ("https://a.test/", "http://a.test", False),
        ("http://a.test/", "http://a.test:8080", False),
        ("http://a.test/", "http://www.a.test", False),
    ],
)
def test_only_a_seeds_origin_and_its_upgrade_get_credentials(seed, origin, own):
    scope = Scope(Site(auth=("u", "p"), delay=2), {}, None, False)
    scope.adopt(seed)
    assert (scope.site_for(origin).auth is not None, scope.site_for(origin).delay) == (own, 2)


def test_a_named_site_lends_its_pace_to_its_www_twin_and_keeps_its_credentials():
    scope = Scope(Site(proxies="p.test"), {"A.test": Site(delay=2, auth=("u", "p"))}, None, False)
    named, twin = scope.site_for("https://a.test:8443"), scope.site_for("https://www.a.test")
    assert (named.auth, named.proxies, twin.auth, twin.delay) == (("u", "p"), ("http://p.test/",), None, 2)
