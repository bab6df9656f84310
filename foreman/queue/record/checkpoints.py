"""Checkpoints: each Task's unpushed work, kept where any host can find it."""

from sqlalchemy import Connection, delete, select, text, update

from foreman.db.tables import checkpoints
from foreman.model.dispatch import Checkpoint, Claim
from foreman.queue import runs
from foreman.queue.leases import HELD

_COLUMNS = ("base_sha", "head_sha", "tip_sha", "bundle", "whole", "finished")

# It checks the lease itself, so that a large write never holds the Run's lock.
_SAVE = text(f"""
    INSERT INTO checkpoints (task_id, {", ".join(_COLUMNS)})
    SELECT task_id, :{", :".join(_COLUMNS)} FROM dispatches WHERE {HELD}
    ON CONFLICT (task_id) DO UPDATE
    SET ({", ".join(_COLUMNS)}, at) = (excluded.{", excluded.".join(_COLUMNS)}, excluded.at)
""")


def save(connection: Connection, claim: Claim, checkpoint: Checkpoint) -> None:
    connection.execute(
        _SAVE, {"dispatch": claim.dispatch_id, "token": claim.token, **vars(checkpoint)}
    )


def may_write(connection: Connection, claim: Claim) -> bool:
    """Locks the Run, and says whether the lease still holds."""
    runs.lock(connection, claim.run_id)
    held = text(f"SELECT EXISTS (SELECT FROM dispatches WHERE {HELD})")
    return bool(connection.scalar(held, {"dispatch": claim.dispatch_id, "token": claim.token}))


def load(connection: Connection, task_id: int) -> Checkpoint | None:
    wanted = select(*(checkpoints.c[name] for name in _COLUMNS))
    row = connection.execute(wanted.where(checkpoints.c.task_id == task_id)).one_or_none()
    return Checkpoint(*row) if row else None


def outdate(connection: Connection, task_id: int, *, whole: bool = True) -> None:
    """The Workspace has gone on from the Checkpoint."""
    this = update(checkpoints).where(checkpoints.c.task_id == task_id)
    connection.execute(this.values(finished=False, whole=checkpoints.c.whole & whole))


def forget(connection: Connection, task_id: int) -> None:
    connection.execute(delete(checkpoints).where(checkpoints.c.task_id == task_id))
