"""Where a confined command may connect."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from foreman.errors import BadInput
from foreman.model.fleet.refusal import Refusal

Address = IPv4Address | IPv6Address

_NOT_PUBLIC = [
    ip_network(it)
    for it in (
        *("0.0.0.0/8", "127.0.0.0/8", "::/96"),  # this machine
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"),
        *("169.254.0.0/16", "fe80::/9"),  # link-local, where most clouds keep their metadata
        *("168.63.129.16/32", "192.0.0.0/24"),  # where Azure and Oracle do
        *("224.0.0.0/3", "ff00::/8", "64:ff9b:1::/48"),
    )
]
_NAT64 = ip_network("64:ff9b::/96")
_LOCALHOST = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")
_WRITTEN = re.compile(r"(\[[0-9a-f:.]+\]|(?:\*\.)?[a-z0-9_][a-z0-9_.-]*)(?::([0-9]{1,5}))?")
_URL = re.compile(r"""(?:https?|socks[45][ah]?)://[^\s"',|<>\\]+""", re.IGNORECASE)
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Destination:
    """`host` is a name, `*.` and a domain, an address or a CIDR. With no `port`, it is any."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, written: str) -> "Destination":
        text = written.strip().lower()
        with suppress(ValueError):
            return cls(str(ip_network(text, strict=False) if "/" in text else ip_address(text)))
        match = _WRITTEN.fullmatch(text)
        if not match or match[1].isdigit() or not 0 < int(match[2] or 1) < 65536:
            raise BadInput(
                f'"{written}" is not like example.com, *.example.com, localhost:5432 or 10.0.0.0/8.'
            )
        return cls(match[1].strip("[].") or match[1], int(match[2]) if match[2] else None)

    @classmethod
    def of_url(cls, url: str) -> "Destination | None":
        try:
            parts = urlsplit(url)
            port = parts.port or _DEFAULT_PORTS.get(parts.scheme, 1080)
        except ValueError:
            return None
        return cls(parts.hostname.rstrip("."), port) if parts.hostname else None

    @property
    def is_name(self) -> bool:
        """One that can be looked up."""
        return not re.search(r"[*/:]|^[0-9.]+$", self.host)

    def has_host(self, host: str) -> bool:
        """Given a name or an address."""
        if "/" in self.host:
            with suppress(ValueError):
                return ip_address(host) in ip_network(self.host)
            return False
        if self.host.startswith("*."):
            return host.endswith(self.host[1:])
        return host == self.host or (host in _LOCALHOST and self.host in _LOCALHOST)

    def covers(self, hosts: Collection[str], port: int) -> bool:
        return self.port in (None, port) and any(map(self.has_host, hosts))

    def __str__(self) -> str:
        if self.port is None:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class NetworkRules:
    # Reachable whatever its address.
    lent: tuple[Destination, ...] = ()
    # The recipe's list. None is all of the public network.
    listed: tuple[Destination, ...] | None = None

    def judge_lookup(self, name: str) -> Refusal | None:
        """A question to a name server is a message to whoever runs it."""
        if self.listed is None or any(it.has_host(name) for it in (*self.lent, *self.listed)):
            return None
        return Refusal(name, "network")

    def judge(
        self, names: Collection[str], host: str, port: int, *, public: bool
    ) -> Refusal | None:
        """`names` are those that are known to mean the address `host`."""
        known = (*names, host)
        if any(it.covers(known, port) for it in self.lent):
            return None
        shown = "localhost" if host in _LOCALHOST else known[0]
        if not public:
            return Refusal(str(Destination(shown, port)), "sandbox_network")
        if self.listed is None or any(it.covers(known, port) for it in self.listed):
            return None
        return Refusal(str(Destination(shown, port)), "network")


def read_sandbox_network(written: str) -> tuple[Destination, ...]:
    try:
        return tuple(map(Destination.parse, written.replace(",", " ").split()))
    except BadInput as error:
        raise BadInput(f"sandbox_network: {error}") from None


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return not any(address in network for network in _NOT_PUBLIC)


def urls_in(text: str) -> list[str]:
    return _URL.findall(text)


def destinations_in(text: str) -> Iterator[Destination]:
    return filter(None, map(Destination.of_url, urls_in(text)))
