"""A step that began before its Dispatch was claimed.

It checks out, installs and sets up, and records nothing. When it needs its Slot or must write, it
waits here. It goes on only if the Dispatch is then claimed as it was, and all that it read
is unchanged.
"""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from sqlalchemy import Connection

from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.model.dispatch import Assignment

_LOOK_SECONDS = 20.0
# A listing from the moment that the last turn ended is as good as one made for this turn.
_CURRENT_SECONDS = 1.0


class Outdated(Exception):
    """What was prepared is not what the Dispatch now needs."""


class Preparation:
    def __init__(self, work: Assignment, host_files: Callable[[], object]) -> None:
        """`host_files` says which of those there are now."""
        self._work, self._host_files, self._files_then = work, host_files, host_files()
        self._claimed: Assignment | None = None
        self._news = threading.Event()
        self._remote: tuple[Mirror, RemoteRefs] | None = None
        self._branches: set[str] = set()
        # To be recorded once it has the right to.
        self.unrecorded: list[Callable[[Connection], object]] = []
        # To be called if it never does.
        self.undo: list[Callable[[], object]] = []

    def relies_on(self, mirror: Mirror, remote: RemoteRefs, branches: Iterable[str | None]) -> None:
        """Besides the default branch and the tags."""
        self._remote = mirror, remote
        self._branches.update(filter(None, branches))

    def suits(self, claimed: Assignment) -> bool:
        """Whether nothing has changed, but for what comes with a Slot."""
        was = self._work
        reached = was.repository_reached
        return replace(claimed, account=None, limits=was.limits, repository_reached=reached) == was

    def claim(self, claimed: Assignment) -> None:
        self._claimed = claimed
        self.wake()

    def wake(self) -> None:
        self._news.set()

    def wait(self, lease: Lease) -> Assignment:
        """Raises `Outdated`."""
        while True:
            has_news = self._news.wait(_LOOK_SECONDS)
            self._news.clear()
            lease.check()
            claimed = self._claimed
            self._check_remote(lease, _CURRENT_SECONDS if has_news else _LOOK_SECONDS)
            if self._host_files() != self._files_then:
                raise Outdated
            if claimed:
                return claimed

    def _check_remote(self, lease: Lease, oldest_seconds: float) -> None:
        if self._remote:
            mirror, then = self._remote
            if self._of(mirror.listing_since(lease, now() - oldest_seconds)) != self._of(then):
                raise Outdated

    def _of(self, remote: RemoteRefs) -> RemoteRefs:
        return replace(remote, branches={it: remote.branches.get(it, "") for it in self._branches})
