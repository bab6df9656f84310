"""The morning digest: every Initiative that has something for a person, in one message."""

from datetime import date, datetime, timedelta

from sqlalchemy import BigInteger, Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db import outbox
from foreman.db.tables import NOW, digests, turns
from foreman.model.clock import moment, read_daily
from foreman.model.summary import summarise
from foreman.model.turn import Usage
from foreman.queue import runs
from foreman.queue.record.turns import Spend
from foreman.rendering import render
from foreman.views.morning import review
from foreman.views.task import tasks as task_views


def send_if_due(connection: Connection, digest_at: str, now: datetime) -> None:
    """Once a day. A control plane that was down at the time sends it when it is back."""
    clock, zone = read_daily(digest_at)
    today = now.astimezone(zone).date()
    if now >= moment(today, clock, zone) and take_day(connection, today):
        outbox.notify(connection, "digest", f"Foreman digest, {today}", write_digest(connection))


def write_digest(connection: Connection) -> str:
    morning = review.morning(connection)
    covered = [*morning.initiatives, *(it for it in morning.moving if it.running)]
    reports = [
        (
            runs.get(connection, it.initiative),
            summarise(task_views.list_tasks(connection, it.initiative), None),
            it,
        )
        for it in sorted(covered, key=lambda it: it.initiative)
    ]
    return render(
        "digest",
        reports=reports,
        spend=spend_within(connection, timedelta(days=1)),
        faults=morning.faults,
    )


def take_day(connection: Connection, day: date) -> bool:
    """False if that day has had its digest."""
    row = insert(digests).values(day=day).on_conflict_do_nothing()
    return connection.scalar(row.returning(digests.c.day)) is not None


def spend_within(connection: Connection, span: timedelta) -> Spend:
    totals = select(
        func.count().label("turns"),
        func.count(turns.c.cost_usd).label("turns_with_cost"),
        func.sum(turns.c.total_tokens).cast(BigInteger).label("total_tokens"),
        func.sum(turns.c.cost_usd).label("cost_usd"),
    )
    row = connection.execute(totals.where(turns.c.ended_at > NOW - span)).one()
    usage = Usage(total_tokens=row.total_tokens, cost_usd=row.cost_usd)
    return Spend(turns=row.turns, turns_with_cost=row.turns_with_cost, usage=usage)
