"""A broad crawl: many hosts (127.x.y.z), two pages on each, under a low limit of open files. Linux only.

python -m benchmarks.hosts [--hosts N] [--open-files N]
"""

import argparse
import asyncio
import ipaddress
import json
import resource
import socket
import subprocess
import sys
from collections import Counter

import psutil

from asynccrawl import Page, Spider

ANSWERS = {
    b"/robots.txt": b"User-agent: *\nDisallow: /private\n",
    b"/": b'<title>Home</title><a href="/about">about</a> <a href="/private">private</a>',
    b"/about": b"<title>About</title>",
}


def loopback_listener() -> socket.socket:
    """Answers on every loopback address and, being tied to the loopback device, to nothing from outside."""
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    listener.bind(("0.0.0.0", 0))
    return listener


async def crawl(hosts: int, port: int, open_files: int) -> None:
    """Prints its figures as JSON."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    process, first = psutil.Process(), ipaddress.ip_address("127.1.0.1")

    def parse(page: Page) -> None:
        page.follow(page.links())

    spider = Spider(parse, (f"http://{first + number}:{port}/" for number in range(hosts)))
    before, most, memory = process.num_fds(), 0, {}
    run = asyncio.create_task(spider.run())
    while not run.done():
        most = max(most, process.num_fds())
        memory[4 * spider.stats.pages // (2 * hosts + 1)] = round(process.memory_info().rss / 1e6)
        await asyncio.wait([run], timeout=0.05)
    report = run.result()
    figures = {"pages": report.pages, "failed": report.failed, "seconds": round(report.elapsed, 1)}
    figures["CPU seconds"] = round(sum(process.cpu_times()[:2]), 1)
    figures |= {"most descriptors": most, "descriptors left": process.num_fds() - before}
    print(json.dumps(figures | {"MB after each quarter": list(memory.values())}))


async def measure(hosts: int, open_files: int) -> dict[str, object]:
    """Serves the hosts, and crawls them from another process. Raises unless each was asked for each path once."""
    asked: Counter[tuple[str, bytes]] = Counter()

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
                asked[writer.get_extra_info("sockname")[0], path] += 1
                body = ANSWERS.get(path, b"")
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(answer, sock=loopback_listener(), backlog=1024) as server:
        port = server.sockets[0].getsockname()[1]
        options = [f"--hosts={hosts}", f"--open-files={open_files}", f"--port={port}"]
        crawler = await asyncio.create_subprocess_exec(sys.executable, __file__, *options, stdout=subprocess.PIPE)
        figures: dict[str, object] = json.loads((await crawler.communicate())[0])
    by_path = Counter(path for _, path in asked)
    if by_path != dict.fromkeys(ANSWERS, hosts) or set(asked.values()) != {1}:
        raise AssertionError(f"{asked.total()} requests, with these numbers of hosts for each path: {by_path}")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=20_000)
    parser.add_argument("--open-files", type=int, default=1024)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.port:
        asyncio.run(crawl(arguments.hosts, arguments.port, arguments.open_files))
        return
    for name, figure in asyncio.run(measure(arguments.hosts, arguments.open_files)).items():
        print(f"{name}: {figure}")
    print(f"Each of {arguments.hosts:,} hosts was asked once for robots.txt and once for each page.")


if __name__ == "__main__":
    main()
