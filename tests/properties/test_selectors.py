"""Random selectors on random pages, against parsel."""

from contextlib import suppress
from itertools import count

import parsel
from hypothesis import given
from hypothesis import strategies as st

from asynccrawl import Page, SelectorError
from tests.properties.strategies import in_order, joined, one_of


def random_page(random):
    """Of elements that may nest in any way, so that both parsers build the same tree."""
    numbers = count()

    def content(depth):
        parts = []
        for _ in range(random.randint(2 if depth < 2 else 0, 4) if depth < 4 else 0):
            if random.random() < 0.4:
                parts.append(random.choice([f"t{next(numbers)} ", f"t{next(numbers)} ", "<!--c-->"]))
                continue
            tag, kind = random.choice(["div", "span", "x-y"]), random.choice(["a", "A", "a b", "b", "1:x", ""])
            title = random.choice(["", ' title=""', ' title="a,b"', ' title="a-b"', ' title="a ::text"', ' type="A"'])
            parts.append(f'<{tag} id="n{next(numbers)}" class="{kind}"{title}>{content(depth + 1)}</{tag}>')
        return "".join(parts)

    return f'<html id="html"><head id="head"></head><body id="body"><div id="top">{content(0)}</div></body></html>'


PAGES = st.randoms(use_true_random=True).map(random_page)
FILTERS = joined(
    ".a", ".A", ".b", r".\31 \:x", "#n3", "[title]", "[TITLE]", '[title=""]', "[title='a,b']", '[title="a ::text"]',
    "[title^=a]", '[title^=""]', "[title$=b]", "[title*=',']", "[title|=a]", "[title~=a]", '[class~=""]', "[type=a]",
    "[title!='a,b']", ":first-child", ":last-child", ":only-child", ":nth-child(2)", ":nth-child(odd)",
    ":nth-child(-n+2)", ":nth-last-child(2n - 1)", ":not(.a)", ":not(span)", ":not([title])", ":is(.a, span)",
    ":empty", ":contains('1')", ":has(> span)", most=2,
)  # fmt: skip
COMPOUNDS = in_order(one_of("div", "span", "DIV", "x-y", "*", ""), FILTERS).map(lambda text: text or "*") | in_order(
    one_of("div", "span"), one_of(":first-of-type", ":only-of-type", ":nth-of-type(2)", ":nth-last-of-type(even)")
)
STEPS = st.lists(in_order(one_of(" ", " > ", ">", " + ", "~", "\n"), COMPOUNDS), max_size=2).map("".join)
ENDINGS = one_of("", "::text", " ::text", " > ::text", " *::text", "::attr(id)", " ::attr(id)", "::attr('title')")
SELECTORS = st.lists(in_order(COMPOUNDS, STEPS, ENDINGS), min_size=1, max_size=2).map(", ".join)


def named(selection):
    """Elements by their ids, since the two libraries write markup differently."""
    return [match.split('"')[1] if match.startswith("<") else match for match in selection.getall()]


@given(PAGES, st.lists(SELECTORS, min_size=4, max_size=4), one_of("span", "#top", ".a"))
def test_a_selector_means_what_it_does_in_parsel(html, selectors, outer):
    ours, theirs = Page.from_html(html), parsel.Selector(html, type="html")
    for selector in selectors:
        expected = named(theirs.css(selector))
        assert named(ours.css(selector)) == expected
        assert named(ours.xpath(".").css(selector)) == expected
        assert ours.css(selector).get() == next(iter(ours.css(selector).getall()), None)
        assert named(ours.css(outer).css(selector)) == named(theirs.css(outer).css(selector))


@given(joined(*"a*.#[]()>+~,:|\\'\"= 1é\0", "::text", "::attr(", ":not(", ":is(", ":nth-child(", ":scope", "n"))
def test_any_css_works_or_raises_a_selector_error(selector):
    page = Page.from_html("<a class=a>text</a>")
    for context in (page, page.css("a"), page.xpath("//a")):
        with suppress(SelectorError):
            assert all(isinstance(match, str) for match in context.css(selector).getall())


@given(PAGES, one_of("//span", "//*[@title='a,b']", "//div[not(contains(@id, '/html()'))]", "(//x-y)[1]"))
def test_a_closing_step_applies_to_what_its_path_selects(html, path):
    page = Page.from_html(html)
    assert page.xpath(f"{path}/outerHtml()").getall() == page.xpath(path).getall()
    assert page.xpath(f"{path}/tidyText()").getall() == [one.text() for one in page.xpath(path)]
