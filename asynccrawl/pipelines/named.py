"""Sorting `pipelines=` into functions and outputs, and making the outputs that strings name."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..redact import redact
from .console import Console
from .jsonlines import JsonLines
from .output import Output

Function = Callable[[Any], Any]
Pipeline = Function | Output | str | os.PathLike[str]

_CHOICES = (
    "Use a file that ends in .jsonl, .jsonl.gz, .json, .csv or .parquet, a folder that ends in /, "
    "a URL that starts with sqlite:///, mysql://, postgresql://, elasticsearch:// or amqp://, or '-'"
)


def sort_pipelines(pipelines: Pipeline | Iterable[Pipeline]) -> tuple[list[Function], dict[str, Output]]:
    functions: list[Function] = []
    outputs: dict[str, Output] = {}
    listed: Iterable[Any] = pipelines if isinstance(pipelines, list | tuple) else [pipelines]
    for pipeline in listed:
        if isinstance(pipeline, str | os.PathLike):
            pipeline = output_named(os.fspath(pipeline))
        if isinstance(pipeline, type) or hasattr(pipeline, "fileno"):
            raise TypeError(f"pipelines takes functions, file names and instances of outputs, not {pipeline!r}")
        if callable(getattr(pipeline, "write", None)):
            name = getattr(pipeline, "name", None) or f"{type(pipeline).__qualname__} {len(outputs)}"
            if name in outputs:
                raise ValueError(f"pipelines names {redact(name)} twice, which would double every item")
            outputs[name] = pipeline
        elif not callable(pipeline):
            raise TypeError(f"pipelines takes functions, file names and objects with write(), not {pipeline!r}")
        elif outputs:
            raise ValueError("In pipelines, functions come before outputs, since every output gets the same items")
        else:
            functions.append(pipeline)
    return functions, outputs


def output_named(name: str) -> Output:
    """Each kind is imported only when it is named, for the sake of start-up time."""
    if name == "-":
        return Console()
    scheme = re.match(r"\s*([a-z]{2,})(\+\w+)?:/", name, re.IGNORECASE)
    if scheme and scheme[1].lower() in ("sqlite", "mysql", "mariadb", "postgresql", "postgres"):
        from .sql import Sql

        return Sql(name.strip())
    if scheme and scheme[1].lower() in ("http", "https", "elasticsearch", "opensearch"):
        from .search import Elasticsearch

        return Elasticsearch(name)
    if scheme and scheme[1].lower() in ("amqp", "amqps"):
        from .broker import RabbitMQ

        return RabbitMQ(name)
    if scheme or "://" in name:
        # Only the scheme is shown, since the rest may hold a password.
        raise ValueError(f"pipelines: {name.partition(':')[0]}:// names no output. {_CHOICES}")
    return _file_named(name)


def _file_named(name: str) -> Output:
    lower = name.lower()
    if folder := re.fullmatch(rf"(.*[/{re.escape(os.sep)}])(?:\?(\w+=.*))?", name):
        from ..remote.address import parse_options, refuse_others
        from .folder import JsonFolder
        from .keys import take_key

        options = parse_options(folder[2] or "")
        refuse_others(options, ("key",), folder[1])
        return JsonFolder(folder[1], key=take_key(options, None) or None)
    if lower.removesuffix(".gz").endswith((".jsonl", ".ndjson", ".jl")):
        return JsonLines(name)
    if lower.endswith(".json"):
        from .jsonarray import JsonArray

        return JsonArray(name)
    if lower.endswith(".csv"):
        from .csvfile import Csv

        return Csv(name)
    if lower.endswith(".parquet"):
        from .parquet import Parquet

        return Parquet(name)
    if lower.endswith((".db", ".sqlite", ".sqlite3")):
        raise ValueError(f"pipelines: {redact(name)!r} names no output. For a table in it, use 'sqlite:///{name}'")
    raise ValueError(f"pipelines: {redact(name)!r} names no output. {_CHOICES}")
