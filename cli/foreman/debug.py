"""`debug`: one part of the Foreman at a time, by hand, with nothing recorded."""

import os
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from cli.foreman.logs import print_entry
from cli.options import NUMBER, json_option, limit_options
from cli.output import as_data, note, print_json, say, table
from cli.session import Session, pass_session
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated import runs_pb2, views_pb2
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.api.generated.views_pb2_grpc import ViewsStub
from foreman.errors import BadInput, ForemanError
from foreman.model.secrets.environment import secret_values
from foreman.text import clip
from foreman.vendors.transcript import entries_in

# What runs here has no lease to lose. Its guard still ends it when this command ends.
_A_LONG_TIME = 30 * 86_400
_DIRECTORY = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.group(hidden=True)
def debug() -> None:
    """Try one part by hand. Nothing is recorded.

    \b
    Example:
      opsee foreman debug ready 3
    """


@debug.command()
@click.option("--account", "name", required=True, help="The Account to run it under.")
@click.option("--cwd", type=_DIRECTORY, default=".", help="Where the agent works [here].")
@click.option("--prompt", required=True, help="What to ask.")
@click.option("--resume", metavar="SESSION", help="Go on with this session.")
@click.option("--raw", is_flag=True, help="Also print each of the vendor's own lines.")
@limit_options
@json_option
@pass_session
def turn(
    session: Session,
    name: str,
    cwd: Path,
    prompt: str,
    resume: str | None,
    raw: bool,
    limits: pb.Limits,
    as_json: bool,
) -> None:
    """Run one turn on this machine, and print it, with its Completion Report last.

    It needs a Slot to be free, but holds none. Exits 0 if the Worker reported.

    \b
    Example:
      opsee foreman debug turn --account mine --cwd . --prompt "Say what this project is"
    """
    from foreman.api import messages
    from foreman.guard.lease import Lease
    from foreman.guard.program import now
    from foreman.model import turn as turns
    from foreman.sandbox.by_hand import by_hand
    from foreman.sandbox.gateways import with_gateway
    from foreman.sandbox.turns import confine_turn
    from foreman.vendors.protocol import TurnRequest
    from foreman.vendors.runner import run_turn
    from foreman.worker.accounts import offers_of

    known = session.api.call(session.api.stub(ForemanStub).ListAccounts, pb.Nothing()).accounts
    account = messages.account_from(_with_a_free_slot(list(known), name))
    if problem := offers_of([account], None, os.environ)[account.id]:
        raise ForemanError(f'Account "{account.name}" cannot run on this machine: {problem}')
    wanted = messages.limits_from(limits)
    wanted.check()
    keys = [it.source for it in known if it.source_kind == "key_env"]
    key = os.environ[account.source].strip() if account.source_kind == "key_env" else None
    account = with_gateway(account, os.environ)
    logins = [Path(it.source) for it in known if it.source_kind == "config_dir"]
    with by_hand(session.home, cwd, keys, logins, lambda it: note(str(it))) as here:
        request = TurnRequest(
            prompt=prompt,
            cwd=cwd,
            account=account,
            env=here.env,
            key=key,
            secrets=tuple(secret_values(os.environ, keys)),
            limits=wanted.over(account.limits),
            resume=turns.VendorSession(resume) if resume else None,
            about={"FOREMAN_TURN": "implement", "FOREMAN_ACCOUNT": account.name},
            confine=confine_turn(here.sandbox, here.site, account, key),
        )
        printer = _Printer(account.vendor, raw, as_json)
        result = run_turn(request, Lease(now() + _A_LONG_TIME), printer)
    failure = result.failure and {"kind": result.failure.kind, "message": result.failure.message}
    if as_json:
        facts = {"session": result.session_id, "model": result.model, "usage": asdict(result.usage)}
        print_json(facts | {"report": result.answer, "failure": failure})
    elif result.answer:
        print_json(result.answer)
    if result.failure:
        raise ForemanError(f"The turn failed ({result.failure.kind}): {result.failure.message}")


@debug.command("prompt")
@click.argument("task")
@click.option("--role", help="Another turn's: triage, worker, verifier or work-reviewer.")
@json_option
@pass_session
def show_prompt(session: Session, task: str, role: str | None, as_json: bool) -> None:
    """Print the prompt that a Task's next turn would be sent.

    With no turn queued, it is that of a fresh attempt. The repository is fetched to this machine
    with your own git credentials.

    \b
    Example:
      opsee foreman debug prompt OPS-12
    """
    from foreman.git.mirror import Mirror
    from foreman.git.runner import Git
    from foreman.guard.lease import Lease
    from foreman.guard.program import now
    from foreman.prompts import preview

    request = views_pb2.PromptRequest(task=task, role=role)
    reply = session.api.call(session.api.stub(ViewsStub).PreviewPrompt, request)
    found = preview.PREVIEW.validate_json(reply.json)
    work, lease = found.work, Lease(now() + _A_LONG_TIME)
    with TemporaryDirectory(prefix="opsee-prompt-") as scratch:
        git = Git(Path(scratch), os.environ)
        mirror = Mirror(git, Path(scratch) / "mirror.git", work.repository_url)
        mirror = mirror.through(work.repository_url, found.repository)
        remote = mirror.update(lease)
        text = preview.write(found, mirror, lease, remote)
        choices = replace(work.choices, recipe=mirror.recipe(remote.default_sha).models)
    chosen = list(map(str, choices.of(work.role)))
    if as_json:
        about = {"task": work.identifier, "step": work.step, "role": work.role}
        print_json(about | {"models": chosen, "prompt": text})
        return
    models = f", for which {' or '.join(chosen)} is chosen" if chosen else ""
    note(f"The {work.step} turn of {work.identifier}. Its role is {work.role}{models}.")
    say(text.removesuffix("\n"))


@debug.command()
@click.argument("port", type=click.IntRange(1, 65535))
@pass_session
def serve(session: Session, port: int) -> None:
    """Start this directory's app in the sandbox, as its Run Recipe says, until Ctrl-C.

    \b
    Example:
      opsee foreman debug serve 5180
    """
    from foreman.guard.background import in_background
    from foreman.guard.lease import Lease
    from foreman.guard.program import now
    from foreman.guard.running import Command
    from foreman.model.recipe.recipe import RECIPE_FILES, read_recipe
    from foreman.sandbox.by_hand import by_hand
    from foreman.steps.verify.app import App, AppFailed

    files = {name: Path(name).read_bytes() for name in RECIPE_FILES if Path(name).is_file()}
    recipe, lease, began = read_recipe(files, os.listdir()), Lease(now() + _A_LONG_TIME), now()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        here = stack.enter_context(
            by_hand(session.home, Path.cwd(), (), (), lambda it: note(str(it)))
        )
        app = App.on_port(recipe, port, here.sandbox.network)
        say(f"starting: {app.script}")
        stack.enter_context(here.sandbox.network.publishing(port))
        command = Command(["/bin/sh", "-c", app.script], Path.cwd(), here.env | app.variables)
        process = stack.enter_context(
            in_background(here.sandbox.confine(command, here.site), lease)
        )
        try:
            app.wait_until_ready(process, lease, session.home.settings().app_ready_seconds)
            say(f"ready: {app.readiness_url} answered after {now() - began:.1f}s. Ctrl-C stops it.")
            while process.is_running:
                time.sleep(0.2)
            raise AppFailed("the app exited.")
        except AppFailed:
            note(output := process.output_tail())
            for refusal in here.sandbox.hidden_in(output, here.site):
                note(str(refusal))
            raise


@debug.command()
@click.argument("initiative", type=NUMBER)
@json_option
@pass_session
def ready(session: Session, initiative: int, as_json: bool) -> None:
    """Show an Initiative's Ready Tasks, in the order in which they will be served.

    \b
    Example:
      opsee foreman debug ready 3
    """
    request = runs_pb2.RunRequest(initiative=initiative)
    tasks = session.api.call(session.api.stub(ViewsStub).ListReadyTasks, request).tasks
    if as_json:
        print_json([as_data(it) for it in tasks])
    elif tasks:
        rows = ((it.id, it.priority, clip(it.title, 60), it.reason) for it in tasks)
        table(("TASK", "PRIORITY", "TITLE", "WAITS BECAUSE"), rows)
    else:
        say(f"Initiative {initiative} has no Ready Task.")


def _with_a_free_slot(known: list[pb.Account], name: str) -> pb.Account:
    for account in known:
        if account.name.lower() != name.lower():
            continue
        if account.used >= account.cap:
            raise ForemanError(f'Account "{account.name}" is at its cap. Try again later.')
        return account
    raise BadInput(f'No Account is named "{name}". See: opsee foreman account list')


@dataclass(frozen=True)
class _Printer:
    vendor: str
    raw: bool
    quiet: bool

    def line(self, text: str) -> None:
        if self.quiet:
            return
        if self.raw and self.vendor != "command":
            say(text)
        for entry in entries_in(self.vendor, text):
            print_entry(entry.voice, entry.text)

    def session(self, session_id: str) -> None:
        note(f"To go on with it later: --resume {session_id}")

    def poll(self) -> None:
        """Nothing is stored, so there is nothing to flush."""
