import asyncio

import pytest

from asynccrawl.dashboard import reading


@pytest.mark.parametrize(
    ("takes", "on_the_loop", "next_at"), [(0.001, False, 0.9), (0.5, False, 10), (0.5, True, 50)], ids=str
)
async def test_a_costly_read_is_repeated_seldom_unless_the_user_changes_something(
    monkeypatch, takes, on_the_loop, next_at
):
    now, reads = 0, 0

    async def read():
        nonlocal now, reads
        now, reads = now + takes, reads + 1
        if not on_the_loop:
            await asyncio.sleep(0)
        return reads

    monkeypatch.setattr(reading, "monotonic", lambda: now)
    latest = reading.Reading(read)
    for at, expected in [(0, 1), (next_at - 0.01, 1), (next_at + 0.01, 2)]:
        now = at
        await latest.refresh(10)
        assert latest.value == expected
    latest.expire()
    await latest.refresh(10)
    assert latest.value == 3
