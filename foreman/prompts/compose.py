"""Each prompt, from its facts and from the repository.

A role's text, which a repository may replace, says how to work. The template around it has the
inputs and the rules for finishing, which a repository cannot change.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from foreman.git import diffs
from foreman.git.mirror import Mirror
from foreman.model import roles
from foreman.model.dispatch import Assignment, Attempt, Branch, Step
from foreman.prompts.facts import ReviewerFacts, WorkerFacts
from foreman.rendering import render
from foreman.text import storable
from foreman.tracker.context import Context, newest_part

_MOST_PATCH_BYTES = 100_000


@dataclass(frozen=True)
class Start:
    """What a Worker finds when its turn begins. `Progress` says what each is."""

    branch: Branch
    attempt: Attempt
    kept: bool
    resumed: bool
    restored: bool = False
    moved_default: str | None = None
    conflicts: Sequence[str] = ()


def accepted_learnings(mirror: Mirror, default_sha: str, path: str) -> str:
    """From the default branch: there, a person has accepted them."""
    accepted = mirror.file(default_sha, path) or b""
    return newest_part(accepted.decode("utf-8-sig", "replace").strip())


def for_worker(
    mirror: Mirror, default_sha: str, work: Assignment, facts: WorkerFacts, start: Start
) -> str:
    path = start.attempt.recipe.learnings_file
    learnings = "" if start.resumed else accepted_learnings(mirror, default_sha, path)
    step = None if work.brief.refusal else work.step
    begins = step == Step.IMPLEMENT and not work.brief.continued
    return render(
        "turn",
        **vars(facts),
        work=work,
        task=work.identifier,
        role=mirror.prompts(default_sha).text_for,
        start=start,
        resumed=start.resumed,
        accepted_learnings=learnings,
        escalation=work.escalation if begins else None,
        repair=work.brief if step == Step.REPAIR else None,
        revise=work.brief if step == Step.REVISE else None,
        refusal=work.brief.refusal,
    )


def for_reply(mirror: Mirror, default_sha: str, work: Assignment, tip: str) -> str:
    assert work.branch, "it has a pull request"
    base = work.branch.base_sha if mirror.has(work.branch.base_sha) else default_sha
    role, start = mirror.prompts(default_sha).text_for(roles.REPLY), mirror.fork_point(base, tip)
    return render("question", task=work.identifier, work=work, role=role, start=start)


def for_triage(mirror: Mirror, default_sha: str, work: Assignment, known: Context) -> str:
    role = mirror.prompts(default_sha).text_for(roles.TRIAGE)
    return render(
        "triage", task=work.identifier, work=work, role=role, context=known, accepted_learnings=None
    )


def for_verifier(mirror: Mirror, default_sha: str, work: Assignment, url: str) -> str:
    role = mirror.prompts(default_sha).text_for(roles.VERIFIER)
    return render("verifier", role=role, url=url, journey=work.journey or work.contract.acceptance)


def for_reviewer(mirror: Mirror, default_sha: str, work: Assignment, facts: ReviewerFacts) -> str:
    found, earlier = facts.evidence, facts.earlier
    patch, whole = diffs.patch(mirror, found.start, found.sha, _MOST_PATCH_BYTES)
    is_here = earlier and mirror.has(earlier.sha) and mirror.contains(found.sha, earlier.sha)
    return render(
        "reviewer",
        **vars(facts),
        task=work.identifier,
        work=work,
        role=mirror.prompts(default_sha).text_for(roles.REVIEWER),
        patch=storable(patch),
        whole=whole,
        earlier_is_here=is_here,
    )
