"""The rules for commits that are pushed: their subjects, their signatures, and no secrets."""

import os
from collections.abc import Sequence
from dataclasses import replace

from foreman.forges.escape import inert_commit
from foreman.git import history
from foreman.git.errors import GitFailed, PushRejected
from foreman.git.history import Commit
from foreman.git.workspace.leaks import find_leaks
from foreman.model.recipe.naming import conform, names_of
from foreman.model.recipe.recipe import Recipe
from foreman.steps.job import Job


def names_for(job: Job) -> dict[str, str]:
    return names_of(job.task, job.work.key, job.work.title)


def signing_key(job: Job) -> str | None:
    """Empty for the one in the host user's git configuration, and None if nothing is signed."""
    key = os.path.expanduser(job.host.settings.signing_key)
    return key if key or job.mirror.git.signs_commits else None


def sign_and_format(job: Job, recipe: Recipe, tip: str, pushed: Sequence[str] = ()) -> str:
    """`tip` as it is to be pushed. Commits that are under `pushed`, or were fetched, stay.

    Every new commit passes here, so this is also the last look for secrets.
    """
    sha = _rewritten(job, recipe, tip, pushed)
    commits = history.unpushed(job.mirror, [sha], pushed)
    if leaks := find_leaks(job.mirror, commits, job.secrets, recipe.allow_secrets):
        raise PushRejected(f"nothing was pushed, because it would publish {leaks[0].describe()}.")
    return sha


def _rewritten(job: Job, recipe: Recipe, tip: str, pushed: Sequence[str]) -> str:
    template, names = recipe.commit_subject, names_for(job)

    def edit(commit: Commit) -> Commit:
        message = conform(commit.message, template, names) if template else commit.message
        return replace(commit, message=inert_commit(message))

    if (key := signing_key(job)) is not None:
        try:
            return history.rewrite(job.mirror, tip, edit, pushed=pushed, signing_key=key)
        except GitFailed as error:
            said = f"host {job.host.name} could not sign the commits. {error}"
            if key:
                raise PushRejected(said) from None
            # A person's own `commit.gpgsign` may need a passphrase that nobody is there to type.
            job.record(lambda connection: job.event(connection, "signing", warning=said))
    return history.rewrite(job.mirror, tip, edit, pushed=pushed)
