"""Copying files between a worktree and commits, with none of the agent's programs run."""

import os
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from foreman.git import history
from foreman.git.history import ABSENT, TreeEntry
from foreman.git.lfs import transfer
from foreman.git.mirror import Mirror
from foreman.git.workspace.workspace import Workspace
from foreman.untrusted import UntrustedDirectory, remove_tree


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
                mode, content = _read(workspace.files, name)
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
        if entry == ABSENT:
            workspace.files.unlink(name)
    present = [name for name, entry in entries.items() if entry != ABSENT]
    with _checked_out(workspace, workspace.mirror, tree, present) as fresh:
        for name in present:
            # A submodule's own files stay.
            if not fresh.kind(name) == workspace.files.kind(name) == stat.S_IFDIR:
                workspace.files.move_in(fresh, name)


def untouched(workspace: Workspace, head: str, names: Collection[str]) -> set[str]:
    """Those that are exactly as a checkout of `head` makes them, whatever `git status` says."""
    with workspace.with_mirror() as both, _checked_out(workspace, both, head, names) as fresh:
        return {name for name in names if _same(workspace.files, fresh, name)}


def _read(files: UntrustedDirectory, name: str) -> tuple[str, bytes]:
    try:
        with files.open(name) as file:
            found = os.fstat(file.fileno())
            return "100755" if found.st_mode & stat.S_IXUSR else "100644", file.read(found.st_size)
    except OSError as error:
        kind = files.kind(name)
        if kind == stat.S_IFLNK:
            return "120000", os.fsencode(files.read_link(name))
        if kind == stat.S_IFREG or isinstance(error, PermissionError) or files.stat(f"{name}/.git"):
            raise
        raise FileNotFoundError(name) from None


@contextmanager
def _checked_out(
    workspace: Workspace, mirror: Mirror, tree: str, names: Collection[str]
) -> Iterator[UntrustedDirectory]:
    """Out of the agent's reach, where git can meet no link but those of `tree`."""
    scratch = Path(tempfile.mkdtemp(dir=workspace.path))
    try:
        if names:
            with mirror.index_of(tree) as env:
                mirror.git.local(
                    *("checkout-index", "--force", "-z", "--stdin"),
                    env=env | transfer.offline(mirror) | {"GIT_WORK_TREE": str(scratch)},
                    cwd=scratch,
                    stdin="".join(f"{name}\0" for name in names),
                )
        yield UntrustedDirectory(scratch)
    finally:
        remove_tree(scratch)


def _same(ours: UntrustedDirectory, theirs: UntrustedDirectory, name: str) -> bool:
    with suppress(OSError), ours.open(name) as one, theirs.open(name) as other:
        first, second = os.fstat(one.fileno()), os.fstat(other.fileno())
        if first.st_size != second.st_size or (first.st_mode ^ second.st_mode) & stat.S_IXUSR:
            return False
        return all(
            chunk == other.read(len(chunk)) for chunk in iter(lambda: one.read(1 << 16), b"")
        )
    return False
