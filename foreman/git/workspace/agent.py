"""git in a Workspace, run as its agent would run it.

The agent's hooks, filters and excludes apply, so any of its programs may run. Each command
therefore gets the agent's environment and sandbox, and nothing of the Foreman's.
"""

import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_IFLNK
from typing import TypeVar

from foreman.git.errors import GitFailed
from foreman.git.remote_refs import RemoteRefs
from foreman.git.runner import LOCAL_SECONDS, run_collected
from foreman.git.workspace.ignoring import ignore_patterns
from foreman.git.workspace.workspace import Workspace
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Command

Result = TypeVar("Result")

SHA = re.compile(r"[0-9a-f]{40}")
# Neither changes a result, and each would start a program that outlives git or reads its input.
_SETTINGS = ("-c", "gc.auto=0", "-c", "core.fsmonitor=false")
_STATUS = (
    *("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"),
    *("--untracked-files=all", "--ignore-submodules=dirty"),
)


class AgentGitFailed(GitFailed):
    """With the output of git and of any hook, which its agent may be able to act on."""


@dataclass(frozen=True)
class StatusLine:
    """A line of `git status --porcelain`. An ignored directory or a repository ends in a slash."""

    path: str
    staged: str
    unstaged: str

    @property
    def is_untracked(self) -> bool:
        return self.staged == "?"

    @property
    def is_ignored(self) -> bool:
        return self.staged == "!"

    @property
    def is_new(self) -> bool:
        return self.is_untracked or self.staged + self.unstaged in ("A ", "AM", " A")

    @property
    def is_unmerged(self) -> bool:
        both = self.staged + self.unstaged
        return "U" in both or both in ("AA", "DD")


class AgentGit:
    def __init__(self, workspace: Workspace, confine: Callable[[Sequence[str]], Command]) -> None:
        self.workspace = workspace
        self._confine = confine

    def run(
        self,
        *args: str,
        stdin: str = "",
        allow: Sequence[int] = (0,),
        lease: Lease | None = None,
        index: Path | None = None,
    ) -> str:
        """With no `lease`, it is not cut short when the Dispatch is: a Checkpoint comes after."""
        command = self._confine([self.workspace.mirror.git.program, *_SETTINGS, *args])
        env = {**command.env, **({"GIT_INDEX_FILE": str(index)} if index else {})}
        command = replace(command, env=env, stdin=os.fsencode(stdin))
        lease = lease or Lease(now() + 2 * LOCAL_SECONDS)
        code, stdout, stderr = run_collected(command, lease, LOCAL_SECONDS)
        if code not in allow:
            self.workspace.check_wiring()  # which is the better reason
        if code is None:
            raise AgentGitFailed(f"git did not finish in {LOCAL_SECONDS:g}s.")
        if code not in allow:
            raise AgentGitFailed(f"git exited {code} in the Workspace: {stderr}")
        return "\n".join(stdout)

    def sha(self, *args: str, stdin: str = "", index: Path | None = None) -> str:
        """For the host's git to use. The agent's programs can write to the output too."""
        if not SHA.fullmatch(sha := self.run(*args, stdin=stdin, index=index)):
            raise AgentGitFailed("git named no object in the Workspace.")
        return sha

    def set_ref(self, name: str, sha: str) -> None:
        """The Foreman's own bookkeeping, which no hook is asked about."""
        self.run("-c", f"core.hooksPath={os.devnull}", "update-ref", name, sha)

    def show_default_branch(self, remote: RemoteRefs) -> None:
        self.set_ref(f"refs/remotes/origin/{remote.default_branch}", remote.default_sha)

    def status(self, *, ignored: bool = False, worktree: str = ".") -> list[StatusLine]:
        options = ["--ignored=matching"] if ignored else []
        lines = self.run("-C", worktree, *_STATUS, *options).split("\0")
        return [StatusLine(line[3:], line[0], line[1]) for line in lines if line]

    def stage(self, names: Collection[str]) -> None:
        """As they are now. `git add` would take minutes to match a long list."""
        behind_links = {name for name in names if self._is_behind_link(name)}
        self.forget(behind_links)
        others = [name for name in names if name not in behind_links]
        self._with_names(others, "update-index", "--add", "--remove", "--replace")

    def forget(self, names: Collection[str]) -> None:
        """Takes them out of the index, and leaves the files."""
        self._with_names(names, "update-index", "--force-remove")

    def reset(self, sha: str, *, hard: bool = False) -> None:
        self.workspace.unlock()
        self.run("reset", "--quiet", "--no-recurse-submodules", *(["--hard"] * hard), sha, "--")

    def undo_edits(self, changes: Collection[StatusLine]) -> None:
        edited = [it.path for it in changes if it.unstaged in "MDT" and not it.is_unmerged]
        self._with_names(edited, "checkout-index", "--force", "--index")

    def aside(self, run: Callable[[], Result]) -> Result:
        """What `run` makes is nobody's work: its new files are ignored, and its edits undone."""
        before = self.status()
        result = run()
        there = {it.path for it in before if it.unstaged != " "}
        changes = [it for it in self.status() if it.path not in there]
        self.undo_edits(changes)
        if made := [it.path for it in changes if it.is_untracked]:
            listing = self.run("ls-files", "-z", "--others", "--exclude-standard", "--directory")
            whole = [name for name in listing.split("\0") if name.endswith("/")]
            self.workspace.ignore(ignore_patterns(made, whole, there))
        return result

    def _is_behind_link(self, name: str) -> bool:
        return any(self.workspace.files.kind(str(it)) == S_IFLNK for it in Path(name).parents)

    def _with_names(self, names: Collection[str], *args: str) -> None:
        if names:
            self.workspace.unlock()
            self.run(*args, "-z", "--stdin", stdin="".join(f"{name}\0" for name in names))
