"""`opsee foreman repair`."""

import click

from cli.options import json_option
from cli.output import as_data, print_json, say, table
from cli.session import Session, pass_session, user_name
from foreman.api.generated import tasks_pb2 as pb
from foreman.api.generated.tasks_pb2_grpc import TasksStub


@click.command()
@click.argument("task")
@click.option("--grant", type=click.IntRange(1, 100), metavar="N", help="Allow N more repairs.")
@click.option("--take-over", is_flag=True, help="Stop the Foreman from pushing to its branch.")
@json_option
@pass_session
def repair(session: Session, task: str, grant: int | None, take_over: bool, as_json: bool) -> None:
    """Show the repairs of a Task's pull request, allow more, or take its branch over.

    A failed check, a review, a conflict or a clash starts a repair by itself. --grant also
    hands back a branch that was taken over.

    \b
    Example:
      opsee foreman repair OPS-12 --grant 2
    """
    if grant and take_over:
        raise click.UsageError("Give --grant or --take-over, not both.")
    stub = session.api.stub(TasksStub)
    method = stub.GrantRepairs if grant else stub.TakeOverBranch if take_over else stub.GetRepairs
    request = pb.RepairsRequest(task=task, more=grant or 0, who=user_name())
    found = session.api.call(method, request)
    if as_json:
        print_json(as_data(found))
        return
    place = f", {found.pull_request}" if found.pull_request else ""
    say(f"{found.task}: {found.spent} of {found.allowed} repairs{place}")
    if found.taken_over:
        say(f"Its branch, {found.branch}, is taken over. The Foreman only watches for its merge.")
    if found.repairs:
        rows = [(it.started_at, it.sha[:10], it.title, _outcome(it)) for it in found.repairs]
        table(("STARTED", "COMMIT", "FOR", "OUTCOME"), rows)


def _outcome(it: pb.Repair) -> str:
    if not it.new_sha:
        return "under way"
    return it.problem or (
        "changed nothing" if it.new_sha == it.sha else f"pushed {it.new_sha[:10]}"
    )
