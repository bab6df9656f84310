"""What a synced Task's issue is to be told. Each is queued with the fact that it reports."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Row, select, update

from foreman.db import outbox
from foreman.db.tables import branches, mirrored_issues, tasks
from foreman.model.checks.readiness import Readiness
from foreman.model.task import TaskState

_LINKS = (
    select(mirrored_issues, tasks.c.state, tasks.c.reason, tasks.c.identifier, tasks.c.pull_request)
    .add_columns(branches.c.name.label("branch"))
    .join_from(mirrored_issues, tasks)
    .outerjoin(branches, branches.c.id == tasks.c.branch_id)
)


def topic(mirror_id: int) -> str:
    return f"mirror:{mirror_id}"


def report_state(
    connection: Connection, task_ids: Sequence[int], *, starting: bool = False
) -> None:
    """An issue keeps its dispatch label, which a person may still take off, until its first turn
    is `starting`. It never gets it back from us: that would approve whatever it says by then."""
    for link in connection.execute(_LINKS.where(tasks.c.id.in_(task_ids))).all():
        waiting = link.state in (TaskState.TODO, TaskState.RUNNING)
        if waiting and not (link.taken or starting):
            continue
        this = update(mirrored_issues).where(mirrored_issues.c.task_id == link.task_id)
        # After a block it is news again that the Task is ready. After a repair it is not.
        forgets = {"told_ready": None} if link.state == TaskState.BLOCKED else {}
        connection.execute(this.values(taken=True, **forgets))
        _put(
            connection,
            link,
            state=TaskState.RUNNING if waiting else link.state,
            reason=link.reason,
            pull_request=link.pull_request,
        )


def in_review(connection: Connection, mirror_id: int) -> dict[int, bool | None]:
    """By Task: whether its issue last heard that it is ready. The rows stay locked."""
    those = select(mirrored_issues.c.task_id, mirrored_issues.c.told_ready).join(tasks)
    those = those.where(
        mirrored_issues.c.mirror_id == mirror_id, tasks.c.state == TaskState.IN_REVIEW
    )
    return dict(
        connection.execute(those.with_for_update(of=mirrored_issues, skip_locked=True)).all()
    )


def report_readiness(connection: Connection, task_id: int, readiness: Readiness) -> None:
    this = update(mirrored_issues).where(mirrored_issues.c.task_id == task_id)
    connection.execute(this.values(told_ready=readiness.ready))
    link = connection.execute(_LINKS.where(tasks.c.id == task_id)).one()
    facts = {"ready": readiness.ready, "reason": readiness.reason, "remedy": readiness.remedy}
    _put(connection, link, pull_request=link.pull_request, branch=link.branch, **facts)


def clear_state(connection: Connection, task_id: int) -> None:
    """For an issue that was labelled again: the Status Label goes, and the dispatch label stays."""
    _put(connection, connection.execute(_LINKS.where(tasks.c.id == task_id)).one(), state=None)


def copy_comment(connection: Connection, task_id: int, author: str, body: str) -> None:
    if link := connection.execute(_LINKS.where(tasks.c.id == task_id)).first():
        _put(connection, link, author=author, comment=body)


def _put(connection: Connection, link: Row[Any], **facts: object) -> None:
    payload = {"task": link.identifier, "once": uuid4().hex, **facts}
    outbox.put(connection, topic(link.mirror_id), link.issue_id, payload)
