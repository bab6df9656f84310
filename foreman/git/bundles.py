"""Carrying commits from one host's mirror to another's."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from foreman.git import history
from foreman.git.history import TreeEntry
from foreman.git.lfs import pointers
from foreman.git.lfs.store import Pointer
from foreman.git.mirror import Mirror

# A tree with the content of the large files that no server has yet, each named by its hash.
_LARGE_FILES = "refs/lfs"


def pack(mirror: Mirror, tip: str, bases: Sequence[str], limit: int) -> bytes | None:
    """What `tip` has that `bases` lack, or None if that takes more than `limit` bytes."""
    if not (large := set(pointers.stored(mirror, [tip], bases).values())):
        return _pack(mirror, {"refs/checkpoint": tip}, bases, limit)
    if sum(pointer.size for pointer in large) > limit:
        return None
    with tempfile.TemporaryDirectory(dir=mirror.lfs.path) as scratch:
        view = mirror.writing_to(Path(scratch, "objects"))
        refs = {"refs/checkpoint": tip, _LARGE_FILES: _tree_of(view, large)}
        return _pack(view, refs, bases, limit)


def unpack(mirror: Mirror, bundle: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(bundle)
        file.flush()
        listing = mirror.run("bundle", "unbundle", file.name)
    refs = {name: sha for sha, name in map(str.split, listing.splitlines())}
    if tree := refs.get(_LARGE_FILES):
        for it in history.differences(mirror, history.EMPTY_TREE, tree):
            with mirror.stream("cat-file", "blob", it.new.sha, stdin="") as content:
                mirror.lfs.add(it.path, content)


def _pack(mirror: Mirror, refs: dict[str, str], bases: Sequence[str], limit: int) -> bytes | None:
    """The header is written here, as gitformat-bundle(5) has it, because `git bundle` needs a ref,
    and one to a commit that is not to stay in the mirror would break its other users."""
    span = "".join(f"{sha}\n" for sha in (*refs.values(), *(f"^{base}" for base in bases)))
    listing = mirror.run("rev-list", "--boundary", "--stdin", stdin=span)
    needed = [line for line in listing.split() if line.startswith("-")]
    named = (f"{sha} {name}" for name, sha in refs.items())
    header = "\n".join(["# v2 git bundle", *needed, *named, "\n"]).encode()
    with mirror.stream("pack-objects", "--revs", "--thin", "--stdout", "-q", stdin=span) as output:
        bundle = header + output.read(limit)
        while output.read(1 << 20):
            pass
    return bundle if len(bundle) <= limit else None


def _tree_of(mirror: Mirror, large: Collection[Pointer]) -> str:
    files = "".join(f"{mirror.lfs.file(pointer.oid)}\n" for pointer in large)
    blobs = mirror.run("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=files).split()
    entries = {it.oid: TreeEntry("100644", blob) for it, blob in zip(large, blobs, strict=True)}
    return history.edit_tree(mirror, history.EMPTY_TREE, entries)
