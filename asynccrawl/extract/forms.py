"""What a browser sends when a form is submitted."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import turbohtml
import xxhash
from w3lib.encoding import resolve_encoding

from ..redact import redact
from ..urls import absolute, origin_of, output_encoding
from .controls import Entry, Upload, chosen_by, controls_of, entry_list, filled, is_submit
from .errors import ExtractionError
from .selection import Selection
from .tree import Tree, parse_html

_NEWLINE = re.compile(r"\r\n|\r|\n")
_CHARSET_NAMES = {"gb18030": "gb18030", "big5hkscs": "Big5", "cp932": "Shift_JIS", "cp949": "EUC-KR", "cp866": "IBM866"}
_CHARSET_NAMES |= {"euc_jp": "EUC-JP", "iso2022_jp": "ISO-2022-JP", "mac-roman": "macintosh"}
_HEADER_ESCAPES = {0x0A: "%0A", 0x0D: "%0D", 0x22: "%22"}


class Submission(NamedTuple):
    method: str
    url: str
    body: bytes | None
    headers: dict[str, str]


def submit(tree: Tree, selected: Selection, data: Mapping[str, Any], click: Selection | bool) -> Submission:
    """Submit a selected form, or one around or in a selected element: the first of those that `data` fits best."""
    # A tree of its own, with source positions, which this takes apart.
    root = parse_html(tree.markup, tree.url, positions=True).root
    forms = selected.xpath("ancestor-or-self::form[1]") or selected.css("form")
    if data and len(forms) > 1:
        # A search box often comes first, and would put a password into a URL.
        forms = max(forms, key=lambda form: len(data.keys() & form.css("[name]::attr(name)").getall()))
    form = _same(forms, root, "form") if root and forms and tree.kind != "xml" else None
    if root is None or form is None:
        raise ExtractionError(f"{redact(tree.url)} has no form where the selector points; check it with page.css()")
    controls = controls_of(form, root, _NEWLINE.sub("\n", tree.markup.decode(errors="replace")))
    submitter = _submitter([control for control in controls if is_submit(control)], root, data, click, tree.url)

    def setting(name: str) -> str:
        own = submitter.attr(f"form{name}") if submitter else None
        return own if own is not None else form.attr(name) or ""

    action, method, enctype = setting("action"), setting("method").lower(), setting("enctype").lower()
    url = absolute(action, tree.base_url(), tree.encoding) if action else tree.url
    if url is None or method == "dialog":
        raise ExtractionError(
            f"The form on {redact(tree.url)} sends no HTTP request by itself (action {action!r}, method {method!r}). "
            "Build the Request that its script would send."
        )
    encoding = _encoding(form.attr("accept-charset"), tree.encoding)
    entries = filled(entry_list(controls, submitter, _charset_name(encoding)), data, controls)
    headers = _provenance(tree.url, url, post=method == "post")
    if method != "post":
        return Submission("GET", f"{url.partition('?')[0]}?{_urlencoded(entries, encoding)}", None, headers)
    if enctype == "multipart/form-data":
        body, headers["Content-Type"] = _multipart(entries, encoding)
    elif enctype == "text/plain":
        body = b"".join(b"%b=%b\r\n" % (_bytes(name, encoding), _bytes(value, encoding)) for name, value in entries)
        headers["Content-Type"] = enctype
    else:
        body, headers["Content-Type"] = _urlencoded(entries, encoding).encode(), "application/x-www-form-urlencoded"
    return Submission("POST", url, body, headers)


def _same(selected: Selection, root: turbohtml.Element, tag: str) -> turbohtml.Element | None:
    """The first selected element, in another parse of the same page."""
    before = selected[0].xpath(f"count(preceding::{tag} | ancestor::{tag})").get("0")
    return next(islice(root.iter_elements(tag), int(float(before)), None), None)


def _submitter(
    buttons: list[turbohtml.Element],
    root: turbohtml.Element,
    data: Mapping[str, Any],
    click: Selection | bool,
    url: str,
) -> turbohtml.Element | None:
    if isinstance(click, bool):
        # The Enter key presses the first button.
        return (chosen_by(data, buttons) or next(iter(buttons), None)) if click else None
    for match in click:
        tag = match.xpath("name()").get("")
        if tag in ("input", "button") and (button := _same(match, root, tag)) in buttons:
            return button
    raise ExtractionError(f"click= matches no enabled submit button of the form on {redact(url)}")


def _provenance(page: str, target: str, *, post: bool) -> dict[str, str]:
    """`Referer` and `Origin` under a browser's default policy. Defences against forged requests check them."""
    origin = origin_of(page)
    if page.startswith("https:") and not target.startswith("https:"):
        return {"Origin": "null"} if post else {}
    path = page.split("/", 3)[3] if origin == origin_of(target) else ""
    return {"Referer": f"{origin}/{path}"} | ({"Origin": origin} if post else {})


def _encoding(accepted: str | None, own: str) -> str:
    if accepted is None:
        return output_encoding(own)
    return output_encoding(next(filter(None, map(resolve_encoding, accepted.replace(",", " ").split())), "utf-8"))


def _charset_name(encoding: str) -> str:
    """The Encoding Standard's name for one of Python's codecs."""
    return _CHARSET_NAMES.get(encoding) or re.sub(
        "^CP(?=125|874)", "windows-", encoding.upper().replace("ISO8", "ISO-8")
    )


def _bytes(value: str | Upload, encoding: str) -> bytes:
    text = value if isinstance(value, str) else value.filename
    return _NEWLINE.sub("\r\n", text).encode(encoding, "xmlcharrefreplace")


def _urlencoded(entries: list[Entry], encoding: str) -> str:
    pairs = ("=".join(quote_plus(_bytes(part, encoding), safe="*") for part in entry) for entry in entries)
    return "&".join(pairs).replace("~", "%7E")


def _multipart(entries: list[Entry], encoding: str) -> tuple[bytes, str]:
    parts = []
    for name, value in entries:
        head = f'Content-Disposition: form-data; name="{_NEWLINE.sub("%0D%0A", name).translate(_HEADER_ESCAPES)}"'
        if isinstance(value, Upload):
            head += f'; filename="{value.filename.translate(_HEADER_ESCAPES)}"'
            head += f"\r\nContent-Type: {value.content_type.translate(_HEADER_ESCAPES)}"
        content = value.content if isinstance(value, Upload) else _bytes(value, encoding)
        parts.append(b"%b\r\n\r\n%b\r\n" % (_bytes(head, encoding), content))
    # Made from the content, so that the same submission twice is recognised as a duplicate.
    boundary = "----FormBoundary" + xxhash.xxh3_128_hexdigest(b"".join(parts))
    delimiter = f"--{boundary}".encode()
    body = b"".join(delimiter + b"\r\n" + part for part in parts) + delimiter + b"--\r\n"
    return body, f"multipart/form-data; boundary={boundary}"
