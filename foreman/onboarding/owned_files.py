"""Files that init writes whole. A marker holds their hash, so that a person's edit shows."""

import re
from hashlib import sha256

from foreman.errors import BadInput

_MARKER = re.compile(r"^<!-- opsee:managed sha256:([0-9a-f]{64}) -->\n", re.MULTILINE)
_FRONT_MATTER = re.compile(r"---\n.*?\n---\n", re.DOTALL)


def managed(old: str | None, wanted: str) -> str:
    """The file's next text. Raises `BadInput` with the reason to keep it as it is."""
    if old is not None:
        marker = _MARKER.search(old)
        if marker is None:
            raise BadInput("opsee init did not write it")
        if marker[1] != _hash(old[: marker.start()] + old[marker.end() :]):
            raise BadInput("edited since opsee init wrote it")
    # A skill is recognised only if its front matter comes first.
    front = _FRONT_MATTER.match(wanted)
    at = front.end() if front else 0
    return f"{wanted[:at]}<!-- opsee:managed sha256:{_hash(wanted)} -->\n{wanted[at:]}"


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()
