"""Telling a host to stop a Dispatch. The caller holds the Run's lock."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from sqlalchemy import Connection, text

from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending
from foreman.model.stop import PendingControls, Stop, apply_controls
from foreman.model.task import Block, BlockedOn
from foreman.queue import dispatches, steering

_TASKS = "task_id = ANY(CAST(:tasks AS bigint[]))"

# Nothing takes the place of a request that finishes the Task.
_REQUEST = text(f"""
    UPDATE dispatches
    SET stop = CASE WHEN stop IN ('done', 'drop') THEN stop ELSE :stop END,
        stop_details = CASE WHEN stop IN ('done', 'drop') THEN stop_details
                            ELSE CAST(:details AS jsonb) -> CAST(task_id AS text) END
    WHERE {_TASKS} AND state = 'running' RETURNING task_id
""")

_PENDING_CONTROLS = text("""
    SELECT d.task_id, d.step, d.stage, d.stop, d.stop_details,
           CAST(t.workspace_host_id AS text) AS session_host,
           (SELECT holder FROM seats WHERE task_id = t.id AND t.kind <> 'planning'),
           t.kind IN ('task', 'slice')
           AND EXISTS (SELECT FROM steers WHERE task_id = t.id AND state = 'waiting')
               AS has_guidance
    FROM dispatches d JOIN tasks t ON t.id = d.task_id WHERE d.id = :dispatch
""")


def request(
    connection: Connection, stop: Stop, reasons: Mapping[int, Block | str | None]
) -> set[int]:
    """Withdraws what no host has claimed. Returns the Tasks whose hosts have yet to stop."""
    details = {
        task_id: asdict(why) if isinstance(why, Block) else {"reason": why}
        for task_id, why in reasons.items()
    }
    given = {"tasks": list(reasons), "stop": stop, "details": json.dumps(details)}
    dispatches.withdraw(connection, list(reasons))
    if stop != Stop.ATTACH:
        connection.execute(text(f"DELETE FROM seats WHERE {_TASKS}"), given)
    return set(connection.scalars(_REQUEST, given))


def interrupt_for_guidance(connection: Connection, task_id: int) -> None:
    """Not a Triage, whose successor is the turn that will carry it, and not a person."""
    marked = text("""
        UPDATE dispatches SET stop = :stop WHERE task_id = :task AND state = 'running'
        AND stop IS NULL AND step NOT IN ('triage', 'attend')
    """)
    connection.execute(marked, {"task": task_id, "stop": Stop.STEER})


def applied_to(connection: Connection, dispatch_id: int, ending: Ending) -> Ending:
    """The ending that takes this one's place, given what people have asked meanwhile."""
    row = connection.execute(_PENDING_CONTROLS, {"dispatch": dispatch_id}).one()
    if row.stop:
        # The turn that they cut short had its guidance already.
        steering.acknowledge(connection, row.task_id)
    details = row.stop_details or {}
    pending = PendingControls(
        stop=Stop(row.stop) if row.stop else None,
        reason=details.get("reason"),
        blocked_on=BlockedOn(details["on"]) if "on" in details else None,
        remedy=details.get("remedy"),
        has_guidance=row.has_guidance,
        holder=row.holder,
        session_host=row.session_host,
    )
    return apply_controls(ending, Step(row.step), Stage(row.stage), pending)


def is_stopping(connection: Connection, task_ids: Sequence[int]) -> bool:
    marked = f"SELECT FROM dispatches WHERE {_TASKS} AND state = 'running' AND stop IS NOT NULL"
    return bool(connection.scalar(text(f"SELECT EXISTS ({marked})"), {"tasks": list(task_ids)}))


def among(connection: Connection, tokens: Collection[int]) -> dict[int, str]:
    """The stop that is asked of each of these leases, if any. This needs no lock."""
    marked = text("""
        SELECT token, stop FROM dispatches
        WHERE state = 'running' AND stop IS NOT NULL AND token = ANY(CAST(:tokens AS bigint[]))
    """)
    return {row.token: row.stop for row in connection.execute(marked, {"tokens": list(tokens)})}
