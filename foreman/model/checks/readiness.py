"""The one meaning of ready. Every view, summary, status and exit code asks here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from foreman.model.checks.ci import Ci, CiState
from foreman.model.checks.finding import Finding, Severity, with_severity
from foreman.model.remedies import INSTRUCTIONS
from foreman.text import clip, one_line


class Standing(StrEnum):
    READY = "ready"
    PENDING = "pending"  # an answer is on its way, with no help from a person
    BEHIND = "behind"  # it is as ready as another Task, which is not
    HELD = "held"  # a person must look


@dataclass(frozen=True)
class TrialResult:
    """How a Task's commit did with the rest of its Initiative."""

    base_sha: str | None
    # Its place in the order that was tried.
    position: int
    problem: str | None = None
    remedy: str | None = None


@dataclass(frozen=True)
class InReview:
    """What is known of the latest commit of a Task that is in review."""

    task: str
    # False if a person has pushed it, and no check has followed.
    checked: bool
    findings: Sequence[Finding]
    ci: Ci
    trial: TrialResult | None
    # What the pull request of a partial feature run lacks.
    left_out: str | None = None
    feature_run: str | None = None


@dataclass(frozen=True)
class Readiness:
    standing: Standing
    reason: str | None = None
    remedy: str | None = None
    # Nothing but a trial, or CI that has yet to finish, is between it and ready.
    may_be_tried: bool = False

    @property
    def ready(self) -> bool:
        return self.standing == Standing.READY


def judge(facts: InReview, blockers: Mapping[str, Readiness | None]) -> Readiness:
    """`blockers` are its unmerged ones, by name. None is one that is not in review."""
    if held := _held_by_its_own_checks(facts):
        return held
    triable = all(it and it.may_be_tried for it in blockers.values())
    if triable and facts.trial and facts.trial.problem:
        return Readiness(Standing.HELD, facts.trial.problem, facts.trial.remedy, True)
    if facts.ci.state == CiState.PENDING:
        return Readiness(Standing.PENDING, "waits for CI.", may_be_tried=triable)
    if triable and facts.trial is None:
        reason = "waits to be tested with the rest of its Initiative."
        return Readiness(Standing.PENDING, reason, may_be_tried=True)
    if unready := [name for name, it in blockers.items() if not (it and it.ready)]:
        reason = f"waits for {', '.join(unready)} to be ready."
        return Readiness(Standing.BEHIND, reason, may_be_tried=triable)
    return Readiness(Standing.READY, may_be_tried=True)


def judge_fix(owner: str, its: Readiness | None) -> Readiness:
    """A Defect's fix is on the branch of the Task that it is for."""
    if its and its.ready:
        return Readiness(Standing.READY)
    return Readiness(Standing.BEHIND, f"is on the branch of {owner}, which is not ready.")


def judge_merged(blockers: Mapping[str, Readiness | None]) -> Readiness:
    """One that a person has merged into the branch below it is checked as a part of that."""
    triable = bool(blockers) and all(it and it.may_be_tried for it in blockers.values())
    ready = triable and all(it and it.ready for it in blockers.values())
    return Readiness(Standing.READY if ready else Standing.BEHIND, may_be_tried=triable)


def _held_by_its_own_checks(facts: InReview) -> Readiness | None:
    if facts.left_out:
        rest = f"opsee factory continue {facts.feature_run}"
        remedy = f"Merge it as it is, or build the rest with: {rest}"
        return Readiness(Standing.HELD, f"it is partial: {facts.left_out}", remedy)
    recheck = f"To check it again: opsee foreman recheck {facts.task}"
    if not facts.checked:
        return Readiness(Standing.HELD, "its latest commit has not been checked.", recheck)
    if blocking := with_severity(facts.findings, Severity.BLOCKING):
        reason = f"it has a blocking finding: {clip(one_line(str(blocking[0])), 500)}"
        return Readiness(Standing.HELD, reason, recheck)
    if facts.ci.state == CiState.FAILED:
        remedy = f"Push a fix, run CI again, or: opsee foreman steer {facts.task} {INSTRUCTIONS}"
        return Readiness(Standing.HELD, f"its CI {clip(one_line(str(facts.ci)), 500)}.", remedy)
    return None
