"""The name server of a sandbox. It asks the host's resolver, and remembers what it answered."""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import dns.exception
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from foreman.sandbox.network.servers import hang_up

ADDRESS = "127.0.0.53"

_TYPES = {dns.rdatatype.A: ".", dns.rdatatype.AAAA: ":"}
_MOST_ANSWERS = 12
_SECONDS_TO_KEEP = 30


def look_up(name: str) -> list[str]:
    """IPv6 only if there is nothing else: from inside, every address seems to answer."""
    try:
        found = [str(it[4][0]) for it in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys([it for it in found if ":" not in it] or found))


class NameServer:
    def __init__(self, datagrams: socket.socket, resolve: Callable[[str], list[str]]) -> None:
        datagrams.bind((ADDRESS, 53))
        self._socket, self._resolve = datagrams, resolve
        self._names: dict[str, tuple[str, ...]] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def names_of(self, address: str) -> tuple[str, ...]:
        """The latest first."""
        return self._names.get(address, ())

    def close(self) -> None:
        hang_up(self._socket)

    def _listen(self) -> None:
        with self._socket, ThreadPoolExecutor(8) as threads, suppress(OSError):
            while (received := self._socket.recvfrom(4096))[1]:
                threads.submit(self._answer, *received)

    def _answer(self, packet: bytes, sender: Any) -> None:
        with suppress(dns.exception.DNSException, IndexError, OSError):
            query = dns.message.from_wire(packet)
            reply, asked = dns.message.make_response(query, True), query.question[0]
            name = asked.name.to_text(omit_final_dot=True).lower()
            if not (addresses := self._resolve(name)[:_MOST_ANSWERS]):
                reply.set_rcode(dns.rcode.NXDOMAIN)
            elif fitting := [it for it in addresses if _TYPES.get(asked.rdtype, " ") in it]:
                self._remember(name, fitting)
                terms = asked.name, _SECONDS_TO_KEEP, asked.rdclass, asked.rdtype
                reply.answer.append(dns.rrset.from_text_list(*terms, fitting))
            self._socket.sendto(reply.to_wire(), sender)

    def _remember(self, name: str, addresses: list[str]) -> None:
        with self._lock:
            for address in addresses:
                self._names[address] = tuple(dict.fromkeys((name, *self.names_of(address))))
