"""Finding what depends on a Task, besides its stack: a Task that waits for it as a Defect's fix,
the Tasks after it once it is dropped, and whatever watches it from outside the queue."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select, text, update

from foreman.db.outbox import FEATURES
from foreman.db.tables import tasks, verdicts
from foreman.model.task import Block, BlockedOn, after_dropped

# The fixes that the Verdict `v` still waits for. Its own Task cannot wait for itself.
PENDING_FIXES = """
    SELECT FROM defects d JOIN tasks fix ON fix.id = d.fix_id
    WHERE d.verdict_id = v.id AND fix.id <> v.task_id
      AND fix.state NOT IN ('in_review', 'done', 'dropped')
"""

_FIXED = text(f"""
    SELECT v.id, v.task_id, t.blocked_on IS NOT DISTINCT FROM 'fixes',
           EXISTS (SELECT FROM tasks WHERE lands_on_id = t.id AND initiative_id = t.initiative_id
                   AND state IN ('done', 'dropped'))
    FROM verdicts v JOIN tasks t ON t.id = v.task_id
    WHERE v.awaits_fixes AND t.initiative_id = :run AND t.state <> 'running'
      AND NOT EXISTS ({PENDING_FIXES})
    ORDER BY v.id
""")

# `holding` goes by what each branch was built on, which no change to the links can undo.
_OF_DROPPED = text("""
    WITH RECURSIVE dropped AS (
        SELECT id, identifier FROM tasks WHERE initiative_id = :run AND state = 'dropped'
    ), holding(id, dropped) AS (
        SELECT id, identifier FROM dropped
        UNION SELECT t.id, holding.dropped
        FROM holding, tasks t LEFT JOIN branches b ON b.id = t.branch_id
        WHERE t.initiative_id = :run AND t.state NOT IN ('done', 'dropped')
          AND (t.lands_on_id = holding.id OR b.stands_on ? CAST(holding.id AS text))
    ), affected AS (
        SELECT id, dropped, true AS holds_it FROM holding
        UNION ALL SELECT task_id, identifier, false FROM dropped JOIN blockers ON blocker_id = id
    )
    SELECT DISTINCT ON (t.id) t.id, t.identifier, t.reason, dropped, holds_it
    FROM affected JOIN tasks t USING (id) WHERE t.state NOT IN ('done', 'dropped')
    ORDER BY t.id, holds_it DESC, dropped
""")


_FIXES_OF_DROPPED = text("""
    SELECT fix.id, dropped.identifier
    FROM tasks dropped JOIN tasks fix ON fix.lands_on_id = dropped.id AND fix.initiative_id = :run
    WHERE dropped.initiative_id = :run AND dropped.state = 'dropped'
      AND fix.state NOT IN ('done', 'dropped')
""")

_TELL_WATCHERS = text("""
    WITH with_news AS (
        UPDATE pull_requests p
        SET due_at = clock_timestamp(), changed_at = clock_timestamp(),
            unpublished = unpublished + 1
        FROM tasks t WHERE t.id = p.task_id AND t.id = ANY(CAST(:tasks AS bigint[]))
          AND (t.state = 'dropped' OR t.blocked_on = 'dropped_task') AND p.state = 'open'
        RETURNING t.repository_id
    ), due AS (
        UPDATE watches SET due_at = clock_timestamp(), changed_at = clock_timestamp()
        WHERE means = 'api' AND repository_id IN (SELECT repository_id FROM with_news)
    )
    INSERT INTO outbox (topic, stream, payload)
    SELECT :features, CAST(id AS text), '{}' FROM features
    WHERE id = :run AND awaited && CAST(:tasks AS bigint[])
""")


@dataclass(frozen=True)
class FixedRound:
    """A round with the Verifier whose Defects have no fix still to come."""

    verdict_id: int
    task_id: int
    still_waits: bool
    closed_by_hand: bool


def fixed(connection: Connection, run_id: int) -> list[FixedRound]:
    return [FixedRound(*row) for row in connection.execute(_FIXED, {"run": run_id})]


def stop_awaiting_fixes(connection: Connection, verdict_id: int) -> None:
    this = update(verdicts).where(verdicts.c.id == verdict_id)
    connection.execute(this.values(awaits_fixes=False))


def any_dropped(connection: Connection, run_id: int) -> bool:
    found = "SELECT EXISTS (SELECT FROM tasks WHERE initiative_id = :run AND state = 'dropped')"
    return bool(connection.scalar(text(found), {"run": run_id}))


def fixes_of_dropped(connection: Connection, run_id: int) -> dict[int, str]:
    """The unfinished fixes of dropped Tasks, each with the reason to drop it too."""
    found = connection.execute(_FIXES_OF_DROPPED, {"run": run_id})
    return {row.id: f"it was a fix for {row.identifier}, which was dropped." for row in found}


def of_dropped(connection: Connection, run_id: int) -> tuple[dict[int, Block], list[int]]:
    """The Tasks that are yet to be blocked on a dropped one, and those that no longer need be."""
    to_block, affected = {}, set()
    for row in connection.execute(_OF_DROPPED, {"run": run_id}):
        affected.add(row.id)
        block = after_dropped(row.identifier, row.dropped, holds_its_change=row.holds_it)
        if block.reason != row.reason:
            to_block[row.id] = block
    blocked = select(tasks.c.id).filter_by(initiative_id=run_id, blocked_on=BlockedOn.DROPPED_TASK)
    return to_block, [task_id for task_id in connection.scalars(blocked) if task_id not in affected]


def tell_watchers(connection: Connection, run_id: int, task_ids: Sequence[int]) -> None:
    """A feature run that awaits one of them is moved on, and a pull request that a drop affects
    is polled at once, to be closed or told."""
    values = {"run": run_id, "tasks": list(task_ids), "features": FEATURES}
    connection.execute(_TELL_WATCHERS, values)
