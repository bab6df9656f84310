"""The Tasks that a Task's page links to."""

from sqlalchemy import Connection, text

from foreman.model.task_view import TaskView
from foreman.views.task import tasks

_RELATED = text("""
    WITH found AS (SELECT task_id, fix_id FROM defects JOIN verdicts v ON v.id = verdict_id)
    (SELECT 'Comes after', blocker_id FROM blockers WHERE task_id = :task ORDER BY 2 LIMIT 50)
    UNION ALL
    (SELECT 'Holds up', task_id FROM blockers WHERE blocker_id = :task ORDER BY 2 LIMIT 50)
    UNION ALL SELECT DISTINCT 'Fixes a Defect of', task_id FROM found WHERE fix_id = :task
    UNION ALL SELECT DISTINCT 'Is fixed by', fix_id FROM found WHERE task_id = :task
""")


def of(connection: Connection, task_id: int) -> dict[str, list[TaskView]]:
    """Under the words for how each is related."""
    rows = connection.execute(_RELATED, {"task": task_id}).all()
    ids = [other for _, other in rows if other]
    views = {it.id: it for it in tasks.list_tasks(connection, None, only=ids)} if ids else {}
    related: dict[str, list[TaskView]] = {}
    for words, other in rows:
        if other in views:
            related.setdefault(words, []).append(views[other])
    return related
