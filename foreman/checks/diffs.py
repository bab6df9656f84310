"""Each Task's latest change, kept so that it can be read with no host and no code host."""

from dataclasses import asdict, dataclass
from datetime import timedelta

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import NOW, diffs, tasks
from foreman.model.task import FINISHED

MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Diff:
    sha: str
    patch: str
    # False if `patch` is only its beginning.
    whole: bool


def record(connection: Connection, task_id: int, diff: Diff) -> None:
    values = asdict(diff) | {"at": NOW}
    row = insert(diffs).values(task_id=task_id, **values)
    connection.execute(row.on_conflict_do_update("diffs_pkey", set_=values))


def of(connection: Connection, task_id: int) -> Diff | None:
    this = select(diffs.c.sha, diffs.c.patch, diffs.c.whole).filter_by(task_id=task_id)
    row = connection.execute(this).first()
    return Diff(*row) if row else None


def forget_old(connection: Connection, days: float) -> None:
    finished = select(tasks.c.id).where(tasks.c.state.in_(FINISHED))
    old = diffs.c.at < NOW - timedelta(days=days)
    connection.execute(delete(diffs).where(old, diffs.c.task_id.in_(finished)))
