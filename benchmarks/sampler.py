"""A profiler that charges a process's main thread's CPU time to the parts of a crawl, and leaves the sums in a file.

Python handles the timer's signal at the next line that it runs. So time in C goes to the function that called it, and
uvloop's reading of a socket to the callback that follows.
"""

import atexit
import json
import os
import signal
from collections import Counter
from functools import cache
from pathlib import Path
from time import thread_time

# For each process, its parts and the code that is theirs. The innermost frame that matches counts.
_PARTS = {
    "Loop": {
        "sending, with the kernel's share": ("line.py:ask", "http.py:request_bytes"),
        "receiving and parsing HTTP": ("line.py", "bodies.py"),
        "TLS": ("ssl.py",),
        "gzip": ("codings.py",),
        "robots.txt, redirects, cookies, retries, deadlines, the pool": ("/downloader/", "/protego/"),
        "duplicates, backlog, hosts, queues": ("/scheduler/", "asyncio/queues.py"),
        "trading pages with the workers": ("/processor/",),
        "commits, statistics, output and the event loop": ("/engine/",),
    },
    "Worker": {
        "Lexbor's parsing": ("tree.py:root",),
        "turbohtml's parsing, of very large pages": ("tree.py:parse_html",),
        "guarding against hostile markup": ("limits.py",),
        "finding links": ("links.py:references",),
        "resolving and choosing links": ("links.py:resolve_all", "document.py:links"),
        "the title, the encoding and the item": (">:parse", "items.py"),
        "making and freeing the page, and trading with the loop": ("/processor/",),
    },
}
ROWS = [f"{process}: {part}" for process, parts in _PARTS.items() for part in parts]


@cache
def start(process: str) -> None:
    seconds, last = Counter(), thread_time()

    @cache
    def row_of(code):
        place = f"{code.co_filename}:{code.co_name}"
        return next((f"{process}: {part}" for part, marks in _PARTS[process].items() if _has(place, marks)), None)

    def sample(_, frame):
        nonlocal last
        while frame and not row_of(frame.f_code):
            frame = frame.f_back
        before, last = last, thread_time()
        if frame:
            seconds[row_of(frame.f_code)] += last - before

    def save():
        signal.setitimer(signal.ITIMER_PROF, 0)
        Path(f"{os.getpid()}.samples").write_text(json.dumps(seconds))

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
    atexit.register(save)


def _has(place: str, marks: tuple[str, ...]) -> bool:
    return any(mark in place for mark in marks)
