"""Each extraction straight on its library, written for these pages and no others."""

from datetime import date

import can_ada

# These are given the body, and the others Lexbor's tree.
WITHOUT_LEXBOR = ("xpath", "markdown", "article", "text")

_UNSEEN = "head, script, style, template, noscript, iframe, title, desc, [hidden]"


def title(url, tree):
    return [{"url": url, "status": 200, "title": tree.css_first("title").text()}]


def names(url, tree):
    return [
        {"url": url, "name": card.css_first("h2").text(), "link": card.css_first("a").attrs["href"]}
        for card in tree.css(".product")
    ]


def mixed(url, tree):
    return [
        {"url": url, "name": card.xpath("./h2/text()")[0], "link": card.xpath("./a/@href")[0]}
        for card in _turbo(tree.raw_html).select(".product")
    ]


def css(url, tree):
    headings = [node.attrs["id"] for node in tree.css("h2 a[id]")]
    links = [node.attrs["href"] for node in tree.css("p a[href]")]
    return [{"url": url, "title": tree.css_first("title").text(), "headings": headings, "links": links}]


def xpath(url, body):
    select = _turbo(body).xpath
    lists = {"headings": select("//h2//a/@id"), "links": select("//p//a/@href")}
    return [{"url": url, "title": select("//title/text()")[0], **lists}]


def model(url, tree):
    base = can_ada.parse(url)
    return [
        {
            "url": url,
            "name": " ".join(card.css_first("h2").text().split()),
            "about": " ".join(card.css_first(".about").text().split()),
            "price": float(card.css_first(".price").text().lstrip("$")),
            "stock": int(card.attrs["data-stock"]),
            "added": date.fromisoformat(card.css_first("time").attrs["datetime"]),
            "link": (base + card.css_first("a").attrs["href"]).href,
            "tags": [" ".join(tag.text().split()) for tag in card.css(".tag")],
        }
        for card in tree.css(".product")
    ]


def text(url, body):
    return [{"url": url, "text": _turbo(body).root.remove(_UNSEEN).to_text()}]


def markdown(url, body):
    import turbohtml

    document, base = _turbo(body), can_ada.parse(url)
    heading = document.select_one("title").text
    root = document.root.remove(_UNSEEN)

    def resolve(href):
        try:
            return (base + href).href
        except ValueError:
            return None

    root.rewrite_links(resolve)
    options = turbohtml.Markdown(tables=turbohtml.Markdown.Tables(cell_blocks="text"))
    return [{"url": url, "title": heading, "markdown": root.to_markdown(options)}]


def article(url, body):
    import trafilatura

    found = trafilatura.bare_extraction(body, url, fast=True, include_comments=False, with_metadata=True)
    return [{"url": url, "title": found.title, "published_at": found.date, "author": found.author, "body": found.text}]


def _turbo(body):
    import turbohtml

    return turbohtml.parse(body.decode(errors="replace"), positions=False)
