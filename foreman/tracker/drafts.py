"""The parts of a work contract that Triage drafted. What a person wrote is never edited."""

from sqlalchemy import Connection, select, update

from foreman.db.tables import tasks
from foreman.model.task import Contract
from foreman.queue.record import comments
from foreman.text import quote
from foreman.tracker.context import WORKER


def keep(connection: Connection, task_id: int, contract: Contract, draft: str) -> None:
    this = update(tasks).where(tasks.c.id == task_id)
    connection.execute(this.values(drafted_verification=draft))
    what = (
        "Acceptance Criteria and Verification"
        if contract.lacks_criteria
        else "Verification section"
    )
    body = f"Foreman: drafted {what} (Triage turn)\n\n{quote(draft)}"
    comments.add(connection, task_id, body, author=WORKER, by_agent=True)


def stored(connection: Connection, task_id: int) -> str | None:
    wanted = select(tasks.c.drafted_verification).where(tasks.c.id == task_id)
    draft: str | None = connection.scalar(wanted)
    return draft
