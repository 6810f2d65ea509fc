"""XML as feeds and APIs serve it. Nothing outside the body is ever read."""

import html
import re
from typing import TYPE_CHECKING

from ..redact import redact
from .errors import MarkupError

if TYPE_CHECKING:
    import turbohtml

_PROLOG_END = re.compile(r"<[^!?]")
_DECLARED = re.compile(r"""<!ENTITY\s+([\w.:-]+)\s+(?:"([^"]{0,256})"|'([^']{0,256})')\s*>""")
_REFERENCE = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|&(?:(#?[\w.:-]+);)?", re.DOTALL)
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def parse_xml(text: str, url: str) -> "turbohtml.Document":
    import turbohtml

    try:
        document = turbohtml.parse_xml(text)
    except turbohtml.HTMLParseError:
        try:
            document = turbohtml.parse_xml(mended(text))
        except turbohtml.HTMLParseError as error:
            raise MarkupError(
                f"{redact(url)} is not well-formed XML ({error}). "
                "Page.from_html(page.text, page.url, headers={'Content-Type': 'text/html'}) reads it as HTML."
            ) from None
    if "<![CDATA[" in text and document.root is not None:
        # In XPath's model a CDATA section is plain text, joined to the text around it.
        for section in [node for node in document.descendants if isinstance(node, turbohtml.CData)]:
            section.replace_with(turbohtml.Text(section.data))
        document.root.normalize()
    return document


def mended(text: str) -> str:
    """Without the faults that have one plain meaning: leading space, control characters, bare `&`, HTML's entities.

    A short entity that the document declares is expanded once and never recursively, so none can multiply. Any other
    stays as it is written.
    """
    root = _PROLOG_END.search(text)
    declared = {
        name: double or single for name, double, single in _DECLARED.findall(text, 0, root.end() if root else 0)
    }

    def mend(found: re.Match[str]) -> str:
        if found[0][0] == "<":
            return found[0]
        value = html.unescape(declared.get(found[1], found[0]))
        return "".join(f"&#{ord(character)};" for character in _FORBIDDEN.sub("", value))

    return _REFERENCE.sub(mend, _FORBIDDEN.sub("", text).lstrip())
