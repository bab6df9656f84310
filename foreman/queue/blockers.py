"""Which Tasks come after which: as a plan's author says, and as a clash has made necessary."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, delete, select, text
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import blockers, tasks

_CLOSING_A_CYCLE = text("""
    WITH RECURSIVE reached(task_id, blocker_id, id) AS (
        SELECT b.task_id, b.blocker_id, b.blocker_id
        FROM blockers b JOIN tasks t ON t.id = b.task_id
        WHERE b.clash AND t.initiative_id = (SELECT initiative_id FROM tasks WHERE id = :task)
        UNION SELECT r.task_id, r.blocker_id, b.blocker_id
              FROM reached r JOIN blockers b ON b.task_id = r.id
    )
    DELETE FROM blockers b USING reached r
    WHERE (b.task_id, b.blocker_id) = (r.task_id, r.blocker_id) AND r.id = r.task_id
""")

_COMES_AFTER = text("""
    WITH RECURSIVE under(id) AS (
        SELECT CAST(:task AS bigint)
        UNION SELECT blocker_id FROM blockers JOIN under ON task_id = id
    )
    SELECT EXISTS (SELECT FROM under WHERE id = :other)
""")


def replace(connection: Connection, after: Mapping[int, Sequence[int]]) -> None:
    """The author's, for Tasks of one Run. Those of clashes stay, unless they now make a cycle."""
    if not after:
        return
    connection.execute(
        text("DELETE FROM blockers WHERE task_id = ANY(CAST(:tasks AS bigint[])) AND NOT clash"),
        {"tasks": list(after)},
    )
    connection.execute(
        text("""
            INSERT INTO blockers (task_id, blocker_id)
            SELECT * FROM unnest(CAST(:tasks AS bigint[]), CAST(:blockers AS bigint[]))
            ON CONFLICT (task_id, blocker_id) DO UPDATE SET clash = false
        """),
        {
            "tasks": [task for task, lower in after.items() for _ in lower],
            "blockers": [blocker for lower in after.values() for blocker in lower],
        },
    )
    connection.execute(_CLOSING_A_CYCLE, {"task": next(iter(after))})


def add_for_clash(connection: Connection, later: int, earlier: int) -> bool:
    """False if it would make a cycle."""
    if connection.scalar(_COMES_AFTER, {"task": earlier, "other": later}):
        return False
    row = insert(blockers).values(task_id=later, blocker_id=earlier, clash=True)
    connection.execute(row.on_conflict_do_nothing())
    return True


def forget_clashes_with_dropped(connection: Connection, run_id: int) -> None:
    dropped = select(tasks.c.id).filter_by(initiative_id=run_id, state="dropped")
    connection.execute(delete(blockers).where(blockers.c.clash, blockers.c.blocker_id.in_(dropped)))
