"""Accepting connections, telling which server each is for, and cutting those of a revoked host."""

import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import structlog

from foreman.db.database import Database
from foreman.errors import ForemanError, NotAllowed, Unavailable
from foreman.fleet import credentials
from foreman.fleet.credentials import Credential
from foreman.gateway import broker, postgres
from foreman.gateway.sockets import Garbled, read_exactly, relay, tuned
from foreman.gateway.tls import Certificates
from foreman.home import Home
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.fleet.invite import REVOKED
from foreman.settings import Settings

log = structlog.get_logger()

_GREETING_SECONDS = 10
_WATCH_SECONDS = 0.25
# Of those from one address that are not a host's, so that a flood cannot crowd the hosts out.
_MOST_STRANGERS = 256
_TLS_HANDSHAKE = b"\x16"
_NO_SERVERS = "the control plane cannot reach its servers. See its gateway.log"


@dataclass(eq=False)
class _Caller:
    address: str
    # A copy, by which another thread can hang up.
    line: socket.socket
    greet_by: float
    credential: Credential | None = None


class Gateway:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        endpoint: Endpoint,
        database: Database,
        broker_url: str,
    ) -> None:
        self._home, self._database, self._broker_url = home, database, broker_url
        self._certificates = Certificates(home, settings, endpoint)
        self._listener = _listen(endpoint)
        self._callers: set[_Caller] = set()
        self._troubles: set[str] = set()
        self._stopping = threading.Event()

    def start(self) -> None:
        for target in (self._accept, self._watch):
            threading.Thread(target=target, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        for line in (self._listener, *(it.line for it in self._callers.copy())):
            _hang_up(line)
        self._listener.close()

    def _accept(self) -> None:
        while not self._stopping.is_set():
            try:
                self._take_one()
            except (OSError, RuntimeError):  # out of files or threads, for now
                self._stopping.wait(0.1)

    def _take_one(self) -> None:
        client, (address, port, *_) = self._listener.accept()
        strangers = sum(it.address == address and not it.credential for it in self._callers.copy())
        if strangers >= _MOST_STRANGERS:
            client.close()
            return
        caller = _Caller(address, client.dup(), time.monotonic() + _GREETING_SECONDS)
        threading.Thread(target=self._serve, args=[client, caller, port], daemon=True).start()

    def _serve(self, client: socket.socket, caller: _Caller, port: int) -> None:
        self._callers.add(caller)
        try:
            with client, caller.line, suppress(OSError):
                self._route(tuned(client), caller, port)
        finally:
            self._callers.remove(caller)

    def _route(self, plain: socket.socket, caller: _Caller, port: int) -> None:
        if plain.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
            context, protocol = self._certificates.by_name, None
        elif read_exactly(plain, len(postgres.ASKS_FOR_TLS)) == postgres.ASKS_FOR_TLS:
            context, protocol = self._certificates.own(), "postgresql"
            plain.sendall(b"S")
        else:
            return
        with context.wrap_socket(plain, server_side=True) as client:
            match protocol or client.selected_alpn_protocol():
                case "h2":
                    self._to_api(client, caller, port)
                case "postgresql":
                    self._to_postgres(client, caller)
                case _:
                    self._to_redis(client, caller)

    def _to_api(self, client: ssl.SSLSocket, caller: _Caller, port: int) -> None:
        """It checks each call's token itself."""
        caller.greet_by = float("inf")
        with socket.socket(socket.AF_UNIX) as server:
            with suppress(OSError):  # only Linux has such names. The API logs it as the peer
                server.bind(f"\0{caller.address}:{port}")
            server.connect(str(self._home.remote_api_socket))
            relay(client, server)

    def _to_postgres(self, client: ssl.SSLSocket, caller: _Caller) -> None:
        startup = postgres.read_startup(client)
        with ExitStack() as stack:
            with self._telling(client, postgres.refusal):
                role = self._admit(caller, startup.password).role
                with self._database.transaction() as connection:
                    upstream = postgres.Server.of(connection)
                server = stack.enter_context(upstream.open(startup, role))
            relay(client, server)

    def _to_redis(self, client: ssl.SSLSocket, caller: _Caller) -> None:
        commands = broker.Commands()
        greeting = commands.first(client)
        with ExitStack() as stack:
            with self._telling(client, broker.refusal):
                self._admit(caller, broker.password_in(greeting))
                server = stack.enter_context(broker.opened(self._broker_url, greeting))
            relay(client, server, commands.vet)

    @contextmanager
    def _telling(self, client: socket.socket, refusal: Callable[[str], bytes]) -> Iterator[None]:
        """Says why a connection ends here. A server's address and troubles are only logged."""
        try:
            yield
        except NotAllowed as error:
            client.sendall(refusal(str(error)))
            raise Garbled from error
        except (Unavailable, OSError) as error:
            if str(error) not in self._troubles:  # every host tries again and again
                self._troubles.add(str(error))
                log.warning("gateway.unavailable", reason=str(error))
            client.sendall(refusal(_NO_SERVERS))
            raise Garbled from error
        self._troubles.clear()

    def _admit(self, caller: _Caller, secret: str) -> Credential:
        with self._database.transaction() as connection:
            credential = credentials.holder_of(connection, secret)
        if credential is None:
            raise NotAllowed(REVOKED)
        caller.credential, caller.greet_by = credential, float("inf")
        return credential

    def _watch(self) -> None:
        while not self._stopping.wait(_WATCH_SECONDS):
            callers = self._callers.copy()
            known = [(it.line, it.credential.id) for it in callers if it.credential]
            for line in (it.line for it in callers if it.greet_by < time.monotonic()):
                _hang_up(line)
            if not known:
                continue
            with suppress(Unavailable), self._database.transaction() as connection:
                current = credentials.current_among(connection, {it for _, it in known})
                for line in (line for line, it in known if it not in current):
                    _hang_up(line)


def _listen(endpoint: Endpoint) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(endpoint.host, endpoint.port)[0]
        both = endpoint.host == "::"
        return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=both)
    except OSError:
        raise ForemanError(
            f"The API cannot listen on {endpoint}: the port is taken, or the address is not this "
            "machine's."
        ) from None


def _hang_up(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)
