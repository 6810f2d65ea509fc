"""One JSON file for each item."""

import hashlib
import os
import re
from pathlib import Path

import aiofiles.os
import msgspec

from ..disk import BUFFER, DiskThread, in_thread
from ..items import to_json
from .files import OutputChanged, already_exists, naming, output_path, refuse_unwritable
from .keys import Key, checked_key, keys_of, place_name, places_of, state_is_behind
from .output import Batch, Opening

# Both forms of name end in digits that no file of the user's own is likely to have.
_is_item = re.compile(r"(.*-)?([0-9a-f]{32}|\w+-\d{12})\.json").fullmatch
_NOT_IN_NAMES = re.compile(r"^https?://|[\W_]+")
_LABEL_BYTES = 80


class _Named(msgspec.Struct):
    """The other fields are skipped, which is much faster than decoding a long text."""

    url: object = None


_decode_url = msgspec.json.Decoder(_Named).decode


class JsonFolder:
    """A file is named by the item's `key`, which a later item replaces, or else by its `url` and its place."""

    mark = b""

    def __init__(self, path: str | os.PathLike[str], *, key: Key = None) -> None:
        self.path = output_path(path)
        self.name = os.path.join(self.path, "")
        self.key = checked_key(key)

    async def check(self, opening: Opening) -> None:
        await in_thread(self._inspect, opening)

    async def open(self, opening: Opening) -> None:
        self._crawl = opening.crawl
        self._disk = DiskThread()
        try:
            await aiofiles.os.makedirs(self.path, exist_ok=True, executor=self._disk)
            if opening.mark is None and opening.overwrite:
                await self._disk.run(self._remove_items)
        except BaseException:
            await self._disk.close()
            raise

    async def write(self, items: Batch) -> None:
        # One trip to the thread for the whole batch: four for each file would take several times as long.
        await self._disk.run(self._write, items)

    async def close(self) -> None:
        await self._disk.close()

    def _inspect(self, opening: Opening) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"The output {self.path} is a file, not a folder")
        refuse_unwritable(self.path)
        if opening.mark is None and not (opening.overwrite or opening.append) and self._items():
            raise already_exists(self.path)
        if opening.shared and opening.mark is not None and not self.path.exists():
            # It is on another machine, and making it here would leave each with a part of the items.
            raise OutputChanged.of(self.path)
        is_emptied = opening.mark is None and opening.overwrite
        if opening.crawl and not (self.key or is_emptied) and self.path.exists():
            self._refuse_if_ahead(opening.crawl, opening.unwritten)

    def _refuse_if_ahead(self, crawl: str, unwritten: Batch) -> None:
        """Such a file's item would come again at another place, and so under another name."""
        first = place_name(crawl, unwritten.start) + ".json"
        is_ours = re.compile(rf"{re.escape(crawl)}-\d{{12}}\.json$").search
        ahead = {name for name in os.listdir(self.path) if is_ours(name) and name[-len(first) :] >= first}
        if ahead - {name + ".json" for name in _placed_names(unwritten, crawl)}:
            advice = f"To carry on, remove the files whose names end in {first} or in a higher number"
            raise state_is_behind(f"The folder {self.path}", advice + ", since their pages are fetched again")

    def _items(self) -> list[Path]:
        return [path for path in self.path.glob("*.json") if _is_item(path.name)]

    def _remove_items(self) -> None:
        for path in self._items():
            path.unlink()

    def _write(self, items: Batch) -> None:
        if self.key:
            names = {
                index: _label(" ".join(map(str, key))) + hashlib.blake2b(to_json(key), digest_size=16).hexdigest()
                for index, key in keys_of(items, self.key).items()
            }
        else:
            names = dict(enumerate(_placed_names(items, self._crawl)))
        # A crash leaves this behind, and the same batch then takes it up again.
        draft = f"{self.name}.{self._crawl}.part"
        with naming(self.path):
            for index, name in names.items():
                with open(draft, "wb", BUFFER) as file:
                    file.write(items.lines[index] + b"\n")
                os.replace(draft, f"{self.name}{name}.json")


def _placed_names(items: Batch, crawl: str) -> list[str]:
    places = places_of(items, crawl)
    return [_label(_decode_url(line).url) + place for line, place in zip(items.lines, places, strict=True)]


def _label(text: object) -> str:
    """The readable start of a name. It has no dot or slash, so it cannot lead out of the folder."""
    if not isinstance(text, str):
        return ""
    label = _NOT_IN_NAMES.sub("-", text.partition("?")[0].rpartition("@")[2][:200]).strip("-")
    return label and label.encode()[:_LABEL_BYTES].decode(errors="ignore") + "-"
