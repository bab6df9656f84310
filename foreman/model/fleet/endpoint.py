"""Where a server listens."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

from foreman.errors import BadInput

_WRITTEN = re.compile(r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+)):)?([0-9]{1,5})")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int

    @classmethod
    def parse(cls, written: str) -> "Endpoint":
        """A bare port is on loopback."""
        match = _WRITTEN.fullmatch(written.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise BadInput(
                f'"{written}" is not a port from 1 to 65535, or an address like 0.0.0.0:8080.'
            )
        return cls((match[1] or match[2] or "127.0.0.1").lower(), int(match[3]))

    @staticmethod
    def is_host(name: str) -> bool:
        return bool(_WRITTEN.fullmatch(f"{name}:1"))

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
