"""What may be collected, and when. Nothing goes while it is the only copy of some work."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from sqlalchemy import Connection, text

from foreman.db.rows import typed
from foreman.model.task import FINISHED, TaskState
from foreman.queue import runs

_BUSY = "EXISTS (SELECT FROM dispatches WHERE task_id = t.id AND state <> 'ended')"

# A push is recorded before it is made, so only those up to the confirmed one count.
_OWNERS = text(f"""
    WITH ended AS (
        SELECT task_id, max(ended_at) AS at FROM dispatches
        WHERE task_id = ANY(CAST(:tasks AS bigint[])) GROUP BY task_id
    )
    SELECT t.id, t.identifier, t.initiative_id, t.state, {_BUSY},
           extract(epoch FROM clock_timestamp() - coalesce(ended.at, t.created_at))::float8 / 86400,
           t.repository_id, t.repository_url, t.workspace_host_id,
           array_remove(ARRAY[b.base_sha, b.head_sha] || ARRAY(
               SELECT new_sha FROM pushes WHERE branch_id = b.id AND id <= (
                   SELECT max(id) FROM pushes WHERE branch_id = b.id AND new_sha = b.head_sha
               )
           ), NULL)
    FROM tasks t LEFT JOIN ended ON ended.task_id = t.id LEFT JOIN branches b ON b.id = t.branch_id
    WHERE t.id = ANY(CAST(:tasks AS bigint[]))
""")

_OLD_TRANSCRIPTS = text(f"""
    SELECT t.identifier, sum(octet_length(s.body)) AS size, array_agg(DISTINCT u.id) AS turns
    FROM turns u
    JOIN transcripts s ON s.turn_id = u.id
    JOIN dispatches d ON d.id = u.dispatch_id
    JOIN tasks t ON t.id = d.task_id
    WHERE u.ended_at <= clock_timestamp() - :age AND s.body <> :notice
      AND t.state IN ('in_review', 'done', 'dropped') AND NOT {_BUSY}
    GROUP BY t.id ORDER BY t.id
""")


GC_SECONDS = 3600
COLLECTED_TRANSCRIPT = "[This transcript was collected. See transcript_retention_days.]\n"

_WORKSPACE_NAME = re.compile(r"[a-z0-9]+-([0-9]{1,18})(\..+)?")


@dataclass(frozen=True)
class Collectable:
    """A Workspace, Checkpoint or transcript that is past its retention."""

    kind: str
    task: str
    size_bytes: int
    host: str | None = None
    path: str | None = None
    kept_because: str | None = None
    # The ref, in the host's mirror, that holds the unpushed work which was in it.
    saved_as: str | None = None


@dataclass(frozen=True)
class Owner:
    """The Task that a Workspace or a Checkpoint belongs to."""

    id: int
    identifier: str
    run_id: int
    state: TaskState
    busy: bool
    idle_days: float
    repository_id: int
    repository_url: str
    workspace_host_id: UUID | None
    # Commits that are known to have reached the remote.
    pushed: list[str]

    def is_past(self, days: float) -> bool:
        return not self.busy and self.idle_days >= days

    @property
    def unfinished(self) -> str | None:
        """Why someone may still want all that the Task left."""
        finished = self.state in (TaskState.IN_REVIEW, *FINISHED)
        return None if finished else f"its Task is {self.state}"

    def has_superseded(self, workspace_name: str, host_id: UUID) -> bool:
        """Whether the Task was dropped, or finished in some other Workspace than this one."""
        current = workspace_name == self.identifier.lower() and host_id == self.workspace_host_id
        return self.state == TaskState.DROPPED or (self.state == TaskState.DONE and not current)


@dataclass(frozen=True)
class StoredCheckpoint:
    task_id: int
    tip_sha: str
    size: int


def owners(connection: Connection, task_ids: Collection[int]) -> dict[int, Owner]:
    return {row.id: Owner(*row) for row in connection.execute(_OWNERS, {"tasks": list(task_ids)})}


def hold_still(connection: Connection, owner: Owner) -> bool:
    """Whether the Task is still as it was read. If so, no host claims it until the commit."""
    runs.lock(connection, owner.run_id)
    unmoved = text(f"SELECT state = :state AND NOT {_BUSY} FROM tasks t WHERE id = :task")
    return bool(connection.scalar(unmoved, {"task": owner.id, "state": owner.state}))


def checkpoints_from(connection: Connection, host_id: UUID) -> list[StoredCheckpoint]:
    """Those of the Tasks whose current Workspace was made on this host."""
    rows = connection.execute(
        text("""
            SELECT c.task_id, c.tip_sha, octet_length(c.bundle) AS size
            FROM checkpoints c JOIN tasks t ON t.id = c.task_id
            WHERE t.workspace_host_id = :host ORDER BY c.task_id
        """),
        {"host": host_id},
    )
    return [typed(StoredCheckpoint, row) for row in rows]


def drop_checkpoint(connection: Connection, task_id: int, tip_sha: str) -> None:
    connection.execute(
        text("DELETE FROM checkpoints WHERE task_id = :task AND tip_sha = :tip"),
        {"task": task_id, "tip": tip_sha},
    )


def collect_transcripts(connection: Connection, days: float, *, dry_run: bool) -> list[Collectable]:
    """Each leaves one line in its place, so that `logs` says where it went."""
    notice = {"notice": COLLECTED_TRANSCRIPT}
    old = connection.execute(_OLD_TRANSCRIPTS, {"age": timedelta(days=days), **notice}).all()
    if old and not dry_run:
        values = {"turns": [turn for row in old for turn in row.turns], **notice}
        chosen = "turn_id = ANY(CAST(:turns AS uuid[]))"
        connection.execute(text(f"DELETE FROM transcripts WHERE {chosen} AND position > 0"), values)
        connection.execute(text(f"UPDATE transcripts SET body = :notice WHERE {chosen}"), values)
    return [Collectable("transcript", row.identifier, row.size) for row in old]


def is_throwaway(workspace_name: str) -> bool:
    """A checkout for a Verifier, say, which a host that died has left behind."""
    purpose = workspace_name.partition(".")[2]
    return bool(purpose) and not purpose.startswith("archived-")


def task_of(workspace_name: str) -> int | None:
    """For `ops-12`, `ops-12.verify` and `ops-12.archived-…` alike."""
    match = _WORKSPACE_NAME.fullmatch(workspace_name)
    return int(match[1]) if match else None
