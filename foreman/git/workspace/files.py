"""Copying files between a worktree and commits, with none of the agent's programs run."""

import filecmp
import os
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from foreman.git import history
from foreman.git.history import ABSENT, TreeEntry
from foreman.git.mirror import Mirror
from foreman.git.workspace.workspace import Workspace


def tree_with(
    mirror: Mirror,
    workspace: Workspace,
    head: str,
    names: Iterable[str],
    edit: Callable[[str, bytes], bytes] = lambda _, content: content,
) -> str:
    """The tree of `head`, with these files byte for byte as they are now.

    Each is copied first, because git gives up on them all if one changes while it is read.
    """
    entries: dict[str, TreeEntry] = {}
    modes: dict[str, str] = {}
    with tempfile.TemporaryDirectory(dir=workspace.path) as scratch:
        for name in names:
            try:
                mode, content = _read(workspace, name)
            except (FileNotFoundError, NotADirectoryError):
                entries[name] = ABSENT
            except OSError:
                continue  # such as one that its agent has made unreadable
            else:
                Path(scratch, str(len(modes))).write_bytes(edit(name, content))
                modes[name] = mode
        copies = "".join(f"{number}\n" for number in range(len(modes)))
        hashing = ("hash-object", "-w", "--no-filters", "--stdin-paths")
        blobs = mirror.git.local(*hashing, env=mirror.env, cwd=Path(scratch), stdin=copies)
    entries |= {
        name: TreeEntry(modes[name], sha) for name, sha in zip(modes, blobs.split(), strict=True)
    }
    return history.edit_tree(mirror, head, entries)


def write_files(workspace: Workspace, tree: str, entries: dict[str, TreeEntry]) -> None:
    """Makes these files as they are in `tree`, and leaves the index alone."""
    for name, entry in entries.items():
        if entry == ABSENT and not workspace.is_behind_link(name):
            with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                (workspace.tree / name).unlink()
    present = [name for name, entry in entries.items() if entry != ABSENT]
    _check_out(workspace.mirror, tree, present, workspace.tree)


def untouched(workspace: Workspace, head: str, names: Collection[str]) -> set[str]:
    """Those that are exactly as a checkout of `head` makes them, whatever `git status` says."""
    with (
        workspace.mirror.borrowing(workspace.clone) as both,
        tempfile.TemporaryDirectory(dir=workspace.path) as scratch,
    ):
        _check_out(both, head, names, Path(scratch))
        return {name for name in names if _same(workspace.tree / name, Path(scratch, name))}


def _read(workspace: Workspace, name: str) -> tuple[str, bytes]:
    file = workspace.tree / name
    found = file.lstat()
    if workspace.is_behind_link(name):
        raise FileNotFoundError(name)
    if stat.S_ISLNK(found.st_mode):
        return "120000", os.fsencode(os.readlink(file))
    if stat.S_ISDIR(found.st_mode) and (file / ".git").exists():
        raise IsADirectoryError(name)
    if not stat.S_ISREG(found.st_mode):
        raise FileNotFoundError(name)
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        return "100755" if found.st_mode & stat.S_IXUSR else "100644", opened.read(found.st_size)


def _check_out(mirror: Mirror, tree: str, names: Collection[str], directory: Path) -> None:
    if names:
        with mirror.index_of(tree) as env:
            mirror.git.local(
                *("checkout-index", "--force", "-z", "--stdin"),
                env=env | {"GIT_WORK_TREE": str(directory)},
                cwd=directory,
                stdin="".join(f"{name}\0" for name in names),
            )


def _same(ours: Path, theirs: Path) -> bool:
    modes = [path.lstat().st_mode for path in (ours, theirs)]
    alike = all(map(stat.S_ISREG, modes)) and not (modes[0] ^ modes[1]) & stat.S_IXUSR
    return alike and filecmp.cmp(ours, theirs, shallow=False)
