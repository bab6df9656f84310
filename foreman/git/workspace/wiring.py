"""Noticing that a Workspace's git no longer leads where the host made it lead.

This only finds the reason to give. The host is safe without it, since it follows none of these.
"""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from stat import S_IFDIR, S_IFREG

from foreman.git.workspace.replica import REF_FILES, WORKTREE
from foreman.untrusted import UntrustedDirectory, is_same

_ALTERNATES = "objects/info/alternates"
_REQUIRED = ("objects", "refs", f"{WORKTREE}/HEAD")
_FILES = (*REF_FILES, f"{WORKTREE}/index", _ALTERNATES)
_LONGEST_POINTER = 64 * 1024


def rewired_parts(
    tree: UntrustedDirectory, clone: UntrustedDirectory, mirror_objects: Path
) -> Iterator[Path]:
    git_dir = clone.path / WORKTREE
    # A person may have deleted the files, and left the commits.
    if os.path.lexists(tree.path):
        pointers = [line.removeprefix("gitdir: ") for line in _lines(tree, ".git")]
        if not (pointers and all(is_same(tree.path / it, git_dir) for it in pointers)):
            yield tree.path / ".git"
    yield from (clone.path / name for name in _not_plain(clone))
    pointers = _lines(clone, f"{WORKTREE}/commondir")
    if not (pointers and all(is_same(git_dir / it, clone.path) for it in pointers)):
        yield git_dir / "commondir"
    lenders = (clone.path / "objects" / line for line in _lines(clone, _ALTERNATES))
    if not all(is_same(lender, mirror_objects) for lender in lenders):
        yield clone.path / _ALTERNATES


def _not_plain(clone: UntrustedDirectory) -> Iterator[str]:
    directories = {str(it) for name in _FILES for it in PurePosixPath(name).parents}
    kinds = dict.fromkeys(sorted({*directories, "refs", "info"}), S_IFDIR)
    for name, expected in (kinds | dict.fromkeys(_FILES, S_IFREG)).items():
        if (kind := clone.kind(name)) != expected and (kind or name in _REQUIRED):
            yield name
    for directory in ("refs", "objects"):
        yield from (name for name, is_regular in clone.walk(directory) if not is_regular)


def _lines(directory: UntrustedDirectory, name: str) -> list[str]:
    text = os.fsdecode(directory.read(name, _LONGEST_POINTER) or b"")
    return [line for line in text.split("\n") if line]
