import pytest

from asynccrawl import Page


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h1>A</h1><p>b\n  <b>c</b>d<br>e&nbsp;f</p><ul><li>g<li>h</ul>", "A\nb cd\ne f\ng\nh"),
        ("a<script>x</script><style>y</style><noscript>z</noscript><!--c-->b", "ab"),
        ("<p hidden>a<p style='color:red; display: none'>b<p>c", "c"),
        ("<table><tr><td>a<td><td>b<tr><th>c<td>d</table>", "a\t\tb\nc\td"),
        ("<p>run</p><pre>\nif a:\n    <b>b</b>()\n</pre>done", "run\nif a:\n    b()\ndone"),
        ("<button>Yes</button><button>No</button><select><option>a<option>b</select>", "Yes No\na\nb"),
        ("<table><tr><td><p>a</p>b<td>c<br><td>d<tr> <td> <td>e</table>", "a\nb\tc\n\td\n\te"),
        ("<pre> a<br><br>b<div> c </div></pre> d  e<pre>f<pre> g</pre> h</pre>", " a\n\nb\n c\nd e\nf\n g\n h"),
        ("<i>a</i><i hidden>b</i>" * 9 + "<i style='display:none'>c</i><i style=x>d</i>", "a" * 9 + "d"),
        ("a\0l&#0;l<svg><![CDATA[\0c]]></svg>", "al\ufffdl\ufffdc"),
        ("a<br><br><br>b", "a\n\nb"),
        ("<b>a <i> b</i></b>\u3000c\t&nbsp;d<!--e-->", "a b\u3000c d"),
        ("<span>a<i>b<u hidden>c</u></i>d<i><br>e</i></span>", "abd\ne"),
        ("<span>" * 2000 + "<p>deep", "deep"),
        ("<span>" * 2000 + "deep", "deep"),
    ],
    ids=lambda value: value[:20],
)
def test_text_reads_as_a_person_does(html, expected):
    page = Page.from_html(f"<body>{html}")
    assert page.css("body").text() == page.xpath("//body").text() == expected


@pytest.mark.parametrize("tag", ["p", "pre"])
@pytest.mark.parametrize("text", ["a b", " a", "a ", "a  b", "a\nb", "a&nbsp;", "\u3000a", " "])
def test_a_lone_text_reads_as_one_among_others_does(tag, text):
    lone, other = Page.from_html(f"<{tag}>{text}</{tag}><{tag}>{text}<!----></{tag}>").css(tag)
    assert lone.text() == other.text()


def test_tags_outside_the_standard_are_not_mixed_up_between_pages():
    for _ in range(20):
        for tag, expected in (("metadata", "ac"), ("x-custom", "abc"), ("text", "a b c")):
            assert Page.from_html(f"<body>a<{tag}>b</{tag}>c").css("body").text() == expected


def test_an_unseen_element_has_text_when_it_is_asked_for():
    page = Page.from_html("<title> A  b </title><script>let a = 1</script><p hidden>c")
    assert page.css("title, script, p").text() == "A b\nlet a = 1\nc"


def test_markdown_keeps_structure_and_makes_links_absolute():
    page = Page.from_html(
        """<title>t</title><base href=/x/><h2>Use</h2>
        <p>See <a href="b#c">this</a> and <code>f()</code>.<script>1</script>
        <pre><code class=language-python>a = 1\n  b</code></pre><ol><li>one<li>two</ol><p hidden>no</p>
        <table><tr><th>k<th>v<tr><td>a<td>1</table><img src=i.png alt=I>"""
    )
    assert page.markdown() == (
        "## Use\n\nSee [this](https://example.org/x/b#c) and `f()`.\n\n```python\na = 1\n  b\n```\n\n1. one\n2. two\n\n"
        "| k | v |\n| --- | --- |\n| a | 1 |\n\n![I](https://example.org/x/i.png)"
    )
    assert page.css("a").markdown() == "[this](https://example.org/x/b#c)"
    assert page.xpath("//a/@href").get() == "b#c"


def test_rows_expand_spans():
    page = Page.from_html(
        "<div><table><tr><th rowspan=2>a<th colspan=2>b<tr><td>c<br>d<td>e<script>x</script><tr><td>f</table></div>"
    )
    assert (
        page.css("div").rows() == page.xpath("//table").rows() == [["a", "b", "b"], ["a", "c\nd", "e"], ["f", "", ""]]
    )
