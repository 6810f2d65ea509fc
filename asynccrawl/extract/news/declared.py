"""What a page says of itself to machines."""

import html
from typing import Any

from ..data import json_ld, metas
from ..selection import Selection

_STORY_TYPES = ("Article", "Posting", "Report", "Review")


def tidy(text: str) -> str:
    return " ".join(text.split())


class Declared:
    def __init__(self, page: Selection) -> None:
        self._metas = metas(page)
        objects = json_ld(page)
        objects += [entity for found in objects if isinstance(entity := found.get("mainEntity"), dict)]
        self._by_id = {found["@id"]: found for found in objects if isinstance(found.get("@id"), str)}
        stories = [found for found in objects if any(kind in str(found.get("@type")) for kind in _STORY_TYPES)]
        # Further stories are teasers for other pages.
        self._subjects = stories[:1] + [found for found in objects if "WebPage" in str(found.get("@type"))][:1]

    def meta(self, names: str) -> list[str]:
        """The contents of those `<meta>`s that exist, in the order of `names`."""
        return [tidy(self._metas[name]) for name in names.split() if name in self._metas]

    def linked(self, key: str) -> list[str]:
        """The texts, or the names of the things, under a key of the story's JSON-LD."""
        return next((names for subject in self._subjects if (names := self._names(subject.get(key)))), [])

    def outlets(self) -> list[str]:
        return self.meta("og:site_name") + self.linked("publisher") + self.meta("sitename")

    def _names(self, value: Any) -> list[str]:
        names = []
        for one in value if isinstance(value, list) else [value]:
            if isinstance(one, dict):
                one = one.get("name") or self._by_id.get(str(one.get("@id")), {}).get("name")
            for name in one if isinstance(one, list) else [one]:
                if isinstance(name, str) and name.strip():
                    names.append(tidy(html.unescape(name)))
        return names
