"""Sorting `pipelines=` into functions and outputs, and making the outputs that strings name."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from ..redact import redact
from .console import Console
from .jsonlines import JsonLines
from .output import Output

Function = Callable[[Any], Any]
Pipeline = Function | Output | str | os.PathLike[str]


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
    if name == "-":
        return Console()
    if name.lower().endswith((".jsonl", ".ndjson", ".jl")):
        return JsonLines(name)
    raise ValueError(f"pipelines: {redact(name)!r} names no output. Use a file that ends in .jsonl, or '-'")
