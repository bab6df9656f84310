"""What is known of a round of Gates: its results, what it skipped, and what its commit lacks."""

from collections.abc import Sequence
from dataclasses import fields

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import events, skipped_gates, tasks
from foreman.model.dispatch import Attempt, Claim, GateResult
from foreman.model.recipe.recipe import Gate


def of_round(
    connection: Connection, claim: Claim, attempt: Attempt, sha: str, checks: str
) -> dict[str, GateResult]:
    this_round = {
        "attempt": attempt.number,
        "round": attempt.gate_round,
        "sha": sha,
        "checks": checks,
    }
    recorded = select(events.c.data).filter_by(
        run_id=claim.run_id, task_id=claim.task_id, kind="gate"
    )
    names = {field.name for field in fields(GateResult)}
    found = connection.scalars(
        recorded.where(events.c.data.contains(this_round)).order_by(events.c.id)
    )
    return {data["gate"]: GateResult(**{k: data[k] for k in names & data.keys()}) for data in found}


def has_passed(connection: Connection, task_id: int, sha: str, gate: Gate, digest: str) -> bool:
    """Whether the Task's commit last passed this Gate, under the recipe with that digest."""
    run_id = select(tasks.c.initiative_id).filter_by(id=task_id).scalar_subquery()
    recorded = select(events.c.data).filter_by(run_id=run_id, task_id=task_id, kind="gate")
    this = events.c.data.contains({"sha": sha, "gate": gate.name, "command": gate.command})
    last = connection.scalar(recorded.where(this).order_by(events.c.id.desc()).limit(1))
    return bool(last and last["passed"] and last.get("checks", "").startswith(digest[:16]))


def left_out(connection: Connection, claim: Claim, attempt: Attempt) -> list[str]:
    """The files that stayed in the Workspace when the round before this one was handed off."""
    that_round = {"attempt": attempt.number, "round": attempt.gate_round - 1}
    recorded = select(events.c.data["files"]).filter_by(
        run_id=claim.run_id, task_id=claim.task_id, kind="left_out"
    )
    latest = recorded.where(events.c.data.contains(that_round)).order_by(events.c.id.desc())
    return connection.scalar(latest.limit(1)) or []


def note_skipped(connection: Connection, task_id: int, names: Sequence[str]) -> None:
    row = insert(skipped_gates).values(task_id=task_id, names=names)
    connection.execute(row.on_conflict_do_update("skipped_gates_pkey", set_={"names": names}))
