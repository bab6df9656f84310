"""`cancel`, `retry`, `recheck`, `steer`, `pause` and `resume`."""

import click

from cli.options import NUMBER, json_option
from cli.output import as_data, print_json, say
from cli.session import Session, pass_session, user_name
from foreman.api.generated import runs_pb2
from foreman.api.generated import tasks_pb2 as pb
from foreman.api.generated.runs_pb2_grpc import RunsStub
from foreman.api.generated.tasks_pb2_grpc import TasksStub
from foreman.api.generated.tracker_pb2_grpc import TrackerStub
from foreman.text import one_line, plural

_WHEN_IT_HEARS = {
    "todo": "The agent of {} gets this with its next turn.",
    "running": "The agent of {} gets this when its turn ends. With --now it would not wait.",
    "now": "The agent of {} is being resumed with this.",
    "in_review": "{} leaves review for a further turn, in which its agent gets this.",
    "blocked": "{} is blocked. Its next turn gets this. To start one: opsee foreman retry {}",
    "attached": "{} is attached. Its agent gets this once you run: opsee foreman release {}",
}


def request_for(task: str, message: str | None = None, now: bool = False) -> pb.ControlRequest:
    return pb.ControlRequest(task=task, who=user_name(), message=message, now=now)


def report(task: pb.Task, as_json: bool, sentence: str | None = None) -> None:
    if as_json:
        print_json(as_data(task))
    else:
        reason = f": {one_line(task.reason)}" if task.reason else "."
        say(sentence or f"{task.id} is {task.state}{reason}")


@click.command()
@click.argument("task", required=False)
@click.option("--initiative", "--run", type=NUMBER, help="Cancel this whole Run instead.")
@json_option
@pass_session
def cancel(session: Session, task: str | None, initiative: int | None, as_json: bool) -> None:
    """Stop a Task, or every unfinished Task of a Run. Its work is kept, and `retry` goes on.

    \b
    Example:
      opsee foreman cancel OPS-12
    """
    if (task is None) == (initiative is None):
        raise click.UsageError("Give either a TASK or --initiative N.")
    if task is not None:
        found = session.api.call(session.api.stub(TasksStub).CancelTask, request_for(task))
        silent = f"The host of {found.id} is silent. The Task stops within one lease."
        report(found, as_json, silent if found.state == "running" else None)
        return
    request = runs_pb2.CancelRunRequest(initiative=initiative or 0, who=user_name())
    cancelled = session.api.call(session.api.stub(RunsStub).CancelRun, request).tasks
    if as_json:
        print_json([as_data(it) for it in cancelled])
    else:
        say(f"Cancelled {plural(len(cancelled), 'Task')} of Initiative {initiative}.")


@click.command()
@click.argument("task")
@click.option("-m", "--message", metavar="ANSWER", help="Your answer to what it asked.")
@json_option
@pass_session
def retry(session: Session, task: str, message: str | None, as_json: bool) -> None:
    """Make a blocked Task Ready again. Its work is kept.

    \b
    Example:
      opsee foreman retry OPS-12 -m "Use the v2 endpoint."
    """
    rpc = session.api.stub(TasksStub)
    found = session.api.call(rpc.RetryTask, request_for(task, message))
    queued = found.state == "todo" and not found.reason
    report(found, as_json, f"{found.id} is queued again." if queued else None)


@click.command()
@click.argument("task")
@json_option
@pass_session
def recheck(session: Session, task: str, as_json: bool) -> None:
    """Run a Task's checks again, on its branch as it is now and with the current recipe.

    The Worker gets no turn. The Task goes to review if they pass, and is blocked if they fail.

    \b
    Example:
      opsee foreman recheck OPS-12
    """
    found = session.api.call(session.api.stub(TasksStub).RecheckTask, request_for(task))
    follow = f"To follow it: opsee foreman why {found.id}"
    report(found, as_json, f"{found.id} is being checked again. {follow}")


@click.command()
@click.argument("task")
@click.option("-m", "--message", metavar="TEXT", required=True, help="What to tell the agent.")
@click.option("--now", is_flag=True, help="Stop the turn and resume it with the message.")
@json_option
@pass_session
def steer(session: Session, task: str, message: str, now: bool, as_json: bool) -> None:
    """Tell a Task's agent something, once.

    \b
    Example:
      opsee foreman steer OPS-12 -m "Leave the public API alone." --now
    """
    rpc = session.api.stub(TasksStub)
    named = pb.TaskRequest(task=task)
    # Asked first, because steering a Task in review sets it running.
    state = session.api.call(session.api.stub(TrackerStub).GetTask, named).task.state
    found = session.api.call(rpc.SteerTask, request_for(task, message, now))
    if session.api.call(rpc.GetTerminal, named).held:
        state = "attached"
    elif now and state == "running":
        state = "now"
    when = _WHEN_IT_HEARS.get(state, "{} is steered.")
    report(found, as_json, when.format(found.id, found.id))


@click.command()
@click.argument("initiative", type=NUMBER)
@json_option
@pass_session
def pause(session: Session, initiative: int, as_json: bool) -> None:
    """Start no new work in a Run. Attempts under way finish.

    \b
    Example:
      opsee foreman pause 1
    """
    request = runs_pb2.PauseRequest(initiative=initiative, who=user_name())
    reply = session.api.call(session.api.stub(RunsStub).PauseRun, request)
    if as_json:
        print_json(as_data(reply))
    else:
        state = "paused. Attempts under way will finish" if reply.changed else "already paused"
        say(f"Initiative {initiative} is {state}. To go on: opsee foreman resume {initiative}")


@click.command()
@click.argument("initiative", type=NUMBER)
@json_option
@pass_session
def resume(session: Session, initiative: int, as_json: bool) -> None:
    """Lift a Run's pause and its Breaker.

    A Breaker's count starts again, so a Run that spent its budget gets as much again.

    \b
    Example:
      opsee foreman resume 1
    """
    request = runs_pb2.PauseRequest(initiative=initiative, who=user_name())
    reply = session.api.call(session.api.stub(RunsStub).ResumeRun, request)
    if as_json:
        print_json(as_data(reply))
        return
    if not reply.changed:
        say(f"Initiative {initiative} is not paused, and has no Breaker to lift.")
        return
    say(f"Initiative {initiative} is resumed.")
    for breaker in set(reply.lifted) - {"paused"}:
        counted = "" if breaker == "deadline" else ", and counts from zero again"
        say(f"Its Breaker ({breaker}) is lifted{counted}.")
