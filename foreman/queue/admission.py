"""Which Tasks are Ready."""

from collections.abc import Collection

from sqlalchemy import Connection, text

from foreman.model.dispatch import Step
from foreman.model.task import Block, Contract
from foreman.queue.dispatches import Ready, is_busy
from foreman.queue.routes import CHOICES, route_for

# The sections are cut to one character: only whether they are empty matters here.
_UNQUEUED = text(f"""
    SELECT t.id, {CHOICES},
           left(t.goal, 1) AS goal, left(t.acceptance, 1) AS acceptance,
           t.kind = 'task' AND t.verification = '' AND t.drafted_verification IS NULL
               AND 'check' <> ALL(t.trusted_fields) AND t.attempts = 0 AS untriaged,
           coalesce(t.branch_id, owner.branch_id) AS branch_id,
           coalesce(r.only_task_id, t.id) IN (t.id, t.lands_on_id)
           AND NOT EXISTS (
               SELECT FROM blockers b JOIN tasks lower ON lower.id = b.blocker_id
               WHERE b.task_id = t.id AND NOT b.clash AND lower.state <> 'done' AND NOT (
                   lower.state = 'in_review' AND lower.repository_id = t.repository_id
                   AND lower.base_branch IS NOT DISTINCT FROM t.base_branch
                   AND (r.stack OR (SELECT recipe @> '{{"stack": true}}' FROM attempts
                                    WHERE task_id = lower.id AND number = lower.attempts) IS true)
               )
           ) AS ready
    FROM tasks t JOIN runs r ON r.id = t.initiative_id
    LEFT JOIN tasks owner ON owner.id = t.lands_on_id
    WHERE r.id = :run AND t.state = 'todo' AND t.kind IN ('task', 'slice') AND NOT t.held
      AND NOT (SELECT inbox FROM initiatives WHERE id = :run)
      AND (CAST(:among AS bigint[]) IS NULL OR t.id = ANY(CAST(:among AS bigint[])))
      AND NOT EXISTS (SELECT FROM dispatches WHERE task_id = t.id AND state <> 'ended')
    ORDER BY t.id
""")


def sort_out(
    connection: Connection, run_id: int, among: Collection[int] | None
) -> tuple[list[Ready], dict[int, Block]]:
    """Of the Tasks that wait with no Dispatch: the Ready, and those whose contract falls short."""
    ready, refused, taken = [], {}, set()
    which = {"run": run_id, "among": None if among is None else list(among)}
    for task in connection.execute(_UNQUEUED, which).all():
        branch = task.branch_id
        if refusal := Contract(goal=task.goal, acceptance=task.acceptance).refusal():
            refused[task.id] = refusal
        elif task.ready and not (
            branch and (branch in taken or is_busy(connection, task.id, branch))
        ):
            taken.add(branch)
            step = Step.TRIAGE if task.untriaged else Step.IMPLEMENT
            ready.append(Ready(task.id, route_for(task, step), step, branch))
    return ready, refused
