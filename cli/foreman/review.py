"""`review`, `why` and `digest`."""

import click

from cli.options import NUMBER, json_option
from cli.output import as_data, print_json, say
from cli.review_text.morning import lines
from cli.session import Session, pass_session
from foreman.api.generated import views_pb2 as pb
from foreman.api.generated.fleet_pb2 import Nothing
from foreman.api.generated.views_pb2_grpc import ViewsStub
from foreman.text import one_line


@click.command()
@click.argument("initiative", type=NUMBER, required=False)
@click.option("--full", is_flag=True, help="Show all of each Hand-off, however many there are.")
@json_option
@pass_session
def review(session: Session, initiative: int | None, full: bool, as_json: bool) -> None:
    """Show what the night left: what needs you, and then what to merge.

    A Task is ready once it has passed its own checks, and passes with the rest of its Initiative.
    Merge them in the order shown.

    With no INITIATIVE, shows every Task that is not finished.

    \b
    Example:
      opsee foreman review 3
    """
    request = pb.MorningReviewRequest(initiative=initiative)
    found = session.api.call(session.api.stub(ViewsStub).GetReview, request)
    if as_json:
        print_json(as_data(found))
    else:
        click.echo("\n".join(lines(found, full=full)).strip("\n"))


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
