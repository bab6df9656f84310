"""The Reviewer's rounds, as they are kept."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, insert, select

from foreman.db.tables import reviews
from foreman.model.checks.review import Review, ReviewRound, ReviewStatus
from foreman.model.dispatch import Claim
from foreman.queue.record import events


def record(connection: Connection, claim: Claim, kept: ReviewRound) -> None:
    facts = vars(kept) | {"answer": kept.answer and kept.answer.model_dump()}
    connection.execute(insert(reviews).values(task_id=claim.task_id, **facts))
    if kept.status != ReviewStatus.SKIPPED:
        events.record(connection, claim.run_id, "review", claim.task_id, **facts)


def of_task(connection: Connection, task_id: int) -> list[ReviewRound]:
    """Oldest first."""
    rows = connection.execute(select(reviews).filter_by(task_id=task_id).order_by(reviews.c.id))
    return [stored_round(row._asdict()) for row in rows]


def stored_round(row: Mapping[str, Any]) -> ReviewRound:
    answer = row["answer"] and Review.model_validate(row["answer"])
    rest = row["reason"], row["account"], row["vendor"]
    return ReviewRound(row["sha"], row["change"], ReviewStatus(row["status"]), answer, *rest)
