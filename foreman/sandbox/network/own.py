"""A network of a sandbox's own, whose only ways out are those that the host opens.

A filter tells the host of each `connect`. If the rules allow its address, the host listens there,
inside, and passes the bytes on. So no tool has to know of a proxy, and a command that deceives the
host about an address only finds that nothing is listening.
"""

import errno
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from ipaddress import IPv6Address, ip_address

from foreman.errors import ForemanError
from foreman.model.fleet.network import Address, Destination, NetworkRules
from foreman.model.fleet.refusal import Refusal
from foreman.sandbox import seccomp
from foreman.sandbox.network.listeners import listening
from foreman.sandbox.network.names import NameServer
from foreman.sandbox.network.namespace import Namespace
from foreman.sandbox.network.outward import Outward
from foreman.sandbox.network.servers import Server, join, new_room
from foreman.sandbox.network.shared import Network, family_of
from foreman.sandbox.tool_settings import ToolSettings

_FREE_BIND = 15
_MOST_LISTENERS = 128


class OwnNetwork(Network):
    def __init__(
        self,
        namespace: Namespace,
        rules: NetworkRules,
        tools: ToolSettings,
        on_refusal: Callable[[Refusal], object],
    ) -> None:
        self._namespace = namespace
        self._outward = Outward(rules, tools, on_refusal, self._names_of)
        datagrams = self._namespace.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._names = NameServer(datagrams, self._outward.resolve)
        self._servers: dict[tuple[Address, int], Server] = {}
        self._room, self._lock = new_room(), threading.Lock()

    def enter(self) -> socket.socket:
        return seccomp.open_entry(_filter(), self._namespace.fds, {"connect": self._on_connect})

    def narrow(self, listed: Iterable[Destination]) -> None:
        self._outward.rules = replace(self._outward.rules, listed=tuple(listed))

    def new_socket(self, address: str) -> socket.socket:
        return self._namespace.socket(family_of(address))

    @contextmanager
    def lending(self, destinations: Iterable[Destination]) -> Iterator[None]:
        outward, added = self._outward, tuple(destinations)
        outward.rules = replace(outward.rules, lent=(*outward.rules.lent, *added))
        try:
            yield
        finally:
            lent = list(outward.rules.lent)
            for destination in added:
                lent.remove(destination)
            outward.rules = replace(outward.rules, lent=tuple(lent))

    @contextmanager
    def publishing(self, port: int) -> Iterator[None]:
        def inward(connection: socket.socket) -> None:
            for address in ("127.0.0.1", "::1"):
                with suppress(OSError):
                    return join(connection, self.connect(address, port, 5))
            return None

        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise ForemanError(
                f"Port {port} cannot be used: {os.strerror(error.errno or 0)}."
            ) from None
        with closing(Server(listener, inward)):
            yield

    def close(self) -> None:
        self._names.close()
        self._namespace.close()
        with self._lock:
            for server in self._servers.values():
                server.close()

    def _names_of(self, address: str) -> tuple[str, ...]:
        return self._names.names_of(address)

    def _on_connect(self, call: seccomp.Call) -> int | None:
        if not (target := _target_of(call)):
            return None
        address, port = target
        # Loopback is the sandbox's own, unless only the host has something there.
        if address.is_loopback and (
            not any(listening("self", address, port))
            or any(listening(self._namespace.pid, address, port))
        ):
            return None
        if not self._outward.allows(str(address), port):
            return None if address.is_loopback else -errno.EACCES
        with self._lock, suppress(OSError):
            known = target in self._servers
            self._servers[target] = self._servers.pop(target) if known else self._listen(*target)
            if len(self._servers) > _MOST_LISTENERS:
                self._servers.pop(next(iter(self._servers))).stop_listening()
        return None

    def _listen(self, address: Address, port: int) -> Server:
        listener = self.new_socket(str(address))
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.IPPROTO_IP, _FREE_BIND, 1)
            listener.bind((str(address), port))
            return Server(listener, partial(self._outward.carry, str(address), port), self._room)
        except OSError:
            listener.close()
            raise


def _target_of(call: seccomp.Call) -> tuple[Address, int] | None:
    """None unless it is a TCP connection that is being made."""
    try:
        family, rest = call.address()
        address = ip_address({socket.AF_INET: rest[2:6], socket.AF_INET6: rest[6:22]}[family])  # type: ignore[index]
    except (OSError, KeyError, ValueError):
        return None
    # A process may hide its files, and then it is taken to be one.
    with suppress(OSError):
        link = f"/proc/{call.pid}/fd/{call.integer(0)}"
        if b"TCP" not in os.getxattr(link, "system.sockprotoname"):
            return None
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if address.is_unspecified:
        address = ip_address("127.0.0.1" if address.version == 4 else "::1")
    port = int.from_bytes(rest[:2])
    return (address, port) if port else None


@cache
def _filter() -> bytes:
    return seccomp.compile_filter((*seccomp.COMMON_RULES, seccomp.Rule("connect", seccomp.ASK)))
