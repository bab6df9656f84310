"""A Task's Workspace: a worktree of a private clone of the mirror.

    tree/       the worktree, where the agent, the install and the Gates run
    clone.git/  its repository, which belongs to the agent
    index       the Foreman's own index of `tree`
    installed   what the install left in `tree`, as ignore patterns
    gitconfig   what `git config --global` means inside the Workspace

After an agent has run, `clone.git` may hold any hook, filter or alias. So the Foreman reads
`tree` through the mirror and its own index, and treats `clone.git` as it would a stranger's
repository: it fetches from it, and moves one ref.
"""

import os
import re
import time
from pathlib import Path

from foreman.git.config import config_file, replace_file
from foreman.git.errors import GitFailed, RemoteFailed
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
        refs = "".join(
            f"update refs/{kind}/{remote.default_branch} {remote.default_sha}\n"
            for kind in ("heads", "remotes/origin")
        )
        git.local("update-ref", "--stdin", env=clone, stdin=refs)
        git.local("worktree", "add", "--quiet", "-b", branch, str(self.tree), sha, env=clone)
        self._index.write_bytes((self._worktree_dir / "index").read_bytes())
        if (self.tree / ".gitmodules").exists():
            self._check_out_submodules(lease)

    def _check_out_submodules(self, lease: Lease) -> None:
        # Only a repository that is on this machine may name others that are.
        on_this_machine = self.mirror.url.startswith(("/", "file:"))
        env = {} if on_this_machine else {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git"}
        args = ("submodule", "--quiet", "update", "--init", "--recursive", "--checkout")
        try:
            self.mirror.git.remote(lease, *args, env=env, cwd=self.tree)
        except RemoteFailed as error:
            raise GitFailed(f"the submodules could not be checked out. {error}") from None

    def mark_installed(self) -> None:
        """What the install made is nobody's work: it is ignored, and what it changed is undone."""
        made = self._files("--others", "--exclude-standard", "--directory", "--no-empty-directory")
        patterns = "".join("/" + re.sub(r"([\\*?\[ ])", r"\\\1", name) + "\n" for name in made)
        self._undo_changes()
        (self._clone / "info").mkdir(exist_ok=True)
        replace_file(self._clone / "info" / "exclude", os.fsencode(patterns))
        replace_file(self._installed, os.fsencode(patterns))

    def collect(self, message: str) -> str:
        """Brings the agent's commits into the mirror, and commits what it left. Returns the tip."""
        ref = f"refs/workspaces/{self.path.name}"
        (self.mirror.path / f"{ref}.lock").unlink(missing_ok=True)
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-prune")
        self.mirror.run("fetch", *options, "--", str(self.tree), f"+HEAD:{ref}")
        head, committed = self.mirror.run("rev-parse", ref, f"{ref}^{{tree}}").split()
        self._track(head)
        left = [*self._files("--modified"), *self._untracked()]
        if nested := [name for name in left if name.endswith("/")]:
            raise GitFailed(
                f"{nested[0]} is a git repository of its own, so it cannot be committed."
            )
        # Not `git add`, which would run git inside each submodule under that one's config.
        self._run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", names=left)
        tree = self._run("write-tree")
        if tree == committed:
            return head
        tip = self.mirror.run("commit-tree", "--no-gpg-sign", "-p", head, tree, stdin=message)
        self.mirror.run("update-ref", ref, tip)
        agents = {"GIT_DIR": str(self._worktree_dir), "GIT_COMMON_DIR": str(self._clone)}
        self.mirror.git.local("update-ref", "HEAD", tip, env=agents)
        replace_file(self._worktree_dir / "index", self._index.read_bytes())
        return tip

    def tidy(self, sha: str) -> None:
        """Puts `tree` back to a collected commit, so that no Gate's litter is taken for work."""
        self._track(sha)
        self._undo_changes()
        for name in self._untracked():
            if not name.endswith("/"):
                (self.tree / name).unlink(missing_ok=True)

    def _track(self, sha: str) -> None:
        # Left by a host that died. The lease says that nobody else is here now.
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        self._run("read-tree", "-i", "-m", "--no-recurse-submodules", sha)

    def _undo_changes(self) -> None:
        if changed := self._files("--modified"):
            self._run("checkout-index", "--force", "--index", "-z", "--stdin", names=changed)

    def _untracked(self) -> list[str]:
        return self._files("--others", "--exclude-standard", f"--exclude-from={self._installed}")

    def _files(self, *which: str) -> list[str]:
        return self._run("ls-files", "-z", *which).split("\0")[:-1]

    def _run(self, *args: str, names: list[str] | None = None) -> str:
        ours = {"GIT_WORK_TREE": str(self.tree), "GIT_INDEX_FILE": str(self._index)}
        stdin = "".join(f"{name}\0" for name in names or ())
        return self.mirror.git.local(*args, env=self.mirror.env | ours, cwd=self.tree, stdin=stdin)
