"""A claimed Dispatch on its host: the lease, and the only way to record facts under it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TypeVar

from sqlalchemy import Connection
from tenacity import Retrying, retry_if_exception_type, wait_fixed

from foreman.attempt.confinement import confine_command
from foreman.attempt.right_of_way import RightOfWay
from foreman.attempt.scripts import shell_argv
from foreman.attempt.site import Site
from foreman.errors import LeaseLost, Unavailable
from foreman.git.agent import AgentGit
from foreman.git.mirror import Mirror
from foreman.git.workspace import Workspace
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Captured, Command, run_captured
from foreman.model import full_disk
from foreman.model.dispatches import Assignment
from foreman.model.endings import Ending
from foreman.model.environment import secret_values, untrusted_environment
from foreman.model.secrets.known import Secrets, longest_first
from foreman.model.secrets.redaction import LOST_SECRET
from foreman.store import events, leases

Found = TypeVar("Found")


class EndsHere(Exception):
    """Ends the Dispatch from deep inside a stage."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.reason)
        self.ending = ending


class Job:
    def __init__(self, site: Site, work: Assignment, lease: Lease) -> None:
        self.site = site
        self.work = work
        self.claim = work.claim
        self.lease = lease
        self.task = work.identifier
        self.right_of_way = RightOfWay(site.starts)
        self.secrets = secret_values(site.environ, work.key_variables)
        self.add_secrets({LOST_SECRET: "the gap where a Checkpoint left a secret out"})
        # Added to the environment of each turn and command.
        self.variables: dict[str, str] = {}
        # Unwound when the stages are over, before the Dispatch is settled.
        self.cleanup = ExitStack()
        # The same, or sooner if it moves on to another Workspace.
        self.in_workspace = ExitStack()
        # Writes that commit together with the settlement, after it.
        self.on_settled: list[Callable[[Connection, Ending], object]] = []
        self._writes = 0
        self._began = now()

    @cached_property
    def mirror(self) -> Mirror:
        """Not before it is needed, since making it can fail."""
        mirror = self.site.mirror(self.work.repository_id, self.work.repository_url)
        mirror.git = self.site.git.pausing(self.right_of_way.give)
        return mirror

    def add_secrets(self, secrets: Secrets) -> None:
        self.secrets = longest_first(self.secrets | secrets)

    def workspace(self, purpose: str | None = None) -> Workspace:
        """The Task's own, or a second one for some other purpose."""
        name = f"{self.task.lower()}.{purpose}" if purpose else self.task.lower()
        return Workspace(self.mirror, self.site.directory / "workspaces" / name)

    def environment(self, workspace: Workspace | None) -> dict[str, str]:
        inherited = untrusted_environment(self.site.environ, self.work.key_variables)
        return inherited | self.variables | (workspace.env if workspace else {})

    def enter_workspace(self) -> None:
        self.leave_workspace()
        self.in_workspace = self.cleanup.enter_context(ExitStack())
        self.in_workspace.callback(setattr, self, "variables", dict(self.variables))

    def leave_workspace(self) -> None:
        self.in_workspace.close()

    def command(self, workspace: Workspace, argv: Sequence[str]) -> Command:
        """It may run the repository's code or the agent's, so it gets no secret."""
        command = Command(argv, workspace.tree, self.environment(workspace))
        return confine_command(self.site, workspace, command)

    def git_in(self, workspace: Workspace) -> AgentGit:
        return AgentGit(workspace, partial(self.command, workspace))

    def shell(self, workspace: Workspace, script: str, timeout: float | None = None) -> Captured:
        """One of the recipe's scripts."""
        timeout = timeout or self.site.settings.gate_timeout_seconds
        command = self.command(workspace, shell_argv(script))
        result = run_captured(command, self.lease, timeout, self.secrets)
        if result.exit_code:
            self.check_disk()
        return result

    def check_disk(self, complaint: str = "", outcome: str | None = None) -> None:
        """After a failure: if a full disk may be the cause, the Dispatch ends in a wait."""
        was_full = full_disk.is_named_in(complaint) or self.site.disks.were_full_since(self._began)
        if was_full and (wait := full_disk.wait(self.site.name, self.work.brief, outcome)):
            raise EndsHere(wait)

    def read(self, query: Callable[[Connection], Found]) -> Found:
        """Waits out a database outage while the lease lasts."""
        retrying = Retrying(retry=retry_if_exception_type(Unavailable), wait=wait_fixed(0.2))
        found: Found = retrying(self._transact, query)
        return found

    def record(self, write: Callable[[Connection], object]) -> None:
        """Commits `write` exactly once, waiting out a database outage while the lease lasts."""
        self._writes += 1
        self.read(lambda c: leases.fence(c, self.claim, self._writes) and write(c))

    def event(self, connection: Connection, kind: str, **facts: object) -> None:
        events.record(connection, self.claim.run_id, kind, self.claim.task_id, **facts)

    def _transact(self, query: Callable[[Connection], Found]) -> Found:
        self.right_of_way.give()
        if not self.lease.held:
            raise LeaseLost("the lease ran out")
        with self.site.database.transaction() as connection:
            return query(connection)
