"""Items as documents in Elasticsearch or OpenSearch, over `_bulk`."""

import hashlib
import io
import os
import re
import ssl
from collections.abc import Iterator
from itertools import chain, count
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
import yarl

from ..calls import describe
from ..checks import check_header_value
from ..items import to_json
from ..redact import redact
from ..remote.address import Address, refuse_others, take_option
from ..remote.resolver import Resolver
from ..remote.tls import trusting
from .keys import Key, keys_of, place_name, places_of, take_key
from .output import Batch, Opening, Outage

_BULK_BYTES = 5 * 2**20
_ID_BYTES = 512
_IDS_AT_ONCE = 2000
_BUSY = {408, 429, 502, 503, 504}
_is_index = re.compile(r'(?![-_+]|\.\.?\Z)[^\\/*?"<>|,#:\s]{1,255}').fullmatch
_MAPPED_AS = {"datetime": "date", "date": "date", "decimal": "double", "float": "double", "bytes": "binary"}
_OURS = {"created_by": "asynccrawl"}

Documents = list[tuple[int, bytes]]  # each item's index in its batch, and its action line


class Elasticsearch:
    """`url` is `https://user:password@host:9200/index`. `verify` is False, a CA file or an SSLContext."""

    remote = True

    def __init__(
        self,
        url: str,
        *,
        index: str | None = None,
        key: Key = None,
        api_key: str | None = None,
        verify: bool | str | os.PathLike[str] | ssl.SSLContext | None = None,
        rejects: str | os.PathLike[str] | None = None,
    ) -> None:
        address = Address.parse(url)
        options = address.options
        if not re.fullmatch(r"https?|(elasticsearch|opensearch)(\+https?)?", address.scheme):
            raise ValueError(f"An index's URL starts with https://, http:// or elasticsearch://, not {address.scheme}")
        scheme = "https" if address.scheme.endswith("https") else "http"
        prefix, index = address.path.strip("/"), take_option(options, "index", index)
        if index is None:
            prefix, _, index = prefix.rpartition("/")
        self.index = index or "items"
        port = {"http": 80, "https": 443}.get(address.scheme, 9200)
        self._server = f"{scheme}://{address.authority(port)}/{quote(prefix)}".rstrip("/")
        self._index_url = f"{self._server}/{quote(self.index, safe='')}"
        self.name = f"{self._server}/{self.index}"
        if not _is_index(self.index) or self.index != self.index.lower():
            raise ValueError(f"{self.index!r} cannot name an index: use lower-case letters, digits, '-' and '_'")
        refuse_others(options, ("index", "key", "api_key", "verify", "rejects"), self.name)
        self.key = take_key(options, key)
        self.rejects = take_option(options, "rejects", None if rejects is None else os.fspath(rejects))
        self._headers = {"Content-Type": "application/json"}
        if api_key := take_option(options, "api_key", api_key):
            check_header_value("api_key", api_key)
            self._headers["Authorization"] = f"ApiKey {api_key}"
        elif address.user:
            self._headers["Authorization"] = aiohttp.encode_basic_auth(address.user, address.password or "")
        self._tls = _tls(options.get("verify", True) if verify is None else verify)
        self._strays: list[bytes] = []  # for each block of them, the actions that delete it

    async def check(self, opening: Opening) -> None:
        async with self._connect() as self._session:
            status, answer = await self._ask("GET", f"{self._server}/")
            # A login that may only write to its index is forbidden to ask this.
            if status != 403 and not (status == 200 and "version" in answer):
                raise ConnectionError(
                    f"{self._server} does not answer like Elasticsearch or OpenSearch (HTTP {status})"
                )
            self._strays = []
            if opening.durable and opening.crawl and not self.key:
                await self._find_strays(opening.crawl, opening.unwritten.start + len(opening.unwritten))

    async def open(self, opening: Opening) -> None:
        self._crawl = opening.crawl
        self._session = self._connect()
        self._is_ours: bool | None = None
        self._mapped: set[str] = set()

    async def write(self, items: Batch) -> None:
        await self._delete_strays()
        await self._map(items)
        if self.key:
            ids = {index: _id(key) for index, key in keys_of(items, self.key).items()}
        else:
            ids = dict(enumerate(places_of(items, self._crawl)))
        documents = [(index, b'{"index":{"_id":%b}}' % to_json(name)) for index, name in ids.items()]
        for part in _parts(items, documents):
            await self._send(items, part)

    async def close(self) -> None:
        await self._session.close()

    def _connect(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, resolver=Resolver()),
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=120, sock_connect=10),
        )

    async def _find_strays(self, crawl: str, first: int) -> None:
        """Documents at places that the state has lost. Their items come again, perhaps at earlier places."""
        for start in count(first, _IDS_AT_ONCE):
            ids = [place_name(crawl, place) for place in range(start, start + _IDS_AT_ONCE)]
            _, answer = await self._ask("POST", f"{self._index_url}/_mget?_source=false", to_json({"ids": ids}))
            # Each only as it is now, since another node may take the output over and use its place.
            versions = [
                {"_id": one["_id"], "if_seq_no": one["_seq_no"], "if_primary_term": one["_primary_term"]}
                for one in answer.get("docs", ())
                if one.get("found")
            ]
            if not versions:
                return
            self._strays.append(b"".join(to_json({"delete": version}) + b"\n" for version in versions))

    async def _delete_strays(self) -> None:
        """From the last, so that a crash leaves no gap that would hide the rest."""
        while self._strays:
            status, answer = await self._ask("POST", f"{self._index_url}/_bulk", self._strays[-1])
            if status != 200:
                raise self._fault(status, answer.get("error"))
            for outcome in (item["delete"] for item in answer["items"]):
                if outcome["status"] not in (200, 404, 409):
                    raise self._fault(outcome["status"], outcome.get("error"))
            self._strays.pop()

    async def _map(self, items: Batch) -> None:
        """Left to guess, the server makes a date of a title that looks like one, and rejects the next title."""
        if self._is_ours is None:
            status, answer = await self._ask("GET", f"{self._index_url}/_mapping")
            if status == 404:
                settings = {"mappings": {"date_detection": False, "_meta": _OURS}}
                self._is_ours = (await self._ask("PUT", self._index_url, to_json(settings)))[0] == 200
            else:
                mappings = answer.get(self.index, {}).get("mappings", {}) if status == 200 else {}
                self._is_ours = mappings.get("_meta") == _OURS
        if self._is_ours:
            for name in items.hinted - self._mapped:
                kind = next(hints[name] for hints in items.hints if name in hints)
                if kind in _MAPPED_AS:
                    # Refused if the field has a type already, which it then keeps.
                    field = {"properties": {name: {"type": _MAPPED_AS[kind]}}}
                    await self._ask("PUT", f"{self._index_url}/_mapping", to_json(field))
                self._mapped.add(name)

    async def _send(self, items: Batch, documents: Documents) -> None:
        lines = items.lines
        body = b"\n".join([*chain.from_iterable((action, lines[index]) for index, action in documents), b""])
        url = f"{self._index_url}/_bulk?filter_path=error,errors,items.*.status,items.*.error"
        status, answer = await self._ask("POST", url, body)
        if status == 413 and len(documents) == 1:
            items.reject(documents[0][0], "it is larger than the server allows (HTTP 413)")
        elif status == 413:
            await self._send(items, documents[: len(documents) // 2])
            await self._send(items, documents[len(documents) // 2 :])
        elif status != 200 or len(answer.get("items", ())) != len(documents):
            raise self._fault(status, answer.get("error"))
        elif answer.get("errors"):
            for (index, _), outcome in zip(documents, answer["items"], strict=True):
                status, error = outcome["index"]["status"], outcome["index"].get("error")
                if status in (400, 409, 413) and not re.match("index_closed|invalid_index|validation", _reason(error)):
                    items.reject(index, _reason(error))
                elif error:
                    raise self._fault(status, error)

    def _fault(self, status: int, error: Any) -> OSError:
        """For what is wrong with the server or the index, and not with one item."""
        reason = _reason(error)
        passing = status >= 500 or status in _BUSY or reason.startswith(("cluster_block", "index_closed"))
        return (Outage if passing else OSError)(f"{self.name} answers HTTP {status}: {reason}")

    async def _ask(self, method: str, url: str, body: bytes | None = None) -> tuple[int, dict[str, Any]]:
        payload = None if body is None else aiohttp.BytesIOPayload(io.BytesIO(body), content_type="application/json")
        try:
            # A redirect would take the login and the items somewhere that the user did not name.
            async with self._session.request(
                method, yarl.URL(url, encoded=True), data=payload, allow_redirects=False
            ) as response:
                status, content = response.status, await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            raise ConnectionError(
                f"The certificate of {self._server} is not trusted: {error.certificate_error}. "
                "Name its authority's file with verify="
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            # The error of a malformed answer holds the request's headers.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else describe(error)
            raise Outage(f"{self.name} cannot be reached: {cause}") from None
        try:
            answer = msgspec.json.decode(content, type=dict[str, Any])
        except ValueError:
            answer = {"error": content[:200].decode(errors="replace")}
        if status == 401:
            raise PermissionError(f"{self._server} refuses the login. Give user:password@ in its URL, or api_key=")
        if status in _BUSY:
            raise self._fault(status, answer.get("error"))
        return status, answer


def _id(key: tuple[Any, ...]) -> str:
    """The key itself, if it can be: one id that is too long would make the server refuse the whole request."""
    text = key[0] if len(key) == 1 and type(key[0]) is str else to_json(key if len(key) > 1 else key[0]).decode()
    return text if len(text.encode()) <= _ID_BYTES else hashlib.sha256(text.encode()).hexdigest()


def _parts(items: Batch, documents: Documents) -> Iterator[Documents]:
    start = size = 0
    for end, (index, _) in enumerate(documents, 1):
        size += len(items.lines[index])
        if size >= _BULK_BYTES or end == len(documents):
            yield documents[start:end]
            start, size = end, 0


def _reason(error: Any) -> str:
    if isinstance(error, dict):
        cause = f" ({error['caused_by'].get('reason')})" if "caused_by" in error else ""
        error = f"{error.get('type')}: {error.get('reason')}{cause}"
    return redact(str(error or "no reason given")[:500])


def _tls(verify: bool | str | os.PathLike[str] | ssl.SSLContext) -> bool | ssl.SSLContext:
    if isinstance(verify, bool | ssl.SSLContext):
        return verify
    if str(verify).lower() in ("true", "false"):
        return str(verify).lower() == "true"
    return trusting("verify", verify)
