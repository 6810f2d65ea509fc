import dataclasses
import ssl

import pytest

from asynccrawl import Site


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("concurrency", 0),
        ("delay", -1),
        ("timeout", 0),
        ("timeout", float("nan")),
        ("retries", "3"),
        ("robots", "no"),
        ("accept_status", 404),
        ("accept_status", ["200"]),
        ("charset", "klingon"),
        ("user_agent", "a\r\nX: hunter2"),
        ("headers", {"X-Key": "hunter2\n"}),
        ("cookies", "a=hunter2"),
        ("cookies", {"a": "hunter2; b=2"}),
        ("auth", "u:hunter2"),
        ("auth", ("u", "hunter2", "x")),
        ("auth", ("u:", "hunter2")),
        ("proxies", []),
        ("proxies", "ftp://u:hunter2@a.test"),
        ("proxies", "http://u:hunter2/x@a.test"),
        ("proxies", {"http": "http://u:hunter2@a.test"}),
        ("verify", "absent.pem"),
        ("cert", ("absent.pem", "absent.key", "hunter2")),
        ("cert", ()),
        ("login", "hunter2"),
    ],
)
def test_a_wrong_field_is_named_and_its_secret_is_not(name, value):
    with pytest.raises((TypeError, ValueError), match=name) as raised:
        Site(**{name: value})
    assert "hunter2" not in str(raised.value)


def test_a_certificate_cannot_be_added_to_a_context():
    with pytest.raises(ValueError, match="load it into that context"):
        Site(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), cert=__file__)


def test_a_site_is_a_frozen_value():
    headers = {"x-a": "1"}
    site = Site(headers=headers, proxies=" a.test:8080 ", accept_status=[200])
    headers["x-b"] = "2"
    assert (site.headers, site.proxies) == ({"X-A": "1"}, ("http://a.test:8080/",))
    assert {site} == {dataclasses.replace(site)}
    with pytest.raises(dataclasses.FrozenInstanceError):
        site.delay = 1


def test_repr_shows_no_secret():
    secret = "hunter2"
    site = Site(auth=("u", secret), cookies={"a": secret}, headers={"A": secret}, proxies=f"u:{secret}@a.test")
    assert secret not in repr(site)
