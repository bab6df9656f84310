"""A Task's Workspace: a worktree of a private clone of the mirror.

    tree/       the worktree, where the agent, the install and the Gates run
    clone.git/  its repository, which belongs to the agent
    index       the Foreman's own index of `tree`
    installed   what the install left in `tree`, as ignore patterns
    succeeded   the install command, if it succeeded
    gitconfig   what `git config --global` means inside the Workspace

After an agent has run, `clone.git` may hold any hook, filter or alias. So the Foreman reads
`tree` through the mirror and its own index, and treats `clone.git` as it would a stranger's
repository: it fetches from it, and moves refs in it.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from foreman.git import submodules
from foreman.git.config import config_file, replace_file
from foreman.git.ignoring import ignore_patterns
from foreman.git.mirror import Mirror, Remote
from foreman.guard.lease import Lease


class Workspace:
    def __init__(self, mirror: Mirror, path: Path) -> None:
        self.mirror = mirror
        self.path = path
        self.tree = path / "tree"
        self._clone = path / "clone.git"
        self._worktree_dir = self._clone / "worktrees" / "tree"
        self._index = path / "index"
        self._installed = path / "installed"
        self._succeeded = path / "succeeded"

    @property
    def git_dirs(self) -> tuple[Path, ...]:
        return self._clone, self._worktree_dir

    @property
    def env(self) -> dict[str, str]:
        return {"GIT_CONFIG_GLOBAL": str(self.path / "gitconfig"), "PWD": str(self.tree)}

    @property
    def is_ready(self) -> bool:
        return self._installed.exists() and self.tree.is_dir()

    def archive(self) -> None:
        """Sets aside whatever is here. It may be the only copy of some work."""
        if (self.tree / ".git").is_file():
            replace_file(self.tree / ".git", b"gitdir: ../clone.git/worktrees/tree\n")
        if self.path.exists():
            self.path.rename(f"{self.path}.archived-{time.time_ns()}")

    def create(self, lease: Lease, remote: Remote, branch: str, sha: str) -> None:
        git = self.mirror.git
        self.path.mkdir(parents=True)
        (self.path / "gitconfig").write_bytes(git.operator_config)
        source, clone = str(self.mirror.path), {"GIT_DIR": str(self._clone)}
        with self.mirror.lock:
            options = ("--quiet", "--bare", "--shared", "--template=")
            git.local("clone", *options, "--", source, str(self._clone))
        origin = [
            ("remote.origin.url", self.mirror.url),
            ("remote.origin.pushurl", "the-foreman-pushes://"),
            ("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"),
        ]
        core = [("core.repositoryformatversion", "0"), ("core.bare", "true")]
        (self._clone / "config").write_bytes(config_file([*core, *origin]))
        git.local(
            "update-ref", f"refs/heads/{remote.default_branch}", remote.default_sha, env=clone
        )
        self.show_default_branch(remote)
        git.local("worktree", "add", "--quiet", "-b", branch, str(self.tree), sha, env=clone)
        self._index.write_bytes((self._worktree_dir / "index").read_bytes())
        submodules.check_out(self.mirror, lease, self.tree)

    def show_default_branch(self, remote: Remote) -> None:
        ref = f"refs/remotes/origin/{remote.default_branch}"
        self._move_ref(ref, remote.default_sha, self._clone)

    def install(self, command: str | None, run: Callable[[str], bool]) -> None:
        """Runs `command` unless it has already succeeded here. What it makes is nobody's work:
        its new files are ignored from then on, and its changes are undone."""
        patterns = self._installed.read_bytes() if self._installed.exists() else b""
        if command and not (
            self._succeeded.exists() and self._succeeded.read_bytes() == command.encode()
        ):
            listing = ("--others", "--exclude-standard")
            there, edited = set(self._files(*listing)), set(self._files("--modified"))
            succeeded = run(command)
            made = [name for name in self._files(*listing) if name not in there]
            whole = [d for d in self._files(*listing, "--directory") if d.endswith("/")]
            patterns += os.fsencode(ignore_patterns(made, whole, there))
            self._restore([name for name in self._files("--modified") if name not in edited])
            (self._clone / "info").mkdir(exist_ok=True)
            replace_file(self._clone / "info" / "exclude", patterns)
            replace_file(self._succeeded, command.encode() if succeeded else b"")
        replace_file(self._installed, patterns)

    def collect(self, message: str) -> str:
        """Brings the agent's commits into the mirror, and commits what it left. Returns the tip."""
        ref = f"refs/workspaces/{self.path.name}"
        (self.mirror.path / f"{ref}.lock").unlink(missing_ok=True)
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-prune")
        self.mirror.run("fetch", *options, "--", str(self.tree), f"+HEAD:{ref}")
        head, committed = self.mirror.run("rev-parse", ref, f"{ref}^{{tree}}").split()
        self._track(head)
        changed, new = self._files("--modified"), self._untracked()
        if nested := [name for name in new if name.endswith("/")]:
            raise submodules.own_repository(nested[0])
        # Not `git add`, which would run git inside each submodule under that one's config.
        if gone := {name for name in changed if self._is_behind_link(name)}:
            self._run("update-index", "--force-remove", "-z", "--stdin", names=gone)
        left = [name for name in (*changed, *new) if name not in gone]
        self._run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", names=left)
        tree = self._run("write-tree")
        if tree == committed:
            return head
        tip = self.mirror.run("commit-tree", "--no-gpg-sign", "-p", head, tree, stdin=message)
        self.mirror.run("update-ref", ref, tip)
        self._move_ref("HEAD", tip, self._worktree_dir)
        replace_file(self._worktree_dir / "index", self._index.read_bytes())
        return tip

    def tidy(self, sha: str) -> None:
        """Puts `tree` back to a collected commit, so that no Gate's litter is taken for work."""
        self._track(sha)
        self.undo_edits()
        for name in self._untracked():
            if name.endswith("/"):
                shutil.rmtree(self.tree / name)
            else:
                (self.tree / name).unlink()

    def undo_edits(self) -> None:
        self._restore(self._files("--modified"))

    def _move_ref(self, ref: str, sha: str, git_dir: Path) -> None:
        agents = {"GIT_DIR": str(git_dir), "GIT_COMMON_DIR": str(self._clone)}
        self.mirror.git.local("update-ref", ref, sha, env=agents)

    def _is_behind_link(self, name: str) -> bool:
        return any((self.tree / parent).is_symlink() for parent in Path(name).parents)

    def _track(self, sha: str) -> None:
        # Left by a host that died. The lease says that nobody else is here now.
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        self._run("read-tree", "-i", "-m", "--no-recurse-submodules", sha)

    def _restore(self, names: list[str]) -> None:
        if names:
            self._run("checkout-index", "--force", "--index", "-z", "--stdin", names=names)

    def _untracked(self) -> list[str]:
        return self._files("--others", "--exclude-standard", f"--exclude-from={self._installed}")

    def _files(self, *which: str) -> list[str]:
        return self._run("ls-files", "-z", *which).split("\0")[:-1]

    def _run(self, *args: str, names: Iterable[str] = ()) -> str:
        ours = {"GIT_WORK_TREE": str(self.tree), "GIT_INDEX_FILE": str(self._index)}
        stdin = "".join(f"{name}\0" for name in names)
        return self.mirror.git.local(*args, env=self.mirror.env | ours, cwd=self.tree, stdin=stdin)
