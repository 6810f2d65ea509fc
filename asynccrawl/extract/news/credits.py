"""Who wrote an article, and which outlet it credits."""

import re
from collections.abc import Iterator

from ..dates import find_dates
from ..selection import Selection
from .declared import Declared, tidy
from .headline import Surroundings, letters, width

# Labels that may follow a credit on its line, with nothing between them.
_LABELS = (
    "(?:文章|信息|稿件|新闻|本文|资料|图片|数据)?[来來]源|作者|(?:责任|責任|值班|执行)?(?:编辑|編輯)|责编|記者|记者|通讯员|摄影|审核|校对"
    "|(?:发布|发表|更新)?(?:时间|時間|日期)|(?:浏览|点击|阅读|访问)(?:次数|量|数)?|字号|字体|分享到?|评论|原标题"
)
_VALUE = rf"\s*[：:/／丨|]\s*((?:(?!(?:{_LABELS})\s*[：:]|\d{{4}}[-/.年])[^|｜丨【】\[\]（）()：:；;，。])*)"
_SOURCE = re.compile(
    rf"(?:(?<!图片|圖片|数据|數據|视频|资金|收入)(?<![图圖])[来來]源于?|稿源|出处|转自|转载自){_VALUE}"
)
_AUTHOR = re.compile(rf"(?:作\s*者|撰文|撰稿人?|[记記]者|(?<!\w)文){_VALUE}")
_NAME = r"[\u4e00-\u9fff·]{2,4}(?![\u4e00-\u9fff])"
_REPORTER = re.compile(
    rf"(?:^|[（(【\s])\w{{0,8}}[记記]者\s*({_NAME}(?:[\s、]+(?!通讯员|实习|摄影|报道){_NAME})*)(?=[）)】\s]|$)"
)
_AGENCY = re.compile(r"^\s*(\w{2,3}?[社网])\w{0,8}?\d\d?月\d\d?日电|^[^()]{0,50}\(([A-Z][A-Za-z ]{1,24})\)\s*[-–—]")
_SOURCE_IN_ENGLISH = re.compile(r"(?:^|[|·•]\s*|\d\s+)Source\s*:\s*([^|·•:]+?)\s*(?=$|[|·•]|\w+:)", re.IGNORECASE)
_BYLINE = re.compile(
    r"(?:^|[|·•\d]\s*|(?:written|posted|story|words) )(?:by|por|von|par|author)\b:?\s*(.+)", re.IGNORECASE
)
_AFTER_NAMES = re.compile(
    r"\s*[|·•/@(\d]|\s[-–—]\s|,?\s(?:on|in|at|for|(?i:updated|published|posted))\b|(?i:\s\w+day\b)|\s\w+:"
)
_NOT_A_NAME = re.compile(
    r"https?:|www\.\S+/|^@|^\W*\d*\W*$|^(?:admin|unknown|null|none|author|by|未知|不详|佚名|暂无|无|本站|原创|本站原创)$",
    re.IGNORECASE,
)
_MARKED_AUTHOR = (
    "[itemprop~=author] [itemprop~=name], [itemprop~=author], [rel~=author], .author-name, .author, .byline"
)
_CREDIT_LINE = re.compile(rf"[\d\s:：/年月日（(【\[-]*(?:{_LABELS})\s*[：:]")
_MAX_WIDTH = 120


def find_author(page: Selection, declared: Declared, around: Surroundings) -> str | None:
    outlets = {letters(name) for name in declared.outlets()}
    names = filter(_is_name, _authors(page, declared, around))
    # Many sites put their own name where the author's belongs.
    return next((name for name in names if letters(name) not in outlets), None)


def _authors(page: Selection, declared: Declared, around: Surroundings) -> Iterator[str]:
    yield from _labelled(_AUTHOR, around.header, names=True)
    yield ", ".join(dict.fromkeys(filter(_is_name, map(_without_by, declared.linked("author")))))
    for line in (*around.header, around.lead[:80], *around.footer[:3]):
        yield from (found[1] for found in _REPORTER.finditer(line) if not _is_caption(line))
    yield from _labelled(_AUTHOR, around.footer, names=True)
    yield from map(_without_by, declared.meta("author article:author byl dc.creator parsely-author sailthru.author"))
    for line in around.header:
        if (found := _BYLINE.search(line)) and found[1][0].isupper():
            yield _names_alone(found[1])
    for element in page.css(_MARKED_AUTHOR)[:10]:
        name = _names_alone(_without_by(element.content().partition("\n")[0]))
        if "：" not in name and any(name in line for line in around.header):
            yield name


def _is_caption(line: str) -> bool:
    return line.rstrip("）) ").endswith(("摄", "攝"))


def find_source(declared: Declared, around: Surroundings) -> str | None:
    return next(filter(_is_name, _sources(declared, around)), None)


def _sources(declared: Declared, around: Surroundings) -> Iterator[str]:
    yield from _labelled(_SOURCE, around.header)
    yield from _labelled(_SOURCE_IN_ENGLISH, around.header)
    yield from declared.meta("contentsource source mediaid") + declared.linked("sourceOrganization")
    yield from _labelled(_SOURCE, around.footer)
    if agency := _AGENCY.search(around.lead):
        yield agency[1] or agency[2]
    yield from declared.linked("publisher") + declared.outlets()


def _labelled(label: re.Pattern[str], lines: list[str], *, names: bool = False) -> Iterator[str]:
    for index, line in enumerate(lines):
        for found in label.finditer(line):
            value = found[1].strip()
            # The label and its value may be blocks of their own.
            if not value and found.end() == len(line) and index + 1 < len(lines):
                following = lines[index + 1]
                value = "" if re.search(r"[：:\d]", following) or width(following) > 30 else following
            yield _chinese_credit(value, names) if re.match(r"\W*[\u4e00-\u9fff]", value) else value


def _chinese_credit(value: str, names: bool) -> str:
    """Chinese has no spaces inside a name, so one ends the credit, unless further people follow."""
    first, *rest = value.split()
    if len(first) == 1 and rest:
        first += rest.pop(0)
    if names and re.search("[记記]者$", first) and rest:
        first = rest.pop(0)
    people = [first]
    for word in rest if names else ():
        if not re.fullmatch(_NAME, word) or re.match(f"{_LABELS}|打印|收藏|关闭|手机|我要", word):
            break
        people.append(word)
    return " ".join(people)


def _without_by(text: str) -> str:
    return re.sub(r"^(?:written )?by\b:?\s*", "", tidy(text), flags=re.IGNORECASE)


def _names_alone(text: str) -> str:
    dates = find_dates(text)
    names = _AFTER_NAMES.split(text[: dates[0].start] if dates else text)[0].strip(" ,;:-–—")
    # Lower-case words after a capitalised name lead on to the date, in whatever language.
    return re.sub(r"(?: [a-zà-ÿ]+)+$", "", names) if names[:1].isupper() else names


def _is_name(text: str) -> bool:
    return 0 < width(text) <= _MAX_WIDTH and not _NOT_A_NAME.search(text)


def is_credit_line(line: str) -> bool:
    """Whether a line is only labels and their values, such as `2020-06-28 来源：新华社`."""
    return width(line) <= 200 and not re.search("[。？?，]", line) and _CREDIT_LINE.match(line) is not None
