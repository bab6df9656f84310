"""Reading what CI says of a pull request's latest commit, and keeping it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, text

from foreman.checks import results
from foreman.db.tables import NOW
from foreman.forges.errors import Refused
from foreman.forges.protocol import Forge
from foreman.model.checks.ci import Ci, CiState
from foreman.model.forge import Check, CheckState
from foreman.pull_requests import polling, records
from foreman.pull_requests.rows import PullRequestRow
from foreman.queue import runs
from foreman.text import clip, one_line

# How long a CI may take to notice a push.
TIME_TO_START = timedelta(seconds=30)
MAX_NAMED = 20
# Those that can change with no other sign on the pull request, and that somebody is waiting on.
UNSETTLED = (CiState.PENDING, CiState.FAILED)

_UNANSWERED = text("""
    SELECT p.task_id FROM pull_requests p
    JOIN tasks t ON t.id = p.task_id JOIN branches b ON b.id = t.branch_id
    WHERE t.repository_id = :repository AND t.state = 'in_review' AND t.kind <> 'learnings'
      AND p.state = 'open' AND p.number IS NOT NULL
      AND (p.ci = 'pending' OR p.ci_sha IS DISTINCT FROM b.head_sha)
    ORDER BY t.initiative_id, t.id
""")


@dataclass(frozen=True)
class Reading:
    state: CiState
    # The change's own failures or, if it is red on the base, those that it shares with it.
    failed: Sequence[Check] = ()

    @property
    def ci(self) -> Ci:
        return Ci(self.state, [clip(one_line(it.name), 200) for it in self.failed[:MAX_NAMED]])

    def unconfirmed(self) -> "Reading":
        """A failure is kept as pending until its repair can start, or its Run would go quiet."""
        return Reading(CiState.PENDING, self.failed) if self.state == CiState.FAILED else self


UNREADABLE = Reading(CiState.UNREADABLE)


def judge(head: Sequence[Check], base: Sequence[Check], *, just_pushed: bool) -> Reading:
    if not head:
        return Reading(CiState.PENDING if base and just_pushed else CiState.ABSENT)
    inherited = {it.name for it in base if it.state == CheckState.FAILED}
    failed = [it for it in head if it.state == CheckState.FAILED]
    if own := [it for it in failed if it.name not in inherited]:
        return Reading(CiState.FAILED, own)
    if any(it.state == CheckState.PENDING for it in head):
        return Reading(CiState.PENDING)
    return Reading(CiState.RED_ON_BASE, failed) if failed else Reading(CiState.PASSED)


def to_keep(known: Ci | None, found: Ci) -> Ci:
    """Of one commit. Not being able to ask takes nothing from an answer that was had."""
    if known is None:
        return found
    if found.state == CiState.UNREADABLE and known.state != CiState.PENDING:
        return known
    if found.state == CiState.UNREADABLE and known.failed:
        return Ci(CiState.FAILED, known.failed)
    if (known.state, found.state) == (CiState.FAILED, CiState.PENDING) and found.failed:
        return Ci(CiState.FAILED, found.failed)
    return found


def waits_anew(known: Ci | None, kept: Ci) -> bool:
    """A rerun, or a failure that awaits its repair, must not be overdue from its first moment."""
    if known is None:
        return True
    answered = known.state not in (CiState.PENDING, CiState.UNREADABLE)
    return kept.state == CiState.PENDING and (answered or bool(kept.failed) != bool(known.failed))


def read(forge: Forge, row: PullRequestRow) -> Reading:
    """Raises `ServerDown`. A base is where it will end up, its target, or what it stands on."""
    try:
        head = forge.checks(row.pushed_sha, row.number)
    except Refused:
        return UNREADABLE
    just_pushed = row.since_push is not None and row.since_push < TIME_TO_START
    if just_pushed and not head and row.expects_ci:
        return Reading(CiState.PENDING)
    base: list[Check] = []
    for ref in dict.fromkeys(filter(None, [row.destination, row.base, *row.stands_on.values()])):
        state = judge(head, base, just_pushed=just_pushed).state
        if state == CiState.FAILED or (state == CiState.ABSENT and just_pushed):
            with suppress(Refused):  # a base that cannot be read excuses nothing
                base += forge.checks(ref)
    return judge(head, base, just_pushed=just_pushed)


def note(connection: Connection, seen: PullRequestRow, reading: Reading) -> None:
    """Wakes the Run if this changes whether its Task is ready. Takes the Run's lock."""
    row = records.lock(connection, seen)
    kept = to_keep(row.known_ci, reading.ci)
    if row.pushed_sha != seen.pushed_sha or kept == row.known_ci:
        return
    task_id, since = row.task_id, {"ci_since": NOW} if waits_anew(row.known_ci, kept) else {}
    before = results.of_task(connection, task_id).readiness
    facts = {"ci": kept.state, "ci_sha": row.pushed_sha, "ci_failed": list(kept.failed)}
    records.change(connection, task_id, **facts, **since)
    records.publish_soon(connection, task_id)
    if results.of_task(connection, task_id).readiness != before:
        runs.wake(connection, row.initiative_id)
        polling.poll_soon(connection, row.repository_id)  # for the Tasks that come after it


def unanswered(connection: Connection, repository_id: int) -> list[PullRequestRow]:
    """Those in review that are waiting for CI."""
    task_ids = connection.scalars(_UNANSWERED, {"repository": repository_id}).all()
    return [records.get(connection, task_id) for task_id in task_ids]
