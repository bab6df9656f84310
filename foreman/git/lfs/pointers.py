"""Finding the large files of commits."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from foreman.git.lfs.store import POINTER_BYTES, Pointer

if TYPE_CHECKING:  # a mirror uploads them as it pushes
    from foreman.git.mirror import Mirror

FILTER = "lfs"


def in_tree(mirror: "Mirror", sha: str) -> dict[str, Pointer]:
    """By path. A file that only looks like a pointer has no `filter=lfs`, and is left out."""
    if not (mirror.names_filter(sha) and mirror.names_filter(sha, FILTER)):
        return {}
    with mirror.index_of(sha) as env:
        listing = mirror.git.local("ls-files", "-z", "--stage", env=env)
        rows = (it.partition("\t") for it in listing.split("\0"))
        blobs = {path: about.split()[1] for about, _, path in rows if about.startswith("100")}
        query = ("check-attr", "--cached", "-z", "--stdin", "filter")
        asked = "".join(f"{path}\0" for path in blobs)
        words = mirror.git.local(*query, env=env, stdin=asked).split("\0")
    paths = [path for path, name in zip(words[::3], words[2::3], strict=False) if name == FILTER]
    found = _among(mirror, (blobs[path] for path in paths))
    return {path: found[blobs[path]] for path in paths if blobs[path] in found}


def added(
    mirror: "Mirror", tips: Iterable[str], pushed: Iterable[str], *, fetched_too: bool = False
) -> dict[str, Pointer]:
    """By blob, those under `tips` and not under `pushed`, nor under any commit that was fetched."""
    span = "".join(f"{sha}\n" for sha in (*tips, *(f"^{sha}" for sha in pushed)))
    options = ("--objects", "--no-object-names", f"--filter=blob:limit={POINTER_BYTES}")
    known = () if fetched_too else ("--not", "--glob=refs/upstream/*")
    listing = mirror.run("rev-list", *options, "--ignore-missing", "--stdin", *known, stdin=span)
    return _among(mirror, listing.split())


def stored(
    mirror: "Mirror", tips: Iterable[str], pushed: Iterable[str] = (), *, fetched_too: bool = False
) -> dict[str, Pointer]:
    """Those of `added` whose content this host has."""
    found = {} if mirror.lfs.is_empty else added(mirror, tips, pushed, fetched_too=fetched_too)
    return {blob: pointer for blob, pointer in found.items() if mirror.lfs.has(pointer)}


def _among(mirror: "Mirror", objects: Iterable[str]) -> dict[str, Pointer]:
    if not (asked := "".join(f"{sha}\n" for sha in dict.fromkeys(objects))):
        return {}
    rows = map(str.split, mirror.run("cat-file", "--batch-check", stdin=asked).splitlines())
    small = [it[0] for it in rows if it[1] == "blob" and int(it[2]) < POINTER_BYTES]
    found = {}
    with mirror.stream("cat-file", "--batch", stdin="".join(f"{it}\n" for it in small)) as output:
        for sha in small:
            size = int(output.readline().split()[2])
            if pointer := Pointer.parse(output.read(size + 1)[:-1]):
                found[sha] = pointer
    return found
