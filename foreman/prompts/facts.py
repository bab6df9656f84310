"""All that a prompt takes from the database."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from foreman.checks import evidence, gate_results, results, reviews
from foreman.checks.results import TurnReport
from foreman.model.checks.evidence import Evidence
from foreman.model.checks.review import ReviewRound
from foreman.model.dispatch import Assignment, GateResult, Step
from foreman.queue import steering
from foreman.queue.steering import Guidance
from foreman.tracker import context
from foreman.tracker.context import Context, Note


@dataclass(frozen=True)
class WorkerFacts:
    context: Context
    guidance: Sequence[Guidance] = ()
    # The Gate that the turn is to fix, and the Worker's files that its commit lacks.
    failed_gate: GateResult | None = None
    left_out: Sequence[str] = ()


@dataclass(frozen=True)
class ReviewerFacts:
    evidence: Evidence
    gates: Sequence[str]
    # The last round with an answer, if that did not pass.
    earlier: ReviewRound | None
    reports: Sequence[TurnReport]
    comments: Sequence[Note]
    guidance: Sequence[Guidance]


def for_worker(
    connection: Connection, work: Assignment, guidance: Sequence[Guidance]
) -> WorkerFacts:
    known, attempt = context.read(connection, work.claim), work.attempt
    if not (attempt and attempt.failed_gate) or work.step != Step.GATE or work.brief.refusal:
        return WorkerFacts(known, guidance)
    left_out = gate_results.left_out(connection, work.claim, attempt)
    return WorkerFacts(known, guidance, attempt.failed_gate, left_out)


def for_reviewer(connection: Connection, work: Assignment, found: Evidence) -> ReviewerFacts:
    task_id = work.claim.task_id
    answered = [it for it in reviews.of_task(connection, task_id) if it.answer]
    return ReviewerFacts(
        evidence=found,
        gates=evidence.gates_passed(connection, task_id, found.sha),
        earlier=answered[-1] if answered and not answered[-1].passed else None,
        reports=results.turn_reports(connection, task_id),
        comments=context.read(connection, work.claim).comments,
        guidance=steering.given(connection, task_id),
    )
