from tests.support import run_python


async def test_two_sigterms_at_once_as_timeout_sends_them_only_drain(tmp_path):
    source = """
import asyncio, signal
from asynccrawl import run_script

async def main():
    signal.raise_signal(signal.SIGTERM)
    signal.raise_signal(signal.SIGTERM)
    await asyncio.sleep(0.1)
    print("drained")

run_script(main, lambda: print("stop"))
"""
    assert (await run_python(tmp_path, source))[:2] == (0, "stop\ndrained\n")
