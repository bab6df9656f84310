"""What is known of a round of Gates: its results, what it skipped, and what its commit lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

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
    found = connection.scalars(
        recorded.where(events.c.data.contains(this_round)).order_by(events.c.id)
    )
    return {data["gate"]: _result(data) for data in found}


def pass_of(
    connection: Connection, task_id: int, sha: str, gate: Gate, digest: str
) -> GateResult | None:
    """None unless the Task's commit last passed this Gate, under the recipe with that digest."""
    run_id = select(tasks.c.initiative_id).filter_by(id=task_id).scalar_subquery()
    recorded = select(events.c.data).filter_by(run_id=run_id, task_id=task_id, kind="gate")
    this = events.c.data.contains({"sha": sha, "gate": gate.name, "command": gate.command})
    last = connection.scalar(recorded.where(this).order_by(events.c.id.desc()).limit(1))
    holds = last and last["passed"] and last.get("checks", "").startswith(digest[:16])
    return _result(last) if last and holds else None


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


def _result(data: Mapping[str, Any]) -> GateResult:
    return GateResult(**{it.name: data[it.name] for it in fields(GateResult) if it.name in data})
