import pytest

from asynccrawl import MarkupError, Page
from asynccrawl.extract import limits
from asynccrawl.extract.limits import suits_lexbor


def names(count, form="a{}"):
    return " ".join(form.format(number) for number in range(count))


COSTLY = {
    "nesting hidden from a count of tags": "<span><!--</span>-->" * 30_000,
    "unclosed fonts": "<font size=2>x" * 25_000,
    "attributes": f"<p {names(100_000)}>",
    "attributes that look like tag ends": "<p " + names(40_000, 'a{}="></p>"') + ">",
    "attributes around a single-quoted page": "<p " + names(40_000, "a{}='<b c=\"d\">'") + ">",
    "attributes joined by slashes": "<p/" + names(100_000).replace(" ", "/") + ">",
    "attributes merged into the root": names(15_000, "<html a{0} b{0} c{0}>"),
    "formatting reopened in every block": "<p>" + names(400, "<b id={}>") + "<p>x" * 5000,
    "formatting compared attribute by attribute": names(500, "<b " + names(300) + " z={}>"),
}


@pytest.mark.parametrize("shape", COSTLY)
def test_a_costly_page_is_kept_from_lexbor_and_still_read(shape):
    html = f"<title>t</title><base href=/b/>{COSTLY[shape]}<a href=end>end</a>"
    page = Page.from_html(html)
    assert not suits_lexbor(html.encode())
    assert page.css("title::text").get() == "t"
    assert page.links() == ["https://example.org/b/end"]


@pytest.mark.parametrize("opening", ["<div>", "<b>", "<ul><li>", "<table><td>", "<DIV class='a'>x", "<x-y>"])
def test_absurd_nesting_is_refused(opening):
    page = Page.from_html(opening * 200_000)
    for read in (page.links, lambda: page.css("a"), lambda: page.xpath("//a")):
        with pytest.raises(MarkupError, match=r"example\.org/ was not parsed"):
            read()
    assert page.regex("<").get() == "<"


def test_slashes_in_a_text_do_not_pass_for_end_tags():
    with pytest.raises(MarkupError):
        limits.check_nesting(b"<b>" * 100_000 + b"/" * 9_000_000, "https://example.org/")


@pytest.mark.parametrize("tag", ["<div>", "<UL>", "<span>", "<p>", "<div></div>", "<b>x</b>", "</div>", "<ol>text"])
@pytest.mark.parametrize("times", [5_000, 9_000, 30_000])
def test_counting_open_tags_passes_over_no_sample_that_reading_them_would_stop_at(tag, times):
    sample = limits._sample(f"{'<i>x</i>' * 4000}{tag * times}".encode()).lower()
    bar = limits.MAX_OPEN_INLINES // limits._SCALE // 2
    assert limits._may_nest_deeply(sample) == any(limits._overflows(limits._SAMPLED_TAG, sample, bar))


@pytest.mark.parametrize("row", ["<tr><td><div><font size=2>x</td></tr>", "<tr><td><div>x", "<tr><td>x<br><img src=a>"])
def test_a_long_sloppy_page_is_not_refused(row):
    assert len(Page.from_html("<table>" + row * 30_000).css("td")) == 30_000


@pytest.mark.parametrize(
    "html",
    [
        '<p class=\'a\'>text <a href="x?y=">link</a> <code class="c">it\'s</code></p>' * 2000,
        "<script>" + '{"key":"value"},' * 50_000 + "</script>",
        '<img src="data:image/png;base64,' + "QUJD" * 200_000 + '">',
        "<font size=2>x" * 3000,
    ],
    ids=["prose", "json", "image", "fonts"],
)
def test_an_ordinary_page_goes_to_lexbor(html):
    assert suits_lexbor(html.encode())
