"""A script's classes go to a worker with the processor, and come back in its items as numbers.

Sent back whole, a class would cost more than the page, and would overwrite the methods of the original with copies.
"""

from io import BytesIO
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import cloudpickle

_counter = count()
_originals = WeakValueDictionary[int, type]()  # in the process that sent them
_numbers = WeakKeyDictionary[type, int]()  # in the one that received them


def outward(processor: Any) -> bytes:
    pickler = _Outward(file := BytesIO())
    pickler.dump(_Parcel(processor, pickler.classes))
    return file.getvalue()


def homeward(value: Any) -> bytes:
    _Homeward(file := BytesIO()).dump(value)
    return file.getvalue()


class _Outward(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.classes: list[tuple[type, int]] = []

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            _originals[number := next(_counter)] = value
            self.classes.append((value, number))
        return reduced


class _Parcel:
    """Unpickles as the processor. `classes` is pickled second, by when the processor has filled it."""

    def __init__(self, processor: Any, classes: list[tuple[type, int]]) -> None:
        self._contents = (processor, classes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, self._contents


def _arrive(processor: Any, classes: list[tuple[type, int]]) -> Any:
    _numbers.update(classes)
    return processor


class _Homeward(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value in _numbers:
            return _original, (_numbers[value],)
        return super().reducer_override(value)


def _original(number: int) -> type:
    return _originals[number]
