"""Reading files from the mirror within bounds, and writing commits that mix two versions."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from foreman.evidence.changes import Content, Edit
from foreman.git import history
from foreman.git.history import ABSENT, Commit, Difference, TreeEntry
from foreman.git.mirror import Mirror

FILE_BYTES = 1 << 20
TOTAL_BYTES = 16 << 20

# Fixed, so that the same mix is the same commit.
_STAMPS = {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in {"NAME": "Foreman", "EMAIL": "foreman@invalid", "DATE": "@0 +0000"}.items()
}


def texts(mirror: Mirror, names: Iterable[str]) -> dict[str, str]:
    """By any name that git has for a blob. Those that are missing or too large are left out."""
    if not (asked := [name for name in dict.fromkeys(names) if name.isprintable()]):
        return {}
    query = ("cat-file", "--batch-check=%(objecttype) %(objectsize)")
    answers = mirror.run(*query, stdin="\n".join([*asked, ""])).split("\n")
    sizes, room = {}, TOTAL_BYTES
    for name, answer in zip(asked, answers, strict=True):
        kind, _, size = answer.partition(" ")
        if kind == "blob" and size.isdigit() and int(size) <= min(FILE_BYTES, room):
            sizes[name] = int(size)
            room -= int(size)
    found = {}
    if sizes:
        with mirror.stream("cat-file", "--batch", stdin="\n".join([*sizes, ""])) as output:
            for name, length in sizes.items():
                output.readline()
                found[name] = os.fsdecode(output.read(length + 1)[:-1])
    return found


def files(mirror: Mirror, commit: str, paths: Iterable[str]) -> dict[str, str]:
    found = texts(mirror, (f"{commit}:{path}" for path in paths))
    return {name.partition(":")[2]: text for name, text in found.items()}


def edits(mirror: Mirror, differences: Sequence[Difference]) -> list[Edit]:
    """A link or a submodule reads as an empty file."""
    entries = (entry for it in differences for entry in (it.old, it.new))
    found = texts(mirror, (entry.sha for entry in entries if _is_file(entry)))

    def edit(it: Difference) -> Edit:
        if any(_is_file(entry) and entry.sha not in found for entry in (it.old, it.new)):
            return Edit(it.path, it.old, it.new, readable=False)
        return Edit(it.path, it.old, it.new, found.get(it.old.sha, ""), found.get(it.new.sha, ""))

    return [*map(edit, differences)]


def matching(mirror: Mirror, old: str, new: str, globs: Sequence[str]) -> set[str]:
    """The changed paths that the globs name, or that are in a directory which they name."""
    patterns = []
    for glob in globs:
        sign = "!" if glob.startswith("!") else ""
        pattern = glob.removeprefix("!").removeprefix("./").strip("/")
        if pattern and ".." not in pattern.split("/"):
            patterns += [
                f"{sign}{pattern}",
                *([] if glob[-1] == "*" else [f"{sign}{pattern}/**"]),
            ]
    if not patterns:
        return set()
    query = ("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new, "--")
    return set(mirror.run(*query, *history.pathspecs(patterns)).split("\0"))


def new_go_modules(mirror: Mirror, old: str, changed: Iterable[Difference]) -> list[str]:
    """A `go.mod` in a directory that was there already takes its tests out of `go test ./...`."""
    added = (it.path for it in changed if it.old == ABSENT and it.path.endswith("/go.mod"))
    return [it for it in added if mirror.run("ls-tree", old, "--", it.removesuffix("/go.mod"))]


def commit_with(mirror: Mirror, parent: str, contents: Mapping[str, Content]) -> str:
    if not contents:
        return parent
    entries = {path: it for path, it in contents.items() if isinstance(it, TreeEntry)}
    if written := {path: it for path, it in contents.items() if not isinstance(it, TreeEntry)}:
        with tempfile.TemporaryDirectory() as scratch:
            names = [f"{scratch}/{number}" for number in range(len(written))]
            for name, it in zip(names, written.values(), strict=True):
                Path(name).write_bytes(os.fsencode(it.text))
            store = ("hash-object", "-w", "--no-filters", "--stdin-paths")
            blobs = mirror.run(*store, stdin="\n".join([*names, ""])).split()
        for (path, it), blob in zip(written.items(), blobs, strict=True):
            entries[path] = TreeEntry(it.mode, blob)
    tree = history.edit_tree(mirror, parent, entries)
    return history.write(mirror, Commit(tree, (parent,), "Examine a change\n", _STAMPS))


def _is_file(entry: TreeEntry) -> bool:
    return entry != ABSENT and entry.mode.startswith("100")
