import asyncio
import json
import sys
from pathlib import Path

from tests.support import links


async def command(folder, *arguments):
    program = Path(sys.executable).with_name("asynccrawl")
    process = await asyncio.create_subprocess_exec(program, *arguments, cwd=folder, stdout=-1, stderr=-1)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def test_the_demo_shows_items_and_a_summary(tmp_path):
    code, out, err = await command(tmp_path, "demo")
    assert (code, len([json.loads(line) for line in out.splitlines()])) == (0, 8)
    assert "12 pages, 8 items, 0 failed" in err


async def test_crawl_writes_a_file_and_does_not_replace_it_unasked(serve, tmp_path):
    server = await serve({"/": links("/a", title="茶"), "/a": links()})
    assert (await command(tmp_path, "crawl", server.url(), "-o", "out.jsonl"))[0] == 0
    written = (tmp_path / "out.jsonl").read_text()
    assert json.loads(written.splitlines()[0]) == {"url": server.url(), "status": 200, "title": "茶"}
    code, _, err = await command(tmp_path, "crawl", server.url(), "-o", "out.jsonl")
    assert (code, "--overwrite" in err, "Traceback" in err) == (2, True, False)
    assert (tmp_path / "out.jsonl").read_text() == written
