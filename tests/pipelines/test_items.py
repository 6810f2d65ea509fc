import json
from datetime import datetime
from decimal import Decimal

import msgspec
import pydantic
import pytest

from asynccrawl import Sql
from asynccrawl.items import encode
from asynccrawl.pipelines.keys import place_name, places_of
from tests.pipelines.targets import batch, emit, read_file, write


def test_a_plain_item_is_plain_json():
    assert encode({"a": "新\t", "b": [1], "c": None}) == '{"a":"新\\t","b":[1],"c":null}'.encode()


def test_hints_travel_beside_the_json():
    items = batch({"a": 1}, {"price": Decimal("1.50"), "text": "1.50"})
    assert items.lines == [b'{"a":1}', b'{"price":"1.50","text":"1.50"}']
    assert items.hints == [{}, {"price": "decimal"}]


def test_a_lone_surrogate_does_not_make_bad_json():
    assert json.loads(encode({"a": "\ud800", "b": float("nan")})) == {"a": "\ufffd", "b": None}


def test_json_that_was_ready_made_stays_on_one_line():
    assert list(batch({"a": msgspec.Raw(b"[\n\t1\n]")})) == [{"a": [1]}]
    assert b"\n" not in encode({"a": [msgspec.Raw(b"[\n1]")]})


def test_a_model_that_is_no_object_is_refused():
    with pytest.raises(TypeError, match="JSON object"):
        encode(pydantic.RootModel[list[int]]([1]))


async def test_a_datetime_that_a_model_writes_in_its_own_way_is_text():
    class Own(pydantic.BaseModel):
        at: datetime

        @pydantic.field_serializer("at")
        def spell(self, at):
            return f"{at:%d/%m/%Y}"

    assert not await write(output := Sql("sqlite:///out.db"), [Own(at=datetime(2024, 1, 2))])
    assert [values async for values in output.values("at")] == [["02/01/2024"]]


async def test_items_with_hints_can_be_told_apart(serve):
    await emit(serve, [{"id": 1, "at": datetime(2024, 1, day)} for day in (1, 2)], "out.jsonl", unique="id")
    assert read_file("out.jsonl") == [{"id": 1, "at": "2024-01-01T00:00:00"}]


@pytest.mark.parametrize("start", [0, 99, 100, 12_345])
@pytest.mark.parametrize("count", [0, 1, 250])
def test_places_are_named_alike_one_by_one_and_in_a_batch(start, count):
    assert places_of(batch(*[{}] * count, start=start), "c") == [place_name("c", start + at) for at in range(count)]


@pytest.mark.parametrize("size", [0, 100, 10**6])
def test_the_parts_of_a_batch_hold_each_item_once_without_its_hints(size):
    items = batch(*({"n": Decimal(n) if n % 7 == 3 else n} for n in range(100)), start=5)
    assert b"".join(part.joined() for part in items.parts(size)).splitlines() == items.lines
    assert all(part[0] == items[part.start - 5] for part in items.parts(size))
