"""A role's turn: a fresh agent in a throwaway checkout of one commit, asked for one answer.

A Task's Reviewer is the same role as a feature run's.
"""

from dataclasses import replace

from pydantic import BaseModel

from foreman.git.errors import GitFailed
from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace import snapshots
from foreman.model.recipe.recipe import Recipe
from foreman.model.turn import TurnResult
from foreman.steps.agent import ask, request_for
from foreman.steps.job import Job
from foreman.steps.workspace.checkout import clean_checkout
from foreman.steps.workspace.default_branch import heed_default_branch
from foreman.steps.workspace.setup import make_ready

CHANGED_THE_CHECKOUT = "the reviewer changed the worktree, so it did not judge the commit."


class RoleCheckout:
    def __init__(self, job: Job, remote: RemoteRefs, sha: str, recipe: Recipe) -> None:
        self._job, self._sha = job, sha
        heed_default_branch(job, remote)
        self.workspace = clean_checkout(job, remote, sha, "read")
        make_ready(job, self.workspace, recipe)

    def ask(self, turn: str, prompt: str, answer: type[BaseModel]) -> TurnResult:
        request = request_for(self._job, prompt, self.workspace)
        about = {**request.about, "FOREMAN_TURN": turn}
        return ask(self._job, replace(request, about=about, answer=answer), lambda *_: None)

    def was_changed(self) -> bool:
        git = self._job.git_in(self.workspace)
        try:
            moved = self.workspace.head() != self._sha
            return moved or snapshots.of_files(git, self._sha) is not None
        except GitFailed:
            return True
