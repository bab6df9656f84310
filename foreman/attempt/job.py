"""A claimed Dispatch on its host: the lease, and the only way to record facts under it."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from uuid import UUID

from sqlalchemy import Connection
from tenacity import Retrying, retry_if_exception_type, wait_fixed

from foreman.errors import LeaseLost, Unavailable
from foreman.git.mirror import Mirror
from foreman.git.runner import Git
from foreman.git.workspace import Workspace
from foreman.guard.lease import Lease
from foreman.guard.running import Captured, Command, run_captured
from foreman.model.dispatches import Assignment
from foreman.model.environment import secret_values, untrusted_environment
from foreman.model.repositories import parse_repository
from foreman.model.tasks import identifier
from foreman.settings import Settings
from foreman.store import events, leases
from foreman.store.database import Database


@dataclass
class Site:
    """What a host lends to each of its Dispatches."""

    id: UUID
    name: str
    directory: Path
    environ: Mapping[str, str] = field(repr=False)
    settings: Settings
    database: Database
    git: Git
    ask_for_tick: Callable[[], None]
    _mirrors: dict[int, Mirror] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def workspace(self, work: Assignment) -> Workspace:
        with self._lock:
            if work.repository_id not in self._mirrors:
                # Not named by its id: a home can outlive its database.
                identity = parse_repository(work.repository_url).identity
                path = (
                    self.directory / "mirrors" / f"{sha256(identity.encode()).hexdigest()[:16]}.git"
                )
                self._mirrors[work.repository_id] = Mirror(self.git, path, work.repository_url)
            mirror = self._mirrors[work.repository_id].through(work.repository_url)
        name = identifier(work.claim.task_id).lower()
        return Workspace(mirror, self.directory / "workspaces" / name)


class Job:
    def __init__(self, site: Site, work: Assignment, lease: Lease) -> None:
        self.site = site
        self.work = work
        self.claim = work.claim
        self.lease = lease
        self.task = identifier(work.claim.task_id)
        self.secrets = secret_values(site.environ, work.key_variables)
        self._writes = 0

    def environment(self, workspace: Workspace) -> dict[str, str]:
        return untrusted_environment(self.site.environ, self.work.key_variables) | workspace.env

    def shell(self, workspace: Workspace, script: str) -> Captured:
        """Runs one of the recipe's commands. It is the repository's code, so it gets no secret."""
        command = Command(["/bin/sh", "-c", script], workspace.tree, self.environment(workspace))
        timeout = self.site.settings.gate_timeout_seconds
        return run_captured(command, self.lease, timeout, self.secrets)

    def record(self, write: Callable[[Connection], object]) -> None:
        """Commits `write` exactly once, waiting out a database outage while the lease lasts."""
        self._writes += 1
        for trial in Retrying(retry=retry_if_exception_type(Unavailable), wait=wait_fixed(0.2)):
            with trial:
                if not self.lease.held:
                    raise LeaseLost("the lease ran out")
                with self.site.database.transaction() as connection:
                    if leases.fence(connection, self.claim, self._writes):
                        write(connection)

    def event(self, connection: Connection, kind: str, **facts: object) -> None:
        events.record(connection, self.claim.run_id, kind, self.claim.task_id, **facts)
