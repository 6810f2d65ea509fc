import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from asynccrawl import Page, SelectorError
from asynccrawl.extract.tree import Tree, _pair

HTML = """<title>T &amp; t</title><base href="/x/">
<div id=a class="box Wide"><h2>One</h2>lead<p>p1 <a href="1.html" rel=next>l<b>1</b></a> tail</p>
<div class=box>inner<p>p2</p></div>end</div>
<ul><li>a<ul><li>a1</ul><li>b</ul>
<table><tr><th>k<td>v1<td>v2</table><input disabled><template><p>unseen</p></template>"""


@pytest.fixture
def page():
    return Page.from_html(HTML, "https://example.org/a/b")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("title::text", ["T & t"]),
        ("a::text", ["l"]),
        ("a ::text", ["l", "1"]),
        ("div::text", ["lead", "\n", "inner", "end"]),
        ("p::text, h2::text", ["One", "p1 ", " tail", "p2"]),
        ("h2::text, a::attr(href)", ["One", "1.html"]),
        ("#a ::attr(class)", ["box Wide", "box"]),
        ("input::attr(disabled)", [""]),
        ("p:contains('p2')::text", ["p2"]),
        ("p:has(> a)::text", ["p1 ", " tail"]),
        ("td:not(:nth-child(2), th)::text", ["v2"]),
        (".wide", []),
        ("a[rel=NEXT]", []),
        ("a[rel=NEXT i]::text", ["l"]),
        ("[title='a, b::text']", []),
    ],
)
def test_css_gives_what_parsel_gives(page, query, expected):
    assert page.css(query).getall() == expected
    assert page.css(query).get() == next(iter(expected), None)


def test_a_relative_query_does_not_look_above_its_context(page):
    assert page.css("p").css("div a").getall() == []
    assert page.css("p").css("p a::text").getall() == ["l"]
    assert page.css("ul")[0].css("> li::text").getall() == ["a", "b"]
    assert page.css("th").css("+ td::text").getall() == ["v1"]
    assert page.css("a").css("::attr(href)").get() == "1.html"
    assert "asynccrawl" not in page.css("html").get()


def test_xpath_sees_the_browsers_tree(page):
    assert page.xpath("//table/tbody/tr/td/text()").getall() == ["v1", "v2"]
    assert page.xpath("count(//p)").get() == "2.0" == f"{len(page.css('p'))}.0"


def test_xpath_after_css_keeps_its_context(page):
    cell = page.css("td")[0]
    assert cell.xpath("../th/text()").get() == "k"
    assert cell.xpath("following-sibling::td").css("::text").getall() == ["v2"]
    assert cell.xpath(".").get() == "<td>v1</td>"


def test_xpath_after_css_works_where_the_parsers_disagree():
    page = Page.from_html("<p>" + "".join(f"<b id={n}>" for n in range(200)) + "<p>x<p>y<i class=z>z</i>")
    assert page.css("i").xpath("../text()").getall() == ["y"]
    assert page.css("i").xpath("count(ancestor::b)").get() == "200.0"


def test_xpath_has_variables_booleans_and_has_class(page):
    assert page.xpath("//div[@id=$name]/h2/text()", name="a").get() == "One"
    assert page.xpath("boolean(//h2)").get() == "1"
    assert page.xpath("//div[has-class('Wide', 'box')]/@id").getall() == ["a"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("//div[@id='a']/tidyText()", ["One\nlead\np1 l1 tail\ninner\np2\nend"]),
        ("//div[@id='a']/allText()", ["One lead p1 l1 tail inner p2 end"]),
        ("//a/html()", ["l<b>1</b>"]),
        ("//b/outerHtml()", ["<b>1</b>"]),
        ("//b/allText() | //h2/allText()", ["One", "1"]),
        ("//a[@title='/html()']", []),
    ],
)
def test_webmagic_closing_steps(page, query, expected):
    assert page.xpath(query).getall() == expected


def test_regex_chains_in_any_order(page):
    assert page.css("p").regex(r"p(\d)").getall() == ["1", "2"]
    assert page.regex(r"<td>v1<td>v2").css("td::text").getall() == ["v1", "v2"]
    assert page.regex(r"<a .*</a>").xpath("//a/@href").regex(r"(\d)\.(\w+)").getall() == ["1", "html"]


@pytest.mark.parametrize(
    ("method", "query"),
    [
        ("css", "p["),
        ("css", ""),
        ("css", "a,"),
        ("css", "a::bogus"),
        ("css", "a:bogus"),
        ("css", "//a"),
        ("xpath", "//p["),
        ("xpath", "//p[bogus()]"),
        ("regex", "("),
    ],
)
def test_a_bad_selector_is_quoted(page, method, query):
    with pytest.raises(SelectorError) as caught:
        getattr(page, method)(query)
    assert repr(query) in str(pickle.loads(pickle.dumps(caught.value)))


def test_an_empty_selection_is_harmless(page):
    nothing = page.css("nav")
    assert not nothing
    assert (nothing.get("x"), nothing.getall(), nothing.attrib, nothing.text(), nothing.rows()) == ("x", [], {}, "", [])
    assert nothing.css("a").xpath("..").regex("a").markdown() == ""


def test_attributes_are_alike_from_either_tree(page):
    assert page.css("#a").attrib == page.xpath("//div").attrib == {"id": "a", "class": "box Wide"}
    assert page.css("a, b").hrefs() == page.xpath("//a/@href").hrefs() == ["1.html"]


def test_a_page_builds_only_the_tree_that_it_uses():
    by_css, by_xpath = Page.from_html(HTML), Page.from_html(HTML)
    assert by_css.css("div.box").css("div p").text() and by_css.links()
    assert by_xpath.xpath("//div").css("p").text()
    assert by_css._tree()._full is None
    assert by_xpath._tree().fast is None


def test_a_page_is_freed_without_the_garbage_collector():
    def read():
        page = Page.from_html(HTML)
        return page.css("title::text").get(), page.links(), page.css("td").xpath("..").text()

    read()
    gc.collect()
    gc.disable()
    try:
        read()
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_threads_do_not_mix_their_pages():
    def read(number):
        page = Page.from_html(f"<title>{number}</title><a href={number}>", f"https://example.org/{number % 50}/")
        return page.css("title::text").get(), page.links()

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(read, range(3000)))
    assert results == [(str(n), [f"https://example.org/{n % 50}/{n}"]) for n in range(3000)]


@pytest.mark.parametrize(
    ("selector", "found"),
    [
        ("::attr(href)", ["/b", "/c"]),
        ("a::attr(href)", ["/b", "/c"]),
        ("::attr(lang)", ["de"]),
        (r"use::attr(xlink\:href)", ["#icon"]),
        (r"[xlink\:href='#icon']::attr(id)", ["u"]),
        (r"[xml\:lang]::attr(id)", ["s"]),
        ("[href]", ['<a href="/b"></a>', '<a href="/c" lang="de"></a>']),
        ("[lang]", ['<a href="/c" lang="de"></a>']),
        ("use:not([href])::attr(id)", ["u"]),
        ("#s:not([lang=en]) > #u::attr(id)", ["u"]),
    ],
)
def test_an_svgs_attributes_keep_their_prefixes(selector, found):
    html = "<div><svg id=s xml:lang=en><use id=u xlink:href=#icon /><a xlink:href=/a /><a href=/b /></svg>"
    html += "<a href=/c lang=de></a></div>"
    assert Page.from_html(html).css(selector).getall() == found
    assert Page.from_html(html).css(selector).get() == found[0]
    assert Page.from_html(html).css("div").css(selector).getall() == found


def test_an_attribute_is_not_hidden_by_its_prefixed_namesake():
    assert Page.from_html("<svg><use id=u xlink:href=#old href=#new /></svg>").css("[href='#new']").attrib["id"] == "u"


def test_an_icon_does_not_cost_a_search_for_links_a_second_parse():
    page = Page.from_html("<a href=/a><svg><use xlink:href=#icon /></svg></a>")
    assert len(page.css("a[href]")) == 1
    assert page._tree()._full is None


@pytest.mark.parametrize("own", ["", "title", "title=''", "title=a"])
def test_the_first_attribute_is_the_first_of_all(own):
    titles = Page.from_html(f"<p {own}><b title=b></b>").css("p").css
    assert titles("::attr(title)").get() == titles("::attr(title)").getall()[0]


@pytest.mark.parametrize(
    "html",
    [
        "<ul><li>a<!--b--><li><b>c</b><i>d</i></ul><table>e<tr><td>f<p>g</table><template><b>h</b></template>",
        "<svg><foreignObject><p>a</p></foreignObject><x-y>b</x-y></svg>",
        "<div>a" * 600 + "</div>" * 590 + "<p>b",
    ],
    ids=["common", "foreign", "flattened"],
)
def test_pairing_the_trees_on_demand_agrees_with_pairing_them_whole(html):
    tree = Tree(html.encode(), "html", "https://a.test/", "utf-8")
    nodes = tree.root().css("*")
    whole = _pair(tree.root(), tree.full())
    for order in (nodes, nodes[::-1]):
        tree._twins = None
        assert [tree.twin(node).html for node in order] == [whole[node.mem_id].html for node in order]
