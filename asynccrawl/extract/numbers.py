"""Numbers as people write them. Where a text has two readings, neither is chosen."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

T = TypeVar("T")

_PLAIN = str.maketrans(
    "０１２３４５６７８９．−－–\u2010\u2011\u2012’\xa0\u202f\u2009", "0123456789.------'   ", "\u061c\u200e\u200f"
)
_NUMBER = re.compile(
    # After a letter a dash is a hyphen, but Chinese and Japanese put no space before a minus.
    r"""(?P<minus>(?:(?<![\w-])|(?<=[\u3040-\u30ff\u4e00-\u9fff]))-
        (?:(?:[A-Z]{0,3}[$¢-¥￥\u20a0-\u20c0]|[A-Z]{3}|(?:[Kk]r|Fr|R[Mps]?)\.?)\s?)?)?
    (?P<digits>\d{1,3}(?:[ '，]\d{3})+(?!\d)(?:[.,]\d+)? | \d+(?:[.,]\d+)* | (?<![\w.])\.\d+)
    (?P<exponent>[eE][+-]?\d{1,3}(?!\d))?""",
    re.VERBOSE,
)
_MULTIPLIER = re.compile(
    r"[⁰¹²³⁴-⁹]|\s?(?:[万萬亿億兆천만억조½¼¾⅐-⅞]|[百千](?![克米瓦卡帕])|(?i:[kmbw]|[bmt]n|hundred|(?:thousand|tausend)s?"
    r"|(?:[mb]|tr)il(?:l?[ij](?:oe?n|ard)|l[oó]n|h[ãõ][oe])\w{0,2}|lakhs?|crores?|tsd|mio|mrd|mln|mld|mil|mille|mila"
    r"|тыс(?:яч\w*)?|милли(?:он|ард)\w*|млн|млрд)(?![\w/]))"
)
# Most numbers on pages are these, which have one reading unless the decimal mark is a comma.
_SIMPLE = re.compile(r"[$£€¥]?([0-9]{1,18}(\.[0-9][0-9]?)?)")
# Money in brackets, unlike a count of reviews or a rating in them, and a number that ends in a minus.
_DEBIT = re.compile(r"\((?=.*(?:[$¢-¥￥\u20a0-\u20c0]|[.,]\d\d(?!\d)))[^()]{0,40}\)|[^\d]{0,4}[\d.,' ]*\d-")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:_\d{3})+|[1-9]\d?(?:_\d\d)+_\d{3}")


def number_reader(kind: Callable[[Any], T], decimal: str | None) -> Callable[[str], T]:
    """`parse_number` as an int, a float or a Decimal."""
    whole, is_simple = kind is int, _SIMPLE.fullmatch

    def read(text: str) -> T:
        if decimal != "," and (simple := is_simple(text)) and not (whole and simple[2]):
            return kind(simple[1])
        return kind(parse_number(text, decimal, whole=whole))

    return read


def parse_number(text: str, decimal: str | None = None, *, whole: bool = False) -> Decimal:
    """The one number in `text`. `decimal` is its decimal mark, if known. Raises ValueError with the cause."""
    plain = text.translate(_PLAIN)
    found = list(_NUMBER.finditer(plain))
    if not found:
        raise ValueError("it holds no number")
    if len(found) > 1:
        raise ValueError("it holds several numbers; choose one with regex=")
    [number] = found
    if multiplier := _MULTIPLIER.match(plain, number.end()):
        raise ValueError(f"{multiplier[0].strip()!r} may scale the number; use convert=, or regex= if it is a unit")
    if not number["minus"] and _DEBIT.fullmatch(plain.strip()):
        raise ValueError("in accounts, its brackets or last dash make it negative; use convert=, or regex= if not")
    digits = re.sub("[ '，]", "_", number["digits"])
    mark = decimal or _decimal_mark(digits, whole)
    integer, _, fraction = digits.partition(mark)
    integer = re.sub("[.,]", "_", integer)
    if ("_" in integer and not _GROUPED.fullmatch(integer)) or (fraction and not fraction.isdigit()):
        raise ValueError(f"{number['digits']!r} is not a number with {mark!r} as its decimal mark")
    sign = "-" if number["minus"] else ""
    value = Decimal(f"{sign}{integer or 0}{'.' if fraction else ''}{fraction}{number['exponent'] or ''}")
    if whole and value != value.to_integral_value():
        raise ValueError("it is not a whole number")
    return value


def _decimal_mark(digits: str, whole: bool) -> str:
    marks = re.findall("[.,]", digits)
    if not marks:
        return "."
    last: str = marks[-1]
    if marks.count(last) > 1:
        return "," if last == "." else "."
    if len(marks) > 1 or "_" in digits or not _GROUPED.fullmatch(digits.replace(last, "_")):
        return last
    if whole and last == ",":
        return "."
    raise ValueError(f"{last!r} may mark decimals or thousands; say which with decimal='.' or decimal=','")
