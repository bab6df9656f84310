"""The control plane's own certificate authority, which hosts and logins know by its fingerprint."""

import fcntl
import os
import socket
from ipaddress import ip_address

import psutil

from foreman.certificates import Authority
from foreman.errors import ForemanError
from foreman.home import Home
from foreman.model.fleet.endpoint import Endpoint, is_loopback
from foreman.model.fleet.invite import MOST_ADDRESSES

# Hosts pin it, so it is never renewed. What it signs is.
_DAYS = 50 * 365


def authority_of(home: Home) -> Authority:
    """Made when first asked for."""
    path = home.authority_file
    try:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # the fleet's processes all start at once
            if not (pair := file.read()):
                file.write(pair := Authority.make("Opsee Foreman", _DAYS).pair)
        return Authority.load(pair)
    except OSError as error:
        raise ForemanError(f"Cannot keep a certificate in {path}: {error.strerror}.") from None
    except (ValueError, TypeError):
        raise ForemanError(
            f"{path} is damaged. Put back a copy, or delete it and invite each host again."
        ) from None


def addresses_of(endpoint: Endpoint) -> list[Endpoint]:
    """Where another machine may find this port. The name comes first, as it outlasts an address."""
    if endpoint.host not in ("0.0.0.0", "::"):
        return [endpoint]
    families = (socket.AF_INET, socket.AF_INET6) if endpoint.host == "::" else (socket.AF_INET,)
    interfaces = psutil.net_if_addrs().values()
    found = [
        it.address for family in families for on in interfaces for it in on if it.family == family
    ]
    outward = [it for it in found if not (is_loopback(it) or ip_address(it).is_link_local)]
    name = socket.gethostname().lower()
    named = [name] if Endpoint.is_host(name) and not is_loopback(name) else []
    hosts = dict.fromkeys([*named, *(outward or ["127.0.0.1"])])
    return [Endpoint(host, endpoint.port) for host in hosts][:MOST_ADDRESSES]
