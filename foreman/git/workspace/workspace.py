"""A Workspace: a worktree of a private clone of the mirror.

    tree/       the worktree, where the agent and the recipe's commands run
    clone.git/  its repository, which belongs to the agent
    installed   there once the Workspace is ready, and as old as that
    supplied    the names of the files that the host put in `tree`
    stale       there while `tree` may not match its commit, so that it must be made again
    succeeded   the install command that last ran, after a `!` if it failed
    settled     the commits of `clone.git` that a Hand-off has accounted for
    gitconfig   what `git config --global` means inside the Workspace

After an agent has run, `clone.git` may hold any hook, filter or alias. So this module treats it as
a stranger's repository: it fetches from it, and reads and moves its refs. All else goes through
`AgentGit`.
"""

import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from foreman.git import history
from foreman.git.clones import write_shared_clone, write_worktree
from foreman.git.config import replace_file
from foreman.git.errors import GitFailed
from foreman.git.mirror import Mirror, RemoteRefs
from foreman.git.workspace import submodules
from foreman.git.workspace.ignoring import ignore_patterns
from foreman.guard.lease import Lease

_CALLED_TEXT = (":(attr:text)", ":(attr:!text eol=lf)", ":(attr:!text eol=crlf)")


class Workspace:
    def __init__(self, mirror: Mirror, path: Path) -> None:
        self.mirror = mirror
        self.path = path
        self.tree = path / "tree"
        self.clone = path / "clone.git"
        self.git_dir = self.clone / "worktrees" / "tree"
        self._supplied = path / "supplied"
        self._installed = path / "installed"
        self._succeeded = path / "succeeded"
        self._stale = path / "stale"
        self._settled = path / "settled"

    @property
    def git_dirs(self) -> tuple[Path, ...]:
        return self.clone, self.git_dir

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
        if (self.tree / ".git").is_file():
            replace_file(self.tree / ".git", b"gitdir: ../clone.git/worktrees/tree\n")
        self.path.rename(f"{self.path}.archived-{time.time_ns()}")

    def remove(self) -> None:
        remove_tree(self.path)

    def create(self, lease: Lease, remote: RemoteRefs, branch: str, sha: str) -> None:
        tags = self.mirror.fetch_tags(lease, remote)
        self.path.mkdir(parents=True)
        (self.path / "gitconfig").write_bytes(self.mirror.git.agent_config)
        write_shared_clone(self.clone, self.mirror, remote, {branch: sha}, tags)
        write_worktree(self.tree, self.git_dir, branch)
        self._before_the_agent("read-tree", "--reset", "-u", "--no-recurse-submodules", sha)
        self._spare_binary_files()
        submodules.check_out(self.mirror, lease, self.tree)

    def needs_install(self, command: str, *, even_if_it_failed: bool) -> bool:
        last = _content(self._succeeded).decode()
        return last != command and (even_if_it_failed or last != f"!{command}")

    def note_install(self, command: str, *, succeeded: bool) -> None:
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
        file = self.clone / "info" / "exclude"
        file.parent.mkdir(exist_ok=True)
        there = b"" if file.is_symlink() else _content(file)
        replace_file(file, b"\n".join([*there.splitlines(), os.fsencode(patterns)]))

    def head(self) -> str:
        """Brings the agent's commits into the mirror."""
        ref = f"refs/workspaces/{self.path.name}"
        (self.mirror.path / f"{ref}.lock").unlink(missing_ok=True)
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-prune")
        self.mirror.run("fetch", *options, "--", str(self.tree), f"+HEAD:{ref}")
        head = self.mirror.run("rev-parse", ref)
        return history.without_files(self.mirror, head, self.supplied)

    def rename_head(self, sha: str) -> None:
        """Moves the agent's branch to a commit that has the same files."""
        self.on_refs("update-ref", "HEAD", sha)

    def show_default_branch(self, remote: RemoteRefs) -> None:
        self.on_refs(
            "update-ref", f"refs/remotes/origin/{remote.default_branch}", remote.default_sha
        )

    def on_refs(self, *args: str, allow: tuple[int, ...] = (0,)) -> str:
        """For a git command that runs no program which the agent's configuration names."""
        theirs = {"GIT_DIR": str(self.git_dir), "GIT_COMMON_DIR": str(self.clone)}
        return self.mirror.git.local(*args, env=theirs, allow=allow)

    def unlock(self) -> None:
        """A lock was left by a process that was killed. The lease says that nobody else is here."""
        (self.git_dir / "index.lock").unlink(missing_ok=True)

    def is_behind_link(self, name: str) -> bool:
        return any((self.tree / parent).is_symlink() for parent in Path(name).parents)

    def _spare_binary_files(self) -> None:
        """Under `* text`, anyone's `git add` would change the line ends inside an image."""
        if not (self.tree / ".gitattributes").exists():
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
            (self.tree / name).unlink()
        self._before_the_agent("checkout-index", "--all", "--index", "--force")

    def _before_the_agent(self, *args: str) -> str:
        env = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.tree)}
        return self.mirror.git.local(*args, env=env, cwd=self.tree)


def remove_tree(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    # Some installers, such as Go's, leave directories that even their owner may not write.
    for directory, names, _ in os.walk(path):
        for inner in (Path(directory, name) for name in names):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
