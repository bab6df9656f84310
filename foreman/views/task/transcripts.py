"""Reading a Task's turns and their transcripts, whichever host wrote them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from sqlalchemy import Connection, text

from foreman.db.database import Database
from foreman.errors import BadInput
from foreman.vendors.transcript import Entry, Voice, entries_in

# A page holds whole chunks, up to the one that passes this.
PAGE_BYTES = 2 * 1024 * 1024

_TURNS = """
    SELECT u.id, d.step, attempt.number, a.name, a.vendor, h.name, u.model, u.started_at,
           u.ended_at, u.outcome, u.total_tokens, u.cost_usd
    FROM turns u
    JOIN dispatches d ON d.id = u.dispatch_id
    JOIN accounts a ON a.id = u.account_id
    LEFT JOIN hosts h ON h.id = d.host_id
    LEFT JOIN attempts attempt ON attempt.id = u.attempt_id
"""
_CHUNKS = """
    SELECT position, body FROM (
        SELECT position, body,
               sum(octet_length(body)) OVER (ORDER BY position {order}) - octet_length(body) ahead
        FROM transcripts WHERE turn_id = :turn AND position >= :start
    ) sized WHERE ahead < :room ORDER BY position
"""
_UNFINISHED_LINE = text(r"""
    SELECT body FROM transcripts
    WHERE turn_id = :turn AND position = :position AND right(body, 1) <> E'\n'
""")


@dataclass(frozen=True)
class Turn:
    id: UUID
    step: str
    attempt: int | None
    account: str
    vendor: str
    host: str | None
    model: str | None
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    total_tokens: int | None
    cost_usd: float | None


@dataclass(frozen=True)
class Page:
    lines: Sequence[str]
    start: int  # the position of its first chunk
    next: int  # where the following page starts


@dataclass(frozen=True)
class Transcript:
    entries: list[Entry]
    next: int
    skipped: bool  # the turn printed more before these
    outcome: str | None  # if the turn had ended before these were read


def turns_of(connection: Connection, task_id: int) -> list[Turn]:
    query = text(f"{_TURNS} WHERE d.task_id = :task ORDER BY u.started_at")
    return [Turn(*row) for row in connection.execute(query, {"task": task_id})]


def turn(connection: Connection, written: str) -> Turn:
    query = text(f"{_TURNS} WHERE u.id = :turn")
    try:
        [row] = connection.execute(query, {"turn": UUID(written)})
    except ValueError:
        raise BadInput(f'There is no turn "{written}".') from None
    return Turn(*row)


def page(connection: Connection, turn_id: UUID, start: int | None) -> Page:
    """From the chunk `start`, or the last page. A line belongs to the chunk in which it ends."""
    query = text(_CHUNKS.format(order="DESC" if start is None else "ASC"))
    wanted = {"turn": turn_id, "start": start or 0, "room": PAGE_BYTES}
    chunks = connection.execute(query, wanted).all()
    if not chunks:
        return Page([], start or 0, start or 0)
    first = chunks[0].position
    before = connection.scalar(_UNFINISHED_LINE, {"turn": turn_id, "position": first - 1}) or ""
    printed = before.rpartition("\n")[2] + "".join(chunk.body for chunk in chunks)
    return Page(printed.split("\n")[:-1], first, chunks[-1].position + 1)


def read(
    connection: Connection, turn_id: str, start: int | None, last: int | None, *, raw: bool = False
) -> Transcript:
    """A page, or its `last` so many entries. `raw` leaves the vendor's lines as they are."""
    # The turn first: one that has ended has nothing more to add to the page.
    its = turn(connection, turn_id)
    found = page(connection, its.id, start)
    if raw:
        entries = [Entry(Voice.OUTPUT, line) for line in found.lines]
    else:
        entries = [entry for line in found.lines for entry in entries_in(its.vendor, line)]
    left_out = 0 if last is None else max(0, len(entries) - last)
    skipped = bool(left_out) or found.start > (start or 0)
    return Transcript(entries[left_out:], found.next, skipped, its.outcome)


def is_starting(connection: Connection, task_id: int) -> bool:
    """Whether a host is making ready for a turn of the Task."""
    preparing = text("""
        SELECT count(*) FROM dispatches d
        WHERE task_id = :task AND state IN ('reserved', 'running') AND stage = 'turn'
          AND step <> 'attend' AND NOT EXISTS (SELECT FROM turns WHERE dispatch_id = d.id)
    """)
    return bool(connection.scalar(preparing, {"task": task_id}))


def whole(database: Database, turn_id: str) -> Iterator[list[Entry]]:
    """A page at a time, since a transcript can be far larger than memory."""
    start = 0
    while True:
        with database.transaction() as connection:
            found = read(connection, turn_id, start, None)
        yield found.entries
        if start == (start := found.next):
            return
