"""Times, sizes and job files: the value that was meant, or an error that names the key."""

import json
import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynccrawl.cli import values
from asynccrawl.cli.jobfile import read_job
from asynccrawl.cli.settings import SETTINGS
from asynccrawl.urls import absolute, split_userinfo
from tests.properties.strategies import joined, one_of

UNITS = {"ms": "milliseconds", "": "seconds", "S": "seconds", "min": "minutes", "h": "hours", "D": "days", "w": "weeks"}
SIZES = {"k": 10**3, "kB": 10**3, "KiB": 2**10, "M": 10**6, "mb": 10**6, "MiB": 2**20, "GB": 10**9, "gib": 2**30}
GAPS = one_of("", " ", "\xa0")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "job.toml").write_bytes(text.encode())
        return read_job(str(tmp_path / "job.toml"))

    return read


@given(st.floats(0, 9999).map(lambda number: round(number, 6)), GAPS, one_of(*UNITS))
def test_times_and_ages(number, gap, unit):
    span = timedelta(**{UNITS[unit]: number})
    assert values.seconds(f"{number}{gap}{unit}") == pytest.approx(span.total_seconds(), abs=1e-6)
    if unit:
        before = datetime.now(UTC)
        assert before <= values.moment(f"{number:f}{gap}{unit} ") + span + timedelta(milliseconds=1)
        assert values.moment(f"{number:f}{gap}{unit}") + span - timedelta(milliseconds=1) <= datetime.now(UTC)


@given(st.decimals(0, 9999, places=2), GAPS, one_of(*SIZES))
def test_sizes(number, gap, unit):
    assert values.size(f"{number}{gap}{unit}") == round(number * SIZES[unit])
    assert values.size(f"{int(number)}") == values.size(f"{int(number)}.0") == int(number)


@given(joined(*"019٣²-+., emMkbhd:=;", "9" * 400, "2024-06-28", "404", most=5))
def test_any_text_gives_a_value_or_a_cause(text):
    for reader in (values.whole, values.seconds, values.size, values.moment, values.statuses, values.cookies):
        with suppress(ValueError):
            assert reader(text) is not None


JOB = {
    "urls": ['["https://a.test/"]', "'https://a.test/'", '"""\nhttps://a.test/\n"""', '[\n"https://a.test/", # one\n]'],
    "max_pages": ["1000", "1_000", '"1000"'],
    "delay": ["0.5", '"500ms"', "5e-1", "'.5 s'"],
    "since": ["2024-06-28", '"2024-06-28"', "2024-06-28T00:00:00Z", "2024-06-28 02:00:00+02:00"],
    "cookies": ['{ a = "1", b = "2" }', '["a=1", "b = 2"]', '"Cookie: a=1; b=2;"'],
    "state": ['"/s/crawl.db"', '" /s/crawl.db "', '"${NO_SUCH_NAME:-/s}/crawl.db"'],
}
MEANT = {
    "urls": ["https://a.test/"],
    "max_pages": 1000,
    "delay": 0.5,
    "since": datetime(2024, 6, 28, tzinfo=UTC),
    "cookies": {"a": "1", "b": "2"},
    "state": "/s/crawl.db",
}


@given(
    st.fixed_dictionaries({key: st.sampled_from(spellings) for key, spellings in JOB.items()}),
    one_of("{} = {}", "\t{}={}  # note", '"{}" = {}\n'),
    one_of(*"_-"),
    one_of("", "\ufeff"),
    one_of("\n", "\r\n"),
)
def test_a_job_means_the_same_however_it_is_spelt(read, job, line, dash, start, newline):
    lines = [line.format(key.replace("_", dash), value) for key, value in job.items()]
    assert read(start + "\n".join(lines).replace("\n", newline)) == MEANT


@given(joined(*"a:@/?#%$ {}\\é", "${X}", "%41", least=1).filter(str.strip))
def test_a_password_from_the_environment_arrives_whole(read, password):
    with mock.patch.dict(os.environ, {"WORD": password}):
        job = read('proxies = "http://me:${WORD}@a.test/"\nauth = "me:${WORD}"')
    assert split_userinfo(absolute(job["proxies"][0])) == ("http://a.test/", ("me", password))
    assert job["auth"] == ("me", password)


SCALARS = (
    st.booleans() | st.integers(-1, 2**64) | st.floats(-1, 1e20) | joined(*"a1.-:=,;(*$ /", "http://a.test", most=4)
)
VALUES = (SCALARS | st.lists(SCALARS, max_size=2)).map(json.dumps)


@given(st.lists(one_of(*SETTINGS), min_size=5, max_size=5), VALUES, one_of("{}", "{{ a = {} }}", "[[{}]]"))
def test_any_value_is_taken_or_refused_by_its_key(read, keys, value, shape):
    for key in keys:
        try:
            read(f"{key} = {shape.format(value)}")
        except values.UsageError as error:
            assert f"job.toml: {key}" in str(error)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('urls = """\nhttps://a.test/1\nhttps://a.test/2\n"""', "line break.* as a list"),
        ('urls = "https://a.test/1, https://a.test/2"', "several URLs"),
        ('deny = """\n/a/\n/b/\n"""', "line break.* as a list"),
        ('allowed_domains = "a.test,b.test"', "as a list"),
        ('output = "a.csv, b.jsonl"', "as a list"),
        (r'output = "data\new.csv"', "single quotes"),
        ('state = "$HOME/crawl.db"', r"written \$\{HOME\}"),
        ('follow = "false"', "without quotes"),
        ("name = 1.10", "in quotes"),
        ('since = "6m"', "minutes or months"),
        ('every = "1M"', "minutes or months"),
        ('max_bytes = "500.000"', "no parts"),
        ('[fields]\nname = "h1"\nstate = "crawl.db"', "'state', which looks like a setting"),
        ('[fields]\nname = "h1"\ndelay = "1s"', "'delay', which looks like a setting"),
        ('[headers]\nproxies = "http://me:secret@a.test"', "'proxies', which looks like a setting"),
        ('[headers]\nuser_agent = "bot"', "'user_agent', which looks like a setting"),
        ('[cookies]\nauth = "me:secret"', "'auth', which looks like a setting"),
    ],
)
def test_what_would_be_misread_is_refused(read, text, cause):
    with pytest.raises(values.UsageError, match=cause) as raised:
        read(text)
    assert "secret" not in str(raised.value)


def test_names_that_settings_share_are_still_free(read):
    fields = {"name": "h1", "state": ".state", "delay": "td.delay", "role": ".role", "auth": "a::text"}
    job = read(
        'each = """\n.a,\n.b\n"""\nheaders = { user-agent = "bot", priority = "u=1" }\ncookies = { auth = "token" }\n'
        "[fields]\n" + "\n".join(f'{name} = "{selector}"' for name, selector in fields.items())
    )
    assert (job["fields"], job["each"], len(job["headers"]), len(job["cookies"])) == (fields, ".a,\n.b", 2, 1)
