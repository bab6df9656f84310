"""A terminal session: the vendor's own interface, on a person's terminal, holding a Slot."""

import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from foreman.errors import ForemanError, Interrupted, LeaseLost
from foreman.guard import terminal
from foreman.guard.running import Command
from foreman.guard.terminal import TerminalClient
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.queue import attach
from foreman.queue.attach import TerminalAddress
from foreman.steps.agent import request_for
from foreman.steps.job import Job
from foreman.steps.progress import Progress
from foreman.steps.workspace.checkpoint import Checkpointer
from foreman.steps.workspace.setup import narrow_network
from foreman.untrusted import scratch_directory
from foreman.vendors.protocol import Confine, McpServer, TerminalSession, TurnRequest
from foreman.vendors.runner import interactive_command, open_sandbox

# Long enough to answer ssh's questions.
_PATIENCE_SECONDS = 120


def attach_task(job: Job) -> Ending:
    """The Worker's own session, in its Workspace."""
    work, workspace = job.work, job.workspace()
    attempt, account = work.attempt, work.account
    if not (attempt and attempt.session and work.branch and workspace.is_ready):
        return Ending(Outcome.NO_TERMINAL, f"its session is no longer on host {job.host.name}.")
    if not account or account.id != attempt.account_id:
        return Ending(
            Outcome.NO_TERMINAL, "the Account that has its session cannot be used just now."
        )
    workspace.configure()
    narrow_network(job, attempt.recipe)
    request = request_for(job, "", workspace)
    session = replace(_session(request), resume=attempt.session.id)
    checkpointer = Checkpointer(job, Progress(workspace, work.branch, attempt, kept=True))
    try:
        with checkpointer.periodically():
            return _serve_terminal(job, lambda _: session, request.confine)
    finally:
        if job.lease.held:
            checkpointer.take()


def attach_planning(job: Job) -> Ending:
    """A new session in the person's own directory. Only the host's user can reach the socket, so
    the directory and the programs are theirs to name, and never come through the API."""

    def as_asked(client: TerminalClient) -> TerminalSession:
        options = client.options
        servers = [McpServer(**server) for server in options["mcp_servers"]]
        session = _session(request_for(job, "", Path(options["cwd"])))
        return replace(session, prompt=options["prompt"], mcp_servers=servers)

    return _serve_terminal(job, as_asked, None)


def _session(request: TurnRequest) -> TerminalSession:
    return TerminalSession(request.account, request.cwd, request.env, request.key)


def _serve_terminal(
    job: Job, session_for: Callable[[TerminalClient], TerminalSession], confine: Confine | None
) -> Ending:
    if not (client := _await_client(job)):
        return Ending(Outcome.NO_TERMINAL, "no terminal came.")
    exit_code, problem, began = 1, "The session was stopped.", True
    try:
        with _command(session_for(client), confine) as command:
            exit_code, problem = terminal.host(client, command, job.lease), ""
    except (Interrupted, LeaseLost) as error:
        problem = f"The session was stopped: {error}."
        raise
    except ForemanError as error:
        problem, began = str(error), False
        return Ending(Outcome.NO_TERMINAL, f"{problem.rstrip('.')}.")
    finally:
        client.dismiss(exit_code, problem, began=began)
    return Ending(Outcome.TERMINAL_CLOSED)


@contextmanager
def _command(session: TerminalSession, confine: Confine | None) -> Iterator[Command]:
    with scratch_directory("opsee-turn-") as scratch:
        opened = open_sandbox(confine, session.account, session.key, scratch, ())
        with opened as confined:
            argv, env = interactive_command(
                replace(session, account=confined.account, key=confined.key, scratch=scratch)
            )
            yield confined.around(Command(argv, session.cwd, env))


def _await_client(job: Job) -> TerminalClient | None:
    # Not TMPDIR: a socket's path must be short.
    with (
        tempfile.TemporaryDirectory(prefix="opsee-terminal-", dir="/tmp") as private,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(path := f"{private}/socket")
        listener.listen(1)
        address = TerminalAddress(
            path, job.host.settings.ssh_address or socket.gethostname(), sys.executable
        )
        job.record(lambda connection: attach.set_address(connection, job.claim.task_id, address))
        return terminal.receive(listener, job.lease, _PATIENCE_SECONDS)
