"""A real RabbitMQ as a fixture. It, its Erlang distribution and its epmd listen on free loopback ports."""

import json
import os
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trustme

from tests.servers import PASSWORD, QUOTED_PASSWORD, Daemon, Place
from tests.support import free_port, need

MOST_BYTES = 2**20


class RabbitServer(Daemon):
    # The one on the PATH is a wrapper that insists on the system's own user and folders.
    program = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")

    def install(self):
        self.tls_port, authority = free_port(), trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        settings = {
            "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "ssl_options.certfile": self.folder / "server.pem",
            "ssl_options.keyfile": self.folder / "server.pem",
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "default_user": "crawler",
            "default_pass": PASSWORD,
            "max_message_size": MOST_BYTES,
        }
        (self.folder / "rabbitmq.conf").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        (self.folder / "plugins").write_text("[].")
        loopback = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"+S 1 +sbwt none {loopback}",
        }

    def command(self):
        # As a child, epmd ends with the server. The one that Erlang would start outlives it.
        return ["sh", "-c", 'epmd & until epmd -names; do sleep 0.05; done; "$0"; kill $!', self.program]

    def is_ready(self):
        with socket.socket() as plain, socket.socket() as tls:
            return not (plain.connect_ex(("127.0.0.1", self.port)) or tls.connect_ex(("127.0.0.1", self.tls_port)))

    def url(self, queue):
        return f"amqp://crawler:{QUOTED_PASSWORD}@127.0.0.1:{self.port}/?queue={queue}"


class Queue(Place):
    @asynccontextmanager
    async def channel(self):
        import aiormq

        connection = await aiormq.connect(self.url)
        try:
            yield await connection.channel()
        finally:
            await connection.close()

    async def declare(self, **arguments):
        async with self.channel() as channel:
            named = {"x-" + name.replace("_", "-"): value for name, value in arguments.items()}
            await channel.queue_declare(self.name, durable=True, arguments=named)

    async def publish(self, *bodies):
        async with self.channel() as channel:
            for body in bodies:
                await channel.basic_publish(body.encode(errors="surrogateescape"), routing_key=self.name)

    async def take(self):
        """Every message that is ready."""
        messages = []
        async with self.channel() as channel:
            while (message := await channel.basic_get(self.name, no_ack=True)).delivery_tag:
                messages.append(message)
        return messages

    async def items(self):
        return [json.loads(message.body) for message in await self.take()]


@pytest.fixture(scope="session")
def rabbitmq_server():
    need(RabbitServer.program.exists(), "RabbitMQ")
    with RabbitServer.running() as daemon:
        yield daemon


@pytest.fixture
def rabbitmq(rabbitmq_server):
    rabbitmq_server.start()
    return Queue(rabbitmq_server)
