"""`submit`, `run` and `wait`, and the request that their arguments make."""

import re
import sys
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Any

import click

from cli.checkout import tell_of_checkout, upstream_option
from cli.default_branch import refuse_bad_prompts, unpushed_recipe
from cli.follow import await_quiet
from cli.options import (
    COUNT,
    DOLLARS,
    NUMBER,
    PERIOD,
    SECONDS,
    TOKENS,
    Command,
    json_option,
    limit_options,
    model_option,
)
from cli.output import as_data, note, print_json, say, table
from cli.plan_file import format_option, read_plan_file, repository_of
from cli.plan_specs import specs_beside
from cli.session import Session, pass_session
from cli.tracker_calls import call
from foreman.api.generated import fleet_pb2
from foreman.api.generated import runs_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.api.generated.runs_pb2_grpc import RunsStub
from foreman.local.fleet import machine_name
from foreman.text import one_line, plural

TIMED_OUT = 124
_LISTED_TASKS = 50

_timeout_option = click.option(
    "--timeout", type=SECONDS, help="Stop waiting after this long, and exit 124."
)


def _deadline(_context: click.Context, _option: click.Parameter, written: str | None) -> str | None:
    """A time of day is read here, because it means the clock of whoever typed it."""
    if written is None or re.match(r"[0-9]{4}-", written):
        return written
    if written.lower() == "none":
        return ""
    from foreman.model.clock import next_time, read_daily

    return next_time(*read_daily(written), datetime.now(UTC)).isoformat()


def submit_options(command: Command) -> Command:
    """Hands the command a ready `request`."""

    @click.argument("source", metavar="PLAN | - | INITIATIVE", required=False)
    @click.option("-m", "--message", metavar="TEXT", help="In place of a plan: one thing to do.")
    @click.option("--repo", metavar="URL", help="The repository [this checkout's origin].")
    @upstream_option
    @format_option
    @click.option("--project", metavar="KEY", help="A new Initiative's project [its repository's].")
    @click.option("--account", help="Use this Account first, and then its vendor's others.")
    @click.option(
        "--new", is_flag=True, help="Make a new Initiative even if the title matches one."
    )
    @click.option("--once", is_flag=True, help="Dispatch only the first Ready Task.")
    @click.option("--task", metavar="TASK", help="Dispatch only this Ready Task.")
    @click.option("--dry-run", is_flag=True, help="Check the plan and say what would change.")
    @click.option(
        "--stack/--no-stack",
        default=None,
        help="Start a Task from its blockers' branches as soon as they are in review.",
    )
    @click.option(
        "--review/--no-review",
        default=None,
        help="Have a second agent read each change once its Gates pass [yes].",
    )
    @click.option(
        "--reviewer",
        "reviewers",
        metavar="NAME",
        multiple=True,
        help="Ask this user of the code host to review each ready Task. May be repeated.",
    )
    @model_option
    @click.option(
        "--escalate/--no-escalate",
        default=None,
        help="Once a Task's fix rounds are used up, try once more on another model or vendor.",
    )
    @click.option(
        "--max-open", type=COUNT, help="Start no new work while this many Tasks await review."
    )
    @click.option("--budget", type=DOLLARS, help="Stop the Run's turns once this much is spent.")
    @click.option("--budget-tokens", type=TOKENS, help="The same in tokens, which Codex reports.")
    @click.option(
        "--period", type=PERIOD, help="Start budgets and Breaker counts again each day or week."
    )
    @click.option(
        "--until",
        metavar="TIME",
        callback=_deadline,
        help='Start no new work after this time: 07:00, "07:00 Europe/Berlin" or RFC 3339.',
    )
    @limit_options
    @wraps(command)
    def with_request(
        source: str | None,
        message: str | None,
        repo: str | None,
        plan_format: str | None,
        new: bool,
        **options: Any,
    ) -> Any:
        fields = options.keys() & pb.SubmitRequest.DESCRIPTOR.fields_by_name.keys()
        request = pb.SubmitRequest(**{name: options.pop(name) for name in fields})
        if (source is None) == (message is None):
            raise click.UsageError("Give one of a plan's file, -, an Initiative and -m TEXT.")
        if source is None:
            if plan_format:
                raise click.UsageError("--format goes with a plan, not -m.")
            sentence = pb.Sentence(
                text=message or "", repository=repository_of(repo), force_new=new
            )
            request.sentence.CopyFrom(sentence)
        elif not re.fullmatch(r"[0-9]{1,15}", source):
            request.plan.CopyFrom(read_plan_file(source, plan_format))
            request.plan.repository, request.plan.force_new = repository_of(repo), new
            if source != "-":
                request.plan.specs.extend(specs_beside(Path(source), request.plan.repository))
        elif repo or plan_format or new or request.project:
            raise click.UsageError(
                "--repo, --format, --project and --new go with a plan, not an Initiative."
            )
        else:
            request.initiative = int(source)
        return command(request=request, **options)

    return with_request


@click.command()
@submit_options
@click.option("--wait", is_flag=True, help="Follow the Run until it goes quiet.")
@_timeout_option
@json_option
@pass_session
def submit(
    session: Session,
    request: pb.SubmitRequest,
    upstream: str | None,
    wait: bool,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Create or update an Initiative from a plan, and open its Run.

    PLAN is in the Foreman's format, or from spec-kit, Kiro, OpenSpec, Task Master, Beads, Ralph
    or Backlog.md (its folder), or is a step-by-step plan or a checklist.

    A later submit keeps --account, and the terms from --stack on, unless it names them. `none`
    lifts one.

    \b
    Example:
      opsee foreman submit plan.md --stack --budget 40 --until 07:00
    """
    if timeout is not None and not wait:
        raise click.UsageError("--timeout goes with --wait.")
    _tell_of_checkout(session, request, upstream)
    sys.exit(submit_and_report(session, request, wait=wait, timeout=timeout, as_json=as_json))


@click.command()
@submit_options
@_timeout_option
@json_option
@pass_session
def run(
    session: Session,
    request: pb.SubmitRequest,
    upstream: str | None,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Submit and wait, bringing the fleet up for the duration if it is down.

    That fleet also serves any other Run that has work waiting.

    \b
    Example:
      opsee foreman run plan.md
    """

    def has_hosts() -> bool:
        api = session.connect()
        return any(
            host.takes_work
            for host in api.call(api.stub(ForemanStub).GetStatus, fleet_pb2.Nothing()).hosts
        )

    try:
        with session.fleet.borrowed([machine_name()], has_hosts):
            _tell_of_checkout(session, request, upstream)
            code = submit_and_report(session, request, wait=True, timeout=timeout, as_json=as_json)
    except KeyboardInterrupt:
        note("\nInterrupted. Nothing is lost: the same command, or `up`, goes on from here.")
        code = 1
    sys.exit(code)


@click.command()
@click.argument("initiative", type=NUMBER)
@_timeout_option
@json_option
@pass_session
def wait(session: Session, initiative: int, timeout: float | None, as_json: bool) -> None:
    """Wait until only a person can move a Run.

    Exits 0 if all it needs is the merging of its ready Tasks, and 1 if it needs more, as it does
    when a Task is blocked or held.

    \b
    Example:
      opsee foreman wait 1 --timeout 8h
    """
    found = await_quiet(session, initiative, None, timeout, note)
    if as_json:
        print_json(as_data(found))
    sys.exit(_conclude(found, note if as_json else say))


def _tell_of_checkout(session: Session, request: pb.SubmitRequest, upstream: str | None) -> None:
    repository = request.plan.repository or request.sentence.repository
    if not repository:
        wanted = pb.RunRequest(initiative=request.initiative)
        repository = call(session, "GetInitiative", wanted).repository
    if repository:
        request.git_dir = tell_of_checkout(session, repository, upstream, dry_run=request.dry_run)


def submit_and_report(
    session: Session,
    request: pb.SubmitRequest,
    *,
    wait: bool,
    timeout: float | None = None,
    as_json: bool = False,
) -> int:
    repository = request.plan.repository or request.sentence.repository
    if repository:
        refuse_bad_prompts(repository)
    submission = session.api.call(session.api.stub(RunsStub).Submit, request)
    if repository and (warning := unpushed_recipe(repository)):
        submission.warnings.append(warning)
    if not as_json:
        _print_submission(submission)
    for warning in submission.warnings:
        note(f"Warning: {one_line(warning)}")
    waited, code = {}, 0
    if wait and not request.dry_run:
        show = note if as_json else say
        show("")
        found = await_quiet(session, submission.initiative, submission.after_event, timeout, show)
        show("")
        waited, code = {"run": as_data(found)}, _conclude(found, show)
    if as_json:
        print_json(as_data(submission) | waited)
    return code


def _conclude(found: pb.Run, show: Callable[[str], None]) -> int:
    if not found.quiet:
        note(f"Timed out. To see why: opsee task list --initiative {found.initiative}")
        return TIMED_OUT
    show(found.summary.rstrip())
    return 1 if found.needs_person else 0


def _print_submission(submission: pb.Submission) -> None:
    counts = Counter(task.change for task in submission.tasks)
    changes = ", ".join(f"{plural(count, 'Task')} {change}" for change, count in counts.items())
    which = f"Initiative {submission.initiative}" if submission.initiative else "A new Initiative"
    dry = "Dry run, nothing stored. " if submission.dry_run else ""
    say(f'{dry}{which}, "{one_line(submission.title)}": {changes or "no Task to change"}.')
    if submission.HasField("format"):
        finished = f", less {plural(submission.finished, 'finished item')}"
        say(f"Read as: {submission.format}{finished if submission.finished else ''}.")
    changed = [task for task in submission.tasks if task.change != "unchanged"]
    if changed:
        table(
            ("TASK", "KEY", "CHANGE", "PRIORITY", "AFTER", "TITLE"),
            (
                (t.id, t.key, t.change, t.priority, ", ".join(t.after), t.title)
                for t in changed[:_LISTED_TASKS]
            ),
        )
    if len(changed) > _LISTED_TASKS:
        say(f"and {len(changed) - _LISTED_TASKS:,} more")
