"""The one account of a Task: what it waits for, and what would move it. Every view asks here."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from foreman.model.checks.readiness import Standing
from foreman.model.dispatch import DispatchState
from foreman.model.duration import in_words
from foreman.model.remedies import split_remedy
from foreman.model.scheduling.wait_reasons import Wait, WaitsFor
from foreman.model.task import BlockedOn, TaskState
from foreman.model.task_view import OpenDispatch, TaskView
from foreman.text import rfc3339


class Section(StrEnum):
    """Where a Task is listed, which is by what a person does about it."""

    HELD = "held"  # it was pushed, and then failed a check
    BLOCKED = "blocked"
    STALLED = "stalled"  # by a halt of its Run, a red base, or a fault of the fleet
    READY = "ready"
    NOT_READY = "not_ready"  # it waits for a check, or for another Task
    UNSTARTED = "unstarted"  # nobody has asked for it to run
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    DROPPED = "dropped"


NEEDING_A_PERSON = (Section.HELD, Section.BLOCKED, Section.STALLED)

_LEADS = {
    Section.HELD: "is held",
    Section.BLOCKED: "is blocked",
    Section.NOT_READY: "is not ready yet",
    Section.DROPPED: "was dropped",
}
_WATCH = "To watch it: opsee foreman logs"
# In a stack, one that is in review holds nothing back, so any other says more.
_MOST_TELLING_FIRST = ("dropped", "blocked", "todo", "running", "in_review")


@dataclass(frozen=True)
class Situation:
    section: Section
    reason: str
    # Ours alone, with no word of an agent's. None if it moves by itself.
    remedy: str | None = None
    questions: Sequence[str] = ()
    # What comes between the Task's id and the reason, if the reason does not follow it as it is.
    lead: str | None = None

    @property
    def needs_person(self) -> bool:
        return self.section in NEEDING_A_PERSON

    def sentence(self, task: str) -> str:
        said = f"{task} {self.lead}: {self.reason}" if self.lead else f"{task} {self.reason}"
        return said if said.endswith((".", "?", "!")) or ": opsee " in said else f"{said}."


def situation_of(task: TaskView) -> Situation:
    if task.dispatch and task.dispatch.state == DispatchState.RUNNING:
        return _at_work(task, task.dispatch)
    if task.wait:
        return _waiting(task.wait, "is not ready yet" if task.standing else "is waiting")
    if task.dispatch:
        return _about_to_start(task, task.dispatch)
    if task.state == TaskState.DONE:
        return Situation(Section.DONE, "is done")
    if task.state == TaskState.DROPPED:
        return _led(Section.DROPPED, task.reason or "it was given up")
    if task.attached_by:
        release = f"To hand it back: opsee foreman release {task.identifier}"
        return Situation(Section.BLOCKED, f"is attached by {task.attached_by}.", release)
    if task.feature_run:
        return _of_a_slice(task)
    if task.state == TaskState.BLOCKED:
        return _blocked(task)
    return _in_review(task) if task.state == TaskState.IN_REVIEW else _not_queued(task)


def _at_work(task: TaskView, it: OpenDispatch) -> Situation:
    if it.lapsed:
        lost = f"was on host {it.host}, which no longer answers, and has yet to be rescued."
        return (
            _waiting(task.wait, "is not running") if task.wait else Situation(Section.WAITING, lost)
        )
    account = f" as {it.account}" if it.account else ""
    remedy = "To hand it back: opsee foreman release" if it.is_terminal else _WATCH
    return Situation(
        Section.RUNNING,
        f"is {it.doing} on host {it.host}{account}, {in_words(it.seconds or 0)} after it started",
        f"{remedy} {task.identifier}",
    )


def _waiting(wait: Wait, lead: str) -> Situation:
    section = Section.STALLED if wait.needs_person else Section.WAITING
    reason, remedy = (wait.reason, wait.remedy) if wait.remedy else split_remedy(wait.reason)
    return Situation(
        Section.BLOCKED if wait.kind == WaitsFor.PERSON else section,
        reason,
        remedy,
        lead=None if reason.startswith("waits") else lead,
    )


def _about_to_start(task: TaskView, it: OpenDispatch) -> Situation:
    if it.state == DispatchState.SCHEDULED and it.expires_at:
        cause = f", after this: {task.reason}" if task.reason else ""
        return Situation(Section.WAITING, f"is queued again at {rfc3339(it.expires_at)}{cause}")
    return Situation(Section.WAITING, "is about to start: a host is claiming it")


def _of_a_slice(task: TaskView) -> Situation:
    see = f"See: opsee factory status {task.feature_run}"
    reason = (task.reason or task.state.replace("_", " ")).removesuffix(f" {see}")
    section = Section.BLOCKED if task.state == TaskState.BLOCKED else Section.WAITING
    return Situation(section, reason, see, lead="is a slice of a feature run")


def _blocked(task: TaskView) -> Situation:
    reason = (task.reason or "").removesuffix(task.remedy or "").rstrip()
    if task.blocked_on == BlockedOn.FIXES and task.fixes_under_way:
        return _led(Section.NOT_READY, reason)
    section = Section.HELD if task.branch and task.failed_a_check else Section.BLOCKED
    if task.questions:
        return Situation(section, " ".join(task.questions), task.remedy, task.questions, "asks")
    return _led(section, reason, task.remedy)


def _in_review(task: TaskView) -> Situation:
    if task.lands_on:
        landed = f"has landed on the branch of {task.lands_on}, and is merged with it"
        return Situation(Section.WAITING, landed)
    if task.standing == Standing.HELD:
        reason = (task.reason or "").removesuffix(task.remedy or "").rstrip()
        return _led(Section.HELD, reason, task.remedy)
    if not task.ready:
        return _led(Section.NOT_READY, task.reason or "it waits for its checks.")
    what = "its pull request" if task.pull_request else f"branch {task.branch}"
    below = ", ".join(it.identifier for it in task.blockers)
    said = [f"waits for a person to review and merge {what}.", *task.caveats]
    if below:
        first = f"See: opsee foreman review {task.initiative}"
        said[0] = f"is ready, but is stacked on {below}, which must be merged first."
        return Situation(Section.READY, " ".join(said), first)
    unnoticed = f"If the merge goes unnoticed: opsee task done {task.identifier}"
    return Situation(Section.READY, " ".join(said), task.pull_request or unnoticed)


def _not_queued(task: TaskView) -> Situation:
    if task.blockers and task.reason and not task.unstarted:
        first = min(task.blockers, key=lambda it: _MOST_TELLING_FIRST.index(it.state))
        see = f"See: opsee foreman why {first.identifier}"
        # A Task in either of these states may be at work, or stalled.
        if first.state not in (TaskState.TODO, TaskState.RUNNING):
            see = f"{first.identifier} is {first.state.replace('_', ' ')}. {see}"
        return Situation(Section.WAITING, task.reason, see)
    reason, remedy = split_remedy(task.reason or "waits for its Run to be submitted again.")
    if task.state == TaskState.RUNNING:
        return Situation(Section.BLOCKED, reason, remedy, lead="is in a person's hands")
    lead = None if reason.startswith(("waits", "is ")) else "is not queued"
    return Situation(Section.UNSTARTED, reason, remedy, lead=lead)


def _led(section: Section, reason: str, remedy: str | None = None) -> Situation:
    return Situation(section, reason, remedy, lead=_LEADS[section])
