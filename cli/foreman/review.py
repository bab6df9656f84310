"""`review`, `why` and `digest`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import click

from cli import hand_off_text
from cli.options import NUMBER, json_option
from cli.output import as_data, print_json, say, styled
from cli.session import Session, pass_session
from foreman.api.generated import views_pb2 as pb
from foreman.api.generated.fleet_pb2 import Nothing
from foreman.api.generated.views_pb2_grpc import ViewsStub
from foreman.text import clip, one_line
from foreman.views.checks_text import BASE_MOVED, passing_together
from foreman.views.review_text import progress

Item = TypeVar("Item")

_MAX_CHARS = 600


@click.command()
@click.argument("initiative", type=NUMBER, required=False)
@json_option
@pass_session
def review(session: Session, initiative: int | None, as_json: bool) -> None:
    """Show what the night left: what to merge, what is held, and what needs you.

    A Task is ready once it has passed its own checks, and passes with the rest of its Initiative.
    Merge them in the order shown.

    With no INITIATIVE, shows each one that has something outstanding.

    \b
    Example:
      opsee foreman review 3
    """
    request = pb.MorningReviewRequest(initiative=initiative)
    found = session.api.call(session.api.stub(ViewsStub).GetReview, request)
    if as_json:
        print_json(as_data(found))
    elif not found.initiatives:
        say("Nothing is waiting for you.")
    else:
        click.echo("\n\n".join("\n".join(_initiative(it)) for it in found.initiatives))


@click.command()
@click.argument("task_id", metavar="TASK")
@json_option
@pass_session
def why(session: Session, task_id: str, as_json: bool) -> None:
    """Say what a Task is waiting for, and what would move it.

    \b
    Example:
      opsee foreman why OPS-12
    """
    request = pb.ExplanationRequest(task=task_id)
    said = session.api.call(session.api.stub(ViewsStub).GetExplanation, request)
    if as_json:
        print_json(as_data(said))
    else:
        say(one_line(f"{said.sentence} {said.remedy}"))


def _initiative(it: pb.InitiativeReview) -> Iterator[str]:
    yield styled(f"Initiative {it.initiative}: {one_line(it.title)}", "bold")
    yield f"{progress(it.counts)}."
    if it.halt:
        resume = f"To go on: opsee foreman resume {it.initiative}"
        yield styled(f"Halted: {one_line(it.halt).rstrip('.')}. {resume}", "red")
    yield from _section("Feature run", "cyan", [it.feature] if it.feature.run_id else [], _feature)
    if it.together:
        yield ""
        yield from _together(it.together)
    yield from _hand_offs("Hand-offs to look at", "green", it.ready)
    yield from _hand_offs("Hand-offs held by a failed check", "yellow", it.held)
    yield from _section("Not ready yet", "cyan", it.not_ready, _stopped)
    yield from _section("Blocked, for a person", "red", it.blocked, _stopped)
    yield from _section("Defects", "yellow", it.defects, _defect)
    yield from _section("Breakers", "red", it.breakers, _event)
    yield from _section("Accounts that changed state", "yellow", it.accounts, _event)
    yield from _section("Proposed Learnings", "cyan", it.learnings, _learning)
    if it.learnings_branch:
        proposal = it.learnings_pull_request or f"branch {it.learnings_branch}"
        yield f"  To accept the Learnings, merge {one_line(proposal)}"


def _section(
    heading: str, colour: str, items: Sequence[Item], lines_of: Callable[[Item], Iterable[str]]
) -> Iterator[str]:
    if items:
        yield ""
        yield styled(f"{heading} ({len(items):,})", colour)
    for item in items:
        first, *rest = (clip(one_line(line), _MAX_CHARS) for line in lines_of(item) if line)
        yield f"  {first}"
        yield from (f"      {line}" for line in rest)


def _together(trials: Sequence[pb.Together]) -> Iterator[str]:
    several = len({it.repository for it in trials}) > 1
    for it in trials:
        lead = passing_together(len(it.order), it.base, it.base_sha)
        where = f" ({it.repository})" if several else ""
        yield one_line(f"{lead}{where}: {', '.join(it.order)}" if it.order else f"{lead}{where}.")
        if it.base_moved:
            yield styled(BASE_MOVED, "yellow")
        if it.clashing:
            yield f"Left out, as they did not pass: {', '.join(it.clashing)}"


def _hand_offs(heading: str, colour: str, tasks: Sequence[pb.ReviewedTask]) -> Iterator[str]:
    if tasks:
        yield ""
        yield styled(f"{heading} ({len(tasks):,})", colour)
    for task in tasks:
        yield ""
        yield from hand_off_text.lines(task)


def _feature(it: pb.ReviewedFeature) -> Iterator[str]:
    yield f"{it.run_id} is {it.status}."
    yield it.attention
    yield "" if it.pull_request in it.attention else it.pull_request
    yield it.remedy


def _named(it: pb.ReviewedTask) -> Iterator[str]:
    yield f'{it.task} "{it.title}"'
    if it.branch:
        yield f"{it.pull_request or f'branch {it.branch}'} (attempt {it.attempts})"


def _stopped(it: pb.ReviewedTask) -> Iterator[str]:
    yield from _named(it)
    yield it.reason and f"Why: {it.reason}"
    yield it.remedy


def _defect(it: pb.ReviewedDefect) -> Iterator[str]:
    yield f'"{it.title}", found on {it.task} "{it.task_title}"'
    yield f"Steps: {it.steps}"
    yield f"Expected: {it.expected}"
    yield f"Observed: {it.observed}"
    yield f"Filed as {it.fix}, which is {it.fix_state.replace('_', ' ')}." if it.fix else ""


def _event(it: pb.ReviewedEvent) -> Iterator[str]:
    yield f"{it.at}  {it.text}"


def _learning(it: pb.ReviewedLearning) -> Iterator[str]:
    yield f"{it.task or 'The Initiative'}: {it.text}"


@click.command()
@json_option
@pass_session
def digest(session: Session, as_json: bool) -> None:
    """Show the morning digest as it would be sent now.

    To have it sent every day, set digest_at and notify_urls on the control plane.

    \b
    Example:
      opsee foreman digest
    """
    found = session.api.call(session.api.stub(ViewsStub).GetDigest, Nothing())
    if as_json:
        print_json(as_data(found))
    else:
        say(found.text.rstrip())
