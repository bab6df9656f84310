"""`opsee foreman plan`."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click

from cli import tracker_text
from cli.commands.init import repository_root
from cli.foreman.attach import await_terminal, connect_terminal
from cli.foreman.controls import request_for
from cli.options import NUMBER
from cli.output import say
from cli.plan_file import repository_of
from cli.session import Session, pass_session
from cli.tracker_calls import call, writer
from foreman.api.generated import fleet_pb2
from foreman.api.generated import tracker_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.api.generated.tasks_pb2_grpc import TasksStub
from foreman.errors import BadInput, ForemanError
from foreman.local.fleet import machine_name
from foreman.model.task import MEMORY_WINDOW
from foreman.text import one_line, plural, tail

# Linux allows one argument 128 KiB.
PROMPT_ARGUMENT_BYTES = 100_000

_OPSEE_MCP = (sys.executable, "-P", "-c", "from cli.main import main; main()", "mcp")


@click.command()
@click.argument("initiative", type=NUMBER)
@click.option("--account", help="The Account to plan on [the least busy that can].")
@click.option(
    "--skill",
    type=click.Choice(["to-issues", "wayfinder", "to-spec"]),
    default="to-issues",
    help="The skill to start with [to-issues].",
)
@click.option("--memory", type=NUMBER, help=f"The newest N memory entries [{MEMORY_WINDOW}].")
@pass_session
def plan(
    session: Session, initiative: int, account: str | None, skill: str, memory: int | None
) -> None:
    """Plan with an agent that already knows an Initiative's Tasks, results and memory.

    The session opens in this terminal, in a worktree of this checkout, and holds one of its
    Account's Slots until you leave it.

    \b
    Example:
      opsee foreman plan 17 --skill wayfinder
    """
    root, repository = repository_root(), repository_of(None)
    with session.fleet.borrowed([machine_name()], lambda: bool(_hosts_here(session))):
        chosen, host = _choose(session, account)
        folder = ".claude" if chosen.vendor == "claude" else ".agents"
        skill_file = f"{folder}/skills/{skill}/SKILL.md"
        if not (root / skill_file).is_file():
            raise BadInput(f"There is no {skill_file}. Run `opsee init`, then commit and merge.")
        wanted = pb.MemoryRequest(initiative=initiative, limit=memory)
        context = call(session, "GetInitiativeContext", wanted)
        _summarise(context, chosen)
        request = pb.PlanningRequest(
            initiative=initiative,
            account=chosen.name,
            host=host,
            checkout=repository,
            writer=writer(),
        )
        with (
            _worktree(session, root, initiative, skill_file) as (tree, branch),
            _planning_task(session, request) as internal,
        ):
            terminal = await_terminal(session, internal)
            mention = f"${skill}" if chosen.vendor == "codex" else f"/{skill}"
            with _first_message(context, mention, branch) as prompt:
                options = {"cwd": str(tree), "prompt": prompt, "mcp_servers": [_server(session)]}
                code = connect_terminal(terminal, options)
    sys.exit(1 if code else 0)


def _hosts_here(session: Session) -> list[fleet_pb2.Host]:
    """Only a host of this home can be handed this terminal."""
    ours = {path.read_text() for path in session.home.hosts.glob("*/id")}
    hosts = session.api.call(session.api.stub(ForemanStub).GetStatus, fleet_pb2.Nothing()).hosts
    return [host for host in hosts if host.id in ours and host.takes_work]


def _choose(session: Session, name: str | None) -> tuple[fleet_pb2.Account, str]:
    """An Account, and the id of a host here that offers it."""
    accounts = session.api.call(
        session.api.stub(ForemanStub).ListAccounts, fleet_pb2.Nothing()
    ).accounts
    named = [it for it in accounts if name is None or it.name.lower() == name.lower()]
    if name and not named:
        raise BadInput(f'There is no Account "{name}". See: opsee foreman account list')
    if not (named := [it for it in named if it.vendor not in ("acp", "command")]):
        raise BadInput(
            "Planning needs a claude, codex or opencode Account. See: opsee foreman account add"
        )
    if not (active := [it for it in named if it.state == "active"]):
        raise ForemanError(f'Account "{named[0].name}" is {named[0].state}: {named[0].reason}')
    hosts = _hosts_here(session)
    for account in sorted(active, key=lambda it: it.used - it.cap):
        for host in hosts:
            if account.name in host.accounts:
                return account, host.id
    raise ForemanError(
        f'No host on this machine offers Account "{active[0].name}". '
        f"Start one with: opsee foreman worker --account {active[0].name}"
    )


def _summarise(context: pb.InitiativeContext, account: fleet_pb2.Account) -> None:
    entries, it = context.memory.entries, context.initiative
    reports = sum(entry.kind == "outcome" for entry in entries)
    for line in (
        f'Initiative {it.id}, "{one_line(it.title)}", {it.status}',
        f"a core idea of {plural(len(it.core_idea), 'character')}",
        plural(len(context.tasks), "Task"),
        plural(reports, "Completion Report"),
        f"{plural(len(entries) - reports, 'other note')}, and {context.memory.left_out:,} left out",
        plural(sum(bool(task.pull_request) for task in context.tasks), "pull request"),
    ):
        say(f"context: {line}")
    say(f'Opening {account.vendor} on Account "{account.name}".')


@contextmanager
def _worktree(
    session: Session, root: Path, initiative: int, skill_file: str
) -> Iterator[tuple[Path, str]]:
    """From the head of the remote's default branch. It is kept: the session may write in it."""
    _git(root, "fetch", "--quiet", "origin", "HEAD")
    head = _git(root, "rev-parse", "FETCH_HEAD")
    if not _git(root, "ls-tree", head, "--", skill_file):
        raise BadInput(f"{skill_file} is not on origin's default branch. Commit and merge it.")
    name = f"plan-{initiative}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    tree, branch = session.home.path / "plans" / name, f"foreman/{name}"
    _git(root, "worktree", "add", "--quiet", "-b", branch, str(tree), head)
    try:
        yield tree, branch
    finally:
        say(f"\nThe session's worktree is kept at {tree}\nTo remove it:")
        say(f"  git worktree remove {shlex.quote(str(tree))} && git branch -D {branch}")


def _git(root: Path, *args: str) -> str:
    done = subprocess.run(
        ["git", *args], cwd=root, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise ForemanError(f"git {args[0]} failed: {tail(done.stderr)}")
    return done.stdout.strip()


@contextmanager
def _planning_task(session: Session, request: pb.PlanningRequest) -> Iterator[str]:
    internal = call(session, "OpenPlanning", request).id
    try:
        yield internal
    except BaseException:
        with suppress(ForemanError):  # it may have ended already
            session.api.call(session.api.stub(TasksStub).CancelTask, request_for(internal))
        raise


@contextmanager
def _first_message(context: pb.InitiativeContext, skill: str, branch: str) -> Iterator[str]:
    """One that is too long for an argument points to a file, which lasts as the session does."""
    from foreman.rendering import render

    message = partial(
        render,
        "planning",
        initiative=context.initiative.id,
        skill=skill,
        branch=branch,
        context=tracker_text.context(context),
    )
    if (
        len((whole := message(file=None, instructions_first=False)).encode())
        <= PROMPT_ARGUMENT_BYTES
    ):
        yield whole
        return
    content = message(file=None, instructions_first=True).encode()
    with _unwinding(), tempfile.NamedTemporaryFile(prefix="opsee-plan-", suffix=".md") as file:
        file.write(content)
        file.flush()
        yield message(
            file={"path": file.name, "bytes": len(content), "lines": content.count(b"\n")}
        )


@contextmanager
def _unwinding() -> Iterator[None]:
    """Makes a kill or a hang-up clean up, as any other exit does."""
    endings = (signal.SIGTERM, signal.SIGHUP)
    earlier = [signal.signal(it, lambda number, _: sys.exit(128 + number)) for it in endings]
    try:
        yield
    finally:
        for number, handler in zip(endings, earlier, strict=True):
            signal.signal(number, handler)


def _server(session: Session) -> dict[str, object]:
    """The session has an Account's environment, which says nothing of where the fleet is."""
    env = {"OPSEE_HOME": str(session.home.path), "OPSEE_API_URL": os.environ.get("OPSEE_API_URL")}
    return {"name": "opsee", "argv": _OPSEE_MCP, "env": {k: v for k, v in env.items() if v}}
