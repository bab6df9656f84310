"""Carrying commits from one host's mirror to another's."""

import tempfile
from collections.abc import Sequence

from foreman.git.mirror import Mirror


def pack(mirror: Mirror, tip: str, bases: Sequence[str], limit: int) -> bytes | None:
    """What `tip` has that `bases` lack, or None if that takes more than `limit` bytes.

    The header is written here, as gitformat-bundle(5) has it, because `git bundle` needs a ref,
    and one to a commit that is not to stay in the mirror would break its other users.
    """
    span = "".join(f"{sha}\n" for sha in (tip, *(f"^{base}" for base in bases)))
    listing = mirror.run("rev-list", "--boundary", "--stdin", stdin=span)
    needed = [line for line in listing.split() if line.startswith("-")]
    header = "\n".join(["# v2 git bundle", *needed, f"{tip} refs/checkpoint", "\n"]).encode()
    with mirror.stream("pack-objects", "--revs", "--thin", "--stdout", "-q", stdin=span) as output:
        bundle = header + output.read(limit)
        while output.read(1 << 20):
            pass
    return bundle if len(bundle) <= limit else None


def unpack(mirror: Mirror, bundle: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(bundle)
        file.flush()
        mirror.run("bundle", "unbundle", file.name)
