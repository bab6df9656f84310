"""Storing a Workspace's unpushed work in Postgres, so that it outlives its host."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import structlog
from sqlalchemy import Connection

from foreman.errors import ForemanError, Unavailable
from foreman.git import bundles
from foreman.git.errors import GitFailed
from foreman.git.mirror import Mirror
from foreman.git.workspace import leaks, snapshots
from foreman.git.workspace.snapshots import SnapshotPlan
from foreman.model.dispatch import Checkpoint
from foreman.model.secrets.known import Secrets
from foreman.model.secrets.redaction import redact
from foreman.queue.record import checkpoints, comments
from foreman.steps.job import Job
from foreman.steps.progress import Progress
from foreman.text import clip, storable

log = structlog.get_logger()

_MEGABYTE = 1024 * 1024
_RETRY_SECONDS = 1.0
_FAILURES_BEFORE_WARNING = 10


class Checkpointer:
    def __init__(self, job: Job, progress: Progress) -> None:
        self._job = job
        self._progress = progress
        self._limit = round(job.host.settings.checkpoint_megabytes * _MEGABYTE)
        # On the default branch, which outlasts any branch that this Task is stacked on.
        default = progress.attempt.recipe_sha
        self._bases = [default if job.mirror.has(default) else progress.branch.base_sha]
        self._stored: SnapshotPlan | None = None
        self._failures = 0
        self._warned: set[str] = set()

    @contextmanager
    def periodically(self) -> Iterator[None]:
        """On a thread of its own, so that a large tree never holds up the agent's output."""
        over = threading.Event()
        thread = threading.Thread(target=self._repeat, args=[over], daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def take(self) -> bool:
        """False if it could not be stored just now. That is never a reason to fail the Task."""
        job, workspace, branch = self._job, self._progress.workspace, self._progress.branch
        try:
            with workspace.with_mirror() as both:
                # Three quarters, which leaves room for git's own framing.
                room = self._limit * 3 // 4
                plan = snapshots.plan(job.git_in(workspace), both, branch.name, branch.pushed, room)
                if plan != self._stored:
                    self._store(both, plan)
                    self._stored = plan
        except (ForemanError, OSError) as error:
            self._note_failure(error)
            return False
        self._failures = 0
        return True

    def keep_finished(self, sha: str) -> None:
        """With this, another host can make the Hand-off and need not run the turn again."""
        job = self._job
        job.read(lambda _: None)  # returns when the database is there
        try:
            if job.mirror.contains(self._bases[0], sha):
                return
            if not self._save(job.mirror, sha, sha, finished=True):
                self.take()
        except Unavailable as error:
            self._note_failure(error)

    def _repeat(self, over: threading.Event) -> None:
        every = self._job.host.settings.checkpoint_seconds
        wait = random.uniform(every / 2, every)  # so that turns which began together take turns
        while not over.wait(wait) and self._job.lease.held:
            wait = every if self.take() else min(every, _RETRY_SECONDS)

    @cached_property
    def _secrets(self) -> Secrets:
        job = self._job
        return leaks.still_secret(job.mirror, job.secrets, [self._progress.branch.base_sha])

    def _store(self, both: Mirror, plan: SnapshotPlan) -> None:
        job, progress = self._job, self._progress
        left_out = sorted({*plan.too_large, *plan.taken_out} - plan.files.keys())
        if plan.files or not all(both.contains(self._bases[0], sha) for sha in plan.commits):
            git, pushed = job.git_in(progress.workspace), progress.branch.pushed
            start, tip = snapshots.write(git, both, plan, pushed, self._secrets, progress.decrypted)
            if not self._save(both, start, tip, whole=not left_out):
                left_out = ["its latest commits"]
        elif self._stored and not left_out:
            with job.host.database.transaction() as connection:
                if checkpoints.may_write(connection, job.claim):
                    checkpoints.forget(connection, job.claim.task_id)  # the Worker undid its work
        if left_out:
            self._warn(
                "size",
                f"Its work is too large for a Checkpoint of {self._limit / _MEGABYTE:g} MB, which "
                f"leaves out {clip(', '.join(left_out), 500)}. Until it is pushed, only host "
                f"{job.host.name} has that. Have git ignore generated files, or raise "
                "checkpoint_megabytes.",
            )

    def _save(self, mirror: Mirror, start: str, tip: str, **flags: bool) -> bool:
        bundle = bundles.pack(mirror, tip, self._bases, self._limit)
        if bundle is None and len(self._bases) == 1:
            # What is on the remote already may be what does not fit.
            self._bases += filter(mirror.has, self._progress.branch.pushed)
            bundle = bundles.pack(mirror, tip, self._bases, self._limit)
        if bundle:
            checkpoint = Checkpoint(self._bases[0], start, tip, bundle, **flags)
            with self._job.host.database.transaction() as connection:
                checkpoints.save(connection, self._job.claim, checkpoint)
        return bundle is not None

    def _note_failure(self, error: Exception) -> None:
        log.warning("checkpoint.failed", task=self._job.task, reason=self._safe(str(error)))
        self._failures += 1
        if self._failures >= _FAILURES_BEFORE_WARNING and not isinstance(error, Unavailable):
            only_here = f"so only host {self._job.host.name} has its latest work"
            try:
                self._warn("failure", f"Its Checkpoints are failing, {only_here}. {error}")
            except Unavailable:
                return

    def _warn(self, about: str, warning: str) -> None:
        job, warning = self._job, self._safe(warning)

        def write(connection: Connection) -> None:
            checkpoints.outdate(connection, job.claim.task_id, whole=False)
            if about not in self._warned:
                job.event(connection, "checkpoint", warning=warning)
                comments.add(connection, job.claim.task_id, warning, once=f"checkpoint-{about}")

        with job.host.database.transaction() as connection:
            # Not `job.record`: its writes are numbered, and belong to the Dispatch's own thread.
            if checkpoints.may_write(connection, job.claim):
                write(connection)
        self._warned.add(about)

    def _safe(self, text: str) -> str:
        return clip(storable(redact(text, self._job.secrets)), 2000)


def recover(job: Job) -> Checkpoint | None:
    """The Task's Checkpoint, with its commits in the mirror."""
    checkpoint = job.read(lambda connection: checkpoints.load(connection, job.claim.task_id))
    if checkpoint and not job.mirror.has(checkpoint.tip_sha):
        try:
            bundles.unpack(job.mirror, checkpoint.bundle)
        except GitFailed as error:
            job.check_disk(str(error))
            warning = f"Its Checkpoint no longer fits the repository's history. {error}"
            job.record(lambda connection: job.event(connection, "checkpoint", warning=warning))
            return None
    return checkpoint
