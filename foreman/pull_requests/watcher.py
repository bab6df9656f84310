"""The watcher: one pass over each repository that is due, through its code host's API.

A pass lists the pull requests that have changed, which is how merges and closings are noticed,
and then takes a closer look at those whose turn it is.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from itertools import takewhile
from typing import TypeVar

import structlog
from sqlalchemy import Connection

from foreman.db.database import Database
from foreman.fleet import code_hosts
from foreman.forges import rate_limits
from foreman.forges.client import api_host, connect
from foreman.forges.errors import NoToken, Paced, RateLimited, Refused, ServerDown
from foreman.forges.protocol import Forge
from foreman.forges.rate_limits import Allowance
from foreman.model.checks.ci import CiState
from foreman.model.forge import ForgeKind, Location, PullRequest, PullState
from foreman.model.task import Kind, TaskState
from foreman.pull_requests import ci, merges, polling, records, repair_causes, repairs
from foreman.pull_requests.polling import LISTS, POLLS, Watch, WatchMethod
from foreman.pull_requests.publish import Publication
from foreman.pull_requests.repair_causes import Cause, RepairNeed, of_remarks
from foreman.pull_requests.rows import Hold, OpenedRow, PullRequestRow
from foreman.queue import runs
from foreman.queue.record import comments
from foreman.settings import Settings

log = structlog.get_logger()

Found = TypeVar("Found")

_PASS_SECONDS = polling.CLAIM_SECONDS / 3
_WRITE_LOCK_SECONDS = 60
# A change can be listed a little after the time that it bears.
_OVERLAP = timedelta(seconds=30)
# A remark made this soon after a change can bear the same time, and so show no change of its own.
_SAME_TIME = timedelta(seconds=2)
# How long a code host may take to show a push on its pull request.
_LAG = timedelta(seconds=60)
# A shorter outage is waited out once before CI is called unreadable.
_BRIEF_OUTAGE_SECONDS = 60


def watch(
    database: Database, environ: Mapping[str, str], settings: Settings, *, on_host: bool = False
) -> None:
    """The control plane runs it. A host runs it for the servers that only hosts have tokens for."""
    with database.transaction() as connection:
        due = polling.due(connection, WatchMethod.API, on_hosts=on_host)
        locations = {row.url: code_hosts.location_of(connection, row.url) for row in due}
    held_up = set()
    for row in due:
        location = locations[row.url]
        if location and location.server in held_up:
            continue
        if location is None:  # its server was removed, and may be declared again
            _give_up_on_ci(database, row)
            with database.transaction() as connection:
                polling.release(connection, row, _wait(row, settings), row.seen, None)
            continue
        with database.transaction() as connection:
            # What is passed over stays overdue, and so is first next time.
            if not _affords(connection, location, LISTS):
                held_up.add(location.server)
                continue
            if not polling.claim(connection, row):
                continue
        try:
            _Pass(database, location, connect(location, environ, database), settings).run(row)
        except (NoToken, Refused, ServerDown) as error:
            if not isinstance(error, Refused):
                held_up.add(location.server)
            _note_failure(database, row, error, _wait(row, settings))


def _wait(watch: Watch, settings: Settings) -> float:
    return polling.between_passes(settings.watch_seconds, watch.idle.total_seconds())


def _note_failure(database: Database, watch: Watch, error: Exception, wait: float) -> None:
    if isinstance(error, NoToken) and not watch.on_hosts:
        with database.transaction() as connection:
            polling.leave_to_hosts(connection, watch)
        return
    if str(error) != watch.problem:
        log.warning("watch.failed", reason=str(error))
    wait = error.seconds if isinstance(error, RateLimited) else wait
    if watch.problem or wait > _BRIEF_OUTAGE_SECONDS:
        _give_up_on_ci(database, watch)
    with database.transaction() as connection:
        polling.release(connection, watch, wait, watch.seen, str(error))


def _give_up_on_ci(database: Database, watch: Watch) -> None:
    """So that no Run waits for an answer that cannot be had."""
    with database.transaction() as connection:
        waiting = ci.unanswered(connection, watch.repository_id)
    for row in waiting:
        with database.transaction() as connection:
            ci.note(connection, row, ci.UNREADABLE)


def _note_readiness(connection: Connection, run_id: int) -> None:
    runs.lock(connection, run_id)
    records.note_readiness(connection, run_id)


def _follow_up(
    connection: Connection,
    row: OpenedRow,
    need: RepairNeed | None,
    reading: ci.Reading | None,
    cap: int,
) -> None:
    """In one transaction, so that no Run goes quiet between a red check and its repair."""
    if need:
        repairs.start(connection, row, need, cap)
    if reading:
        lags = row.head_sha != row.pushed_sha and (row.since_push or _LAG) < _LAG
        ci.note(connection, row, reading.unconfirmed() if lags else reading)


def _affords(connection: Connection, location: Location, allowance: Allowance) -> bool:
    """Only GitHub has a quota small enough for the watcher to use up."""
    server = location.server
    unmetered = server.kind != ForgeKind.GITHUB
    return unmetered or rate_limits.affords(connection, api_host(server), allowance)


class _Pass:
    def __init__(
        self, database: Database, location: Location, forge: Forge, settings: Settings
    ) -> None:
        self._database = database
        self._location = location
        self._forge = forge
        self._settings = settings
        self._problem: str | None = None

    def run(self, watch: Watch) -> None:
        deadline = time.monotonic() + _PASS_SECONDS
        for row in (dropped := self._do(records.to_close, watch.repository_id)):
            if row.due:
                with self._paid_from(POLLS), suppress(Paced):
                    self._close(row)
        if not (rows := self._do(records.unfinished, watch.repository_id)):
            if not dropped and not self._do(records.any_unopened, watch.repository_id):
                self._do(polling.stop, watch)
            wait = _wait(watch, self._settings)
            self._do(polling.release, watch, wait, watch.seen, self._problem)
            return
        with self._paid_from(LISTS):
            seen = self._list(rows, watch.seen)
        # Whatever moved a Task, or let a wait run out, it is noticed here at the latest.
        for run_id in {row.initiative_id for row in rows}:
            self._do(_note_readiness, run_id)
        rows = self._do(records.unfinished, watch.repository_id)
        # A Task's fate can depend on that of the one below it, which was merged first.
        for row in sorted(rows, key=lambda row: (row.state != PullState.MERGED, row.task_id)):
            if row.state != PullState.OPEN or row.hold == Hold.CLOSED:
                self._do(merges.follow, row)
        for row in rows:
            if row.due and row.state == PullState.OPEN:
                if time.monotonic() > deadline or not self._do(_affords, self._location, POLLS):
                    break
                with self._paid_from(POLLS):
                    self._poll(row)
        wait = _wait(watch, self._settings) if seen == watch.seen else self._settings.watch_seconds
        self._do(polling.release, watch, wait, seen, self._problem)

    def _close(self, row: PullRequestRow) -> None:
        """If the code host refuses, it is asked again, less and less often."""
        forge = self._forge
        try:
            pull = forge.get(row.number) if row.number else forge.find(row.branch)
            if pull and pull.state == PullState.OPEN:
                Publication(forge, pull, row.task_id, self._do, self._do).close()
                pull = forge.get(pull.number)
        except Refused as refusal:
            self._problem = str(refusal)
            said = f"The Foreman could not close {row.url or row.branch}: {refusal}."
            self._do(comments.add, row.task_id, said, once="close")
            wait = polling.between_polls(self._settings.watch_seconds, row.idle.total_seconds())
            self._do(records.note_polled, row, wait, read=False)
        else:
            self._do(records.note_closed, row, pull)

    def _list(self, rows: Sequence[OpenedRow], seen: str | None) -> str:
        """Reads back as far as the last pass did, and returns the time of the latest change."""
        since = datetime.fromisoformat(seen) if seen else min(row.updated_at for row in rows)
        listed = takewhile(lambda it: it.updated_at >= since - _OVERLAP, self._forge.latest_first())
        ours, latest = {row.number: row for row in rows}, since
        for pull in listed:
            latest = max(latest, pull.updated_at)
            if row := ours.pop(pull.number, None):
                self._note(row, pull)
        return latest.isoformat()

    def _note(self, row: OpenedRow, pull: PullRequest) -> None:
        if any(getattr(row, name) != getattr(pull, name) for name in records.SEEN):
            self._do(records.note_changed, row, pull)

    def _poll(self, row: OpenedRow) -> None:
        if row.repairing and not row.busy:
            self._do(repairs.conclude_abandoned, row)
        cap, reading = self._settings.repair_cap, None
        if row.task_state == TaskState.IN_REVIEW and row.kind != Kind.LEARNINGS:
            reading = ci.read(self._forge, row)
        repairable = repairs.is_repairable(row, cap)
        need = self._repair_need(row, reading) if repairable else None
        # A need may have hidden the remarks, or be one whose repair cannot start yet.
        all_read = repairable and not need and row.idle > _SAME_TIME
        if need and not self._refresh(row):
            need = None
        self._do(_follow_up, row, need, reading, cap)
        now = self._do(records.get, row.task_id)
        unsettled = reading is not None and reading.state in ci.UNSETTLED
        try:
            with self._refusable():
                self._publish(now, row.number)
        except Paced:
            unsettled = True
        between = polling.between_passes if unsettled else polling.between_polls
        wait = between(self._settings.watch_seconds, row.idle.total_seconds())
        # News that this poll made is published by now, and so is no reason for another.
        polled = now if now.changed_at == row.changed_at else row
        self._do(records.note_polled, polled, wait, read=all_read)

    def _refresh(self, row: OpenedRow) -> bool:
        """The list may be a moment old, and a repair costs a turn."""
        with self._refusable():
            self._note(row, self._forge.get(row.number))
            return True
        return False

    def _repair_need(self, row: OpenedRow, reading: ci.Reading | None) -> RepairNeed | None:
        """The first that has not had its repair. The others are found once that one is over."""
        made = self._do(repairs.of_task, row.task_id)
        tried = {repair.cause for repair in made if repair.subject == row.head_sha}
        if Cause.CONFLICT not in tried and (found := repair_causes.conflict(row)):
            return found
        if Cause.CI not in tried and reading and reading.state == CiState.FAILED:
            return repair_causes.failed_checks(self._forge, row, reading.failed)
        with self._refusable():
            if row.unread:
                heeded, ignored = repair_causes.new_remarks(self._forge, row)
                self._do(records.note_heard, row.task_id, [it.key for it in ignored])
                return of_remarks(heeded) if heeded else None
        return None

    def _publish(self, row: PullRequestRow, number: int) -> None:
        """Says what no Dispatch was there to say, or was able to."""
        task_id = row.task_id
        if not row.unpublished:
            return
        if not self._do(records.take_write_lock, task_id, _WRITE_LOCK_SECONDS):
            return

        def holding_write_lock(query: Callable[[Connection], Found]) -> Found:
            self._do(records.hold_write_lock, task_id, _WRITE_LOCK_SECONDS)
            return self._do(query)

        try:
            Publication(
                self._forge, self._forge.get(number), task_id, self._do, holding_write_lock
            ).run()
        finally:
            self._do(records.hold_write_lock, task_id, 0)

    def _do(self, query: Callable[..., Found], *args: object, **options: object) -> Found:
        with self._database.transaction() as connection:
            return query(connection, *args, **options)

    @contextmanager
    def _paid_from(self, allowance: Allowance) -> Iterator[None]:
        http = self._forge.http
        http.requests = http.unmodified = 0
        try:
            yield
        finally:
            if http.requests and self._location.server.kind == ForgeKind.GITHUB:
                cost = http.requests - http.unmodified * (1 - polling.UNMODIFIED_COST)
                self._do(rate_limits.spend, http.server, allowance, cost)

    @contextmanager
    def _refusable(self) -> Iterator[None]:
        """A token that may not read one thing can still be of use for the rest."""
        try:
            yield
        except Refused as refusal:
            self._problem = str(refusal)
