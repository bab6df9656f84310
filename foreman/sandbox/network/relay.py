"""Passing HTTP requests on from a sandbox, so that a credential can be added on the way out."""

import socket
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11
import httpx

_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te"}
_NOT_SENT_ON = _HOP_BY_HOP | {b"host", b"expect", b"upgrade", b"transfer-encoding"}
_NOT_SENT_BACK = _HOP_BY_HOP | {b"transfer-encoding", b"alt-svc"}
# A model may think for a long time before its first word.
_TIMEOUTS = {"connect": 30, "read": 3600, "write": 600, "pool": None}


class Declined(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Outside:
    """How the host itself reaches a URL: by the user's proxies, trusting the user's authorities."""

    proxies: Mapping[str, str]
    authorities: Sequence[Path]

    def send(self, request: httpx.Request) -> httpx.Response:
        """It follows no redirect, which could take a credential elsewhere."""
        url = request.url
        proxy = self.proxies.get(url.scheme) or self.proxies.get("all")
        if url.host in ("localhost", "127.0.0.1", "::1") or proxy_bypass_environment(
            url.netloc.decode(), self.proxies
        ):
            proxy = None
        trusted = tuple(self.authorities) if url.scheme == "https" else None
        return _transport(proxy, trusted).handle_request(request)


@lru_cache(maxsize=16)
def _transport(proxy: str | None, authorities: tuple[Path, ...] | None) -> httpx.HTTPTransport:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authorities is not None:
        context = httpx.create_ssl_context(trust_env=False)
        context.load_default_certs()
    for file in authorities or ():
        with suppress(OSError):
            context.load_verify_locations(file)
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=32)
    return httpx.HTTPTransport(verify=context, proxy=proxy, limits=limits)


def relay(
    connection: socket.socket,
    origin: str | None,
    amend: Callable[[httpx.Request], object],
    outside: Outside,
) -> None:
    """To `origin`, whatever a request says. With none, each names its own URL, as to a proxy."""
    peer = _Peer(connection)
    with suppress(h11.ProtocolError, httpx.TransportError):
        while isinstance(head := peer.receive(), h11.Request):
            try:
                request = _request(head, origin, peer.body())
                amend(request)
                response = outside.send(request)
            except Declined as declined:
                return peer.decline(declined.status, str(declined))
            except (httpx.TransportError, httpx.InvalidURL, ValueError, ImportError) as error:
                return peer.decline(502, f"The host could not pass this request on: {error}")
            with closing(response):
                peer.respond(response)
            if not peer.start_again():
                return None
    return None


def _request(head: h11.Request, origin: str | None, body: Iterator[bytes]) -> httpx.Request:
    names = {name for name, _ in head.headers}
    if b"upgrade" in names and b"sec-websocket-key" in names:
        raise Declined(426, "Use plain HTTP.")  # on which Codex does
    url = httpx.URL(head.target.decode())
    if origin:
        url = httpx.URL(origin).copy_with(raw_path=head.target)
    headers = [it for it in head.headers.raw_items() if it[0].lower() not in _NOT_SENT_ON]
    has_body = not names.isdisjoint((b"content-length", b"transfer-encoding"))
    content = body if has_body else b"".join(body)
    extensions = {"timeout": _TIMEOUTS}
    return httpx.Request(
        head.method.decode(), url, headers=headers, content=content or None, extensions=extensions
    )


class _Peer:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._http = h11.Connection(h11.SERVER)

    def receive(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if self._http.they_are_waiting_for_100_continue:
                self._send(h11.InformationalResponse(status_code=100, headers=[]))
            self._http.receive_data(self._connection.recv(1 << 16))
        return event

    def body(self) -> Iterator[bytes]:
        while isinstance(event := self.receive(), h11.Data):
            yield bytes(event.data)

    def respond(self, response: httpx.Response) -> None:
        headers = [it for it in response.headers.raw if it[0].lower() not in _NOT_SENT_BACK]
        reason = response.reason_phrase
        self._send(h11.Response(status_code=response.status_code, headers=headers, reason=reason))
        for data in response.iter_raw():
            self._send(h11.Data(data))
        self._send(h11.EndOfMessage())

    def decline(self, status: int, reason: str) -> None:
        # Closing on a body that is unread would reset the connection, and lose the answer.
        if self._http.their_state is h11.SEND_BODY:
            for _ in self.body():
                pass
        headers = [("Connection", "close"), ("Content-Type", "text/plain")]
        self._send(h11.Response(status_code=status, headers=headers))
        self._send(h11.Data(reason.encode()))
        self._send(h11.EndOfMessage())

    def start_again(self) -> bool:
        if reusable := self._http.our_state is self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        return reusable

    def _send(self, event: h11.Event) -> None:
        self._connection.sendall(self._http.send(event) or b"")
