"""Who listens on a TCP port, in the network that some process is in."""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from itertools import islice, takewhile
from pathlib import Path

import psutil

from foreman.model.fleet.network import Address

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


def is_listening(process: psutil.Process, address: Address, port: int) -> bool:
    with suppress(OSError, psutil.Error):
        if sys.platform != "linux":
            bound = (it.laddr for it in process.net_connections("tcp") if it.status == "LISTEN")
            return any(it.port == port and _covers(ip_address(it.ip), address) for it in bound)
        # psutil would look in the host's network.
        sockets = {f"socket:[{inode}]" for inode in listening(process.pid, address, port)}
        for fd in Path(f"/proc/{process.pid}/fd").iterdir() if sockets else ():
            with suppress(OSError):
                if os.readlink(fd) in sockets:
                    return True
    return False


def _unpack(packed: str) -> Address:
    words = struct.unpack(f">{len(packed) // 8}I", bytes.fromhex(packed))
    return ip_address(struct.pack(f"={len(words)}I", *words))


def _covers(bound: Address, address: Address) -> bool:
    if bound.is_unspecified:
        return bound.version == 6 or address.version == 4
    return address == (bound.ipv4_mapped or bound if isinstance(bound, IPv6Address) else bound)
