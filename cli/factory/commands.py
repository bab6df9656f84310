"""`opsee factory`, and the commands that start a feature run or act on one."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import click

from cli.checkout import tell_of_checkout, upstream_option
from cli.default_branch import refuse_bad_prompts
from cli.factory import views
from cli.factory.follow import Run, call, describe, follow_and_answer, someone_is_here
from cli.factory.options import mode_options, run_options, trace_options
from cli.options import json_option
from cli.output import note, print_json, say
from cli.plan_file import repository_of
from cli.session import Session, pass_session, user_name
from foreman.api.generated import features_pb2 as pb
from foreman.errors import BadInput
from foreman.text import one_line, plural

_NAMES_A_TASK = re.compile(r"(?i:[a-z][a-z0-9]*-\d+|[\w./-]*#\d+|https?://\S+/issues?/\S+)")
_run = click.argument("run_id", metavar="RUN")


@click.group(commands=views.COMMANDS)
def factory() -> None:
    """Take a feature from one sentence to one reviewed pull request.

    \b
    Example:
      opsee factory start "Let customers export their orders as CSV"
    """


@factory.command()
@click.argument("words", metavar="[REQUEST...]", nargs=-1)
@click.option("--task", metavar="TASK", help="Build this Task, or the issue that one mirrors.")
@click.option("--repo", metavar="URL", help="The repository [this checkout's origin].")
@upstream_option
@click.option("--base", metavar="BRANCH", help="What to build on and propose to [the default].")
@run_options
@json_option
@pass_session
def start(
    session: Session,
    words: Sequence[str],
    task: str | None,
    repo: str | None,
    upstream: str | None,
    base: str | None,
    options: pb.FeatureOptions,
    detached: bool,
    as_json: bool,
) -> None:
    """Start a feature run. With `-`, the request is read from stdin. A request that is only a
    Task's id or a mirrored issue, such as OPS-12 or acme/shop#7, means that Task.

    At a terminal, an interactive run stays with you and asks for each Approval. Leaving it with
    Ctrl-C stops nothing.

    \b
    Example:
      opsee factory start --run-id csv "Let customers export their orders as CSV"
    """
    if not (words or task):
        raise click.UsageError("Say what to build, or name a Task with --task.")
    text = " ".join(words)
    if text == "-":
        text = sys.stdin.buffer.read(1_000_000).decode("utf-8-sig", "replace")
    if not task and _NAMES_A_TASK.fullmatch(text.strip()):
        task, text = text, ""
    repository = "" if task and repo is None else repository_of(repo)
    request = pb.StartFeatureRequest(
        request=text, task=task or "", repository=repository, base=base, options=options
    )
    if repository:
        refuse_bad_prompts(repository)
        tell_of_checkout(session, repository, upstream)
    elif upstream:
        raise click.UsageError("With --task, --upstream needs --repo.")
    run = call(session, "StartFeature", request)
    _begun(session, run, options.mode, detached=detached, as_json=as_json)


@factory.command("continue")
@_run
@click.option("--review", metavar="REF", help="The review to act on [the one that blocked it].")
@click.option("-m", "--message", help="What the new run should know.")
@run_options
@json_option
@pass_session
def continue_(
    session: Session,
    run_id: str,
    review: str | None,
    message: str | None,
    options: pb.FeatureOptions,
    detached: bool,
    as_json: bool,
) -> None:
    """Start a child of a blocked or partial run, from what that run had merged.

    The parent is left as it is. Its brief is reused if it is still what was accepted. An option
    that is not given is as the parent had it.

    \b
    Example:
      opsee factory continue csv --review reviews/security-reviewer.json --run-id csv-2
    """
    request = pb.ContinueFeatureRequest(
        parent=run_id, review=review or "", message=message or "", options=options
    )
    run = call(session, "ContinueFeature", request)
    _begun(session, run, options.mode, detached=detached, as_json=as_json)


def _begun(session: Session, run: Run, mode: str | None, *, detached: bool, as_json: bool) -> None:
    if run["diagnostics"]["status"] != "ok":
        note(f"Warning: {run['diagnostics']['summary']}")
    for warning in run.get("warnings", ()):
        note(f"Warning: {one_line(warning)}")
    if as_json:
        print_json(run)
        return
    say(f"Started feature run {run['run_id']} (Initiative {run['initiative']}).")
    _stay_or_leave(session, run, mode, detached=detached)


def _stay_or_leave(session: Session, run: Run, mode: str | None, *, detached: bool) -> None:
    """With no terminal, it asks only if this very command was given `--interactive`."""
    if run["mode"] == "interactive" and (mode or someone_is_here()) and not detached:
        sys.exit(follow_and_answer(session, run["run_id"]))
    say(f"Follow it with: opsee factory watch {run['run_id']}")


@factory.command()
@_run
@click.argument("gate")
@click.argument("words", metavar="approve|changes|stop [MESSAGE...]", nargs=-1, required=True)
@click.option("-m", "--message", help="What to change, or a note to keep with the answer.")
@click.option("--hash", "seen", metavar="HASH", help="Only if it still shows what had this hash.")
@click.option(
    "--source",
    type=click.Choice(["human", "external-driver", "override"], case_sensitive=False),
    help="Who is answering [human at a terminal, else external-driver].",
)
@json_option
@pass_session
def answer(
    session: Session,
    run_id: str,
    gate: str,
    words: Sequence[str],
    message: str | None,
    seen: str | None,
    source: str | None,
    as_json: bool,
) -> None:
    """Answer an Approval: story, brief or pre_pr.

    \b
    Example:
      opsee factory answer csv story changes -m "Only for signed-in customers"
    """
    word, *rest = " ".join(words).split(maxsplit=1) or [""]
    if rest and word.lower().rstrip(":") == "approve":
        raise BadInput('"approve" takes no conditions. Answer "changes", or keep a note with -m.')
    request = pb.AnswerFeatureRequest(
        run_id=run_id,
        gate=gate.lower().replace("-", "_"),
        answer=word.lower().rstrip(":"),
        message="\n".join(filter(None, [*rest, message])),
        hash=seen or "",
        source=source or ("human" if someone_is_here() else "external-driver"),
        by=user_name(),
    )
    run = call(session, "AnswerFeature", request)
    print_json(run) if as_json else say(describe(run))


@factory.command()
@_run
@click.argument("words", metavar="[MESSAGE...]", nargs=-1)
@click.option("-m", "--message", help="The guidance, if it is not given as an argument.")
@json_option
@pass_session
def steer(
    session: Session, run_id: str, words: Sequence[str], message: str | None, as_json: bool
) -> None:
    """Guide the work that is still to come.

    If following it would undo something already accepted, the run ends as needs-human.

    \b
    Example:
      opsee factory steer csv -m "Use the csv module, and add no dependency"
    """
    text = " ".join(filter(None, [*words, message]))
    reply = call(session, "SteerFeature", _asking(run_id, message=text))
    print_json(reply) if as_json else say("It will be checked before any new work starts.")


@factory.command()
@_run
@json_option
@pass_session
def cancel(session: Session, run_id: str, as_json: bool) -> None:
    """Stop a run's work and keep its state, so that `resume` can go on.

    \b
    Example:
      opsee factory cancel csv
    """
    reply = call(session, "CancelFeature", _asking(run_id))
    if as_json:
        print_json(reply)
    elif reply["ok"]:
        say(f"Cancelled. To go on: opsee factory resume {reply['run_id']}")
    else:
        note(f"Nothing was cancelled: {reply['reason']}.")
    sys.exit(0 if reply["ok"] else 1)


@factory.command()
@_run
@click.option("--dry-run", is_flag=True, help="Say whether it can be resumed, and change nothing.")
@mode_options
@trace_options
@json_option
@pass_session
def resume(
    session: Session,
    run_id: str,
    dry_run: bool,
    mode: str | None,
    detached: bool,
    trace: pb.FeatureTrace,
    as_json: bool,
) -> None:
    """Go on with a run that was cancelled or halted, or return to one that awaits you.

    \b
    Example:
      opsee factory resume csv
    """
    request = _asking(run_id, dry_run=dry_run, trace=trace, mode=mode)
    # A person at a terminal may come back to a run that is at work.
    request.force = someone_is_here() and not (dry_run or detached or as_json)
    reply = call(session, "ResumeFeature", request)
    if as_json:
        print_json(reply)
    elif dry_run:
        say("It can be resumed.")
    else:
        say("Resumed.")
        _stay_or_leave(session, call(session, "GetFeature", request), mode, detached=detached)


@factory.command()
@_run
@click.option("--reason", help="Why, for its terminal result.")
@json_option
@pass_session
def recover(session: Session, run_id: str, reason: str | None, as_json: bool) -> None:
    """End, as needs-human, a run that nothing is moving.

    It refuses a run that is at work, or that awaits an Approval.

    \b
    Example:
      opsee factory recover csv --reason "The repository has moved"
    """
    run = call(session, "RecoverFeature", _asking(run_id, message=reason))
    print_json(run) if as_json else say(describe(run))


@factory.command()
@_run
@click.option("--dry-run", is_flag=True, help="Show what would go, and change nothing.")
@click.option("--force", is_flag=True, help="Even if the run has not ended.")
@json_option
@pass_session
def cleanup(session: Session, run_id: str, dry_run: bool, force: bool, as_json: bool) -> None:
    """Forget a run that has ended, and close its Tasks. `export` it first to keep its files.

    Its costs, its Run Record, its branches and its pull request stay.

    \b
    Example:
      opsee factory cleanup csv --dry-run
    """
    reply = call(session, "CleanUpFeature", _asking(run_id, dry_run=dry_run, force=force))
    if as_json:
        print_json(reply)
        return
    say(
        f"{'Would remove' if dry_run else 'Removed'} {reply['run_id']}, with "
        f"{plural(len(reply['files']), 'file')} and {plural(len(reply['tasks']), 'open Task')}."
    )
    if branches := " ".join(reply["branches"]):
        say(f"The Foreman deletes no branch. To do so: git push origin --delete {branches}")


def _asking(run_id: str, **fields: Any) -> pb.FeatureRequest:
    return pb.FeatureRequest(run_id=run_id, by=user_name(), **fields)
