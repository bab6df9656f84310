"""What trials have found: each Task's result, and the trees that have passed a Gate."""

from collections.abc import Mapping
from dataclasses import asdict

from sqlalchemy import Connection, delete, select, update
from sqlalchemy.dialects.postgresql import insert

from foreman.checks.red_base import BaseGate
from foreman.db.tables import base_gates, tasks, trial_results, trials
from foreman.model.checks.readiness import TrialResult
from foreman.model.dispatch import Claim
from foreman.queue import runs


def record(connection: Connection, found: Mapping[int, tuple[str, TrialResult]]) -> None:
    """For Tasks that have none: each one's commit, and how that did."""
    if rows := [{"task_id": it, "sha": sha, **asdict(how)} for it, (sha, how) in found.items()]:
        connection.execute(insert(trial_results), rows)


def ask_again(connection: Connection, task_id: int) -> None:
    """The Task gets a fresh trial, with its full number of rounds. Its Run is locked."""
    if connection.execute(delete(trial_results).filter_by(task_id=task_id)).rowcount:
        run_id = connection.execute(select(tasks.c.initiative_id).filter_by(id=task_id)).one()[0]
        connection.execute(update(trials).filter_by(run_id=run_id).values(rounds=0))
        runs.wake(connection, run_id)


def has_problem(connection: Connection, task_id: int) -> bool:
    return bool(connection.scalar(select(trial_results.c.problem).filter_by(task_id=task_id)))


def has_passed(connection: Connection, gate: BaseGate) -> bool:
    return bool(connection.scalar(select(base_gates.c.passed).filter_by(**asdict(gate))))


def note_passed(connection: Connection, claim: Claim, gate: BaseGate) -> None:
    """A failure is not kept, so a fresh trial always runs that Gate again."""
    row = insert(base_gates).values(**asdict(gate), passed=True, token=claim.token)
    connection.execute(row.on_conflict_do_nothing())
