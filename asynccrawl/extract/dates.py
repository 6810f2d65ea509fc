"""Dates and times as pages write them. The time of day and the offset are kept where the text gives them."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

# English, then the German, French, Spanish, Portuguese, Italian and Dutch that differ from it.
_MONTH_NAMES = (
    "january jan januar janvier janv enero janeiro gennaio januari",
    "february feb februar février févr febrero fevereiro febbraio februari",
    "march mar märz mars marzo março maart",
    "april apr avril abril aprile",
    "may mai mayo maio maggio mei",
    "june jun juni juin junio junho giugno",
    "july jul juli juillet julio julho luglio",
    "august aug août agosto augustus",
    "september sep sept septembre septiembre setembro settembre",
    "october oct oktober okt octobre octubre outubro ottobre",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre déc diciembre dezembro dicembre",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
# Abbreviations with two meanings (CST, IST, BST) are left out: a time with no offset is better than a wrong one.
_ZONES = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AEST": 10, "AEDT": 11}

_YEAR = r"(?P<year>[12]\d{3})"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\b\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<!\d){_YEAR}\s*[年년]\s*(?P<month>\d\d?)\s*[月월]\s*(?P<day>\d\d?)\s*[日号일]?",
        rf"(?<!\d){_YEAR}\s?(?P<mark>[-/.])\s?(?P<month>\d\d?)(?P=mark)\s?(?P<day>\d\d?)(?:(?!\d)|(?=\d\d:\d\d))",
        rf"(?<!\d){_YEAR}\s+(?P<month>\d\d)\s*/\s*(?P<day>\d\d)(?![\d/])",
        rf"^{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?=T|$)",
        rf"(?<![\d:]){_DAY}[\s-]+(?:of\s+|de\s+)?{_MONTH},?[\s-]+(?:de\s+)?{_YEAR}(?!\d)",
        rf"\b{_MONTH}\s*{_DAY},?\s+{_YEAR}(?!\d)",
        rf"(?<![\d.])(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}(?!\d)",
    )
]
_PERIOD = "上午|下午|晚上|凌晨|中午|오전|오후|午前|午後"
_HALF = r"[ap](?:\.\s?)?m\b"
_ZONE = rf"(?-i:{'|'.join(_ZONES)}|(?<=\d)z)(?![a-z])"
_CLOCK = rf"""(?P<period>{_PERIOD})?\s*(?P<iso>(?<=\dT))?(?P<hour>\d\d?)
    (?:
        # `10.30` is a time only if what follows says so.
        (?:[:：时時点點h]|\sh\s|시\s?|\.(?=\d\d\s?(?:{_HALF}|Uhr|{_ZONE})))(?P<minute>\d\d?)[分분]?
        (?:[:：]?(?P<second>\d\d)秒?(?:[.,](?P<fraction>\d+))?)?
        |(?=\s?{_HALF})|[点點时時시](?![\d半])
    )
    (?:\s*(?P<half>{_HALF}|{_PERIOD})\.?)?(?:\s*Uhr)?
    (?:\s*\(?(?P<zone>{_ZONE})\)?)?
    # In `10:30-11:30` the second time is no offset.
    (?:(?(second)\s?|(?(zone)\s?|(?(iso)|(?:\s|(?=\+)))))
    (?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?![\d:]))?"""
_TIME_AFTER = re.compile(
    rf"(?:[\s,.|·•@/T–—-]|at\b|um\b|[àa]s?\b|las\b|[(（]?(?:星期|周).[)）]?)*{_CLOCK}", re.IGNORECASE | re.VERBOSE
)
_TIME_BEFORE = re.compile(
    rf"(?<![\d:]){_CLOCK}[\s,|·-]*(?:on\s+)?(?:[a-z]{{3,9}}\.?,?\s+)?$", re.IGNORECASE | re.VERBOSE
)
# ISO 8601 with no colons.
_COMPACT = re.compile(r"(?<=\dT)(\d\d)(\d\d)?(\d\d)?(?=[Z+.,-]|$)")
# What machines write, which the standard library reads many times faster.
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-][01]\d:[0-5]\d)?)?", re.ASCII)
_PLAIN = str.maketrans("０１２３４５６７８９＋−", "0123456789+-")


class Found(NamedTuple):
    """`value` is None if the day and the month could be read either way round."""

    value: datetime | None
    has_time: bool
    start: int


def parse_datetime(text: str) -> datetime:
    """The one date in `text`. Raises ValueError with the cause."""
    if _ISO.fullmatch(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    found = find_dates(text)
    if not found:
        raise ValueError("it holds no date that is recognised; give its layout with format=")
    if len(found) > 1:
        raise ValueError("it holds several dates; choose one with regex=")
    if found[0].value is None:
        raise ValueError("the day may come first or second; say which with format=, such as '%d/%m/%Y'")
    return found[0].value


def find_dates(text: str) -> list[Found]:
    """Every date in `text`, in order."""
    text = _COMPACT.sub(lambda clock: ":".join(clock.groups("00")), text.translate(_PLAIN))
    found = []
    end = 0
    for match in sorted((match for layout in _DATES for match in layout.finditer(text)), key=re.Match.start):
        if match.start() < end:
            continue
        days = set(_readings(match))
        if not days:
            continue
        clock = _TIME_AFTER.match(text, match.end()) or _TIME_BEFORE.search(
            text, max(end, match.start() - 40), match.start()
        )
        end = max(match.end(), clock.end() if clock else 0)
        day = days.pop() if len(days) == 1 else None
        timed = _at(day, clock, "北京时间" in text) if day and clock else None
        found.append(Found(timed or day, timed is not None, match.start()))
    return found


def _readings(match: re.Match[str]) -> Iterator[datetime]:
    parts = match.groupdict()
    if "first" not in parts:
        orders = [(parts["month"], parts["day"])]
    else:
        orders = [(parts["second"], parts["first"])]
        # With points, the day always comes first.
        if parts["mark"] != ".":
            orders.append((parts["first"], parts["second"]))
    for month, day in orders:
        try:
            yield datetime(int(parts["year"]), _MONTHS.get(month.lower()) or int(month), int(day))
        except ValueError:
            continue


def _at(day: datetime, clock: re.Match[str], beijing: bool) -> datetime | None:
    hour = int(clock["hour"])
    period = (clock["period"] or clock["half"] or "").lower()
    if period == "晚上" and hour == 12:
        hour = 24
    elif period.startswith(("p", "下午", "晚上", "오후", "午後")) or (period == "中午" and hour < 3):
        hour += 12 if hour < 12 else 0
    elif hour == 12 and period.startswith(("a", "上午", "凌晨", "오전", "午前")):
        hour = 0
    if hour == 24:
        day, hour = day + timedelta(days=1), 0
    offset = None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0)) * int(clock["sign"] + "1")
    elif clock["zone"] or beijing:
        offset = timedelta(hours=_ZONES[clock["zone"].upper()] if clock["zone"] else 8)
    try:
        return day.replace(
            hour=hour,
            minute=int(clock["minute"] or 0),
            second=int(clock["second"] or 0),
            microsecond=int((clock["fraction"] or "")[:6].ljust(6, "0")),
            tzinfo=None if offset is None else timezone(offset),
        )
    except ValueError:
        return None
