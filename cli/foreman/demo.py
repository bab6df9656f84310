"""`opsee foreman demo`: a whole Run on a throwaway fleet, with a scripted agent."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from cli.foreman.submit import submit_and_report
from cli.output import say
from cli.plan_file import read_plan_file
from cli.review_text import morning
from cli.session import Session
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated import runs_pb2
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.api.generated.views_pb2 import MorningReviewRequest
from foreman.api.generated.views_pb2_grpc import ViewsStub
from foreman.errors import ForemanError
from foreman.resources import DEMO

_INTRODUCTION = """\
This demo starts a throwaway fleet with two hosts and gives it a plan for a sample repository.
The agent is a small script, not a model, so it costs nothing. Everything else is real.
Its first try at OPS-1 fails a test, and in OPS-4 it cheats by skipping one.
"""
_NEXT = """
To do the same in a checkout of your own, with your Claude Code login
(for Codex: --vendor codex --config-dir ~/.codex):

  {opsee} foreman account add --name mine --vendor claude --config-dir ~/.claude
  {opsee} foreman run plan.md"""


@click.command()
def demo() -> None:
    """Watch a throwaway fleet work through a sample plan. Needs no Account.

    \b
    Example:
      opsee foreman demo
    """
    say(_INTRODUCTION)
    opsee = "opsee" if shutil.which("opsee") else shlex.quote(os.path.abspath(sys.argv[0]))
    _isolate_environment()
    with tempfile.TemporaryDirectory(prefix="opsee-demo-") as scratch:
        origin = _sample_repository(Path(scratch))
        session = Session(Path(scratch) / "home")
        _do_without_a_sandbox_if_need_be(session)
        with session.fleet.borrowed(["north", "south"], serves=lambda: False):
            agent = shlex.join([sys.executable, "-I", str(DEMO / "agent.py")])
            account = pb.Account(
                name="scripted",
                vendor="command",
                source_kind="command",
                source=agent,
                cap=3,
                reviews=True,
            )
            session.api.call(session.api.stub(ForemanStub).AddAccount, account)
            plan = read_plan_file(str(DEMO / "plan.md"), None)
            plan.repository = str(origin.resolve())
            code = submit_and_report(
                session, runs_pb2.SubmitRequest(plan=plan), wait=True, timeout=300
            )
            say("\n$ opsee foreman review")
            views = session.api.stub(ViewsStub)
            found = session.api.call(views.GetReview, MorningReviewRequest())
            click.echo("\n".join(morning.lines(found, full=False)))
        say("\nBranches on the sample repository's remote:")
        line = "  %(align:7)%(refname:short)%(end)%(objectname:short)  %(subject)"
        say(_git(origin, "for-each-ref", f"--format={line}", "refs/heads"))
    say(_NEXT.format(opsee=opsee))
    sys.exit(code)


def _isolate_environment() -> None:
    """The demo must not join a real fleet, or depend on anyone's git settings."""
    for name in [name for name in os.environ if name.startswith(("OPSEE_", "GIT_"))]:
        del os.environ[name]
    os.environ.update(
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
        # With room for two each, both hosts get some of the work.
        OPSEE_SLOTS="2",
        # The sample's Gate runs `python3`.
        PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    )


def _do_without_a_sandbox_if_need_be(session: Session) -> None:
    """The agent is our own script."""
    from foreman.sandbox import levels

    if levels.why_unavailable(levels.choose(session.home, session.home.settings(), os.environ)):
        say("This machine has no sandbox, which a real fleet needs. The demo runs without one.\n")
        os.environ["OPSEE_SANDBOX"] = "false"


def _sample_repository(scratch: Path) -> Path:
    checkout, origin = scratch / "checkout", scratch / "origin.git"
    shutil.copytree(DEMO / "repository", checkout, ignore=shutil.ignore_patterns("__pycache__"))
    identity = ("-c", "user.name=Demo", "-c", "user.email=demo@example.com")
    _git(checkout, "init", "--initial-branch=main")
    _git(checkout, "add", "--all")
    _git(checkout, *identity, "commit", "--message=Count the words in a text")
    _git(scratch, "clone", "--bare", str(checkout), str(origin))
    return origin


def _git(directory: Path, *args: str) -> str:
    try:
        done = subprocess.run(["git", *args], cwd=directory, capture_output=True, text=True)
    except FileNotFoundError:
        raise ForemanError("The demo needs git on PATH.") from None
    if done.returncode:
        raise ForemanError(f"The sample repository could not be made: {done.stderr}")
    return done.stdout.rstrip()
