"""An invite: where the fleet is, how to recognise it, and a secret that lets one host join."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from foreman.errors import BadInput
from foreman.model.fleet.endpoint import Endpoint

# A client that asks for this name gets the fleet's own certificate, whatever other is configured.
FLEET_NAME = "fleet.opsee.invalid"
# And one that asks for this gets the certificate of the authority that signed that one.
AUTHORITY_NAME = "authority.opsee.invalid"
MOST_ADDRESSES = 5
# What the gateway says to a host that it does not know, and by which that host knows to stop.
REVOKED = "the fleet has revoked this host's credential, or never gave it"
CANNOT_START = f"This host cannot start: {REVOKED}. Give it --join with a new invite."

_WRITTEN = re.compile(r"opsee://([^/]{1,1400})/([0-9a-f]{64})/([0-9a-f]{32})", re.IGNORECASE)


@dataclass(frozen=True)
class Invite:
    # The control plane may not know which of its addresses the new machine can reach.
    addresses: Sequence[Endpoint]
    fingerprint: str
    secret: str = field(repr=False)

    @classmethod
    def parse(cls, written: str) -> "Invite":
        # A terminal or a mail program may have wrapped it.
        match = _WRITTEN.fullmatch("".join(written.split()).strip("\ufeff'\""))
        addresses = match[1].split(",") if match else []
        if not match or len(addresses) > MOST_ADDRESSES:
            # Not echoed: it may be most of a good one.
            raise BadInput(
                "That is not an invite, or not all of one. On the control plane, run: "
                "opsee foreman host invite NAME"
            )
        return cls(list(map(Endpoint.parse, addresses)), match[2].lower(), match[3].lower())

    @property
    def text(self) -> str:
        return f"opsee://{','.join(map(str, self.addresses))}/{self.fingerprint}/{self.secret}"


def read_fingerprint(written: str) -> str:
    """As `up` prints it, or as openssl does."""
    fingerprint = written.strip().lower().removeprefix("sha256").replace(":", "")
    if not re.fullmatch(r"[0-9a-f]{64}", fingerprint):
        raise BadInput(
            "A fingerprint is 64 hexadecimal digits. On the control plane, "
            "`opsee foreman up --detach` prints it."
        )
    return fingerprint
