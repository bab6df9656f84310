"""Stacks: Tasks that are built on the branches of blockers that are still in review."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from sqlalchemy import Connection, text

from foreman.db.rows import typed
from foreman.model.dispatch import LowerBranch
from foreman.model.task import TaskState

# The blockers of the Task `t` that it could be stacked on. One that was merged into the branch
# under it is found there from then on: its own may well be deleted.
_LOWER_BRANCHES = """
    FROM blockers JOIN tasks lower ON lower.id = blocker_id
    JOIN branches its ON its.id = coalesce((
        SELECT carrier.id FROM pull_requests p JOIN branches carrier ON carrier.name = p.base
        WHERE p.task_id = lower.id AND p.state = 'merged' AND lower.state = 'in_review'
          AND carrier.repository_id = lower.repository_id
    ), lower.branch_id)
    WHERE task_id = t.id AND lower.state NOT IN ('done', 'dropped')
      AND its.head_sha IS NOT NULL
      AND its.id IS DISTINCT FROM t.branch_id AND lower.repository_id = t.repository_id
      AND lower.base_branch IS NOT DISTINCT FROM t.base_branch
"""

_IS_STALE = text(f"""
    SELECT (b.stands_on <> coalesce(beneath.heads, '{{}}') OR beneath.target_merged IS true)
           AND beneath.moving IS NOT true
    FROM tasks t JOIN branches b ON b.id = t.branch_id, LATERAL (
        SELECT jsonb_object_agg(lower.id, its.head_sha) AS heads,
               bool_or(its.id <> lower.branch_id AND b.target = (
                   SELECT name FROM branches WHERE id = lower.branch_id
               )) AS target_merged,
               bool_or(lower.state = 'running') AS moving {_LOWER_BRANCHES}
    ) beneath
    WHERE t.id = :task AND t.state = 'in_review' AND t.kind = 'task' AND t.lands_on_id IS NULL
      AND NOT EXISTS (SELECT FROM pull_requests
                      WHERE task_id = t.id AND (taken_over OR state <> 'open'))
""")

_RELATED = text("""
    SELECT id, state FROM tasks WHERE id IN (
        SELECT task_id FROM blockers WHERE blocker_id = ANY(CAST(:tasks AS bigint[]))
        UNION SELECT fix.id FROM tasks t JOIN tasks fix ON fix.initiative_id = t.initiative_id
                                        AND fix.lands_on_id = coalesce(t.lands_on_id, t.id)
              WHERE t.id = ANY(CAST(:tasks AS bigint[]))
    ) ORDER BY id
""")

_STACK = text("""
    WITH RECURSIVE edges AS (
        SELECT t.id AS upper, lower.id AS lower
        FROM tasks t JOIN branches b ON b.id = t.branch_id, jsonb_object_keys(b.stands_on) lower_id
        JOIN tasks lower ON lower.id = CAST(lower_id AS bigint)
        WHERE t.initiative_id = (SELECT initiative_id FROM tasks WHERE id = :task)
          AND t.lands_on_id IS NULL AND t.state NOT IN ('done', 'dropped')
          AND lower.state NOT IN ('done', 'dropped')
    ), members(id) AS (
        SELECT CAST(:task AS bigint)
        UNION SELECT CASE WHEN upper = id THEN lower ELSE upper END
              FROM edges JOIN members ON id IN (upper, lower)
    )
    SELECT t.id, t.identifier, t.title, t.pull_request,
           ARRAY(SELECT lower FROM edges WHERE upper = t.id ORDER BY 1) AS beneath
    FROM tasks t JOIN members USING (id) ORDER BY t.id
""")


@dataclass(frozen=True)
class StackMember:
    id: int
    identifier: str
    title: str
    pull_request: str | None


def lower_branches(connection: Connection, task_id: int) -> tuple[LowerBranch, ...]:
    listing = text(f"""
        SELECT beneath.* FROM tasks t,
            LATERAL (SELECT lower.id, its.name, its.head_sha {_LOWER_BRANCHES}) beneath
        WHERE t.id = :task ORDER BY 1
    """)
    return tuple(LowerBranch(*row) for row in connection.execute(listing, {"task": task_id}))


def place(connection: Connection, task_id: int) -> list[StackMember]:
    """The unmerged Tasks of its stack, in the order to merge them. Empty if it is in none."""
    members = {row.id: row for row in connection.execute(_STACK, {"task": task_id})}
    order = TopologicalSorter({row.id: row.beneath for row in members.values()}).static_order()
    return [typed(StackMember, members[it]) for it in order] if len(members) > 1 else []


def related(connection: Connection, task_ids: Sequence[int]) -> dict[int, TaskState]:
    """The Tasks that come after these, and the fixes that write the same branches."""
    found = connection.execute(_RELATED, {"tasks": list(task_ids)})
    return {row.id: TaskState(row.state) for row in found}


def is_stale(connection: Connection, task_id: int) -> bool:
    """Whether a Task in review is due a restack. Not while one beneath it is still moving."""
    return bool(connection.scalar(_IS_STALE, {"task": task_id}))
