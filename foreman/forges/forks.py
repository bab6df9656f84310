"""Clients for a repository whose pull requests come from a fork of it.

Each is the upstream's client, less the need for any right to write there.
"""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any

from foreman.forges import github_like, gitlab
from foreman.forges.errors import Refused
from foreman.forges.gitea import Gitea
from foreman.forges.github import GitHub
from foreman.forges.github_like import GitHubLike
from foreman.forges.gitlab import GitLab
from foreman.forges.http import Http
from foreman.model.forge import Check, Location, PullRequest, Remark


class FromFork(ABC):
    @abstractmethod
    def lineage(self) -> tuple[list[str], bool]:
        """What the fork was made from, and whether it is hidden from some who can see upstream."""


def why_not_a_fork(location: Location, forge: FromFork) -> str | None:
    """A remote can be named `upstream` in a private copy too, whose work must stay private."""
    parents, is_more_private = forge.lineage()
    if location.path.lower() not in map(str.lower, parents):
        problem = f"{location.server.name} does not know {location.fork} as a fork of"
    elif is_more_private:
        problem = f"a pull request would show the private {location.fork} to all who can see"
    else:
        return None
    return (
        f"{problem} {location.path}. To propose to {location.fork} itself, submit with "
        "`--upstream none`."
    )


class _GitHubLikeFork(GitHubLike, FromFork):
    _fork: GitHubLike

    @cached_property
    def _about_fork(self) -> Any:
        return self.http.get(self._fork._repo)

    def lineage(self) -> tuple[list[str], bool]:
        fork, upstream = self._about_fork, self.http.get(self._repo)
        parents = [fork[it]["full_name"] for it in ("parent", "source") if fork.get(it)]
        return parents, fork["private"] and not upstream["private"]

    def may_push(self) -> bool:
        return self._fork.may_push() and not self.http.get(self._repo).get("archived")

    def _from_the_fork(self, branch: str, /, **query: Any) -> PullRequest | None:
        for pull in self.http.pages(f"{self._repo}/pulls", state="open", **query):
            source = pull["head"].get("repo") or {}
            if (pull["head"]["ref"], source.get("id")) == (branch, self._about_fork["id"]):
                return github_like.pull_request(pull)
        return None


class GitHubFork(_GitHubLikeFork, GitHub):
    _fork: GitHub

    def __init__(self, http: Http, path: str, fork: str, app_login: str | None = None) -> None:
        super().__init__(http, path, app_login)
        self._fork, self._fork_path = GitHub(http, fork), fork

    def find(self, head: str) -> PullRequest | None:
        return self._from_the_fork(head, head=f"{self._fork._owner}:{head}")

    def _source(self, head: str) -> dict[str, object]:
        # An organisation's fork cannot let maintainers push, and may share its upstream's owner.
        named = {"head": f"{self._fork._owner}:{head}", "head_repo": self._fork_path}
        return {**named, "maintainer_can_modify": False}

    def may_write(self, number: int, remark: Remark) -> bool:
        if remark.author.lower() == self._owner.lower() or self._fork.may_write(number, remark):
            return True
        try:
            return super().may_write(number, remark)
        except Refused as refusal:
            if refusal.status != 403:  # only those who may push there may ask
                raise
            return False


class GiteaFork(_GitHubLikeFork, Gitea):
    _fork: Gitea

    def __init__(self, http: Http, path: str, fork: str) -> None:
        super().__init__(http, path)
        self._fork = Gitea(http, fork)

    def find(self, head: str) -> PullRequest | None:
        return self._from_the_fork(head, limit=50)

    def open(self, head: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        return super().open(f"{self._fork._owner}:{head}", base, title, body, draft=draft)

    def may_write(self, number: int, remark: Remark) -> bool:
        with suppress(Refused):  # only the fork's administrators may ask
            if self._fork._is_writer(remark.author):
                return True
        return super().may_write(number, remark)


class GitLabFork(GitLab, FromFork):
    _VISIBILITIES = ("private", "internal", "public")

    def __init__(self, http: Http, path: str, fork: str) -> None:
        super().__init__(http, path)
        self._fork = GitLab(http, fork)

    def lineage(self) -> tuple[list[str], bool]:
        fork, upstream = self.http.get(self._fork._project), self.http.get(self._project)
        parent = fork.get("forked_from_project")
        own, theirs = (self._VISIBILITIES.index(it["visibility"]) for it in (fork, upstream))
        return [parent["path_with_namespace"]] if parent else [], own < theirs

    def may_push(self) -> bool:
        return self._fork.may_push() and not self.http.get(self._project).get("archived")

    def propose_nothing(self) -> None:
        self._fork.propose_nothing()

    def find(self, head: str) -> PullRequest | None:
        fork_id = self.http.get(self._fork._project)["id"]
        listed = self.http.pages(self._requests, state="opened", source_branch=head)
        ours = (it for it in listed if it.get("source_project_id") == fork_id)
        return next(map(gitlab.pull_request, ours), None)

    def open(self, head: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        """It is asked of the fork, and from then on belongs to its target."""
        wanted = gitlab.proposal(head, base, title, body, draft=draft)
        wanted["target_project_id"] = self.http.get(self._project)["id"]
        return gitlab.pull_request(self.http.send("POST", self._fork._requests, wanted))

    def checks(self, ref: str, number: int | None = None) -> list[Check]:
        """A pipeline runs in the fork, unless a member of its upstream starts one there."""
        if not re.fullmatch("[0-9a-f]{40}", ref):
            return super().checks(ref)
        found = self._fork.checks(ref)
        try:
            return found + super().checks(ref, number)
        except Refused as refusal:
            if refusal.status != 404:  # until upstream has been given the commit
                raise
            return found

    def log(self, job: int) -> str:
        with suppress(Refused):
            return self._fork.log(job)
        return super().log(job)

    def may_write(self, number: int, remark: Remark) -> bool:
        return self._fork.may_write(number, remark) or super().may_write(number, remark)
