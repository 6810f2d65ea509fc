from selectolax.lexbor import LexborHTMLParser


class Selection:
    def __init__(self, tree: LexborHTMLParser, query: str) -> None:
        self._tree, self._query = tree, query.removesuffix("::text")

    def get(self, default: str | None = None) -> str | None:
        node = self._tree.css_first(self._query)
        return node.text() if node else default

    def getall(self) -> list[str]:
        return [node.text() for node in self._tree.css(self._query)]
