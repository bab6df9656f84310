"""Running jobs at intervals."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

import structlog

from foreman.errors import ForemanError

log = structlog.get_logger()

Context = TypeVar("Context")
# Each job, and the seconds between its runs.
Jobs = Mapping[Callable[[Context], object], float]


class PeriodicJobs(Generic[Context]):
    """Each runs on a thread of its own, so a slow one delays only its own next run."""

    def __init__(
        self,
        jobs: Jobs[Context],
        context: Context,
        exclusively: Callable[[str], AbstractContextManager[bool]] = lambda _: nullcontext(True),
    ) -> None:
        self._seconds = dict(jobs)
        self._due = dict.fromkeys(jobs, 0.0)
        self._failures: dict[object, str] = {}
        self._context = context
        self._exclusively = exclusively

    def start_due(self) -> None:
        for job, due in self._due.items():
            if due <= time.monotonic():
                self._due[job] = float("inf")
                threading.Thread(target=self._run, args=[job], daemon=True).start()

    def _run(self, job: Callable[[Context], object]) -> None:
        # A little early, so that a job as frequent as its caller does not miss every other call.
        again_at = time.monotonic() + self._seconds[job] * 0.9
        try:
            with self._exclusively(f"job {job.__name__}") as ours:
                if ours:
                    job(self._context)
            self._failures.pop(job, None)
        except ForemanError as error:
            if self._failures.get(job) != str(error):  # or a night's outage would fill the disk
                log.warning("job.failed", job=job.__name__, reason=str(error))
            self._failures[job] = str(error)
        except Exception:
            log.exception("job.crashed", job=job.__name__)
        finally:
            self._due[job] = again_at
