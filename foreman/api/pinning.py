"""Recognising a fleet by its fingerprint, before any secret is sent to it."""

import socket
import ssl
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from foreman.api.login import Remote
from foreman.errors import NotAllowed, Unavailable
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.fleet.invite import AUTHORITY_NAME, FLEET_NAME

_SECONDS = 5


def find_fleet(addresses: Sequence[Endpoint], fingerprint: str) -> Remote:
    """At the first address that has it. Its authority is then the only one that is trusted."""
    with ThreadPoolExecutor(len(addresses)) as pool:
        shown = dict(zip(addresses, pool.map(_authority_at, addresses), strict=True))
    for address, found in shown.items():
        if isinstance(found, bytes) and sha256(found).hexdigest() == fingerprint:
            return Remote(str(address), "", ssl.DER_cert_to_PEM_cert(found), FLEET_NAME)
    if other := next((at for at, found in shown.items() if isinstance(found, bytes)), None):
        raise NotAllowed(
            f"The server at {other} does not have that fingerprint, so nothing was sent to it. "
            "It is another fleet, or something in between is reading the connection."
        )
    said = "; ".join(f"{at}: {found!s}" for at, found in shown.items())
    raise Unavailable(
        f"The fleet does not answer ({said}). Check that it is up with --api, and that this "
        "machine can reach that port."
    )


def _authority_at(address: Endpoint) -> bytes | str:
    """Its certificate, or else what went wrong."""
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    try:
        with (
            socket.create_connection((address.host, address.port), _SECONDS) as plain,
            unverified.wrap_socket(plain, server_hostname=AUTHORITY_NAME) as secure,
        ):
            return secure.getpeercert(binary_form=True) or b""
    except (OSError, UnicodeError) as error:
        return getattr(error, "strerror", None) or str(error)
