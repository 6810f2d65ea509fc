import asyncio
import socket
import struct

import pytest

from asynccrawl import Site
from tests.downloader.servers import cause


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_reset_that_comes_together_with_the_data_is_no_end_of_the_body(loop):
    async def main():
        loop = asyncio.get_running_loop()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            failing = asyncio.create_task(cause(url, site=Site(robots=False, retries=0)))
            with (await loop.sock_accept(listener))[0] as connection:
                await loop.sock_recv(connection, 4096)
                # The loop gets no turn between these and the close, so it hears of both at once.
                connection.send(b"HTTP/1.1 200 OK\r\n\r\nhalf a pa")
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return await failing

    assert "cut short" in pytest.importorskip(loop).run(main())
