"""From a database's URL to a connection."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .address import Address, parse_options
from .database import Database
from .outage import Outage

_CONNECT_SECONDS = 15


async def reach(database: Database, create: bool) -> bool:
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await database.connect(create)
    except TimeoutError:
        raise Outage(f"{database.name} does not answer") from None


def locate(url: str) -> tuple[Callable[[], Database], dict[str, str], tuple[str, ...]]:
    """What makes a connection, the URL's options, and the names of those that are for the driver."""
    if isinstance(url, str) and (match := re.fullmatch(r"sqlite(?:\+\w+)?:(.*?)(?:\?(.*))?", url, re.IGNORECASE)):
        from .sqlite import Sqlite

        if not match[1].startswith("///") or match[1] in ("///", "///:memory:"):
            raise ValueError("An SQLite database is sqlite:///relative/file.db or sqlite:////absolute/file.db")
        return partial(Sqlite, Path(match[1][3:]).expanduser().resolve()), parse_options(match[2] or ""), ()
    address = Address.parse(url)
    # SQLAlchemy's URLs name a driver after a plus sign.
    scheme = address.scheme.partition("+")[0]
    if scheme in ("mysql", "mariadb"):
        from . import mysql

        return partial(mysql.Mysql, address), address.options, mysql.OPTIONS
    if scheme in ("postgresql", "postgres"):
        from . import postgres

        return partial(postgres.Postgres, address), address.options, postgres.OPTIONS
    raise ValueError(f"A database's URL starts with sqlite://, mysql:// or postgresql://, not {address.scheme}://")
