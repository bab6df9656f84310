"""Red bases: a Gate that also fails without the change. Its result on a base commit is kept for
the whole fleet, and the Task waits for a green one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import timedelta

from sqlalchemy import Connection, delete, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.rows import typed
from foreman.db.tables import NOW, base_gates, base_waits
from foreman.model import ending as endings
from foreman.model.dispatch import Claim, DispatchBrief, GateResult, Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.model.task import BlockedOn, TaskState
from foreman.queue import lifecycle, tasks
from foreman.text import one_line

FIXES_BASE = "foreman:fixes-base"


@dataclass(frozen=True)
class BaseGate:
    repository_id: int
    sha: str
    gate: str


@dataclass(frozen=True)
class BaseGateStatus:
    passed: bool | None  # None until it is known
    failure: str | None
    ours: bool  # finding out falls to the Dispatch that asked


@dataclass(frozen=True)
class BaseWait:
    """A Task that waits for a green base."""

    task_id: int
    red_sha: str
    repository_id: int
    repository_url: str
    base_branch: str | None
    labels: Sequence[str]
    state: TaskState
    # False once that result has been put in doubt, or another host has found otherwise.
    known_red: bool


# Taken over from a Dispatch that died. A red result is also put in doubt by a person who has
# retried a Task that it held up, since the cause may have been a host and not the commit.
_CLAIM = text("""
    INSERT INTO base_gates AS known (repository_id, sha, gate, token)
    VALUES (:repository_id, :sha, :gate, :token)
    ON CONFLICT (repository_id, sha, gate) DO UPDATE SET token = :token, passed = NULL
    WHERE CASE WHEN known.passed IS NULL THEN NOT EXISTS (
        SELECT FROM dispatches WHERE token = known.token AND state = 'running'
    ) WHEN known.passed THEN NOT :trusts_green ELSE EXISTS (
        SELECT FROM attempts WHERE task_id = :task AND outcome = :red AND ended_at > known.at
    ) END
""")
_THE_GATE = "repository_id = :repository_id AND sha = :sha AND gate = :gate"

_DUE = text("""
    UPDATE base_waits w SET checked_at = clock_timestamp() FROM tasks t
    WHERE t.id = w.task_id AND w.task_id IN (
        SELECT task_id FROM base_waits WHERE checked_at < clock_timestamp() - :every
        FOR UPDATE SKIP LOCKED
    )
    RETURNING w.task_id, w.red_sha, t.repository_id, t.repository_url, t.base_branch, t.labels,
              t.state, EXISTS (
                  SELECT FROM base_gates
                  WHERE repository_id = t.repository_id AND sha = w.red_sha AND NOT passed
              ) AS known_red
""")

_BREAK_OFF = text("""
    UPDATE dispatches SET expires_at = now(), brief = brief || jsonb_build_object(
        'wait_left_seconds', greatest(0, extract(epoch FROM expires_at - now()))
    )
    WHERE task_id = :task AND state = 'scheduled' AND stage = :stage
""")


def ask(
    connection: Connection, claim: Claim, gate: BaseGate, *, trusts_green: bool
) -> BaseGateStatus:
    values = {**asdict(gate), "token": claim.token, "task": claim.task_id, "red": Outcome.RED_BASE}
    connection.execute(_CLAIM, {**values, "trusts_green": trusts_green})
    known = text(
        f"SELECT passed, failure, token = :token AS ours FROM base_gates WHERE {_THE_GATE}"
    )
    return typed(BaseGateStatus, connection.execute(known, values).one())


def remember(connection: Connection, gate: BaseGate, failure: str | None) -> None:
    this = update(base_gates).filter_by(**asdict(gate))
    connection.execute(this.values(passed=failure is None, failure=failure, at=NOW))


def start_waiting(connection: Connection, task_id: int, red_sha: str) -> None:
    row = insert(base_waits).values(task_id=task_id, red_sha=red_sha)
    connection.execute(row.on_conflict_do_update("base_waits_pkey", set_={"red_sha": red_sha}))


def waits_due(connection: Connection, seconds: float) -> list[BaseWait]:
    """Each goes to one host in each period."""
    rows = connection.execute(_DUE, {"every": timedelta(seconds=seconds)})
    return [typed(BaseWait, row, state=TaskState(row.state)) for row in rows]


def stop_waiting(connection: Connection, task_id: int, red_sha: str) -> None:
    """Sends the Task back to its Gates, unless it has gone on some other way."""
    if tasks.lock(connection, task_id).blocked_on == BlockedOn.BASE:
        waited = DispatchBrief(red_base=red_sha)  # so it is blocked at once if nothing has changed
        if not lifecycle.enqueue(connection, task_id, Step.GATE, Stage.GATES, brief=waited):
            return
    else:
        connection.execute(_BREAK_OFF, {"task": task_id, "stage": Stage.GATES})
    connection.execute(delete(base_waits).filter_by(task_id=task_id, red_sha=red_sha))


def fixes_base(labels: Iterable[str]) -> bool:
    return FIXES_BASE in map(str.lower, labels)


def failure_on_base(result: GateResult) -> str:
    output = f', and its output ended: "{one_line(result.output)}"' if result.output else ""
    return f"There, {result.describe()}{output}."


def wait(
    task: str,
    failed: GateResult,
    base: str,
    tip: str,
    there: str,
    brief: DispatchBrief,
    seconds: float,
) -> Ending:
    """A red base is often mended in minutes. Only after `seconds` is it a matter for a person.

    `there` is how it failed on the base.
    """
    reason = (
        f'{failed.describe()}, but it also fails on the base branch "{base}" at {tip[:10]}, '
        f"without this change, so no fix turn was spent. {there} The Task waits for a green base, "
        "and then goes on by itself. If it is this Task's job to make that Gate pass, say so with: "
        f"opsee task label {task} {FIXES_BASE}"
    )
    left = brief.wait_left_seconds if brief.red_base == tip else seconds
    if not left:
        return endings.blocked(Outcome.RED_BASE, reason)
    waited = replace(brief, red_base=tip, wait_left_seconds=0, failed_on=())
    again = Successor(stage=Stage.GATES, delay_seconds=left, brief=waited)
    return Ending(Outcome.RED_BASE, reason, again)


def catch_up(base: str, tip: str, brief: DispatchBrief) -> Ending:
    reason = f'the base branch "{base}" is green at {tip[:10]}, so this branch takes that in.'
    kept = DispatchBrief(recheck=brief.recheck, green_base=tip)
    restack = Successor(Step.RESTACK, Stage.HANDOFF, brief=kept)
    return Ending(Outcome.GREEN_BASE, reason, restack)
