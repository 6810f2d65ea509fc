"""Real MariaDB, PostgreSQL and OpenSearch on free loopback ports, as fixtures.

`mariadb`, `postgresql` and `opensearch` each give a test an empty database or index, with its `url`, and
`await .stop()`, `.start()` and `.restart()` for its server. A server starts when it is first needed, and stays for the
session.
"""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import pytest

from tests.support import free_port, need

# It has to be escaped in a URL, and must never be seen in a log.
PASSWORD, QUOTED_PASSWORD = "s3cret/p@ss", "s3cret%2Fp%40ss"
OPENSEARCH = Path(os.environ.get("OPENSEARCH_PREFIX", "/opt/opensearch"))

_numbers = count(1)


def _program(name, *folders):
    return shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))


class Daemon:
    """A server process in a folder of its own. None of them runs as root."""

    environment = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="asynccrawl-server-"))
        self.process = None
        self._as_user = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}

    @classmethod
    @contextmanager
    def running(cls):
        daemon = cls()
        try:
            daemon.hand_over()
            daemon.install()
            daemon.start()
            yield daemon
        finally:
            daemon.stop()
            shutil.rmtree(daemon.folder)

    def hand_over(self):
        if self._as_user:
            for path in [self.folder, *self.folder.rglob("*")]:
                os.chown(path, 65534, 65534)

    def call(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._as_user)
        assert not done.returncode, done.stdout + done.stderr

    def start(self):
        if self.process is not None:
            return
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, env=self.environment, stdout=log, stderr=log, **self._as_user
            )
        give_up = time.monotonic() + 240
        while not self.is_ready():
            assert self.process.poll() is None and time.monotonic() < give_up, (self.folder / "log").read_text()[-3000:]
            time.sleep(0.1)

    def signal(self, number):
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.process.pid)
            # Held still, so that it starts no child that the list would miss.
            parent.suspend()
            members = [*parent.children(recursive=True), parent]
            for member in members:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(number)

    def stop(self):
        """As in a crash."""
        if self.process is not None:
            self.signal(signal.SIGKILL)
            self.process.wait()
            self.process = None


class MariaDB(Daemon):
    program = _program("mariadbd")

    def install(self):
        self._options = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=64M"]
        # As it starts, it deletes every server's temporary tables in this folder.
        self._options.append(f"--tmpdir={self.folder}")
        self.call(_program("mariadb-install-db"), *self._options, "--skip-test-db")
        (self.folder / "users.sql").write_text(
            f"CREATE USER IF NOT EXISTS crawler@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO crawler@'127.0.0.1';\n"
        )

    def command(self):
        places = [f"--socket={self.folder}/socket", f"--init-file={self.folder}/users.sql"]
        network = [f"--port={self.port}", "--bind-address=127.0.0.1", "--skip-name-resolve"]
        # The worst defaults that a server may have: Latin-1, and values cut to fit without an error.
        return [self.program, *self._options, *places, *network, "--character-set-server=latin1", "--sql-mode="]

    def is_ready(self):
        login = ["-h127.0.0.1", f"-P{self.port}", "-ucrawler", f"-p{PASSWORD}"]
        client = [_program("mariadb"), "--no-defaults", *login, "-e", "SELECT 1"]
        return not subprocess.run(client, capture_output=True).returncode

    def url(self, database):
        return f"mysql://crawler:{QUOTED_PASSWORD}@127.0.0.1:{self.port}/{database}"

    async def connect(self, database=None, **options):
        import asyncmy

        return await asyncmy.connect(
            host="127.0.0.1",
            port=self.port,
            user="crawler",
            password=PASSWORD,
            database=database,
            charset="utf8mb4",
            autocommit=True,
            **options,
        )

    async def query(self, database, sql):
        async with await self.connect(database) as connection, connection.cursor() as cursor:
            await cursor.execute(sql)
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in await cursor.fetchall() or ()]


class PostgreSQL(Daemon):
    program = _program("postgres", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))

    def install(self):
        (self.folder / "password").write_text(PASSWORD)
        login = ["--username=crawler", "--pwfile=password", "--auth=scram-sha-256"]
        self.call(self._beside("initdb"), "data", *login, "--encoding=UTF8", "--no-locale", "--no-sync")

    def _beside(self, name):
        return Path(self.program).resolve().with_name(name)

    def command(self):
        settings = ["timezone=Asia/Tokyo", "dynamic_shared_memory_type=mmap", "unix_socket_directories="]
        return [self.program, "-Ddata", "-h127.0.0.1", f"-p{self.port}", *(f"--{setting}" for setting in settings)]

    def is_ready(self):
        return not subprocess.run([self._beside("pg_isready"), "-q", "-h127.0.0.1", f"-p{self.port}"]).returncode

    def stop(self):
        """SIGQUIT is its own way to crash, which leaves no shared memory behind."""
        if self.process is not None:
            self.signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
            self.process = None

    def url(self, database):
        return f"postgresql://crawler:{QUOTED_PASSWORD}@127.0.0.1:{self.port}/{database}"

    async def connect(self, database=None):
        import asyncpg

        return await asyncpg.connect(self.url(database or "postgres"))

    async def query(self, database, sql):
        connection = await self.connect(database)
        try:
            return [dict(row) for row in await connection.fetch(sql)]
        finally:
            await connection.close()


class OpenSearch(Daemon):
    home = OPENSEARCH / "libexec/opensearch"
    program = _program("opensearch", home / "bin")

    def install(self):
        # The package lacks this folder, and the server may not make it.
        (self.home / "plugins").mkdir(exist_ok=True)
        shutil.copytree(self.home / "config", self.folder / "config")
        options = self.folder / "config/jvm.options"
        options.write_text(options.read_text().replace("=logs/", f"={self.folder}/"))
        self.hand_over()
        self.environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(OPENSEARCH / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(self.folder / "config"),
            "OPENSEARCH_TMPDIR": str(self.folder),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
        }

    def command(self):
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": free_port(),
            "path.data": self.folder / "data",
            "path.logs": self.folder / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        return [self.program, *(f"-E{name}={value}" for name, value in settings.items())]

    def is_ready(self):
        try:
            return not self.ask("GET", "_cluster/health?wait_for_status=yellow&timeout=1s")["timed_out"]
        except (OSError, KeyError):
            return False

    def url(self, index):
        return f"http://127.0.0.1:{self.port}/{index}"

    def ask(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url(path), data, {"Content-Type": "application/json"}, method=method)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return json.load(response)


class Place:
    """One test's own database or index."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.name = f"test_{next(_numbers)}"
        self.url = daemon.url(self.name)

    async def stop(self):
        await asyncio.to_thread(self.daemon.stop)

    async def start(self):
        await asyncio.to_thread(self.daemon.start)

    async def restart(self):
        await self.stop()
        await self.start()


class Database(Place):
    @classmethod
    async def create(cls, daemon):
        database = cls(daemon)
        await database.start()
        await daemon.query(None, f"CREATE DATABASE {database.name}")
        return database

    async def query(self, sql):
        """The rows, as dicts."""
        return await self.daemon.query(self.name, sql)


class Index(Place):
    async def ask(self, method, path="", body=None):
        return await asyncio.to_thread(self.daemon.ask, method, f"{self.name}/{path}", body)

    async def documents(self):
        """By id, the first 10,000."""
        await self.ask("POST", "_refresh")
        found = await self.ask("GET", "_search?size=10000&ignore_unavailable=true")
        return {hit["_id"]: hit["_source"] for hit in found["hits"]["hits"]}


def _session_of(kind):
    @pytest.fixture(scope="session")
    def fixture():
        need(kind.program, kind.__name__)
        with kind.running() as daemon:
            yield daemon

    return fixture


mariadb_server = _session_of(MariaDB)
postgresql_server = _session_of(PostgreSQL)
opensearch_server = _session_of(OpenSearch)


@pytest.fixture
def mariadb(mariadb_server):
    return _made(mariadb_server)


@pytest.fixture
def postgresql(postgresql_server):
    return _made(postgresql_server)


@pytest.fixture
def opensearch(opensearch_server):
    opensearch_server.start()
    return Index(opensearch_server)


def _made(daemon):
    """On a loop and a thread of its own, so that a test may also ask for its fixture by name as it runs."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, Database.create(daemon)).result()
