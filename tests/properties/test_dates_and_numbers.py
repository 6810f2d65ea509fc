"""What a library or a locale writes is read back as the same value."""

from contextlib import suppress
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynccrawl.extract.dates import parse_datetime
from asynccrawl.extract.numbers import parse_number
from tests.properties.strategies import joined, one_of

MOMENTS = st.datetimes(datetime(1900, 1, 1), datetime(2999, 1, 1))
MINUTES = MOMENTS.map(lambda moment: moment.replace(second=0, microsecond=0))
ZONES = st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
DAYS = one_of(
    "{0:%Y-%m-%d}", "{0.year}/{0.month}/{0.day}", "{0:%d.%m.%Y}", "{0:%B} {0.day}, {0.year}", "{0:%a, %d %b %Y}",
    "{0:%A} {0.day}th of {0:%B %Y}", "{0:%d-%b-%Y}", "{0.year}年{0.month}月{0.day}日", "{0.year}. {0.month}. {0.day}.",
    "{0.year}년 {0.month}월 {0.day}일",
)  # fmt: skip
# Each with its words for before and after noon.
CLOCKS = [
    ("{H}:{M}", "", ""), ("{H}h{M}", "", ""), ("{H} h {M}", "", ""), ("{H}:{M} Uhr", "", ""), ("{H}.{M} Uhr", "", ""),
    ("{H}时{M}分", "", ""), ("{H}시 {M}분", "", ""), ("{h}:{M} {half}", "AM", "PM"), ("{h}:{M}{half}", "am", "pm"),
    ("{h}:{M}\u202f{half}", "a.m.", "p.m."), ("{h}:{M} {half}", "a.\xa0m.", "p.\xa0m."), ("{h}.{M}{half}", "am", "pm"),
    ("{half}{h}:{M}", "凌晨", "下午"), ("{h}:{M} {half}", "上午", "下午"), ("{half} {h}:{M}", "오전", "오후"),
    ("{half} {h}시 {M}분", "오전", "오후"), ("{h}:{M} {half}", "午前", "午後"),
]  # fmt: skip


def same(one, other):
    return one.isoformat() == other.isoformat()


@given(MOMENTS, st.none() | ZONES, one_of("T", " "), one_of(str, str.lower))
def test_iso_8601(moment, zone, between, case):
    moment = moment.replace(tzinfo=zone)
    assert same(parse_datetime(case(moment.isoformat(between).replace("+00:00", "Z"))), moment)


@given(
    MOMENTS,
    ZONES,
    one_of(format_datetime, "{:%Y%m%dT%H%M%S%z}".format, "{:%a %b %d %Y %H:%M:%S GMT%z (Local Time)}".format),
)
def test_other_layouts_that_programs_write(moment, zone, write):
    moment = moment.replace(microsecond=0, tzinfo=zone)
    assert same(parse_datetime(write(moment)), moment)


@given(MINUTES, DAYS, one_of("{day} {time}", "Posted {day}, {time} by Ann", "{day} at {time}", "{time}, {day}"))
def test_days_and_times_as_people_write_them(moment, day, line):
    for clock, *halves in CLOCKS:
        time = clock.format(H=moment.hour, h=moment.hour % 12 or 12, M=f"{moment:%M}", half=halves[moment.hour // 12])
        text = line.format(day=day.format(moment), time=time)
        assert same(parse_datetime(text), moment), text


@given(MINUTES, ZONES, one_of("UTC", "GMT", ""), one_of("-", "−"))
def test_an_offset_is_kept(moment, zone, name, minus):
    moment = moment.replace(tzinfo=zone)
    offset = moment.isoformat()[-6:].replace("-", minus)
    assert same(parse_datetime(f"{moment:%d %B %Y, %H:%M} {name}{offset}"), moment)


@pytest.mark.parametrize(
    ("time", "moment"),
    [("晚上11:30", "28T23:30"), ("晚上12:30", "29T00:30"), ("中午12:30", "28T12:30"), ("10.30 GMT", "28T10:30+00:00")],
)
def test_times_at_the_edges(time, moment):
    assert same(parse_datetime(f"2020年6月28日 {time}"), datetime.fromisoformat(f"2020-06-{moment}"))


@given(MOMENTS, one_of("{:%d/%m/%Y}", "{:%m/%d/%Y}", "{:%m-%d-%Y}"))
def test_the_order_of_day_and_month_is_never_guessed(moment, layout):
    if moment.day <= 12 and moment.day != moment.month:
        with pytest.raises(ValueError, match="first or second"):
            parse_datetime(layout.format(moment))
    else:
        assert parse_datetime(layout.format(moment)).date() == moment.date()


# Each with its decimal mark and its mark between thousands.
LOCALES = one_of((".", ","), (",", "."), (",", " "), (",", "\xa0"), (",", "\u202f"), (".", "’"), (".", ""), (",", ""))
AMOUNTS = st.builds(
    lambda units, places: Decimal(units).scaleb(-places), st.integers(-(10**12), 10**12), st.integers(0, 4)
)
AROUND = one_of(
    "{}{}", "{}${}", "${}{}", "{}{} €", "Price: {}{} EUR", "{}R$ {}", "{}CHF {}", "{}kr {}", "{}Rs. {}", "{}{}%",
    "气温{}{}℃", "前日比{}{}円", "{}\u200e{} ₪", "{}{} millimetres",
)  # fmt: skip


@given(AMOUNTS, LOCALES, AROUND, one_of("-", "−", "–", "－", "\u2010", "\u2011", "\u2012"))
def test_a_number_is_read_right_or_called_ambiguous(amount, locale, around, minus):
    digits = f"{abs(amount):,f}".translate({ord("."): locale[0], ord(","): locale[1]})
    text = around.format(minus * (amount < 0), digits)
    assert parse_number(text, locale[0]) == amount
    if len(digits) in (5, 6, 7) and digits[-4] in ".," and digits[0] != "0":
        with pytest.raises(ValueError, match="decimals or thousands"):
            parse_number(text)
    else:
        assert parse_number(text) == amount


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_as_python_writes_it(number):
    assert float(parse_number(repr(number), ".")) == number


SCALES = """k M bn million Millionen Milliarden milliards millones millón milhões milioni miljoen Tausend mille mila
тысяч миллиона 万 兆 천"""


@pytest.mark.parametrize("scale", SCALES.split())
def test_a_scaled_number_is_not_taken_for_a_small_one(scale):
    with pytest.raises(ValueError, match="may scale"):
        parse_number(f"2 {scale}")


@given(joined(*"0129٣²-+.,:/ 'eTZh年月日点", "2020", "12", "31", "24", "99", "May", "pm", "UTC", "下午", most=14))
def test_any_text_gives_a_value_or_a_cause(text):
    for read in (parse_number, parse_datetime, lambda text: parse_datetime("2999-12-31 " + text)):
        with suppress(ValueError):
            assert isinstance(read(text), Decimal | datetime)
