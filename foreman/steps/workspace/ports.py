"""TCP ports that stay free for whoever reserved them, and who is listening on one."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address

import psutil

from foreman.errors import ForemanError
from foreman.sandbox.network.listeners import is_listening
from foreman.sandbox.network.shared import Network

# Below the ports that a system hands out unasked, so that none is taken before it is used.
_PORTS = range(20_000, 32_000)


@contextmanager
def reserved_port() -> Iterator[int]:
    """Its UDP twin is held meanwhile: a lock that every host on the machine sees, and that a
    crash lets go."""
    for port in random.sample(_PORTS, 200):
        with socket.socket(type=socket.SOCK_DGRAM) as lock:
            try:
                lock.bind(("127.0.0.1", port))
                with socket.socket() as probe:
                    probe.bind(("", port))
            except OSError:
                continue
            yield port
            return
    raise ForemanError(f"no port from {_PORTS.start} to {_PORTS.stop} is free.")


def local_addresses(host: str) -> set[str]:
    """Those that a browser may reach `host` at. Empty unless it names this machine."""
    if host == "localhost" or host.endswith(".localhost"):
        return {"127.0.0.1", "::1"}
    with suppress(ValueError):
        if ip_address(host).is_loopback:
            return {host}
    return {"127.0.0.1"} if host == "0.0.0.0" else set()


def answers(network: Network, address: str, port: int) -> bool:
    with suppress(OSError), network.connect(address, port, 1):
        return True
    return False


def listens(ancestor: int, address: str, port: int) -> bool:
    """Whether a descendant of the process `ancestor` takes the connections made there."""
    family = []
    with suppress(psutil.Error):
        family = psutil.Process(ancestor).children(recursive=True)
    return any(is_listening(process, ip_address(address), port) for process in family)
