"""The pages here are invented, in layouts that news sites commonly use."""

from dataclasses import asdict
from datetime import UTC, datetime

import pytest

from asynccrawl import Page

TITLE = "江城地铁五号线今日开通试运营"
PARAGRAPHS = [
    "6月28日上午，江城地铁五号线正式开通试运营，全长三十二公里，共设车站二十五座，其中换乘站六座。",
    "据市交通运输局介绍，五号线贯穿城市南北，连接火车站、大学城和高新区，预计日均客流将达到三十万人次。",
    "市民王女士说，过去上班要换两趟公交车，路上要一个多小时，现在坐地铁只需要二十五分钟，方便多了。",
]
TEXT = "".join(f"<p>　　{paragraph}</p>" for paragraph in PARAGRAPHS)
MENU = "".join(
    f"<li><a href=/{n}>{name}</a></li>" for n, name in enumerate(["首页", "时政", "财经", "体育", "文化"] * 3)
)
OTHERS = "".join(
    f"<li><a href=/n{n}>全市第{n}批重点项目集中开工建设</a><span>2019-01-0{n}</span></li>" for n in range(1, 9)
)


def chinese(main, head=f"<title>{TITLE}_本地新闻_江城新闻网</title>", url="https://news.example.cn/a.html"):
    html = f"""<html><head><meta charset=gb2312>{head}</head><body>
    <div>今天是2024年1月2日 星期二</div>
    <div class=top><h1><a href=/>江城新闻网</a></h1><ul>{MENU}</ul></div>{main}
    <div class=r><h3>热点推荐</h3><ul>{OTHERS}</ul></div>
    <div class=b>版权所有 江城新闻网 未经授权禁止转载</div></body></html>"""
    return Page.from_html(html.encode("gb18030"), url).article()


LAYOUTS = {
    "one line": f"<h1>{TITLE}</h1><div>2020年6月28日 10:30 来源：江城日报 作者：李明</div>{TEXT}",
    "spans with no space": f"""<div><h2>{TITLE}</h2><p><span>发布时间：2020-06-28 10:30</span><span
        >来源：<a href=/>江城日报</a></span><span>作者：李明</span><span>浏览次数：12</span></p>
        <div id=zoom>{TEXT}</div></div>""",
    "tables in a form": f"""<form><table><tr><td class=title>{TITLE}</td></tr>
        <tr><td>作者:李明　文章来源:江城日报　2020/6/28 10:30
        【字体：大 中 小】</td></tr><tr><td>{"<br><br>".join(PARAGRAPHS)}</td></tr></table></form>""",
    "credits at the end": f"""<h1>{TITLE}</h1><span>2020年06月28日10:30</span><div class=txt>{TEXT}
        <p>（来源：江城日报 记者：李明）</p><p>责任编辑：赵六</p></div>""",
    "each in a block": f"""<h1>{TITLE}</h1><ul><li>2020-06-28 10:30</li>
        <li><div>来源：</div><div>江城日报</div></li><li>文/李明</li></ul>
        <div class=article>{"".join(f"<div>{paragraph}</div>" for paragraph in PARAGRAPHS)}</div>""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_chinese_page_in_gbk(layout):
    article = chinese(LAYOUTS[layout])
    assert (article.title, article.author, article.source) == (TITLE, "李明", "江城日报")
    assert article.published_at == datetime(2020, 6, 28, 10, 30)
    assert article.body.split() == PARAGRAPHS


def test_a_government_pages_metadata():
    metas = {"ArticleTitle": TITLE, "PubDate": "2020-06-28 10:30", "ContentSource": "市交通运输局"}
    head = "<title>江城市人民政府</title>" + "".join(
        f'<meta name={key} content="{value}">' for key, value in metas.items()
    )
    article = chinese(f"<div class=bt>{TITLE}</div><div>{TEXT}</div>", head)
    assert (article.title, article.source, article.published_at.hour) == (TITLE, "市交通运输局", 10)


def test_an_agency_dateline_credits_the_agency_and_its_reporters():
    article = chinese(f"<h1>{TITLE}</h1><div><p>新华社江城6月28日电（记者李明、王小红）{PARAGRAPHS[0]}</p>{TEXT}</div>")
    assert (article.source, article.author) == ("新华社", "李明、王小红")


def test_what_the_page_does_not_have_is_none():
    article = chinese(f"<h1>{TITLE}</h1><div>作者： 来源： 编辑：赵六</div><div><p>图片来源：某图库</p>{TEXT}</div>")
    assert (article.title, article.author, article.source, article.published_at) == (TITLE, None, None, None)


def test_a_brief_is_not_drowned_in_the_page_around_it():
    article = chinese(f"<h1>{TITLE}</h1><div class=content><p>{PARAGRAPHS[0]}</p></div>")
    assert article.body == PARAGRAPHS[0]
    assert article.published_at is None


def test_the_url_gives_the_day_when_nothing_else_does():
    assert chinese(TEXT, url="https://example.cn/2020/06/28/c_1.htm").published_at == datetime(2020, 6, 28)


STORY = "<p>The council voted on Tuesday to rebuild the old bridge, which has been closed since the spring floods.</p>"
STORY += "".join(
    f"<p>Work on span {n} should take a year and employ two hundred people, engineers said.</p>" for n in "123"
)


def test_json_ld_gives_the_offset_and_every_author():
    page = Page.from_html(
        f"""<title>Bridge to be rebuilt - The Daily</title>
        <script type=application/ld+json>{{"@graph": [
        {{"@type": "NewsArticle", "datePublished": "2020-06-28T10:30:00-04:00", "publisher": {{"@id": "#p"}},
          "author": [{{"name": "Ann Lee"}}, {{"name": "Bo O&#39;Neil"}}]}},
        {{"@id": "#p", "name": "The Daily"}}]}}</script>
        <article><h1>Bridge to be rebuilt</h1>{STORY}<p><a href=/x>READ MORE: Ten bridges to see</a></p></article>"""
    )
    fields = asdict(page.article())
    assert fields.pop("published_at").isoformat() == "2020-06-28T10:30:00-04:00"
    assert abs(fields.pop("fetched_at") - datetime.now(UTC)).total_seconds() < 600
    assert fields == {
        "title": "Bridge to be rebuilt",
        "url": page.url,
        "author": "Ann Lee, Bo O'Neil",
        "source": "The Daily",
        "body": Page.from_html(STORY).css("p").text(),
    }


def test_a_visible_byline_and_time_complete_a_bare_date():
    article = Page.from_html(
        f"""<title>Bridge to be rebuilt | News</title><meta name=pubdate content=2020-06-28>
        <h1>Bridge to be rebuilt</h1>
        <p>Updated June 29, 2020 9:00 am</p><p>By Ann Lee on June 28, 2020 at 3:05 pm EDT | Source: Wire</p>
        <div>{STORY}</div>"""
    ).article()
    assert (article.author, article.source) == ("Ann Lee", "Wire")
    assert article.published_at.isoformat() == "2020-06-28T15:05:00-04:00"


def test_the_headline_is_left_out_of_the_body_in_any_unicode_form():
    article = Page.from_html(f"<article><h1>Cafe\u0301 to reopen</h1>{STORY}</article>").article()
    assert article.body == Page.from_html(STORY).css("p").text()


def test_a_flood_of_attributes_does_not_hide_the_text():
    flood = " ".join(f"a{number}" for number in range(100_000))
    assert Page.from_html(f"<article><div {flood}>{STORY}").article().body == Page.from_html(STORY).css("p").text()


def test_fetched_at_is_the_time_of_the_download():
    page = Page.from_html("")
    page._fetched = 86400
    article = page.article()
    assert (article.fetched_at, article.title, article.body) == (datetime(1970, 1, 2, tzinfo=UTC), None, None)
