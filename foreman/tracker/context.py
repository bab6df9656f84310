"""What a Worker is told of its Initiative, cut to a size that leaves room for the work, and what
its report adds to the Initiative's memory.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, text

from foreman.model.dispatch import Claim
from foreman.queue.record import comments
from foreman.text import clip, one_line
from foreman.tracker import memory

WORKER = "worker"
_MOST_NOTES = 30

NOTE_CHARS = 4000

SECTION_CHARS = 16_000

_MEMORY = f"""
    SELECT left(m.body, {NOTE_CHARS + 1}), coalesce(source.identifier, m.author), m.by_agent
    FROM memories m LEFT JOIN tasks source ON source.id = m.task_id
    WHERE m.initiative_id = :run AND {{}} ORDER BY m.id DESC LIMIT {_MOST_NOTES}
"""
_OF_BLOCKERS = """m.id IN (
    SELECT max(id) FROM memories WHERE kind = 'outcome'
    AND task_id IN (SELECT blocker_id FROM blockers WHERE task_id = :task) GROUP BY task_id
)"""
_COMMENTS = f"""
    SELECT body, author, by_agent FROM comments
    WHERE task_id = :task AND author NOT IN (:foreman, :worker) ORDER BY id DESC LIMIT {_MOST_NOTES}
"""
_PARENT = """
    SELECT concat_ws(E'\\n\\n', parent.title, nullif(parent.notes, ''), nullif(parent.goal, ''),
                     nullif(parent.acceptance, '')), parent.identifier, parent.by_agent
    FROM tasks t JOIN tasks parent ON parent.id = t.parent_id WHERE t.id = :task
"""
_EARLIER = """
    SELECT coalesce(reason, report->>'summary'), '', false FROM attempts
    WHERE task_id = :task AND (reason, report) IS DISTINCT FROM (NULL, NULL)
    ORDER BY number DESC LIMIT 1
"""
_PARTS = (
    _PARENT,
    _MEMORY.format(_OF_BLOCKERS),
    _MEMORY.format("m.kind IN ('decision', 'context')"),
    _MEMORY.format("m.kind = 'learning'"),
    _COMMENTS,
    _EARLIER,
)
# In one statement, since a Slot waits for it.
_ALL = text(
    "SELECT "
    + ", ".join(
        f"ARRAY(SELECT json_build_array(a, b, c) FROM ({part}) AS note(a, b, c))" for part in _PARTS
    )
)


@dataclass(frozen=True)
class Note:
    body: str
    source: str  # a Task's id, or a person's name
    by_agent: bool


@dataclass(frozen=True)
class Context:
    parent: Note | None = None
    outcomes: Sequence[Note] = ()  # of its blockers
    decisions: Sequence[Note] = ()  # and other notes on the Initiative
    proposed_learnings: Sequence[Note] = ()
    comments: Sequence[Note] = ()  # by people, with their answers
    earlier: str | None = None  # how the last attempt went


def read(connection: Connection, claim: Claim) -> Context:
    given = {
        "run": claim.run_id,
        "task": claim.task_id,
        "foreman": comments.FOREMAN,
        "worker": WORKER,
    }
    *parts, earlier = connection.execute(_ALL, given).one()
    parent, *lists = (bounded(Note(*row) for row in rows) for rows in parts)
    outcomes, decisions, learnings, said = lists
    last = earlier[0][0] if earlier else None
    return Context(next(iter(parent), None), outcomes, decisions, learnings, said, last)


def remember(connection: Connection, claim: Claim, attempt: int, report: Mapping[str, Any]) -> None:
    """A Completion Report, as memory that is marked as an agent's."""
    outcome = f"{report['outcome']}, in attempt {attempt}: {report['summary']}"
    lists = (
        f"\n\n{name.capitalize()}:" + "".join(f"\n- {item}" for item in report[name])
        for name in ("decisions", "doubts")
        if report[name]
    )
    known = text("SELECT kind, body FROM memories WHERE task_id = :task AND kind <> 'outcome'")
    has_more = report["learnings"] or report["blockers"]
    said_before = set(
        map(tuple, connection.execute(known, {"task": claim.task_id}) if has_more else ())
    )
    entries = [
        ("outcome", outcome + "".join(lists)),
        *(("learning", body.strip()) for body in report["learnings"]),
        *(("blocker", body.strip()) for body in report["blockers"]),
    ]
    for kind, body in dict.fromkeys(entries):
        if body and (kind, body) not in said_before:
            memory.add(
                connection,
                claim.run_id,
                kind,
                body,
                author=WORKER,
                by_agent=True,
                task_id=claim.task_id,
            )
    line = clip(one_line(outcome), 300)
    comments.add(connection, claim.task_id, line, author=WORKER, by_agent=True)


def bounded(newest_first: Iterable[Note]) -> list[Note]:
    """The newest that fit in a section, oldest first."""
    kept, room = [], SECTION_CHARS
    for note in newest_first:
        body = clip(note.body, NOTE_CHARS)
        if (room := room - len(body)) < 0:
            break
        kept.append(replace(note, body=body))
    return kept[::-1]


def newest_part(learnings: str) -> str:
    """The learnings file grows at its end."""
    return learnings if len(learnings) <= SECTION_CHARS else "…" + learnings[-SECTION_CHARS:]
