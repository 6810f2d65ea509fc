"""Finding the fields of an `Article`, by conventions that many sites share and by no rule for any one of them."""

from datetime import datetime

from ..article import Article
from ..selection import Selection
from ..tree import Tree
from .body import find_body
from .credits import find_author, find_source
from .declared import Declared
from .headline import find_title, surroundings
from .published import find_published


def read_article(page: Selection, tree: Tree, fetched_at: datetime) -> Article:
    if not page or tree.kind == "xml":
        return Article(None, None, tree.url, None, None, None, fetched_at)
    declared = Declared(page)
    title = find_title(page, declared)
    body = find_body(tree, title)
    around = surroundings(page, title, body)
    return Article(
        title=title,
        published_at=find_published(page, declared, around, tree.url),
        url=tree.url,
        author=find_author(page, declared, around),
        source=find_source(declared, around),
        body=body,
        fetched_at=fetched_at,
    )
