"""A host's own view of a lease, and the guards that enforce it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from foreman.errors import Interrupted, LeaseLost
from foreman.guard.process import Guard
from foreman.guard.program import now


@dataclass(frozen=True)
class LeaseTerms:
    seconds: float

    @property
    def renew_every(self) -> float:
        return min(2.0, self.seconds / 10)

    def deadline(self, asked_at: float) -> float:
        """Counted from before the request was sent, so it always falls short of the database's."""
        return asked_at + self.seconds - min(3.0, self.seconds / 4)


class Lease:
    """Once its deadline passes it is lost for good, whatever a late renewal says."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self._interruption: str | None = None
        self._guards: set[Guard] = set()
        self._lock = threading.Lock()

    @property
    def held(self) -> bool:
        return now() < self.deadline

    def extend(self, deadline: float) -> None:
        with self._lock:
            if self.held:
                self.deadline = deadline
                for guard in self._guards:
                    guard.extend(deadline)

    def lose(self) -> None:
        with self._lock:
            self.deadline = 0.0
        self.interrupt("the lease was lost")

    def interrupt(self, reason: str) -> None:
        """Ends what is running, while leaving the right to record that."""
        with self._lock:
            self._interruption = reason
            for guard in self._guards:
                guard.stop()

    def check(self) -> None:
        if not self.held:
            raise LeaseLost("the lease ran out")
        if self._interruption:
            raise Interrupted(self._interruption)

    @contextmanager
    def enforced_by(self, guard: Guard) -> Iterator[None]:
        with self._lock:
            self._guards.add(guard)
            guard.extend(self.deadline)
            if self._interruption:
                guard.stop()
        try:
            yield
        finally:
            with self._lock:
                self._guards.remove(guard)
