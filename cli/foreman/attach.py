"""`attach` and `release`."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping

import click

from cli.foreman.controls import report, request_for
from cli.options import json_option
from cli.output import note
from cli.session import Session, pass_session
from foreman.api.generated import tasks_pb2 as pb
from foreman.api.generated.tasks_pb2 import TaskRequest
from foreman.api.generated.tasks_pb2_grpc import TasksStub
from foreman.errors import ForemanError, Interrupted
from foreman.text import one_line

_POLL_SECONDS = 0.1
_SILENT_SECONDS = 3
_SSH_FAILED = 255


@click.command()
@click.argument("task")
@click.option("--ssh", metavar="ADDRESS", help="How to reach the Task's host [its ssh_address].")
@pass_session
def attach(session: Session, task: str, ssh: str | None) -> None:
    """Take a Task over: stop its turn, and open its session in this terminal.

    It stays yours after you leave the session, until `release`.

    \b
    Example:
      opsee foreman attach OPS-12
    """
    rpc = session.api.stub(TasksStub)
    name = session.api.call(rpc.AttachTask, request_for(task)).id
    try:
        terminal = await_terminal(session, name)
        code = (
            connect_terminal(terminal, {})
            if os.path.exists(terminal.socket)
            else through_ssh(terminal, ssh)
        )
        if code and not os.isatty(0):
            raise ForemanError("The session needs a terminal. Through ssh, add -t.")
    except Interrupted:
        raise
    except (ForemanError, KeyboardInterrupt):
        if session.api.call(rpc.GetTerminal, TaskRequest(task=name)).held:
            session.api.call(rpc.ReleaseTask, request_for(name))
            note(f"{name} is released, and goes on unattended.")
        raise
    note(f"{name} stays attached. To hand it back: opsee foreman release {name}")
    sys.exit(1 if code else 0)


@click.command()
@click.argument("task")
@json_option
@pass_session
def release(session: Session, task: str, as_json: bool) -> None:
    """Hand an attached Task back. Its agent goes on in the same session.

    \b
    Example:
      opsee foreman release OPS-12
    """
    found = session.api.call(session.api.stub(TasksStub).ReleaseTask, request_for(task))
    report(found, as_json, f"{found.id} is released, and goes on unattended.")


def await_terminal(session: Session, task: str) -> pb.Terminal:
    """Returns once a host holds a Slot for this terminal."""
    rpc, speak_at = session.api.stub(TasksStub), time.monotonic() + _SILENT_SECONDS
    while not (terminal := session.api.call(rpc.GetTerminal, TaskRequest(task=task))).socket:
        if not terminal.expected:
            raise ForemanError(f"The session could not be opened: {one_line(terminal.reason)}")
        if time.monotonic() > speak_at:
            note("Waiting for a Slot. Ctrl-C gives up.")
            speak_at = float("inf")
        time.sleep(_POLL_SECONDS)
    return terminal


def connect_terminal(terminal: pb.Terminal, options: Mapping[str, object]) -> int:
    from foreman.guard.terminal import connect

    return connect(terminal.socket, options)


def through_ssh(terminal: pb.Terminal, address: str | None) -> int:
    address = address or terminal.ssh_address
    note(f"Its host is another machine. Connecting to {one_line(address)}.")
    connect = shlex.join([terminal.python, "-P", "-m", "foreman.guard.terminal", terminal.socket])
    try:
        code = subprocess.run(["ssh", "-t", "--", address, connect]).returncode
    except FileNotFoundError:
        raise ForemanError("ssh is not on PATH. Run `attach` on the Task's host.") from None
    if code == _SSH_FAILED:
        raise ForemanError("ssh failed. Name the host, as the user it runs as, with --ssh.")
    return code
