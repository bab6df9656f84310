"""A claimed Dispatch on its host: the lease, and the only way to record facts under it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import TypeVar

from sqlalchemy import Connection
from tenacity import Retrying, retry_if_exception_type, wait_fixed

from foreman.errors import LeaseLost, Unavailable
from foreman.fleet import repositories
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace.agent import AgentGit
from foreman.git.workspace.workspace import Workspace
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Captured, Command, run_captured
from foreman.model.dispatch import Assignment
from foreman.model.ending import Ending
from foreman.model.fleet.refusal import Refusal
from foreman.model.outcome import Outcome
from foreman.model.secrets.environment import may_be_passed, secret_values, untrusted_environment
from foreman.model.secrets.known import Secrets, in_variables, longest_first
from foreman.model.secrets.redaction import LOST_SECRET, redact
from foreman.model.task import Kind
from foreman.queue import leases
from foreman.queue.record import events
from foreman.sandbox import hints
from foreman.sandbox.sandbox import Sandbox
from foreman.steps import full_disk
from foreman.steps.host_context import HostContext
from foreman.steps.preparation import Preparation
from foreman.steps.sandbox import site_of
from foreman.steps.scripts import shell_argv
from foreman.text import clip, storable

Found = TypeVar("Found")

# For one Dispatch. A port scan must not fill the Run Record.
_MOST_REFUSALS = 100


class EndsHere(Exception):
    """Ends the Dispatch from deep inside a stage."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending.reason)
        self.ending = ending


class Job:
    def __init__(
        self,
        host: HostContext,
        work: Assignment,
        lease: Lease,
        preparation: Preparation | None = None,
    ) -> None:
        self.host = host
        self.work = work
        self.claim = work.claim
        self.lease = lease
        # None once the Dispatch is this host's to carry out.
        self.preparation = preparation
        self.task = work.identifier
        self.secrets = secret_values(host.environ, work.key_variables)
        self._add_accounts_secrets()
        for credential in host.confinement.tool_settings().credentials:
            self.add_secrets(credential.secrets)
        self.add_secrets({LOST_SECRET: "the gap where a Checkpoint left a secret out"})
        # Added to the environment of each turn and command.
        self.variables: dict[str, str] = {}
        # Unwound when the stages are over, before the Dispatch is settled.
        self.cleanup = ExitStack()
        # The same, or sooner if it moves on to another Workspace.
        self.in_workspace = ExitStack()
        # Writes that commit together with the settlement, after it.
        self.on_settled: list[Callable[[Connection, Ending], object]] = []
        self.sandbox = Sandbox(host.confinement, self.note_refusal)
        self.cleanup.callback(self.sandbox.close)
        # In the order that they came, from any thread. They are recorded with the next write.
        self.refusals: list[Refusal] = []
        self._refusals_recorded = 0
        self._unrecorded: list[Callable[[Connection], object]] = []
        self._writes = 0
        self._began = now()

    @cached_property
    def mirror(self) -> Mirror:
        """Not before it is needed, since making it can fail."""
        url = self.work.repository_url
        known = self.read(lambda connection: repositories.find(connection, url))
        known = replace(known, git_dir=self.work.git_dir or known.git_dir)
        return self.host.mirror(self.work.repository_id, url, known)

    def await_slot(self) -> None:
        """Returns at once, unless the step began before its claim. Raises `Outdated`."""
        if not (preparation := self.preparation):
            return
        claimed = preparation.wait(self.lease)
        self.work = replace(self.work, account=claimed.account, limits=claimed.limits)
        self._add_accounts_secrets()
        self.preparation, self._unrecorded = None, preparation.unrecorded

    def relies_on(self, remote: RemoteRefs, *branches: str | None) -> None:
        """What was prepared is good only while these, and the default branch, are as they were."""
        if self.preparation:
            self.preparation.relies_on(self.mirror, remote, branches)

    def _add_accounts_secrets(self) -> None:
        account = self.work.account
        self.add_secrets(in_variables(account.env if account else {}, "the Account"))

    def add_secrets(self, secrets: Secrets) -> None:
        self.secrets = longest_first(self.secrets | secrets)

    def workspace(self, purpose: str | None = None) -> Workspace:
        """The Task's own, or a second one for some other purpose."""
        name = f"{self.task.lower()}.{purpose}" if purpose else self.task.lower()
        return Workspace(self.mirror, self.host.directory / "workspaces" / name)

    def inherited(self) -> dict[str, str]:
        pass_env = self.host.confinement.pass_env
        return untrusted_environment(self.host.environ, self.work.key_variables, pass_env)

    def environment(self, workspace: Workspace | None) -> dict[str, str]:
        return self.inherited() | self.variables | (workspace.env if workspace else {})

    def enter_workspace(self) -> None:
        self.leave_workspace()
        self.in_workspace = self.cleanup.enter_context(ExitStack())
        self.in_workspace.callback(setattr, self, "variables", dict(self.variables))

    def leave_workspace(self) -> None:
        self.in_workspace.close()

    def command(self, workspace: Workspace, argv: Sequence[str]) -> Command:
        """It may run the repository's code or the agent's, so it is confined."""
        return self.sandbox.confine(self.unconfined(workspace, argv), site_of(workspace))

    def unconfined(self, workspace: Workspace, argv: Sequence[str]) -> Command:
        return Command(argv, workspace.tree, self.environment(workspace))

    def git_in(self, workspace: Workspace) -> AgentGit:
        return AgentGit(workspace, partial(self.command, workspace))

    def shell(
        self,
        workspace: Workspace,
        script: str,
        timeout: float | None = None,
        *,
        installs: bool = False,
    ) -> Captured:
        """One of the recipe's scripts."""
        timeout = timeout or self.host.settings.gate_timeout_seconds
        plain = self.unconfined(workspace, shell_argv(script))
        with self.sandbox.running(plain, site_of(workspace), installs=installs) as command:
            result = run_captured(command, self.lease, timeout, self.secrets)
        if result.exit_code:
            self.look_into(workspace, script, result)
        return result

    def look_into(self, workspace: Workspace, script: str, failed: Captured) -> None:
        """For a cause that is the host's: a full disk, or something that the sandbox keeps."""
        self.check_disk()
        output = f"{failed.stdout_tail}\n{failed.stderr_tail}"
        self.note_withheld(script, output)
        for refusal in self.sandbox.hidden_in(output, site_of(workspace)):
            self.note_refusal(refusal)

    def note_withheld(self, script: str, output: str = "") -> None:
        """Of the host's variables, those that are named here and are not passed on."""
        passed, keys = self.environment(None), self.work.key_variables
        withheld = [it for it in self.host.environ if it not in passed and may_be_passed(it, keys)]
        for refusal in hints.withheld_variables(script, output, withheld):
            self.note_refusal(refusal)

    def note_refusal(self, refusal: Refusal) -> None:
        refusal = replace(refusal, what=clip(storable(redact(refusal.what, self.secrets)), 300))
        if refusal not in self.refusals and len(self.refusals) < _MOST_REFUSALS:
            self.refusals.append(refusal)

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
        self.await_slot()
        self._writes += 1
        results: list[Found] = []
        refusals = self.refusals[self._refusals_recorded :]

        def fenced(connection: Connection) -> None:
            # Not again if it did commit, and only the answer to that was lost.
            if leases.fence(connection, self.claim, self._writes):
                for refusal in refusals:
                    self.event(connection, "refusal", host=self.host.name, **asdict(refusal))
                for earlier in self._unrecorded:
                    earlier(connection)
                results.append(write(connection))

        self._transact(fenced, read_only=False)
        self._refusals_recorded += len(refusals)
        self._unrecorded = []
        return results[-1]

    def note(self, write: Callable[[Connection], object]) -> None:
        """The same, for a write that can wait for the claim if there is none yet."""
        if self.preparation:
            self.preparation.unrecorded.append(write)
        else:
            self.record(write)

    def event(self, connection: Connection, kind: str, **facts: object) -> None:
        # A trial is the Run's, and its Task's id would mean nothing to a reader.
        task_id = None if self.work.kind == Kind.TRIAL else self.claim.task_id
        events.record(connection, self.claim.run_id, kind, task_id, **facts)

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
