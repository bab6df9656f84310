"""A host's kept installs. Each is a directory that no agent can see:

facts.json   a `KeptInstall`, as old as its last use
files/       what the install wrote, by its paths in the Workspace
"""

import json
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from foreman.guard.children import spawn
from foreman.guard.lease import Lease
from foreman.installs.inputs import Inputs
from foreman.installs.relocation import PACKAGE_CACHES, rewrite
from foreman.untrusted import UntrustedDirectory, remove_tree, scratch_directory

_FACTS = "facts.json"


@dataclass(frozen=True)
class KeptInstall:
    name: str
    repository: str
    # A digest of the command, and of all outside the repository that it could depend on.
    key: str
    sha: str
    in_ci: bool
    made_at: float
    size_bytes: int
    inputs: Inputs
    # The Workspace that it ran in, what it wrote, and which of that names the Workspace.
    workspace: str
    paths: Sequence[str]
    to_rewrite: Sequence[str]
    # Why it cannot be copied. Only its package caches are then kept.
    obstacle: str | None


class InstallCache:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._under_way: dict[str, threading.Event] = {}
        self._kept: dict[str, KeptInstall] = {}
        for directory in path.glob("*"):
            try:
                self._kept[directory.name] = _read(directory / _FACTS)
            except (OSError, ValueError, TypeError, KeyError):  # half made, or another release's
                remove_tree(directory)

    def all(self) -> list[KeptInstall]:
        """The newest first."""
        with self._lock:
            return sorted(self._kept.values(), key=lambda it: -it.made_at)

    def idle_seconds(self, kept: KeptInstall) -> float:
        with suppress(FileNotFoundError):
            return time.time() - (self.path / kept.name / _FACTS).stat().st_mtime
        return float("inf")

    @contextmanager
    def making(self, key: str) -> Iterator[bool]:
        """True for the one Dispatch that the others should `wait_for`."""
        mine = threading.Event()
        with self._lock:
            is_first = self._under_way.setdefault(key, mine) is mine
        try:
            yield is_first
        finally:
            if is_first:
                del self._under_way[key]
                mine.set()

    def wait_for(self, key: str, lease: Lease) -> None:
        if under_way := self._under_way.get(key):
            while not under_way.wait(0.2):
                lease.check()

    def keep(self, kept: KeptInstall, workspace: Path, most_bytes: float) -> None:
        """Raises `OSError`. The installs that were used longest ago make room."""
        others = sorted(self.all(), key=self.idle_seconds)
        while others and kept.size_bytes + sum(it.size_bytes for it in others) > most_bytes:
            self.remove(others.pop())
        directory = self.path / kept.name
        try:
            (directory / "files").mkdir(parents=True)
            _copy(workspace, kept.paths, directory / "files")
            (directory / _FACTS).write_text(json.dumps(asdict(kept), default=sorted))
        except OSError:
            remove_tree(directory)
            raise
        with self._lock:
            self._kept[kept.name] = kept

    def copy_to(self, kept: KeptInstall, workspace: Path) -> None:
        """Raises `OSError`, with the Workspace unchanged if the copy failed."""
        with self._copied(kept, kept.paths, workspace) as copy:
            rewrite(copy, kept.to_rewrite, kept.workspace, workspace.name)

    def copy_package_caches(self, kept: KeptInstall, workspace: Path) -> None:
        with self._copied(kept, package_caches_in(self.path / kept.name / "files"), workspace):
            pass

    def remove(self, kept: KeptInstall) -> None:
        with self._lock:
            self._kept.pop(kept.name, None)
        # First renamed, so that a copy which is under way is known to have failed.
        with suppress(FileNotFoundError):
            remove_tree((self.path / kept.name).rename(self.path / f"removed-{uuid4().hex}"))

    @contextmanager
    def _copied(self, kept: KeptInstall, paths: Sequence[str], workspace: Path) -> Iterator[Path]:
        """Beside the Workspace's files, and then moved in: its commit may have links anywhere."""
        with scratch_directory("install-", workspace) as copy:
            _copy(self.path / kept.name / "files", paths, copy)
            (self.path / kept.name / _FACTS).touch()
            yield copy
            for part, _, name in (path.partition("/") for path in paths):
                UntrustedDirectory(workspace / part).move_in(UntrustedDirectory(copy / part), name)


def package_caches_in(root: Path) -> list[str]:
    return [it for it in PACKAGE_CACHES if UntrustedDirectory(root).entries(it)]


def _copy(root: Path, paths: Sequence[str], target: Path) -> None:
    """With reflinks where the file system has them. No file is shared with the original."""
    if not paths:
        return
    argv = ["cp", "-a", "--reflink=auto", "--parents", "-t", str(target), "--", *paths]
    with spawn(argv, cwd=root, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        complaint = process.communicate()[1].decode(errors="replace")
    if process.returncode:
        raise OSError(complaint.strip().partition("\n")[0])


def _read(file: Path) -> KeptInstall:
    facts = json.loads(file.read_bytes())
    inputs: Any = {k: set(v) if isinstance(v, list) else v for k, v in facts["inputs"].items()}
    kept = KeptInstall(**facts | {"inputs": Inputs(**inputs)})
    if kept.name != file.parent.name:
        raise ValueError("it was being removed")
    return kept
