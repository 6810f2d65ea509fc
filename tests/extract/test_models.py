import itertools
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from asynccrawl import FieldError, Page, SelectorError, pick
from asynccrawl.extract.dates import parse_datetime
from asynccrawl.extract.numbers import number_reader, parse_number
from tests.support import run_python


@dataclass
class Review:
    stars: int = pick("::attr(data-stars)")
    text: str = pick()


@dataclass
class Product:
    name: str = pick("h1")
    brand: str = pick(".brand", default="none")
    price: Decimal = pick(".price")
    left: int = pick("//p[@id='stock']", regex=r"(\d+) of")
    image: str = pick("img::attr(src)", absolute=True)
    added: datetime = pick("time::attr(datetime)")
    on_sale: bool = pick(".sale")
    weight: float | None = pick(".weight")
    tags: list[str] = pick(".tag")
    reviews: list[Review] = pick(".review")
    note: str = "mine"


SHOP = """<h1> Red\n<b>kettle</b></h1><p class=price>$1,299.50<p id=stock>3 of 10<img src=k.png>
<time datetime="2024-05-06T07:08:09Z"></time><p class=review data-stars=5>Good<p class=review data-stars=1>Bad"""


def read(kind, text, **options):
    model = make_dataclass("Model", [("value", kind, pick("p", **options))])
    return Page.from_html(f"<p>{text}").extract(model).value


def test_a_model_is_filled_and_converted():
    assert Page.from_html(SHOP).extract(Product) == Product(
        "Red kettle",
        Decimal("1299.50"),
        3,
        "https://example.org/k.png",
        datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC),
        False,
        None,
        [],
        [Review(5, "Good"), Review(1, "Bad")],
    )


def test_one_model_for_each_match():
    page = Page.from_html(SHOP)
    assert (
        page.extract(Review, ".review") == page.css(".review").extract(Review) == [Review(5, "Good"), Review(1, "Bad")]
    )


def test_a_missing_field_names_itself_and_the_url():
    with pytest.raises(FieldError, match=r"Product\.reviews\[1\]\.stars is missing from https://example\.org/"):
        Page.from_html(SHOP.replace("data-stars=1", "")).extract(Product)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (int, "1,234 reviews", 1234),
        (int, "1.234.567", 1234567),
        (int, "SKU-12", 12),
        (int, "−5 °C", -5),
        (int, "１２件", 12),
        (int, "1,23,456", 123456),
        (float, "1.299,50 €", 1299.5),
        (float, "1&nbsp;299,5", 1299.5),
        (float, "12,5", 12.5),
        (float, "0.125", 0.125),
        (float, "-$.50", -0.5),
        (float, "Rs.500", 500),
        (float, "-R$ 5,50", -5.5),
        (float, "-USD 5", -5),
        (float, "$5.<sup>99</sup>", 5.99),
        (float, "50 m²", 50),
        (float, "2 miles", 2),
        (float, "1'000.5", 1000.5),
        (float, "1.5e3", 1500),
        (float, "2 kg", 2),
        (float, "It costs 5.", 5),
        (Decimal, "¥19.90", Decimal("19.90")),
    ],
)
def test_numbers_with_one_reading(kind, text, expected):
    assert read(kind, text) == expected


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (float, "1,234"),
        (float, "1.234"),
        (int, "1.234"),
        (int, "2.5"),
        (int, "3 of 10"),
        (int, "10-20"),
        (float, "1.2k"),
        (int, "3万"),
        (int, "free"),
        (float, "1.5 trillion"),
        (int, "3 Mio."),
        (int, "5 тыс."),
        (int, "2만"),
        (int, "10²"),
        (float, "1.2.3"),
        (datetime, "01/02/2024"),
        (datetime, "yesterday"),
        (date, "2024-02-30"),
    ],
)
def test_an_ambiguous_value_is_an_error(kind, text):
    with pytest.raises(FieldError, match=r"Model\.value on https://example\.org/") as caught:
        read(kind, text)
    assert repr(text) in str(caught.value)


def test_options_settle_what_is_ambiguous():
    assert (read(float, "1,234", decimal=","), read(float, "1,234", decimal=".")) == (1.234, 1234)
    assert read(date, "01/02/2024", format="%d/%m/%Y") == date(2024, 2, 1)
    assert read(complex, "1+2j", convert=complex) == 1 + 2j
    with pytest.raises(FieldError):
        read(float, "12,5", decimal=".")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2020年6月28日 10:30", "2020-06-28T10:30:00"),
        ("2020年06月28日10:30:05", "2020-06-28T10:30:05"),
        ("2020年6月28日 星期日 下午3时05分", "2020-06-28T15:05:00"),
        ("2020-06-28T10:30:00.5+0800", "2020-06-28T10:30:00.500000+08:00"),
        ("2020-06-28 10:30 -05:00", "2020-06-28T10:30:00-05:00"),
        ("2020/6/28 10:30-11:30", "2020-06-28T10:30:00"),
        ("Sun, 28 Jun 2020 10:30:00 -0500", "2020-06-28T10:30:00-05:00"),
        ("June 28th, 2020 at 12:30 a.m. EDT", "2020-06-28T00:30:00-04:00"),
        ("3:05 PM GMT+2, Sun June 28, 2020", "2020-06-28T15:05:00+02:00"),
        ("28. Juni 2020 um 10:30 Uhr", "2020-06-28T10:30:00"),
        ("28/06/2020", "2020-06-28T00:00:00"),
        ("01.06.2020", "2020-06-01T00:00:00"),
    ],
)
def test_dates_keep_their_time_and_offset(text, expected):
    assert read(datetime, text).isoformat() == expected


def test_mistakes_in_a_model_are_named():
    with pytest.raises(SelectorError):
        pick("p[")
    with pytest.raises(TypeError, match=r"Model\.value has the type"):
        read(dict, "x")
    with pytest.raises(TypeError, match="dataclass"):
        Page.from_html("<p>").extract(dict)


def test_raised_digits_are_not_glued_to_a_number():
    with pytest.raises(FieldError, match="'99' is in a <sup>"):
        read(Decimal, "$5<sup>99</sup>")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20200628T103005Z", "2020-06-28T10:30:05+00:00"),
        ("20200628T1030+0800", "2020-06-28T10:30:00+08:00"),
        ("2020-06-28T10", "2020-06-28T10:00:00"),
        ("2020-06-30 24:00", "2020-07-01T00:00:00"),
        ("2020年6月28日 下午3点", "2020-06-28T15:00:00"),
    ],
)
def test_a_time_of_day_in_a_rare_spelling_is_kept(text, expected):
    assert read(datetime, text).isoformat() == expected


def outcome(function, *arguments, **keywords):
    try:
        return str(function(*arguments, **keywords))
    except ValueError as error:
        return f"refused: {error}"


def test_the_short_cuts_for_numbers_and_dates_agree_with_the_long_way():
    # A leading space keeps a text off the short cut.
    for sign, digits, mark, kind in itertools.product(
        ["", "$", "¥"],
        ["0", "007", "12", "1234", "1.5", "1.50", "2.00", "1.234", "1."],
        [None, ".", ","],
        [int, float, Decimal],
    ):
        short, long = (outcome(number_reader(kind, mark), space + sign + digits) for space in ("", " "))
        assert short == long
    days = ["2024-02-29", "2023-02-29", "1999-13-01"]
    times = ["T10:30", "T00:00:59", "T24:00:00", "T23:59:60", "T10:30:00.5", "T10:30:00.123456789"]
    for text in days + list(map("".join, itertools.product(days, times, ["", "Z", "+08:00", "-00:30", "+25:00"]))):
        assert outcome(parse_datetime, text) == outcome(parse_datetime, " " + text)


def test_a_value_comes_from_a_later_match_if_the_first_has_no_text():
    model = make_dataclass("Model", [("count", int, pick("p"))])
    assert Page.from_html("<p> <p>3<p>not a number").extract(model).count == 3


def test_a_model_of_xpaths_builds_one_tree():
    page = Page.from_html("<h1>Tea</h1><a href=/b>b</a>")
    assert page.extract(make_dataclass("Model", [("name", str, pick("//h1"))])).name == "Tea"
    assert (page.links(), page._tree().fast) == (["https://example.org/b"], None)


async def test_a_scripts_model_with_annotations_as_text_works_in_a_worker_process(tmp_path, serve):
    server = await serve({"/": "<b>$5.10</b><time>2026-03-04</time><p>good"})
    source = """
from __future__ import annotations
import datetime as dt, sys, threading
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Optional
from asynccrawl import Spider, pick

lock = threading.Lock()

@dataclass
class Product:
    price: Decimal = pick("b")
    day: Optional[dt.date] = pick("time")
    reviews: list[Review] = pick("p")
    saved: Path | None = None

@dataclass
class Review:
    text: str = pick()
    replies: list[Review] = pick("q")

Spider(lambda page: page.emit(page.extract(Product)), sys.argv[1], executor="process", pipelines=["-"]).run_sync()
"""
    _, out, err = await run_python(tmp_path, source, server.url())
    assert out == '{"price":"5.10","day":"2026-03-04","reviews":[{"text":"good","replies":[]}],"saved":null}\n', err


@pytest.mark.parametrize("executor", ['"process"', "ProcessPoolExecutor(1)"])
async def test_a_scripts_class_comes_back_from_a_worker_as_itself(tmp_path, serve, executor):
    source = f"""
import enum, sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from asynccrawl import Spider, pick

saved = []

class Size(enum.Enum):
    BIG = "big"

@dataclass
class Product:
    size: Size = pick("b")

    def save(self):
        saved.append(self)

def parse(page):
    page.emit(page.extract(Product))

Spider(parse, sys.argv[1], executor={executor}, pipelines=[lambda item: item.save()]).run_sync()
print(saved == [Product(Size.BIG)])
"""
    _, out, err = await run_python(tmp_path, source, (await serve({"/": "<b>big"})).url())
    assert out == "True\n", err


@pytest.mark.parametrize("text", ["(1,234.50)", "($12)", "(1.234,50 €)", "1,234.50-", "€ 12,50-"])
def test_an_amount_that_accounts_would_read_as_negative_is_refused(text):
    with pytest.raises(ValueError, match="negative"):
        parse_number(text)


@pytest.mark.parametrize(("text", "number"), [("(123)", "123"), ("(4.5)", "4.5"), ("12,-", "12"), ("5-star", "5")])
def test_other_brackets_and_dashes_change_no_sign(text, number):
    assert str(parse_number(text)) == number
