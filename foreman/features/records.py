"""Feature runs: their state, their files, and how their Tasks stand."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.rows import typed
from foreman.db.tables import NOW, feature_files, features, runs, steers, tasks
from foreman.errors import BadInput, ForemanError
from foreman.model.dispatch import DispatchState
from foreman.model.outcome import Outcome
from foreman.model.task import FEATURE_BRANCH, Kind, TaskState
from foreman.model.turn import Usage

# A Task that is `todo` or `running` with no Dispatch is in a person's hands, and is not over.
_OVER = """
    t.state NOT IN ('todo', 'running')
    AND NOT EXISTS (SELECT FROM dispatches WHERE task_id = t.id AND state <> 'ended')
"""


_TURNS = text("""
    SELECT u.*, t.kind, t.key, d.step, a.vendor
    FROM turns u
    JOIN dispatches d ON d.id = u.dispatch_id
    JOIN tasks t ON t.id = d.task_id
    JOIN accounts a ON a.id = u.account_id
    WHERE u.run_id = :run AND u.ended_at IS NOT NULL ORDER BY u.ended_at
""")

_DISPATCHES = text("""
    SELECT d.task_id, t.identifier, d.state, h.name AS host,
           least(d.expires_at, clock_timestamp()) AS held_at,
           d.state = 'running' AND d.expires_at < clock_timestamp() AS lapsed
    FROM dispatches d JOIN tasks t ON t.id = d.task_id LEFT JOIN hosts h ON h.id = d.host_id
    WHERE d.task_id = ANY(CAST(:tasks AS bigint[])) AND d.state <> 'ended'
""")


@dataclass(frozen=True)
class FeatureRow:
    """A row of `features`, whose table says what each column is, with its files."""

    id: int
    name: str
    generation: int
    state: Mapping[str, Any]
    files: dict[str, str]
    awaited: Sequence[int]
    trace: dict[str, str]
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class FeatureTask:
    id: int
    identifier: str
    state: TaskState
    attempts: int


@dataclass(frozen=True)
class EndedTask:
    identifier: str
    reason: str | None
    outcome: Outcome | None  # its last Dispatch's


@dataclass(frozen=True)
class OpenDispatch:
    task_id: int
    identifier: str
    state: DispatchState
    host: str | None
    held_at: datetime
    lapsed: bool


@dataclass(frozen=True)
class FeatureTurn:
    """A turn that has ended, with its Task's kind and key and its Dispatch's step."""

    id: UUID
    ended_at: datetime
    kind: Kind
    key: str
    step: str
    vendor: str
    model: str | None
    usage: Usage


def budgets_of(connection: Connection, feature_id: int) -> dict[str, Any]:
    """By column, those that it has."""
    both = select(runs.c.budget_usd, runs.c.budget_tokens).where(runs.c.id == feature_id)
    return {name: it for name, it in connection.execute(both).one()._asdict().items() if it}


def names(connection: Connection) -> dict[str, int]:
    listed = select(features.c.name, features.c.id).order_by(features.c.id)
    return {row.name: row.id for row in connection.execute(listed)}


def id_of(connection: Connection, name: str) -> int:
    named = select(features.c.id).where(func.lower(features.c.name) == name.strip().lower())
    found: int | None = connection.scalar(named)
    if found is None:
        raise BadInput(f'There is no feature run "{name}". See: opsee factory list')
    return found


def lock_names(connection: Connection) -> None:
    """Until the commit, nobody else takes a name."""
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext("feature names"))))


def find(connection: Connection, feature_id: int) -> FeatureRow | None:
    """With its `files`, in one statement so that a reader with no lock sees one generation."""
    content = func.json_object_agg(feature_files.c.ref, feature_files.c.content)
    files = select(content).where(feature_files.c.feature_id == feature_id).scalar_subquery()
    this = select(features, files.label("files")).where(features.c.id == feature_id)
    row = connection.execute(this).one_or_none()
    return typed(FeatureRow, row, files=row.files or {}) if row else None


def add(connection: Connection, feature_id: int, name: str, **columns: object) -> None:
    connection.execute(insert(features).values(id=feature_id, name=name, **columns))


def save(
    connection: Connection, read: FeatureRow, files: Mapping[str, str], **columns: object
) -> None:
    """Only over the generation that was read."""
    unchanged = (features.c.id == read.id) & (features.c.generation == read.generation)
    advanced = {"generation": read.generation + 1, "updated_at": NOW, **columns}
    if not connection.execute(update(features).where(unchanged).values(advanced)).rowcount:
        raise ForemanError(f'"{read.name}" changed meanwhile, so nothing was done. Try again.')
    for ref, content in files.items() - read.files.items():
        row = insert(feature_files).values(feature_id=read.id, ref=ref, content=content)
        connection.execute(
            row.on_conflict_do_update("feature_files_pkey", set_={"content": content})
        )


def remove(connection: Connection, feature_id: int) -> None:
    # Its name is free again, and the next run to take it has no child.
    name = select(features.c.name).where(features.c.id == feature_id).scalar_subquery()
    connection.execute(update(features).where(features.c.continues == name).values(continues=None))
    connection.execute(delete(feature_files).where(feature_files.c.feature_id == feature_id))
    connection.execute(delete(features).where(features.c.id == feature_id))


def tasks_of(connection: Connection, feature_id: int) -> dict[str, FeatureTask]:
    """By key, internal Tasks included."""
    columns = [tasks.c[name] for name in ("id", "key", "identifier", "state", "attempts")]
    found = connection.execute(select(*columns).where(tasks.c.initiative_id == feature_id))
    return {
        row.key: FeatureTask(row.id, row.identifier, TaskState(row.state), row.attempts)
        for row in found
    }


def over(connection: Connection, task_ids: Collection[int]) -> dict[int, EndedTask]:
    """Those of these Tasks that nothing more will come from, with how each ended."""
    query = text(f"""
        SELECT t.id, t.identifier, t.reason,
               (SELECT outcome FROM dispatches WHERE task_id = t.id ORDER BY id DESC LIMIT 1)
        FROM tasks t WHERE t.id = ANY(CAST(:tasks AS bigint[])) AND {_OVER}
    """)
    return {
        row.id: EndedTask(row.identifier, row.reason, row.outcome and Outcome(row.outcome))
        for row in connection.execute(query, {"tasks": list(task_ids)})
    }


def awaits_a_task_that_is_over(connection: Connection, feature_id: int) -> bool:
    query = text(f"""
        SELECT EXISTS (SELECT FROM features f JOIN tasks t ON t.id = ANY(f.awaited)
                       WHERE f.id = :feature AND {_OVER})
    """)
    return bool(connection.scalar(query, {"feature": feature_id}))


def proposed_head(connection: Connection, feature_id: int) -> tuple[str, bool]:
    """The tip of a proposed run's branch, with any repairs, and whether that has been merged."""
    query = text("""
        SELECT b.head_sha, t.state = 'done' FROM tasks t JOIN branches b ON b.id = t.branch_id
        WHERE t.initiative_id = :feature AND t.key = :key
    """)
    sha, merged = connection.execute(query, {"feature": feature_id, "key": FEATURE_BRANCH}).one()
    return sha, merged


def dispatches_of(connection: Connection, task_ids: Collection[int]) -> list[OpenDispatch]:
    rows = connection.execute(_DISPATCHES, {"tasks": list(task_ids)})
    return [typed(OpenDispatch, row, state=DispatchState(row.state)) for row in rows]


def turns_of(connection: Connection, feature_id: int) -> list[FeatureTurn]:
    rows = connection.execute(_TURNS, {"run": feature_id})
    return [typed(FeatureTurn, row, kind=Kind(row.kind), usage=typed(Usage, row)) for row in rows]


def steering_texts(connection: Connection, message_ids: Collection[int]) -> dict[int, str]:
    these = select(steers.c.id, steers.c.body).where(steers.c.id.in_(message_ids))
    return {row.id: row.body for row in connection.execute(these)}


def mark_steering(connection: Connection, message_ids: Collection[int], state: str) -> None:
    if message_ids:
        connection.execute(update(steers).where(steers.c.id.in_(message_ids)).values(state=state))
