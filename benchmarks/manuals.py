"""nginx on loopback, serving two real manuals under any number of prefixes."""

import gzip
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme

MANUALS = {
    "postgresql": Path("/usr/share/doc/postgresql-doc-15/html"),
    "python": Path("/usr/share/doc/python3.11/html"),
}

_CONFIG = """
daemon off; worker_processes 1; pid {root}/nginx.pid; error_log /dev/null;
events {{ worker_connections 8192; }}
http {{
    types {{ text/html html; text/plain txt; }}
    access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000; open_file_cache max=4000;
    client_body_temp_path {root}; proxy_temp_path {root}; fastcgi_temp_path {root};
    uwsgi_temp_path {root}; scgi_temp_path {root};
    server {{ listen 127.0.0.1:{http}; root {root}/site; rewrite ^/copy\\d+(/.*)$ $1 break; }}
    server {{
        listen 127.0.0.1:{https} ssl; root {root}/site; rewrite ^/copy\\d+(/.*)$ $1 break; gzip_static on;
        ssl_certificate {root}/server.pem; ssl_certificate_key {root}/server.pem; ssl_protocols TLSv1.3;
    }}
    {more}
}}
"""


@dataclass
class Served:
    http: str
    https: str  # with gzip
    authority: Path

    def seeds(self, manual: str, copies: int, tls: bool = False) -> list[str]:
        return [f"{self.https if tls else self.http}/copy{n}/{manual}/index.html" for n in range(copies)]


@contextmanager
def served(manuals: dict[str, Path] = MANUALS, more: str = "", sockets: Sequence[int] = ()) -> Iterator[Served]:
    """`more` is further configuration, and `sockets` are listening descriptors for it to take over."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not nginx or not all(folder.is_dir() for folder in manuals.values()):
        sys.exit("This needs Debian's nginx-light, postgresql-doc-15 and python3.11-doc")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        for manual, folder in manuals.items():
            for page in folder.rglob("*.html"):
                copy = root / "site" / manual / page.relative_to(folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(page.read_bytes())
                Path(f"{copy}.gz").write_bytes(gzip.compress(page.read_bytes(), 6))
        (root / "site/robots.txt").write_text("User-agent: *\nDisallow: /admin/\nDisallow: /*?session=\n")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(root / "authority.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(root / "server.pem")
        http, https = free_port(), free_port()
        (root / "nginx.conf").write_text(_CONFIG.format(root=root, http=http, https=https, more=more))
        command = [nginx, "-e", "stderr", "-c", root / "nginx.conf"]
        handed = {"NGINX": "".join(f"{number};" for number in sockets)} if sockets else {}
        with subprocess.Popen(command, env=os.environ | handed, pass_fds=sockets) as server:
            try:
                wait_for_port(https)
                yield Served(f"http://127.0.0.1:{http}", f"https://127.0.0.1:{https}", root / "authority.pem")
            finally:
                server.terminate()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port: int) -> None:
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)
    sys.exit(f"Nothing came to listen on port {port}")
