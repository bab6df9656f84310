"""The Tasks that a Task's page links to."""

from collections.abc import Sequence

from sqlalchemy import Connection, text

from foreman.model.task_view import TaskView
from foreman.views import tasks

MOST = 50

_RELATED = text(f"""
    (SELECT 'Comes after', blocker_id FROM blockers WHERE task_id = :task ORDER BY 2 LIMIT {MOST})
    UNION ALL (SELECT 'Holds up', task_id FROM blockers WHERE blocker_id = :task ORDER BY 2 LIMIT {MOST})
    UNION ALL SELECT 'Fixes a Defect of', v.task_id FROM defects d
              JOIN verdicts v ON v.id = d.verdict_id WHERE d.fix_id = :task
    UNION ALL (SELECT DISTINCT 'Its Defects are fixed by', d.fix_id FROM defects d
               JOIN verdicts v ON v.id = d.verdict_id WHERE v.task_id = :task ORDER BY 2 LIMIT {MOST})
""")


def of(connection: Connection, task_id: int) -> dict[str, Sequence[TaskView]]:
    """Under the words for how each is related."""
    rows = connection.execute(_RELATED, {"task": task_id}).all()
    ids = [other for _, other in rows if other]
    views = {it.id: it for it in tasks.list_tasks(connection, None, only=ids)} if ids else {}
    return {
        words: [views[other] for said, other in rows if said == words and other in views]
        for words, first in rows
        if first in views
    }
