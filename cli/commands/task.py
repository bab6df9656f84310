"""`opsee task`."""

from functools import wraps
from typing import Any

import click

from cli import tracker_text
from cli.foreman.controls import report, request_for
from cli.options import NUMBER, Command, json_option
from cli.output import as_data, print_json, say, table
from cli.plan_file import repository_of
from cli.session import Session, pass_session
from cli.tracker_calls import call, checkout, project_option, show, text_or_file, writer
from foreman.api.generated import tasks_pb2
from foreman.api.generated import tracker_pb2 as pb
from foreman.api.generated.tasks_pb2_grpc import TasksStub
from foreman.model.task import SECTION_TITLES, STATUS_LABELS, Priority, TaskState
from foreman.text import clip, one_line

_task_argument = click.argument("task_id", metavar="TASK")


def _edit_options(command: Command) -> Command:
    """Hands the command a ready `edit`."""

    @click.option("--description", help="Markdown under the work contract's headings.")
    @click.option(
        "--description-file", metavar="FILE", help="The same from a file, or - for stdin."
    )
    @click.option("--goal", help="What is true once it is done.")
    @click.option("--acceptance", help="How a reviewer can tell.")
    @click.option("--verification", help="What to run or look at.")
    @click.option("--boundaries", help="What to leave alone.")
    @click.option("--check", metavar="COMMAND", help="A Gate for this Task alone, or none.")
    @click.option(
        "--may-change",
        metavar="GLOBS",
        multiple=True,
        help="The tests and protected paths that it is meant to remove or loosen, or none.",
    )
    @click.option(
        "--priority",
        type=click.Choice([level.name.lower() for level in Priority], case_sensitive=False),
        help="Its place in the queue [medium].",
    )
    @click.option("--repo", metavar="URL", help="Its repository [its Initiative's].")
    @click.option("--base", metavar="BRANCH", help="What it starts from [the default branch].")
    @wraps(command)
    def with_edit(*args: Any, **options: Any) -> Any:
        sections = {name: options.pop(name) for name in SECTION_TITLES}
        repo, globs = options.pop("repo"), options.pop("may_change")
        edit = pb.TaskEdit(
            title=options.pop("title"),
            description=text_or_file(options.pop("description"), options.pop("description_file")),
            sections={name: text for name, text in sections.items() if text is not None},
            priority=options.pop("priority"),
            repository=repo and repository_of(repo),
            base=options.pop("base"),
            check=options.pop("check"),
            may_change=",".join(globs) if globs else None,
        )
        return command(*args, edit=edit, **options)

    return with_edit


@click.group()
def task() -> None:
    """File, look at and change Tasks.

    \b
    Example:
      opsee task show OPS-12
    """


@task.command("list")
@click.option("--initiative", type=NUMBER, help="Only this Initiative's Tasks.")
@json_option
@pass_session
def list_tasks(session: Session, initiative: int | None, as_json: bool) -> None:
    """Show Tasks, which of them are ready, and why each that is not moving is not.

    \b
    Example:
      opsee task list --initiative 17
    """
    request = tasks_pb2.ListTasksRequest(initiative=initiative)
    tasks = session.api.call(session.api.stub(TasksStub).ListTasks, request).tasks
    if as_json:
        print_json([as_data(it) for it in tasks])
        return
    if not tasks:
        say("No Tasks. Hand in a plan with: opsee foreman submit PLAN")
        return
    table(
        ("TASK", "INITIATIVE", "STATE", "ATTEMPTS", "BRANCH", "TITLE"),
        (
            (t.id, t.initiative, tracker_text.state(t), t.attempts, t.branch, clip(t.title, 70))
            for t in tasks
        ),
    )
    if reasons := [f"{it.id}: {one_line(it.reason)}" for it in tasks if it.reason]:
        say("\n" + "\n".join(reasons))


@task.command("show")
@_task_argument
@json_option
@pass_session
def show_task(session: Session, task_id: str, as_json: bool) -> None:
    """Show a Task with its work contract and comments.

    \b
    Example:
      opsee task show OPS-12
    """
    _show(call(session, "GetTask", tasks_pb2.TaskRequest(task=task_id)), as_json)


@task.command()
@click.option("--title", required=True, help="What it does, in a line.")
@click.option("--initiative", type=NUMBER, help="Its Initiative [none: the project's Inbox].")
@_edit_options
@click.option("--key", help="Its name in a plan [a slug of its title].")
@click.option("--label", "labels", multiple=True, help="A label. Repeat it for more.")
@click.option("--ready", is_flag=True, help="Label it ready-for-agent, so that it runs.")
@click.option("--after", metavar="TASK", multiple=True, help="A Task that must be done first.")
@click.option("--parent", metavar="TASK", help="The Task that it is a part of.")
@project_option
@json_option
@pass_session
def create(session: Session, /, edit: pb.TaskEdit, as_json: bool, **options: Any) -> None:
    """File one Task. It runs once it is labelled ready-for-agent.

    \b
    Example:
      opsee task create --initiative 17 --title "Add logout" --description-file task.md --ready
    """
    edit.key = options["key"] or ""
    edit.labels.add.extend(options["labels"])
    edit.labels.add.extend([STATUS_LABELS[TaskState.TODO]] if options["ready"] else [])
    edit.after.add.extend(options["after"])
    place = {name: options[name] for name in ("initiative", "project", "parent")}
    request = pb.CreateTaskRequest(edit=edit, checkout=checkout(), writer=writer(), **place)
    _show(call(session, "CreateTask", request), as_json)


@task.command("edit")
@_task_argument
@click.option("--title", help="What it does, in a line.")
@_edit_options
@json_option
@pass_session
def edit_task(session: Session, task_id: str, edit: pb.TaskEdit, as_json: bool) -> None:
    """Change a Task that has not started, or is blocked.

    \b
    Example:
      opsee task edit OPS-12 --priority high --verification "make test"
    """
    if not edit.ListFields():
        raise click.UsageError("Nothing to change. Give at least one option.")
    edit.task = task_id
    _show(_update(session, edit), as_json)


@task.command()
@_task_argument
@click.argument("text", required=False)
@click.option("--file", "path", metavar="FILE", help="The comment from a file, or - for stdin.")
@json_option
@pass_session
def comment(
    session: Session, task_id: str, text: str | None, path: str | None, as_json: bool
) -> None:
    """Comment on a Task. Its next Worker reads the comment.

    \b
    Example:
      opsee task comment OPS-12 "The staging key is rotated on Fridays"
    """
    body = text_or_file(text, path) or ""
    request = pb.AddCommentRequest(task=task_id, body=body, writer=writer())
    added = call(session, "AddComment", request)
    show(added, tracker_text.comment(added), as_json)


@task.command()
@_task_argument
@click.argument("labels", metavar="[LABEL]...", nargs=-1)
@click.option("--add", metavar="LABEL", multiple=True, help="The same as giving the LABEL.")
@click.option("--remove", metavar="LABEL", multiple=True, help="Take this label off.")
@json_option
@pass_session
def label(session: Session, /, task_id: str, as_json: bool, **given: tuple[str, ...]) -> None:
    """Add or remove labels. With ready-for-agent a Task runs, and a blocked one runs again.

    \b
    Example:
      opsee task label OPS-12 ready-for-agent foreman:vendor:codex
    """
    if not any(given.values()):
        raise click.UsageError("Give a LABEL to add, or --remove LABEL.")
    labels = pb.ListEdit(add=given["labels"] + given["add"], remove=given["remove"])
    _show(_update(session, pb.TaskEdit(task=task_id, labels=labels)), as_json)


@task.command()
@_task_argument
@click.option("--initiative", type=NUMBER, help="Move it to this Initiative.")
@click.option(
    "--after", "--blocked-by", metavar="TASK", multiple=True, help="It waits for this Task."
)
@click.option("--parent", metavar="TASK", help="It is a part of this Task.")
@click.option("--remove", is_flag=True, help="Undo the --after and --parent links instead.")
@json_option
@pass_session
def link(
    session: Session,
    task_id: str,
    initiative: int | None,
    after: tuple[str, ...],
    parent: str | None,
    remove: bool,
    as_json: bool,
) -> None:
    """Tie a Task to an Initiative, to those that it waits for, or to a parent.

    \b
    Example:
      opsee task link OPS-13 --after OPS-12
    """
    if initiative is None and not after and not parent:
        raise click.UsageError("Give --initiative, --after or --parent.")
    if remove and initiative is not None:
        raise click.UsageError("--remove goes with --after or --parent.")
    edges = pb.ListEdit(remove=after) if remove else pb.ListEdit(add=after)
    edit = pb.TaskEdit(task=task_id, after=edges)
    place = {"initiative": initiative, "parent": "" if remove and parent else parent}
    _show(_update(session, edit, checkout=checkout(), **place), as_json)


@task.command()
@_task_argument
@json_option
@pass_session
def done(session: Session, task_id: str, as_json: bool) -> None:
    """Mark a merged Task done, which releases the Tasks that come after it.

    \b
    Example:
      opsee task done OPS-12
    """
    report(
        session.api.call(session.api.stub(TasksStub).MarkTaskDone, request_for(task_id)), as_json
    )


@task.command()
@_task_argument
@click.option("-m", "--message", metavar="WHY", help="Why, for its pull request and its issue.")
@json_option
@pass_session
def drop(session: Session, task_id: str, message: str | None, as_json: bool) -> None:
    """Give a Task up, for good. Nothing counts it as merged.

    Its turn is stopped, its pull request is closed, and its issue is left for someone else. Its
    branch stays on the remote. The Tasks that come after it are blocked.

    \b
    Example:
      opsee task drop OPS-12 -m "We chose another design."
    """
    found = session.api.call(session.api.stub(TasksStub).DropTask, request_for(task_id, message))
    silent = f"The host of {found.id} is silent. The Task is dropped within one lease."
    report(found, as_json, silent if found.state == "running" else None)


def _update(session: Session, edit: pb.TaskEdit, **fields: Any) -> Any:
    return call(session, "UpdateTask", pb.UpdateTaskRequest(edit=edit, writer=writer(), **fields))


def _show(it: pb.TaskDetail, as_json: bool) -> None:
    if as_json:
        data = as_data(it)
        print_json(data.pop("task") | data)
    else:
        say(tracker_text.task(it))
