"""Taking the content of large files from an agent's repository into the host's store."""

from collections.abc import Iterable
from contextlib import suppress
from stat import S_ISREG

from foreman.git.lfs import pointers
from foreman.git.lfs.store import object_name
from foreman.git.mirror import Mirror
from foreman.untrusted import UntrustedDirectory


def take_in(clone: UntrustedDirectory, mirror: Mirror, tips: Iterable[str]) -> None:
    """For the commits under `tips` that were never fetched or pushed. `mirror` has those."""
    for pointer in pointers.added(mirror, tips, ()).values() if has_any(clone) else ():
        name = f"lfs/{object_name(pointer.oid)}"
        found = clone.stat(name)
        is_there = found and S_ISREG(found.st_mode) and found.st_size == pointer.size
        if is_there and not mirror.lfs.has(pointer):
            with suppress(FileNotFoundError, NotADirectoryError), clone.open(name) as content:
                mirror.lfs.add(pointer.oid, content)


def has_any(clone: UntrustedDirectory) -> bool:
    return bool(clone.entries("lfs/objects"))
