"""The installed command, run as a process: in pipes, or on a pseudo-terminal."""

import asyncio
import fcntl
import json
import os
import pty
import struct
import sys
import termios
from dataclasses import dataclass
from pathlib import Path

import pyte

from tests.support import until

PROGRAM = Path(sys.executable).with_name("asynccrawl")
PIPE = asyncio.subprocess.PIPE

SHOP = {
    "/": """<title> Tea
        shop </title><nav><a href="/about">About</a></nav>
        <div class=p><h2>Sencha <b>煎茶</b></h2><span class=price>$9.80</span><a href="/tea/1">more</a>
            <i>green</i><i>steamed</i></div>
        <div class=p><h2>Assam</h2><a href="/tea/2">more</a></div>""",
    "/about": "<title>About</title><h1>About us</h1>",
    "/tea/1": "<title>Sencha</title><h1>Sencha</h1><p>A <b>green</b> tea.",
    "/tea/2": "<title>Assam</title><h1>Assam</h1>",
}


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def items(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def paths(self):
        return sorted(f"/{item['url'].split('/', 3)[3]}" for item in self.items)


class Command:
    def __init__(self, folder):
        self.folder = folder
        self.started = []

    async def start(self, *arguments, env=None, **options):
        options = {"stdin": asyncio.subprocess.DEVNULL, "stdout": PIPE, "stderr": PIPE, "cwd": self.folder} | options
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        environment |= {"TERM": "xterm"} | (env or {})
        self.started.append(await asyncio.create_subprocess_exec(PROGRAM, *arguments, env=environment, **options))
        return self.started[-1]

    async def finish(self, process, typed=None):
        out, err = await asyncio.wait_for(process.communicate(typed), 60)
        return Ran(process.returncode, (out or b"").decode(), (err or b"").decode())

    async def __call__(self, *arguments, typed="", **options):
        ran = await self.finish(await self.start(*arguments, stdin=PIPE, **options), typed.encode())
        assert "Traceback" not in ran.err or "--verbose" in arguments, ran.err
        return ran

    async def on_terminal(self, *arguments, columns=100, **options):
        terminal = Terminal(columns)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs)
        # With a controlling terminal, Ctrl-C goes to the whole group as it does under a shell.
        control = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        terminal.process = await self.start(*arguments, **streams | control | options)
        os.close(terminal.theirs)
        return terminal


class Terminal:
    """What a person would see, by an emulator, and the bytes that made it."""

    def __init__(self, columns):
        self._ours, self.theirs = pty.openpty()
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", 200, columns, 0, 0))
        self.screen = pyte.Screen(columns, 200)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self._closed = False
        asyncio.get_running_loop().add_reader(self._ours, self._read)

    def _read(self):
        try:
            data = os.read(self._ours, 65536)
        except OSError:
            data = b""
        self.raw += data
        self._stream.feed(data)
        if not data:
            asyncio.get_running_loop().remove_reader(self._ours)
            self._closed = True

    @property
    def lines(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip().split("\n")

    def type(self, text):
        os.write(self._ours, text.encode())

    async def shows(self, text):
        await until(lambda: text.encode() in self.raw, 60)

    async def end(self):
        await until(lambda: self._closed, 60)
        code = await self.process.wait()
        os.close(self._ours)
        return code
