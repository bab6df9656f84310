"""Prometheus metrics. Each is read from Postgres when scraped, so one target covers every host."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from sqlalchemy import Connection, Row, func, select, text

from foreman.db.database import Database
from foreman.db.tables import dispatches, outbox, tasks
from foreman.fleet import accounts, control_plane, hosts
from foreman.model.dispatch import Step
from foreman.model.fleet.account import AccountState
from foreman.model.task import TaskState

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_OPEN_STATES = ("scheduled", "queued", "reserved", "running")
_LEDGER = {
    "turns": ("turns", "Vendor turns that have ended."),
    "seconds": ("turn_seconds", "Time spent in those turns."),
    "input_tokens": ("input_tokens", "Input tokens that vendors reported."),
    "output_tokens": ("output_tokens", "Output tokens that vendors reported."),
    "cost_usd": ("cost_usd", "Cost that vendors reported."),
}

Samples = Iterable[tuple[Mapping[str, str], float | None]]


@dataclass(frozen=True)
class DispatchSubject:
    identifier: str  # its Task's
    step: Step


def exposition(database: Database) -> bytes:
    with database.transaction() as connection:
        parts = (_of_accounts, _of_hosts, _of_work, _of_ledger)
        families = [family for part in parts for family in part(connection)]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _of_accounts(connection: Connection) -> Iterator[Metric]:
    statuses = [({"account": it.account.name}, it) for it in accounts.statuses(connection)]
    caps = ((labels, it.account.cap) for labels, it in statuses)
    yield _family("account_cap", "The most turns that the Account may run at once.", caps)
    used = ((labels, len(it.held)) for labels, it in statuses)
    yield _family("account_slots_used", "The Account's Slots that are held.", used)
    states = (
        (labels | {"state": state}, it.state == state)
        for labels, it in statuses
        for state in AccountState
    )
    yield _family("account_state", "1 for the state that the Account is in.", states)


def _of_hosts(connection: Connection) -> Iterator[Metric]:
    # With the id, because two machines may have chosen one name.
    present = [({"host": it.name, "id": str(it.id)}, it) for it in hosts.present(connection)]
    for name, column, meaning in (
        ("host_up", "live", "1 while the host renews its leases, 0 once it is lost."),
        ("host_slots", "slots", "Dispatches that the host can run at once."),
        ("host_slots_used", "used", "Dispatches that the host is running."),
    ):
        yield _family(name, meaning, ((labels, getattr(it, column)) for labels, it in present))


def _of_work(connection: Connection) -> Iterator[Metric]:
    tasks = dict.fromkeys(map(str, TaskState), 0) | tasks_by_state(connection)
    yield _family("tasks", "Tasks in each state.", _by("state", tasks))
    waiting = dict.fromkeys(_OPEN_STATES, 0) | open_dispatches_by_state(connection)
    yield _family("dispatches", "Dispatches that have not ended.", _by("state", waiting))
    undelivered = _by("topic", undelivered_by_topic(connection))
    yield _family("outbox_messages", "Messages for the outside, not yet delivered.", undelivered)
    ticked = control_plane.last_ticked(connection)
    when: Samples = [({}, ticked.timestamp() if ticked else None)]
    yield _family("last_tick_timestamp_seconds", "When the schedule last ran.", when)


def _of_ledger(connection: Connection) -> Iterator[Metric]:
    rows = [({"account": it.account, "outcome": it.outcome}, it) for it in _ledger(connection)]
    for column, (name, meaning) in _LEDGER.items():
        samples = ((labels, getattr(it, column)) for labels, it in rows)
        yield _family(name, meaning, samples, "counter")


def _by(label: str, counts: Mapping[str, int]) -> Samples:
    return (({label: key}, count) for key, count in counts.items())


def _family(name: str, meaning: str, samples: Samples, kind: str = "gauge") -> Metric:
    """A value that is absent gives no sample, rather than a zero."""
    family = Metric(f"foreman_{name}", meaning, kind)
    suffix = "_total" if kind == "counter" else ""
    for labels, value in samples:
        if value is not None:
            family.add_sample(family.name + suffix, dict(labels), float(value))
    return family


def tasks_by_state(connection: Connection) -> dict[str, int]:
    listed = select(tasks.c.state, func.count()).where(tasks.c.kind.in_(("task", "slice")))
    return dict(connection.execute(listed.group_by(tasks.c.state)).all())


def open_dispatches_by_state(connection: Connection) -> dict[str, int]:
    unended = select(dispatches.c.state, func.count()).where(dispatches.c.state != "ended")
    return dict(connection.execute(unended.group_by(dispatches.c.state)).all())


def undelivered_by_topic(connection: Connection) -> dict[str, int]:
    counted = select(outbox.c.topic, func.count()).group_by(outbox.c.topic)
    return dict(connection.execute(counted).all())


def _ledger(connection: Connection) -> Sequence[Row[Any]]:
    """Every ended turn, summed by Account and outcome. What no vendor reported is null."""
    return connection.execute(
        text("""
            SELECT a.name AS account, coalesce(t.outcome, 'unknown') AS outcome, count(*) AS turns,
                   sum(extract(epoch FROM t.ended_at - t.started_at)) AS seconds,
                   sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
                   sum(cost_usd) AS cost_usd
            FROM turns t JOIN accounts a ON a.id = t.account_id
            WHERE t.ended_at IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2
        """)
    ).all()


def subject_of(connection: Connection, dispatch_id: int) -> DispatchSubject | None:
    about = select(tasks.c.identifier, dispatches.c.step).join_from(dispatches, tasks)
    row = connection.execute(about.where(dispatches.c.id == dispatch_id)).first()
    return DispatchSubject(row.identifier, Step(row.step)) if row else None


def interrupted_among(connection: Connection, dispatch_ids: list[int]) -> set[int]:
    those = select(dispatches.c.id).where(dispatches.c.id.in_(dispatch_ids))
    return set(connection.scalars(those.where(dispatches.c.outcome == "interrupted")))
