"""The network that a Dispatch's commands are in, as the host sees it."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from foreman.model.fleet.network import Destination
from foreman.sandbox.network.servers import Serve, Server


class Network:
    """The host's own, in which nothing is refused."""

    def new_socket(self, address: str) -> socket.socket:
        return socket.socket(family_of(address))

    def connect(self, address: str, port: int, seconds: float) -> socket.socket:
        connection = self.new_socket(address)
        try:
            connection.settimeout(seconds)
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    @contextmanager
    def serving(self, serve: Serve) -> Iterator[int]:
        """On a port of its loopback."""
        listener = self.new_socket("127.0.0.1")
        listener.bind(("127.0.0.1", 0))
        with closing(Server(listener, serve)) as server:
            yield server.port

    def narrow(self, listed: Iterable[Destination]) -> None:
        """Of the public network, only these remain."""

    @contextmanager
    def lending(self, destinations: Iterable[Destination]) -> Iterator[None]:
        yield

    @contextmanager
    def publishing(self, port: int) -> Iterator[None]:
        """Makes a port of its loopback answer on the host's."""
        yield

    def close(self) -> None:
        """It has nothing of its own."""


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET
