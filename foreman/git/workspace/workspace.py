"""A Workspace: a worktree of a private clone of the mirror.

    tree/       the worktree, where the agent and the recipe's commands run
    clone.git/  its repository, which belongs to the agent
    installed   there once the Workspace is ready, and as old as that
    supplied    the names of the files that the host put in `tree`
    stale       there while `tree` may not match its commit, so that it must be made again
    succeeded   the install command that last ran, after a `!` if it failed
    settled     the commits of `clone.git` that a Hand-off has accounted for
    gitconfig   what `git config --global` means inside the Workspace

An agent may leave anything in `tree` and `clone.git`: a hook, a filter, a link to any file of the
host's. So the host reaches their files only through `UntrustedDirectory`, and its own git reads
only a replica of the repository. All else goes through `AgentGit`.
"""

import os
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from stat import S_IFREG

from foreman.git import history
from foreman.git.clones import write_shared_clone, write_worktree
from foreman.git.config import PinnedFile, replace_file
from foreman.git.errors import GitFailed, Rewired
from foreman.git.lfs import transfer
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace import large_files, submodules
from foreman.git.workspace.ignoring import ignore_patterns
from foreman.git.workspace.replica import WORKTREE, copy_refs, link_objects
from foreman.git.workspace.wiring import rewired_parts
from foreman.guard.lease import Lease
from foreman.untrusted import UntrustedDirectory, remove_tree

_CALLED_TEXT = (":(attr:text)", ":(attr:!text eol=lf)", ":(attr:!text eol=crlf)")


@dataclass(frozen=True)
class Fresh:
    """What a Workspace was just made from."""

    sha: str
    default_sha: str


class Workspace:
    def __init__(self, mirror: Mirror, path: Path) -> None:
        self.mirror = mirror
        self.path = path
        self.tree = path / "tree"
        self.clone = path / "clone.git"
        self.git_dir = self.clone / WORKTREE
        self.files = UntrustedDirectory(self.tree)
        self.git_files = UntrustedDirectory(self.clone)
        self._supplied = path / "supplied"
        self._installed = path / "installed"
        self._succeeded = path / "succeeded"
        self._stale = path / "stale"
        self._settled = path / "settled"
        # Until an install has run, which is before any other program does.
        self.fresh: Fresh | None = None

    @property
    def env(self) -> dict[str, str]:
        return {"GIT_CONFIG_GLOBAL": str(self.path / "gitconfig"), "PWD": str(self.tree)}

    @property
    def is_ready(self) -> bool:
        return self.ready_since is not None and self.tree.is_dir() and not self._stale.exists()

    @property
    def ready_since(self) -> int | None:
        """In nanoseconds. None if no agent has been let in."""
        return self._installed.stat().st_mtime_ns if self._installed.exists() else None

    @property
    def supplied(self) -> list[str]:
        return [name for name in os.fsdecode(_content(self._supplied)).split("\0") if name]

    @property
    def settled(self) -> list[str]:
        return _content(self._settled).decode().split()

    def mark_ready(self) -> None:
        if not self._installed.exists():
            self._installed.touch()

    def mark_stale(self, stale: bool) -> None:
        if stale:
            self._stale.touch()
        else:
            self._stale.unlink()

    def mark_settled(self, commits: Collection[str]) -> None:
        replace_file(self._settled, " ".join({*self.settled, *commits}).encode())

    def archive(self) -> None:
        """Sets aside whatever is here. It may be the only copy of some work."""
        if self.ready_since is None:
            self.remove()
            return
        if self.files.kind(".git") == S_IFREG:
            self.files.write(".git", BytesIO(b"gitdir: ../clone.git/worktrees/tree\n"))
        self.path.rename(f"{self.path}.archived-{time.time_ns()}")

    def remove(self) -> None:
        remove_tree(self.path)

    def create(self, lease: Lease, remote: RemoteRefs, branch: str, sha: str) -> None:
        tags = self.mirror.fetch_tags(lease, remote)
        transfer.download(self.mirror, lease, sha)
        self.path.mkdir(parents=True)
        self.configure()
        write_shared_clone(self.clone, self.mirror, remote, {branch: sha}, tags)
        write_worktree(self.tree, self.git_dir, branch)
        self._before_the_agent("read-tree", "--reset", "-u", "--no-recurse-submodules", sha)
        self._spare_binary_files()
        submodules.check_out(
            self.mirror, lease, self.tree, self.path / "gitconfig", sha, remote.default_sha
        )
        self.fresh = Fresh(sha, remote.default_sha)

    def configure(self) -> None:
        """Also for one that is kept: an earlier release gave it the operator's credentials."""
        PinnedFile(self.path / "gitconfig", self.mirror.git.agent_config).restore()

    def needs_install(self, command: str, *, even_if_it_failed: bool) -> bool:
        last = _content(self._succeeded).decode()
        return last != command and (even_if_it_failed or last != f"!{command}")

    def note_install(self, command: str, *, succeeded: bool) -> None:
        self.fresh = None
        replace_file(self._succeeded, (command if succeeded else f"!{command}").encode())

    def outdate_install(self) -> None:
        self._succeeded.unlink(missing_ok=True)

    def keep_out(self, names: Collection[str]) -> None:
        """Files that the host supplies. No commit that leaves the Workspace will hold one."""
        if not (new := [name for name in names if name not in self.supplied]):
            return
        head = self.head()
        if tracked := self.mirror.run("ls-tree", "--name-only", head, "--", *new):
            name = tracked.split("\n")[0]
            raise GitFailed(f"the host supplies {name}, but the repository tracks that file.")
        replace_file(self._supplied, os.fsencode("\0".join([*self.supplied, *new])))
        self.ignore(ignore_patterns(new, (), ()))

    def ignore(self, patterns: str) -> None:
        """Beside any that the agent or the recipe has excluded."""
        there = self.git_files.read("info/exclude") or b""
        content = b"\n".join([*there.splitlines(), os.fsencode(patterns)])
        try:
            self.git_files.write("info/exclude", BytesIO(content))
        except NotADirectoryError:
            raise Rewired(self.clone / "info") from None

    def check_wiring(self) -> None:
        """Raises `Rewired`."""
        for part in rewired_parts(self.files, self.git_files, self.mirror.objects):
            raise Rewired(part)

    def head(self) -> str:
        """Brings the agent's commits into the mirror. A fetch hashes each object afresh."""
        ref = f"refs/workspaces/{self.path.name}"
        (self.mirror.path / f"{ref}.lock").unlink(missing_ok=True)
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-prune")
        with self.replica() as replica:
            self.mirror.run("fetch", *options, "--", str(replica), f"+HEAD:{ref}")
        head = self.mirror.run("rev-parse", ref)
        large_files.take_in(self.git_files, self.mirror, [head])
        return history.without_files(self.mirror, head, self.supplied)

    @contextmanager
    def replica(self) -> Iterator[Path]:
        """A bare repository with the agent's refs and objects as they are now."""
        self.check_wiring()
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            copy_refs(self.git_files, Path(scratch))
            self.lend_objects(self.mirror.writing_to(Path(scratch, "objects")))
            yield Path(scratch)

    @contextmanager
    def with_mirror(self) -> Iterator[Mirror]:
        """A view of the mirror that has the agent's objects too. What is written goes with it."""
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            both = self.mirror.writing_to(Path(scratch, "objects"))
            self.lend_objects(both)
            yield both

    def lend_objects(self, both: Mirror) -> None:
        """Gives a view the objects that the agent's git has written since it was made."""
        assert both.objects.is_relative_to(self.path), "only a fetch may add to the mirror itself"
        link_objects(self.git_files, both.objects)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A directory that the agent's git can write, and so one that is as untrusted."""
        path = Path(tempfile.mkdtemp(dir=self.clone))
        try:
            yield path
        finally:
            remove_tree(path)

    def unlock(self) -> None:
        """A lock was left by a process that was killed. The lease says that nobody else is here."""
        self.git_files.unlink(f"{WORKTREE}/index.lock")

    def _spare_binary_files(self) -> None:
        """Under `* text`, anyone's `git add` would change the line ends inside an image."""
        if not self.files.stat(".gitattributes"):
            return
        listing = self._before_the_agent("ls-files", "-z", "--eol", "--", *_CALLED_TEXT)
        binary = [it.partition("\t")[2] for it in listing.split("\0") if it.startswith("i/-text")]
        if not binary:
            return
        # A pattern cannot hold white space, but it can match it.
        patterns = ("".join("?" if c.isspace() or c in "*?[\\" else c for c in n) for n in binary)
        lines = "".join(f"/{pattern} -text\n" for pattern in patterns)
        (self.clone / "info" / "attributes").write_bytes(os.fsencode(lines))
        for name in binary:
            self.files.unlink(name)
        self._before_the_agent("checkout-index", "--all", "--index", "--force")

    def _before_the_agent(self, *args: str) -> str:
        env = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.tree)}
        return self.mirror.git.local(*args, env=env | transfer.offline(self.mirror), cwd=self.tree)


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
