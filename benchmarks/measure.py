"""Timing a whole process, with its children."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv-peers/bin/python"


@dataclass
class Measured:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # resident, summed over the process tree


def compile_bytecode(*pythons: str | Path) -> None:
    script = (
        "import compileall, sys, sysconfig\n"
        "for folder in sysconfig.get_path('purelib'), sys.argv[1]: compileall.compile_dir(folder, quiet=2)"
    )
    for python in pythons:
        subprocess.run([python, "-W", "ignore", "-c", script, ROOT / "asynccrawl"], check=True)


def measure(
    command: list[str | Path],
    folder: Path,
    environment: dict[str, str] | None = None,
    look_every: float = 0.5,
    good_exits: tuple[int, ...] = (0,),
) -> Measured:
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | (environment or {}), stdout=log, stderr=log)
        peaks: dict[int, int] = {}
        ended = threading.Event()
        watcher = threading.Thread(target=_watch_memory, args=(process.pid, peaks, ended, look_every))
        watcher.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
        finally:
            ended.set()
            watcher.join()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in good_exits:
            log.seek(0)
            sys.exit(f"{command[:3]} failed:\n{log.read().decode()[-3000:]}")
    return Measured(seconds, usage.ru_utime + usage.ru_stime, sum(peaks.values()))


def _watch_memory(pid: int, peaks: dict[int, int], ended: threading.Event, every: float) -> None:
    """Reads each process's high-water mark, so that looking seldom misses no peak."""
    while not ended.wait(every):
        with suppress(psutil.Error, OSError, IndexError):
            for member in [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]:
                peaks[member] = int(Path(f"/proc/{member}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
