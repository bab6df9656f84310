"""What becomes of a connection that leaves a sandbox: refused, passed on, or given a credential."""

import re
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

import httpx
from cachetools import TTLCache, cached

from foreman.errors import BadInput
from foreman.model.fleet.network import Destination, NetworkRules, is_public
from foreman.model.fleet.refusal import Refusal
from foreman.sandbox.network.names import look_up
from foreman.sandbox.network.relay import Declined, Outside, relay
from foreman.sandbox.network.servers import join
from foreman.sandbox.network.shared import family_of
from foreman.sandbox.registries import authorization
from foreman.sandbox.tool_settings import ToolSettings

_CONNECT_SECONDS, _SECONDS_TO_KEEP = 30, 30
_CONNECT = re.compile(rb"CONNECT (\S+:\d+) HTTP/1\.[01]\r\n")


class Outward:
    def __init__(
        self,
        rules: NetworkRules,
        tools: ToolSettings,
        on_refusal: Callable[[Refusal], object],
        names_of: Callable[[str], Sequence[str]],
    ) -> None:
        self.rules = rules
        self._tools, self._on_refusal, self._names_of = tools, on_refusal, names_of
        self._outside = Outside(tools.proxies, tools.authorities)
        # An installer asks for one name fifty times at once, and a resolver drops such a burst.
        answers: TTLCache[object, list[str]] = TTLCache(1024, _SECONDS_TO_KEEP)
        self._look_up = cached(answers, condition=threading.Condition())(look_up)
        # An address each, from a range that is kept for tests, since its real one may be shared.
        private = dict.fromkeys(it.place.host for it in tools.credentials if it.place.is_name)
        self._stand_ins = {name: f"198.19.255.{nth}" for nth, name in enumerate(private, 1)}

    def resolve(self, name: str) -> list[str]:
        if refusal := self.rules.judge_lookup(name):
            self._on_refusal(refusal)
            return []
        return [self._stand_ins[name]] if name in self._stand_ins else self._look_up(name)

    def allows(self, address: str, port: int) -> bool:
        return not self._refusal(self._names_of(address), self._real(address), port)

    def carry(self, address: str, port: int, connection: socket.socket) -> None:
        """Judged again, since a loan may have ended and its listener is still there."""
        if not self.allows(address, port):
            return
        if origin := self._private_registry(address, port):
            self._add_credentials(connection, origin)
        elif not (proxy := self._proxy(address, port)):
            join(connection, self._connect(address, port))
        elif proxy.startswith("http://"):
            self._through_proxy(connection, address, port)
        elif self.rules.listed is None:  # or it could be asked for anything, unseen
            join(connection, self._connect(address, port))

    def _real(self, address: str) -> str:
        names = (name for name, stand_in in self._stand_ins.items() if stand_in == address)
        return next((it for name in names for it in self._look_up(name)), address)

    def _refusal(self, names: Sequence[str], address: str, port: int) -> Refusal | None:
        public = is_public(ip_address(address)) and not _is_this_machine(address)
        if refusal := self.rules.judge(names, address, port, public=public):
            # A name from /etc/hosts never came by the name server.
            places = (*self.rules.lent, *(self.rules.listed or ()))
            more = [] if names else [it.host for it in places if self._is_at(it, address, port)]
            if self.rules.judge(more, address, port, public=public):
                self._on_refusal(refusal)
                return refusal
        return None

    def _is_at(self, place: Destination, address: str, port: int) -> bool:
        if place.covers([*self._names_of(address), address], port):
            return True
        could_be = place.is_name and place.port in (None, port) and not self._names_of(address)
        return could_be and any(
            Destination(it).has_host(address) for it in self._look_up(place.host)
        )

    def _private_registry(self, address: str, port: int) -> str | None:
        found = (it for it in self._tools.credentials if self._is_at(it.place, address, port))
        return next((credential.origin for credential in found), None)

    def _proxy(self, address: str, port: int) -> str | None:
        places = ((url, Destination.of_url(url)) for url in self._tools.proxy_urls)
        return next((url for url, it in places if it and self._is_at(it, address, port)), None)

    def _connect(self, address: str, port: int) -> socket.socket:
        return socket.create_connection((self._real(address), port), _CONNECT_SECONDS)

    def _add_credentials(self, connection: socket.socket, origin: str) -> None:
        serve = partial(relay, origin=origin, amend=self._sign, outside=self._outside)
        if origin.startswith("http://"):
            return serve(connection)
        from foreman.sandbox.network import authority

        context = authority.server_context(httpx.URL(origin).host)
        # A copy, so that the original can still be hung up.
        with context.wrap_socket(connection.dup(), server_side=True) as secure:
            return serve(secure)

    def _sign(self, request: httpx.Request) -> None:
        if header := authorization(self._tools.credentials, request.method, str(request.url)):
            request.headers.setdefault("Authorization", header)

    def _through_proxy(self, connection: socket.socket, address: str, port: int) -> None:
        """The user's own proxy reaches more than a sandbox may, so what it is asked is judged."""
        if connection.recv(8, socket.MSG_PEEK | socket.MSG_WAITALL) != b"CONNECT ":
            return relay(connection, None, self._judge_and_sign, self._outside)
        if not (asked := _CONNECT.match(head := _read_head(connection))):
            return None
        try:
            target = Destination.parse(asked[1].decode())
            self._judge(target)
        except (Declined, BadInput, UnicodeError):
            return connection.sendall(b"HTTP/1.1 403 Refused by the sandbox\r\n\r\n")
        for credential in self._tools.credentials:
            if credential.place == target:
                connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                return self._add_credentials(connection, credential.origin)
        with self._connect(address, port) as proxy:
            proxy.sendall(head)
            connection.sendall(answer := _read_head(proxy))
            # After any other answer, the proxy would take a second request on this connection.
            return join(connection, proxy) if answer[8:10] == b" 2" else None

    def _judge_and_sign(self, request: httpx.Request) -> None:
        self._judge(Destination.of_url(str(request.url)) or Destination(""))
        self._sign(request)

    def _judge(self, target: Destination) -> None:
        host, port = target.host, target.port or 0
        if refusal := self.rules.judge_lookup(host) if target.is_name else None:
            self._on_refusal(refusal)
        elif addresses := self._look_up(host):
            refusal = next(
                filter(None, (self._refusal([host], it, port) for it in addresses)), None
            )
        # Only the proxy can look it up.
        elif refusal := self.rules.judge([], host, port, public=target.is_name):
            self._on_refusal(refusal)
        if refusal:
            raise Declined(403, str(refusal))


def _is_this_machine(address: str) -> bool:
    """Its own public address leads to whatever listens on all of them."""
    with suppress(OSError), socket.socket(family_of(address), socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))  # which sends nothing
        return bool(probe.getsockname()[0] == address)
    return False


def _read_head(connection: socket.socket) -> bytes:
    """A byte at a time, to take nothing of what follows."""
    head = b""
    while len(head) < 16384 and not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head
