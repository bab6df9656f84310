"""The Dispatches that a host is preparing, or has prepared, ahead of their Slots."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import structlog

from foreman.errors import Unavailable
from foreman.fleet import assignment
from foreman.guard.lease import Lease, LeaseTerms
from foreman.guard.program import now
from foreman.model.dispatch import Assignment
from foreman.model.task import Kind
from foreman.queue import preparations
from foreman.steps.host_context import HostContext
from foreman.steps.job import Job
from foreman.steps.preparation import Preparation
from foreman.steps.workspace import host_files
from foreman.worker.run_dispatch import NotClaimed, carry_out, logging_for

log = structlog.get_logger()

# From the end of one turn until the next one's agent is running.
_START_SECONDS = 0.15


@dataclass
class _Entry:
    job: Job
    preparation: Preparation
    thread: threading.Thread
    state: str = "wanted"  # then "claimed" or "dropped"


class PreparedDispatches:
    """Each runs on a thread of its own, under a lease that only this host knows of."""

    def __init__(
        self, host: HostContext, terms: LeaseTerms, as_here: Callable[[Assignment], Assignment]
    ) -> None:
        self._host, self._terms, self._as_here = host, terms, as_here
        self._entries: dict[int, _Entry] = {}
        # Whatever went wrong is left for the Dispatch itself to meet, and to report.
        self._failed: set[int] = set()
        self._lock = threading.RLock()

    def follow(self, wanted: Collection[int]) -> None:
        """Starts and drops preparations until they are those that the tick has asked for."""
        with self._lock:
            self._failed &= set(wanted)
            for dispatch_id, entry in self._entries.items():
                if dispatch_id not in wanted:
                    self._drop(entry)
                elif entry.state == "wanted":
                    entry.job.lease.extend(self._terms.deadline(now()))
            new = [it for it in wanted if it not in self._entries and it not in self._failed]
        if wanted and now() > self._host.next_start:
            self._host.confinement.keep_fresh()
            for dispatch_id in new:
                self._start(dispatch_id)

    def token_for(self, dispatch_id: int) -> int | None:
        entry = self._entries.get(dispatch_id)
        return entry.job.claim.token if entry else None

    def expect_claim(self) -> None:
        """A turn has just ended, so each looks at its remote while the tick decides."""
        for entry in self._entries.copy().values():
            self._host.next_start = now() + _START_SECONDS
            entry.preparation.wake()

    def take(self, work: Assignment) -> Job | None:
        """The one for a Dispatch that has just been claimed, if it is still right."""
        with self._lock:
            entry = self._entries.get(work.claim.dispatch_id)
            if not (entry and entry.state == "wanted" and entry.job.lease.held):
                return None
            if not entry.preparation.suits(work):
                return None
            entry.state = "claimed"
            return entry.job

    def clear_away(self, task_id: int) -> None:
        """Returns once none is in the Task's Workspaces. A claimed one runs to its end."""
        with self._lock:
            its = [it for it in self._entries.values() if it.job.claim.task_id == task_id]
            for entry in its:
                self._drop(entry)
        for entry in its:
            entry.thread.join()

    @property
    def count(self) -> int:
        return len(self._entries)

    def _drop(self, entry: _Entry) -> None:
        if entry.state == "wanted":
            entry.state = "dropped"
            entry.job.lease.interrupt("it is no longer next")
            entry.preparation.wake()

    def _start(self, dispatch_id: int) -> None:
        host = self._host
        # Locked throughout, so that a claim either comes first or finds the entry.
        with self._lock:
            try:
                with host.database.transaction() as connection:
                    if not (claim := preparations.future_claim(connection, dispatch_id)):
                        return
                    work = self._as_here(assignment.read(connection, claim))
                files = partial(host_files.versions, host, work.repository_url)
                preparation = Preparation(work, files)
            except (Unavailable, OSError):
                return
            if work.kind != Kind.TASK:
                self._failed.add(dispatch_id)
                return
            if any(it.job.claim.task_id == claim.task_id for it in self._entries.values()):
                return
            job = Job(host, work, Lease(self._terms.deadline(now())), preparation)
            thread = threading.Thread(target=self._run, args=[job, preparation], daemon=True)
            self._entries[dispatch_id] = _Entry(job, preparation, thread)
            host.preparing.add(claim.token)
            thread.start()

    def _run(self, job: Job, preparation: Preparation) -> None:
        dispatch_id = job.claim.dispatch_id
        try:
            with logging_for(job.work, self._host):
                carry_out(job)
        except NotClaimed as stop:
            log.info("preparation.dropped", task=job.task, reason=str(stop))
            for undo in preparation.undo:
                undo()
            with self._lock:
                if self._entries[dispatch_id].state == "wanted" and not stop.may_repeat:
                    self._failed.add(dispatch_id)
        finally:
            self._host.preparing.discard(job.claim.token)
            with self._lock:
                del self._entries[dispatch_id]
