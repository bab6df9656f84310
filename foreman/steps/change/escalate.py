"""With `--escalate`: one fresh attempt for a Task whose fix rounds are used up."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection, text

from foreman.checks import results, verdicts
from foreman.fleet import accounts
from foreman.model.checks.finding import Severity, with_severity
from foreman.model.dispatch import NO_BRIEF, Assignment, Escalation, GateResult, Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.fleet.host import BROWSER
from foreman.model.outcome import Outcome
from foreman.model.scheduling.choices import Choices
from foreman.model.scheduling.escalation import (
    HOW_TO_CHOOSE,
    candidates,
    is_for_a_gate,
    is_out_of_fixes,
)
from foreman.model.task import Kind
from foreman.queue import runs
from foreman.queue.record import comments, events
from foreman.queue.routes import CHOICES
from foreman.steps.job import Job
from foreman.text import clip

_MOST_DETAILS = 20

_TASK = text(f"""
    SELECT t.held, t.escalation IS NOT NULL AS had_one, a.account_id, a.failed_gate, b.head_sha,
           {CHOICES}
    FROM tasks t JOIN attempts a ON a.task_id = t.id AND a.number = t.attempts
    LEFT JOIN branches b ON b.id = t.branch_id WHERE t.id = :task
""")


def escalated(connection: Connection, work: Assignment, ending: Ending) -> Ending:
    """The ending to settle with. It writes nothing, since a person's control may yet replace it."""
    if work.kind != Kind.TASK or work.hands_off or not is_out_of_fixes(ending, work.step):
        return ending
    if work.escalation:
        return replace(ending, reason=f"after its escalation, {ending.reason}")
    task = connection.execute(_TASK, {"task": work.claim.task_id}).one()
    choices, run = Choices(**task.choices), runs.get(connection, work.claim.run_id)
    if not run.escalate or run.only_task_id or task.had_one or task.held:
        return ending
    # One that no host offers would keep the Run from going quiet.
    offered = [status for status in accounts.statuses(connection) if status.hosts]
    failed = accounts.by_id(connection, task.account_id)
    if not (to := candidates(choices, failed, run.preference, offered, run.budgeted)):
        why_not = f"It was not escalated, as no other model or vendor may serve it. {HOW_TO_CHOOSE}"
        return replace(ending, reason=f"{ending.reason} {why_not}")
    gate = task.failed_gate and GateResult(**task.failed_gate)
    escalation = Escalation(
        to=list(map(str, to)),
        sha=task.head_sha,
        outcome=ending.outcome,
        reason=ending.block().reason,
        remedy=ending.remedy,
        gate=gate if is_for_a_gate(ending, work.step) else None,
        details=[clip(it, 4000) for it in _details(connection, work, ending)][:_MOST_DETAILS],
    )
    needs = work.needs - {BROWSER}
    fresh = Successor(Step.IMPLEMENT, Stage.TURN, same_attempt=False, needs=needs, brief=NO_BRIEF)
    return Ending(ending.outcome, escalation.cause, replace(fresh, escalation=escalation))


def announce(connection: Connection, work: Assignment, settled: Ending) -> None:
    if not (escalation := settled.successor and settled.successor.escalation):
        return
    claim, to = work.claim, escalation.to
    facts = {"to": to, "outcome": settled.outcome, "reason": settled.reason}
    events.record(connection, claim.run_id, "escalation", claim.task_id, **facts)
    said = f"Escalated to {' or '.join(to)} for one fresh attempt, as {settled.reason}"
    comments.add(connection, claim.task_id, said)


def unchanged_by_escalation(job: Job, sha: str) -> Ending | None:
    """Judging the same files again could clear a hold only by luck."""
    told, mirror = job.work.escalation, job.mirror
    if not (told and told.sha and job.work.step == Step.IMPLEMENT and mirror.has(told.sha)):
        return None
    if mirror.tree_of(sha) != mirror.tree_of(told.sha):
        return None
    return Ending(
        told.outcome, f"nothing was changed. Before it, {told.reason}", remedy=told.remedy
    )


def _details(connection: Connection, work: Assignment, ending: Ending) -> Iterator[str]:
    if work.brief.text:
        yield f"It was being repaired for this:\n{work.brief.text}"
    found = results.of_task(connection, work.owner_id).findings
    yield from map(str, with_severity(found, Severity.BLOCKING))
    if ending.outcome == Outcome.DEFECTS_REMAIN:
        task_id = work.claim.task_id
        for it in verdicts.latest(connection, [task_id])[task_id].defects:
            yield f"{it.title}\nSteps: {it.steps}\nExpected: {it.expected}\nObserved: {it.observed}"
