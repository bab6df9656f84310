"""Who listens on a TCP port, in the network that some process is in."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from itertools import islice, takewhile

from foreman.model.network import Address

_LISTENING = "0A"


def listening(pid: int | str, address: Address, port: int) -> Iterator[int]:
    """The inodes of the sockets that would take a connection made there."""
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/{pid}/net/{table}") as lines:
            rows = (line.split() for line in islice(lines, 1, None))
            # The kernel lists these first.
            for row in takewhile(lambda row: row[3] == _LISTENING, rows):
                packed, its_port = row[1].split(":")
                if int(its_port, 16) == port and _covers(_unpack(packed), address):
                    yield int(row[9])


def _unpack(packed: str) -> Address:
    words = struct.unpack(f">{len(packed) // 8}I", bytes.fromhex(packed))
    return ip_address(struct.pack(f"={len(words)}I", *words))


def _covers(bound: Address, address: Address) -> bool:
    if bound.is_unspecified:
        return bound.version == 6 or address.version == 4
    return address == (bound.ipv4_mapped or bound if isinstance(bound, IPv6Address) else bound)
