"""Proposing an Initiative's Learnings: an internal Task for each repository, and what it writes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.rows import typed
from foreman.db.tables import learning_proposals
from foreman.model.dispatch import Stage, Step
from foreman.model.plans.plan import PlannedTask
from foreman.model.task import Contract, Kind, TaskState
from foreman.queue import lifecycle, tasks
from foreman.text import clip, one_line

# A Task that reports the same thing again has nothing new to propose.
_REPORTED = """
    SELECT min(m.id) AS id, m.body, m.task_id FROM memories m
    WHERE m.initiative_id = :run AND m.kind = 'learning' AND m.by_agent GROUP BY m.task_id, m.body
"""

_UNSENT = text(f"""
    SELECT t.repository_id, max(t.repository_url) AS url, max(m.id) AS newest, own.id AS internal
    FROM ({_REPORTED}) m JOIN tasks t ON t.id = m.task_id
    LEFT JOIN tasks own ON own.initiative_id = :run AND own.kind = 'learnings'
                          AND own.repository_id = t.repository_id
    LEFT JOIN learning_proposals p ON p.task_id = own.id
    WHERE m.id > coalesce(p.sent_for, 0) GROUP BY t.repository_id, own.id
""")

_UNDELIVERED = text(f"""
    SELECT m.id, m.body, t.identifier,
           coalesce(t.pull_request, CASE WHEN b.head_sha IS NOT NULL THEN b.name END)
    FROM ({_REPORTED}) m JOIN tasks t ON t.id = m.task_id
    JOIN tasks own ON own.id = :task AND own.repository_id = t.repository_id
    JOIN learning_proposals p ON p.task_id = own.id AND m.id > p.delivered
    LEFT JOIN branches b ON b.id = t.branch_id ORDER BY m.id
""")

_PROPOSALS = text("""
    SELECT t.state, t.reason, coalesce(t.pull_request, 'branch ' || b.name) AS place
    FROM tasks t LEFT JOIN branches b ON b.id = t.branch_id
    LEFT JOIN pull_requests p ON p.task_id = t.id
    WHERE t.initiative_id = :run AND t.kind = 'learnings'
      AND (t.state = 'in_review' OR (t.state = 'blocked' AND p.hold IS NULL)) ORDER BY t.id
""")


_MAX_CHARS = 2000
_HEADER = """\
# Learnings

What agents have found out about this repository. Each Worker reads this file before it starts.
"""


@dataclass(frozen=True)
class Learning:
    id: int
    body: str
    task: str
    hand_off: str | None  # its Task's pull request, or else its branch

    @property
    def text(self) -> str:
        return clip(one_line(self.body), _MAX_CHARS)


@dataclass(frozen=True)
class Proposal:
    state: TaskState
    reason: str | None
    place: str | None  # its pull request, or else its branch


def start_proposals(connection: Connection, run_id: int) -> bool:
    """Whether a locked Run has been given any. One that failed goes again with the next news."""
    sent = False
    for unsent in connection.execute(_UNSENT, {"run": run_id}).all():
        internal = unsent.internal or _create(connection, run_id, unsent.repository_id, unsent.url)
        if tasks.get(connection, internal).state == TaskState.DROPPED:
            # So that what was given up is not proposed again with the news.
            tasks.set_columns(connection, [internal], branch_id=None)
        if lifecycle.enqueue(connection, internal, Step.LEARNINGS, Stage.HANDOFF):
            sent, newest = True, {"sent_for": unsent.newest}
            row = insert(learning_proposals).values(task_id=internal, **newest)
            connection.execute(row.on_conflict_do_update(index_elements=["task_id"], set_=newest))
    return sent


def _create(connection: Connection, run_id: int, repository_id: int, url: str) -> int:
    internal = PlannedTask(f"foreman:learnings:{repository_id}", title(run_id), Contract())
    columns = {"kind": Kind.LEARNINGS, "repository_id": repository_id, "repository_url": url}
    return tasks.create(connection, run_id, url, internal, **columns)


def undelivered(connection: Connection, run_id: int, task_id: int) -> list[Learning]:
    rows = connection.execute(_UNDELIVERED, {"run": run_id, "task": task_id})
    return [Learning(*row) for row in rows]


def note_delivered(connection: Connection, task_id: int, newest: int) -> None:
    """They are never proposed again, so one that a reviewer drops stays dropped."""
    this = update(learning_proposals).where(learning_proposals.c.task_id == task_id)
    connection.execute(this.values(delivered=newest))


def proposals(connection: Connection, run_id: int) -> list[Proposal]:
    """For the summary: where they await review, or why they could not be proposed."""
    rows = connection.execute(_PROPOSALS, {"run": run_id})
    return [typed(Proposal, row, state=TaskState(row.state)) for row in rows]


def title(initiative_id: int) -> str:
    return f"Foreman: Proposed Learnings for Initiative {initiative_id}"


def branch_name(initiative_id: int, at: datetime) -> str:
    return f"foreman/learnings-{initiative_id}-{at:%Y%m%d%H%M%S}"


def missing_from(file: str, learnings: Iterable[Learning]) -> list[Learning]:
    """The same words from the same Task count once, however the file has been wrapped."""
    written = one_line(file)
    unique = {f"- {it.text} ({it.task}": it for it in learnings}
    return [
        it
        for entry, it in unique.items()
        if f"{entry}," not in written and f"{entry})" not in written
    ]


def with_batch(file: str, initiative_id: int, at: datetime, batch: Sequence[Learning]) -> str:
    """What is there is kept byte for byte, and its line ends are followed."""
    entries = (f"- {it.text} ({', '.join(filter(None, (it.task, it.hand_off)))})" for it in batch)
    added = "\n".join(["", f"{_heading(initiative_id)}{at:%Y-%m-%d %H:%M} UTC", "", *entries, ""])
    file = file or _HEADER
    if not file.endswith("\n"):
        added = f"\n{added}"
    return file + (added.replace("\n", "\r\n") if "\r\n" in file else added)


def batches_in(file: str, initiative_id: int) -> int:
    return file.count(_heading(initiative_id))


def _heading(initiative_id: int) -> str:
    return f"## Initiative {initiative_id}, "
