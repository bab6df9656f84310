"""A certificate authority that only sandboxes trust, to stand in for a private registry."""

import os
import ssl
from functools import cache

from foreman.certificates import Authority

_DAYS = 3650
_AUTHORITY = Authority.make("Opsee Foreman sandbox", _DAYS)


def certificate() -> bytes:
    return _AUTHORITY.public


@cache
def server_context(host: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # ssl reads only files, and this one is never on a disk.
    with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
        file.write(_AUTHORITY.issue([host], _DAYS))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context
