"""Reading a connection's first messages, and then passing its bytes on."""

import select
import socket
import ssl
from collections.abc import Callable

_CHUNK = 1 << 16
_NOT_NOW = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class Garbled(OSError):
    """The other end does not speak the protocol, or has hung up."""


def read_exactly(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := connection.recv(count - len(data))):
            raise Garbled("it hung up")
        data += more
    return data


def connect(address: str | tuple[str, int]) -> socket.socket:
    """To a Unix socket's path, or to a host and port."""
    if isinstance(address, tuple):
        return tuned(socket.create_connection(address, 5))
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(5)
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def tuned(connection: socket.socket) -> socket.socket:
    """A cut link shows within seconds, or a lost host would go on taking wake-ups."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {"NODELAY": 1, "KEEPIDLE": 5, "KEEPINTVL": 2, "USER_TIMEOUT": 20_000}
    for name, value in options.items():
        if option := getattr(socket, f"TCP_{name}", None):
            connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection


def relay(
    client: socket.socket, server: socket.socket, vet: Callable[[bytes], bytes] = bytes
) -> None:
    """Until either hangs up. `vet` is given what the client sends, and returns what to pass on.

    On one thread, since two may not share a TLS connection.
    """
    other = {client: server, server: client}
    unsent = {client: b"", server: vet(b"")}
    by_number, poll = {end.fileno(): end for end in other}, select.poll()
    for end in other:
        end.setblocking(False)
    while True:
        # Nothing is read for an end that is behind.
        reading = [end for end in other if not unsent[other[end]]]
        for end in other:
            wanted = select.POLLIN * (end in reading) | select.POLLOUT * bool(unsent[end])
            poll.register(end, wanted)
        buffered = [end for end in reading if isinstance(end, ssl.SSLSocket) and end.pending()]
        events: list[tuple[socket.socket, int]] = [(end, select.POLLIN) for end in buffered]
        for end, event in events or [(by_number[number], it) for number, it in poll.poll()]:
            if event & select.POLLIN:
                if (data := _receive(end)) == b"":
                    return
                if data:
                    unsent[other[end]] += vet(data) if end is client else data
            elif not event & select.POLLOUT:
                return
        for end, data in unsent.items():
            if data:
                unsent[end] = data[_send(end, data) :]


def _receive(end: socket.socket) -> bytes | None:
    try:
        return end.recv(_CHUNK)
    except _NOT_NOW:
        return None


def _send(end: socket.socket, data: bytes) -> int:
    try:
        return end.send(data)
    except _NOT_NOW:
        return 0
