"""A claimed Dispatch on its host: the lease, and the only way to record facts under it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TypeVar

from sqlalchemy import Connection
from tenacity import Retrying, retry_if_exception_type, wait_fixed

from foreman.errors import LeaseLost, Unavailable
from foreman.git.mirror import Mirror
from foreman.git.workspace.agent import AgentGit
from foreman.git.workspace.workspace import Workspace
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Captured, Command, run_captured
from foreman.model.dispatch import Assignment
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.model.secrets.environment import secret_values, untrusted_environment
from foreman.model.secrets.known import Secrets, longest_first
from foreman.model.secrets.redaction import LOST_SECRET
from foreman.queue import leases
from foreman.queue.record import events
from foreman.steps import full_disk
from foreman.steps.host_context import HostContext
from foreman.steps.sandbox import confine_command
from foreman.steps.scripts import shell_argv

Found = TypeVar("Found")


class EndsHere(Exception):
    """Ends the Dispatch from deep inside a stage."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.reason)
        self.ending = ending


class Job:
    def __init__(self, host: HostContext, work: Assignment, lease: Lease) -> None:
        self.host = host
        self.work = work
        self.claim = work.claim
        self.lease = lease
        self.task = work.identifier
        self.secrets = secret_values(host.environ, work.key_variables)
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
        return self.host.mirror(self.work.repository_id, self.work.repository_url)

    def add_secrets(self, secrets: Secrets) -> None:
        self.secrets = longest_first(self.secrets | secrets)

    def workspace(self, purpose: str | None = None) -> Workspace:
        """The Task's own, or a second one for some other purpose."""
        name = f"{self.task.lower()}.{purpose}" if purpose else self.task.lower()
        return Workspace(self.mirror, self.host.directory / "workspaces" / name)

    def environment(self, workspace: Workspace | None) -> dict[str, str]:
        inherited = untrusted_environment(self.host.environ, self.work.key_variables)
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
        return confine_command(self.host, workspace, command)

    def git_in(self, workspace: Workspace) -> AgentGit:
        return AgentGit(workspace, partial(self.command, workspace))

    def shell(self, workspace: Workspace, script: str, timeout: float | None = None) -> Captured:
        """One of the recipe's scripts."""
        timeout = timeout or self.host.settings.gate_timeout_seconds
        command = self.command(workspace, shell_argv(script))
        result = run_captured(command, self.lease, timeout, self.secrets)
        if result.exit_code:
            self.check_disk()
        return result

    def check_disk(self, complaint: str = "", outcome: Outcome | None = None) -> None:
        """After a failure: if a full disk may be the cause, the Dispatch ends in a wait."""
        was_full = full_disk.is_named_in(complaint) or self.host.disks.were_full_since(self._began)
        if was_full and (wait := full_disk.wait(self.host.name, self.work.brief, outcome)):
            raise EndsHere(wait)

    def read(self, query: Callable[[Connection], Found]) -> Found:
        """In a read-only transaction, so that no write can skip the fence."""
        return self._transact(query, read_only=True)

    def record(self, write: Callable[[Connection], Found]) -> Found:
        """Commits `write` exactly once, and only under this Dispatch's fencing token."""
        self._writes += 1
        results: list[Found] = []

        def fenced(connection: Connection) -> None:
            # Not again if it did commit, and only the answer to that was lost.
            if leases.fence(connection, self.claim, self._writes):
                results.append(write(connection))

        self._transact(fenced, read_only=False)
        return results[-1]

    def event(self, connection: Connection, kind: str, **facts: object) -> None:
        events.record(connection, self.claim.run_id, kind, self.claim.task_id, **facts)

    def _transact(self, query: Callable[[Connection], Found], *, read_only: bool) -> Found:
        """Waits out a database outage while the lease lasts."""

        def attempt() -> Found:
            if not self.lease.held:
                raise LeaseLost("the lease ran out")
            with self.host.database.transaction(read_only=read_only) as connection:
                return query(connection)

        retrying = Retrying(retry=retry_if_exception_type(Unavailable), wait=wait_fixed(0.2))
        found: Found = retrying(attempt)
        return found
