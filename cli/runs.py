"""`submit`, `run` and `wait`."""

import sys
from collections import Counter
from collections.abc import Callable

import click

from cli.following import await_quiet
from cli.options import NUMBER, SECONDS, json_option
from cli.output import as_data, note, print_json, say, table
from cli.session import Session, pass_session
from cli.submit_options import submit_options
from cli.unpushed_recipe import unpushed_recipe
from foreman.api import foreman_pb2 as pb
from foreman.host.local_fleet import machine_name
from foreman.model.text import one_line, plural

TIMED_OUT = 124
_LISTED_TASKS = 50

_timeout_option = click.option(
    "--timeout", type=SECONDS, help="Stop waiting after this long, and exit 124."
)


@click.command()
@submit_options
@click.option("--wait", is_flag=True, help="Follow the Run until it goes quiet.")
@_timeout_option
@json_option
@pass_session
def submit(
    session: Session, request: pb.SubmitRequest, wait: bool, timeout: float | None, as_json: bool
) -> None:
    """Create or update an Initiative from a plan, and open its Run.

    A later submit keeps the terms from --stack to --period unless it names them. `none` lifts one.

    \b
    Example:
      opsee foreman submit plan.md --stack --budget 40 --until 07:00
    """
    if timeout is not None and not wait:
        raise click.UsageError("--timeout goes with --wait.")
    sys.exit(submit_and_report(session, request, wait=wait, timeout=timeout, as_json=as_json))


@click.command()
@submit_options
@click.option("--wait", is_flag=True, hidden=True, expose_value=False)
@_timeout_option
@json_option
@pass_session
def run(session: Session, request: pb.SubmitRequest, timeout: float | None, as_json: bool) -> None:
    """Submit and wait, bringing the fleet up for the duration if it is down.

    That fleet also serves any other Run that has work waiting.

    \b
    Example:
      opsee foreman run plan.md
    """

    def has_hosts() -> bool:
        api = session.connect()
        return any(host.state == "up" for host in api.call(api.rpc.GetStatus, pb.Nothing()).hosts)

    try:
        with session.fleet.borrowed([machine_name()], has_hosts):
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

    Exits 0 if all it needs is reviewing and merging, and 1 if it needs more.

    \b
    Example:
      opsee foreman wait 1 --timeout 8h
    """
    found = await_quiet(session, initiative, None, timeout, note)
    if as_json:
        print_json(as_data(found))
    sys.exit(_conclude(found, note if as_json else say))


def submit_and_report(
    session: Session,
    request: pb.SubmitRequest,
    *,
    wait: bool,
    timeout: float | None = None,
    as_json: bool = False,
) -> int:
    submission = session.api.call(session.api.rpc.Submit, request)
    repository = request.plan.repository or request.sentence.repository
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
    changed = [task for task in submission.tasks if task.change != "unchanged"]
    if changed:
        table(
            ("TASK", "KEY", "CHANGE", "AFTER", "TITLE"),
            ((t.id, t.key, t.change, ", ".join(t.after), t.title) for t in changed[:_LISTED_TASKS]),
        )
    if len(changed) > _LISTED_TASKS:
        say(f"and {len(changed) - _LISTED_TASKS:,} more")
