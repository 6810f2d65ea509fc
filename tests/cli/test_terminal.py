"""Pipes, signals and pseudo-terminals."""

import asyncio
import json
import os
import re
import signal

import pytest

from tests.cli.command import PIPE
from tests.support import links, until

HOSTILE = "a\x1b]0;owned\x07\x1b[2J\u202eb"


@pytest.fixture
async def held(serve):
    """A site of 41 pages, whose last 39 are answered only once `gate` is set."""

    async def wait(request):
        await server.gate.wait()
        return links()

    server = await serve({"/": links("/gone", *(f"/{n}" for n in range(39))), "/gone": 404, "*": wait})
    server.gate = asyncio.Event()
    return server


@pytest.fixture
async def endless(serve):
    return await serve({"*": lambda request: links(request.path + "a", request.path + "b", title="x" * 2000)})


async def test_a_terminal_gets_one_live_line_and_then_a_summary(command, held):
    terminal = await command.on_terminal("crawl", held.url(), "-o", "out.jsonl")
    await terminal.shows("39 queued")
    await terminal.shows("1 failed")
    await until(lambda: re.search(r"1 page  [\d.]+/s  1 item  39 queued  1 failed  .* left$", terminal.lines[-1]))
    assert len(terminal.lines) == 2
    held.gate.set()
    assert await terminal.end() == 1
    assert re.fullmatch(r"Finished in .* s: 40 pages, 40 items, 1 failed", terminal.lines[1])
    assert not any("queued" in line for line in terminal.lines)


async def test_items_on_the_same_terminal_stay_whole(command, held):
    terminal = await command.on_terminal("crawl", held.url(), "--deny", "gone")
    await terminal.shows("queued")
    held.gate.set()
    assert await terminal.end() == 0
    assert len({json.loads(line)["url"] for line in terminal.lines[:40]}) == 40
    assert terminal.lines[40].startswith("Finished")


async def test_items_in_a_pipe_are_apart_from_the_terminal_s_progress(command, held):
    terminal = await command.on_terminal("crawl", held.url(), stdout=PIPE, env={"NO_COLOR": "1"})
    await terminal.shows("queued")
    held.gate.set()
    assert len((await command.finish(terminal.process)).items) == 40
    await terminal.end()
    assert not re.search(rb"\x1b\[[\d;]*m", terminal.raw)


async def test_the_live_line_fits_a_narrow_terminal(command, held):
    terminal = await command.on_terminal("crawl", held.url(), "--deny", "gone", "-o", "out.jsonl", columns=34)
    await until(lambda: terminal.raw.count(b"queued") > 2, 60)
    assert len(terminal.lines) == 1
    held.gate.set()
    await terminal.end()


async def test_a_pipe_gets_plain_lines_of_progress(command, held):
    process = await command.start("crawl", held.url(), "--deny", "gone")
    assert re.fullmatch(rb"1 page, [\d.]+/s, 1 item, 39 queued, 0 failed, [\w ]+\n", await process.stderr.readline())


@pytest.mark.parametrize(
    "options", [["crawl"], ["crawl", "-f", "n:int=title", "--verbose"], ["fetch", "--body"], ["fetch", "--markdown"]]
)
async def test_text_from_a_page_cannot_drive_the_terminal(command, serve, options):
    server = await serve({"/": links(title=HOSTILE) + HOSTILE})
    terminal = await command.on_terminal(*options, server.url())
    await terminal.end()
    assert b"owned" in terminal.raw
    assert not re.search(rb"\x1b\]|\x07|\x1b\[2J|\xe2\x80\xae", terminal.raw)


async def test_a_reader_that_has_had_enough_ends_the_crawl_cleanly(command, endless):
    ours, theirs = os.pipe()
    process = await command.start("crawl", endless.url(), stdout=theirs)
    os.close(theirs)
    assert (await asyncio.to_thread(os.read, ours, 7)) == b'{"url":'
    os.close(ours)
    ran = await command.finish(process)
    assert (ran.code, [line for line in ran.err.splitlines() if "queued" not in line]) == (0, [])


async def test_a_crawl_outlives_the_reader_of_its_messages(command, held, tmp_path):
    ours, theirs = os.pipe()
    os.close(ours)
    held.gate.set()
    process = await command.start("crawl", held.url(), "-o", "out.jsonl", stderr=theirs)
    os.close(theirs)
    assert (await process.wait(), len((tmp_path / "out.jsonl").read_text().splitlines())) == (1, 40)


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM"])
async def test_the_first_signal_drains_and_the_same_command_resumes(command, held, tmp_path, how):
    arguments = ("crawl", held.url(), "--deny", "gone", "--state", "crawl.db", "-o", "out.jsonl", "--executor=process")
    terminal = await command.on_terminal(*arguments)
    await until(lambda: held.active == 8, 60)
    terminal.type("\x03") if how == "Ctrl-C" else terminal.process.terminate()
    await terminal.shows("Ctrl-C again")
    held.gate.set()
    assert await terminal.end() == 130
    assert "9 pages, 9 items, 0 failed, 31 pending" in "\n".join(terminal.lines)
    assert terminal.lines[-1] == "To resume, run the same command again."
    assert (await command(*arguments)).code == 0
    urls = [json.loads(line)["url"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert len(urls) == len(set(urls)) == len(held.paths) == 40


async def test_the_second_signal_stops_at_once_and_warns_against_fresh(command, held):
    terminal = await command.on_terminal("crawl", held.url(), "--state", "crawl.db", "--fresh", "--timeout", "1h")
    await until(lambda: held.active == 8, 60)
    terminal.type("\x03")
    await terminal.shows("Ctrl-C again")
    terminal.type("\x03")
    assert await terminal.end() == 130
    assert terminal.lines[-1] == "Stopped at once after 1 page. To resume, run the same command again without --fresh."


async def test_the_second_signal_stops_a_crawl_that_is_stuck_on_a_full_pipe(command, endless):
    ours, theirs = os.pipe()
    process = await command.start("crawl", endless.url(), stdout=theirs)
    os.close(theirs)
    await until(lambda: len(endless.hits) > 500, 60)
    process.send_signal(signal.SIGINT)
    await process.stderr.readuntil(b"Ctrl-C again")
    process.send_signal(signal.SIGINT)
    ran = await command.finish(process)
    os.close(ours)
    assert (ran.code, "With --state crawl.db" in ran.err, "Traceback" in ran.err) == (130, True, False)


async def test_ctrl_c_ends_a_crawl_that_waits_for_typed_seeds(command, shop):
    terminal = await command.on_terminal("crawl", "--seeds", "-", "--no-follow")
    terminal.type(shop.url("/about") + "\n")
    await terminal.shows('"title":"About"')
    terminal.type("\x03")
    assert await terminal.end() == 130
