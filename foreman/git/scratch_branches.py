"""Branches that are pushed only to try a remote, and then deleted."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from foreman.errors import ForemanError
from foreman.git import history
from foreman.git.errors import BranchMoved, GitFailed
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.guard.lease import Lease
from foreman.guard.program import now

_SECONDS = 3600


class ScratchBranches:
    """Their names start with `name`. No branch that was there before is written or deleted."""

    def __init__(self, mirror: Mirror, name: str, signing_key: str) -> None:
        self.name = name
        self.url = mirror.url
        self._mirror = mirror
        self._signing_key = signing_key
        # Noted before each push, which may take effect and still fail.
        self._sent: dict[str, set[str]] = defaultdict(set)
        self._tips: dict[str, str] = {}

    @cached_property
    def _remote(self) -> RemoteRefs:
        return self._mirror.update(_lease(), self.name)

    def fetch(self) -> RemoteRefs:
        """The remote as it was before any push, with its default branch fetched."""
        return self._remote

    def commit(self, parent: str, path: str, content: str) -> str:
        mirror, git = self._mirror, self._mirror.git
        blob = mirror.run("hash-object", "-w", "--stdin", stdin=content)
        with mirror.index_of(parent) as env:
            git.local("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}", env=env)
            tree = git.local("write-tree", env=env)
        sha = mirror.run("commit-tree", "-p", parent, "-m", "test: try a push", tree)
        if self._signing_key or git.signs_commits:
            with suppress(GitFailed):  # if the remote wants a signature, it will say so
                key = self._signing_key
                return history.rewrite(mirror, sha, lambda it: it, pushed=[parent], signing_key=key)
        return sha

    def push(self, branch: str, sha: str) -> str:
        if branch in self._remote.branches:
            raise BranchMoved(branch, self._remote.branches[branch])
        self._sent[branch].add(sha)
        tip = self._tips.get(branch)
        listed = replace(self._remote, branches={branch: tip} if tip else {})
        self._mirror.publish(_lease(), branch, sha, self._sent[branch], lambda _: None, listed)
        self._tips[branch] = sha
        return sha

    def remove(self) -> dict[str, str]:
        """Those that may be left, each with why."""
        left = {}
        for branch, ours in self._sent.items():
            try:
                self._mirror.delete(_lease(), branch, ours)
            except ForemanError as error:
                left[branch] = str(error)
        return left


def _lease() -> Lease:
    return Lease(now() + _SECONDS)
