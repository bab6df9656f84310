"""A host's connection to Postgres. The gateway checks its secret, and chooses its role.

The server then asks for that role's password, which is the same secret, and keeps to its rights.
"""

import socket
import ssl
import struct
from dataclasses import dataclass

from sqlalchemy import Connection

from foreman.db.database import driver_of
from foreman.gateway.sockets import Garbled, connect, read_exactly

ASKS_FOR_TLS = struct.pack("!II", 8, 80877103)
_ASKS_FOR_PASSWORD = b"R" + struct.pack("!II", 8, 3)
_MOST_BYTES = 4096


@dataclass(frozen=True)
class Startup:
    version: bytes
    parameters: dict[bytes, bytes]
    password: str


@dataclass(frozen=True)
class Server:
    """Postgres as the control plane has just reached it, whatever its URL left to libpq."""

    address: str | tuple[str, int]
    name: str
    database: str
    # None for no TLS.
    tls: dict[str, str] | None

    @classmethod
    def of(cls, connection: Connection) -> "Server":
        driver = driver_of(connection)
        at = driver.info
        address = (at.hostaddr, at.port) if at.hostaddr else f"{at.host}/.s.PGSQL.{at.port}"
        tls = at.get_parameters() if driver.pgconn.ssl_in_use else None
        return cls(address, at.host, at.dbname, tls)

    def open(self, startup: Startup, role: str) -> socket.socket:
        chosen = {b"user": role.encode(), b"database": self.database.encode()}
        pairs = b"".join(b"%s\0%s\0" % it for it in (startup.parameters | chosen).items())
        server = connect(self.address)
        try:
            if self.tls is not None:
                server.sendall(ASKS_FOR_TLS)
                if read_exactly(server, 1) != b"S":
                    raise Garbled("Postgres refused TLS")
                server = _context(self.tls).wrap_socket(server, server_hostname=self.name)
            server.sendall(_counted(startup.version + pairs + b"\0"))
        except OSError:
            server.close()
            raise
        return server


def read_startup(client: socket.socket) -> Startup:
    body = _read_counted(client)
    words = body[4:].removesuffix(b"\0\0").split(b"\0")
    if not body.startswith(b"\0\3") or len(words) % 2 or not all(words[::2]):
        raise Garbled("it is no start-up message")
    client.sendall(_ASKS_FOR_PASSWORD)
    if read_exactly(client, 1) != b"p":
        raise Garbled("it is no password")
    password = _read_counted(client).removesuffix(b"\0").decode(errors="replace")
    return Startup(body[:4], dict(zip(words[::2], words[1::2], strict=True)), password)


def refusal(said: str) -> bytes:
    return b"E" + _counted(b"SFATAL\0C08004\0M%s\0\0" % said.encode())


def _context(options: dict[str, str]) -> ssl.SSLContext:
    """It checks what libpq checked."""
    context, mode = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), options.get("sslmode", "")
    context.check_hostname = mode == "verify-full"
    if (trusted := options.get("sslrootcert")) and trusted != "system":
        context.load_verify_locations(trusted)
    elif mode.startswith("verify"):
        context.load_default_certs()
    else:
        context.verify_mode = ssl.CERT_NONE
    return context


def _read_counted(client: socket.socket) -> bytes:
    [length] = struct.unpack("!I", read_exactly(client, 4))
    if not 4 < length <= _MOST_BYTES:
        raise Garbled("its message has an impossible length")
    return read_exactly(client, length - 4)


def _counted(body: bytes) -> bytes:
    return struct.pack("!I", len(body) + 4) + body
