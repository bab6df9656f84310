"""Servers that the host runs for a sandbox, on threads, and that end with it."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

Serve = Callable[[socket.socket], None]

# So that one agent cannot use up the host's threads and files. Any more wait for their turn.
_MOST_CONNECTIONS = 256


class Server:
    """Each connection is served on a thread of its own, and closed afterwards."""

    def __init__(
        self, listener: socket.socket, serve: Serve, room: threading.Semaphore | None = None
    ) -> None:
        listener.listen(socket.SOMAXCONN)
        self.port: int = listener.getsockname()[1]
        self._listener, self._serve = listener, serve
        self._room = room or new_room()
        self._connections: set[socket.socket] = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def stop_listening(self) -> None:
        hang_up(self._listener)

    def close(self) -> None:
        for it in (self._listener, *self._connections.copy()):
            hang_up(it)

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self._connections.add(connection)
                self._room.acquire()
                threading.Thread(target=self._run, args=[connection], daemon=True).start()

    def _run(self, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._serve(connection)
        finally:
            self._connections.discard(connection)
            self._room.release()


def new_room() -> threading.Semaphore:
    return threading.Semaphore(_MOST_CONNECTIONS)


def hang_up(connection: socket.socket) -> None:
    """Unlike `close`, this wakes the thread that waits on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def join(near: socket.socket, far: socket.socket) -> None:
    """Copies each to the other until both have finished, and then closes `far`."""
    with far:
        far.settimeout(None)
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        back = threading.Thread(target=_copy, args=[far, near], daemon=True)
        back.start()
        _copy(near, far)
        # An answer may still be on its way, for as long as anyone is there to read it.
        while back.is_alive() and _is_open(near):
            back.join(1)
        hang_up(far)
        back.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        while data := source.recv(1 << 18):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        hang_up(source)
        hang_up(sink)


def _is_open(connection: socket.socket) -> bool:
    with suppress(OSError):
        return connection.send(b"") == 0
    return False
