"""Choosing a host's sandbox, and servers for a confined command to aim at."""

import base64
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from foreman.sandbox.landlock import ruleset
from tests.support.network import isolate_network
from tests.support.tools import require, write_program

LEVELS = ("bubblewrap", "landlock")
PUBLIC, PRIVATE, LINK_LOCAL = "203.0.113.7", "10.77.0.7", "169.254.77.7"


def hold_to(level, scratch):
    """For a host whose PATH starts at `scratch/bin`. Landlock is what it takes, as on Ubuntu."""
    if level == "bubblewrap":
        require(shutil.which("bwrap"), "bubblewrap")
    else:
        require(ruleset.abi() >= ruleset.OLDEST_ABI, "Landlock")
        refusal = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
        write_program(scratch / "bin" / "bwrap", refusal)


def route_test_addresses():
    """In the suite's own network namespace. With that source they seem to be other machines."""
    require(isolate_network() == "loopback only" and shutil.which("ip"), "A network namespace")
    for address in (PUBLIC, PRIVATE, LINK_LOCAL):
        route = f"ip route replace local {address} dev lo src 127.0.0.1"
        require(not subprocess.run(route.split()).returncode, "The right to add a route")


def name_test_addresses(monkeypatch, **names):
    """In the place of a name server. `a_b` is a.b."""
    look_up, known = socket.getaddrinfo, {k.replace("_", "."): v for k, v in names.items()}

    def resolve(host, *args, **options):
        return look_up(known.get(host, host), *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


def plant(file, text="private\n"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


class WebServer(ThreadingHTTPServer):
    """Serves `pages`, or "reached" for any path. With a `token`, only to those who offer it."""

    daemon_threads = True

    def __init__(self, address="127.0.0.1", port=0, *, token=None, certificates=None):
        super().__init__((address, port), _Handler)
        self.token, self.pages, self.requests = token, {}, []
        self.place = f"{address}:{self.server_port}"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def server_bind(self):
        self.socket.bind(self.server_address)  # without looking its own name up
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request, client_address):
        pass

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        scheme, _, offered = (self.headers["Authorization"] or "").partition(" ")
        if scheme == "Basic":
            offered = base64.b64decode(offered).decode().partition(":")[2]
        self.server.requests.append((self.command, self.path, offered))
        pages = self.server.pages
        status, body = (200, pages.get(self.path, b"reached"))
        if pages and self.path not in pages:
            status, body = 404, b"{}"
        if self.server.token and offered != self.server.token:
            status, body = 401, b"{}"
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("Content-Type", "application/json" if body[:1] == b"{" else "text/html")
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_HEAD = do_PUT = do_POST = do_GET

    def do_CONNECT(self):
        """As a proxy, which reaches anything."""
        from foreman.sandbox.network.servers import join

        self.server.requests.append((self.command, self.path, ""))
        host, _, port = self.path.rpartition(":")
        far = socket.create_connection((host, int(port)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        join(self.connection, far)
        self.close_connection = True
