"""`opsee initiative`."""

import shlex
import sys
from contextlib import suppress
from typing import Any

import click

from cli import output, tracker_text
from cli.options import NUMBER, Command, json_option
from cli.plan_file import format_option, read_plan_file, repository_of
from cli.session import Session, pass_session
from cli.tracker_calls import call, checkout, project_option, show, text_or_file, writer
from foreman.api.generated import runs_pb2
from foreman.api.generated import tracker_pb2 as pb
from foreman.errors import BadInput
from foreman.model.repository import parse_repository
from foreman.model.task import MEMORY_KINDS, MEMORY_WINDOW
from foreman.text import caseless, one_line, plural

_KIND = click.Choice(MEMORY_KINDS, case_sensitive=False)
_initiative_argument = click.argument("number", metavar="INITIATIVE", type=NUMBER)


def _wording_options(command: Command) -> Command:
    summary = click.option("--summary", help="A sentence or two for lists.")
    idea = click.option("--core-idea-file", metavar="FILE", help="Markdown, or - for stdin.")
    return summary(idea(command))


def _plan_options(command: Command) -> Command:
    source = click.argument("source", metavar="PLAN | -")
    dry_run = click.option("--dry-run", is_flag=True, help="Say what would change, and stop.")
    return _initiative_argument(source(format_option(dry_run(json_option(command)))))


@click.group()
def initiative() -> None:
    """Look at Initiatives, start one, file its Tasks, and write to its memory.

    \b
    Example:
      opsee initiative show 17 --context
    """


@initiative.command("list")
@click.option("--project", metavar="KEY", help="Only this project's.")
@click.option("--search", default="", help="Only those with this in their title or summary.")
@json_option
@pass_session
def list_initiatives(session: Session, project: str | None, search: str, as_json: bool) -> None:
    """Show the Initiatives.

    \b
    Example:
      opsee initiative list --search auth
    """
    request = pb.ListInitiativesRequest(project=project, search=search)
    found = call(session, "ListInitiatives", request).initiatives
    show(found, tracker_text.initiatives(found), as_json)


@initiative.command("show")
@_initiative_argument
@click.option("--context", is_flag=True, help="Also its Tasks, memory and pull requests.")
@click.option("--memory", type=NUMBER, help=f"With --context, the newest N [{MEMORY_WINDOW}].")
@json_option
@pass_session
def show_initiative(
    session: Session, number: int, context: bool, memory: int | None, as_json: bool
) -> None:
    """Show an Initiative's status, summary and core idea.

    \b
    Example:
      opsee initiative show 17 --context --memory 20
    """
    if context:
        request = pb.MemoryRequest(initiative=number, limit=memory)
        whole = call(session, "GetInitiativeContext", request)
        show(whole, tracker_text.context(whole), as_json)
    elif memory is not None:
        raise click.UsageError("--memory goes with --context.")
    else:
        found = call(session, "GetInitiative", runs_pb2.RunRequest(initiative=number))
        show(found, tracker_text.initiative(found), as_json)


@initiative.command()
@click.option("--title", required=True, help="Its name.")
@_wording_options
@project_option
@click.option("--repo", metavar="URL", help="Its Tasks' repository [this checkout's origin].")
@json_option
@pass_session
def create(
    session: Session,
    /,
    core_idea_file: str | None,
    repo: str | None,
    as_json: bool,
    **fields: str | None,
) -> None:
    """Start an Initiative that has no Tasks yet.

    \b
    Example:
      opsee initiative create --title "Single sign-on" --core-idea-file spec.md
    """
    request = pb.InitiativeEdit(
        title=fields["title"],
        summary=fields["summary"],
        project=fields["project"],
        core_idea=text_or_file(None, core_idea_file),
        repository=repository_of(repo) if repo else checkout(),
        writer=writer(),
    )
    created = call(session, "CreateInitiative", request)
    show(created, tracker_text.initiative(created), as_json)


@initiative.command()
@_initiative_argument
@click.option("--title", help="Its name.")
@_wording_options
@json_option
@pass_session
def edit(
    session: Session,
    number: int,
    title: str | None,
    summary: str | None,
    core_idea_file: str | None,
    as_json: bool,
) -> None:
    """Change an Initiative's title, summary or core idea.

    \b
    Example:
      opsee initiative edit 17 --core-idea-file spec.md
    """
    idea = text_or_file(None, core_idea_file)
    request = pb.InitiativeEdit(
        initiative=number, title=title, summary=summary, core_idea=idea, writer=writer()
    )
    changed = call(session, "UpdateInitiative", request)
    show(changed, tracker_text.initiative(changed), as_json)


@initiative.command("memory")
@_initiative_argument
@click.option("--kind", type=_KIND, help="Only entries of this kind.")
@click.option("--limit", type=NUMBER, help=f"The newest N entries [{MEMORY_WINDOW}].")
@json_option
@pass_session
def show_memory(
    session: Session, number: int, kind: str | None, limit: int | None, as_json: bool
) -> None:
    """Show what Workers and people have recorded, newest first.

    \b
    Example:
      opsee initiative memory 17 --kind decision
    """
    log = call(session, "ListMemory", pb.MemoryRequest(initiative=number, kind=kind, limit=limit))
    show(log.entries, tracker_text.memory(log), as_json)


@initiative.command()
@_initiative_argument
@click.argument("text")
@click.option("--kind", type=_KIND, default="context", help="What sort of note it is [context].")
@json_option
@pass_session
def note(session: Session, number: int, text: str, kind: str, as_json: bool) -> None:
    """Add to an Initiative's memory, which later Workers read.

    \b
    Example:
      opsee initiative note 17 "Sessions last a week" --kind decision
    """
    request = pb.AddMemoryRequest(initiative=number, kind=kind, body=text, writer=writer())
    entry = call(session, "AddMemory", request)
    show(entry, tracker_text.remembered(entry), as_json)


@initiative.command()
@_initiative_argument
@click.argument("text", required=False)
@click.option("--file", metavar="FILE", help="In place of TEXT: Markdown, or - for stdin.")
@json_option
@pass_session
def checkpoint(
    session: Session, number: int, text: str | None, file: str | None, as_json: bool
) -> None:
    """Save where an Initiative stands, for whoever picks it up.

    Your TEXT, if any, and its Tasks' states become one `context` entry of its memory.

    \b
    Example:
      opsee initiative checkpoint 17 "Login works. Next: ask legal about session length."
    """
    summary = text_or_file(text, file) or ""
    whole = call(session, "GetInitiativeContext", pb.MemoryRequest(initiative=number, limit=0))
    body = tracker_text.checkpoint(whole, summary)
    request = pb.AddMemoryRequest(initiative=number, kind="context", body=body, writer=writer())
    entry = call(session, "AddMemory", request)
    show(entry, tracker_text.remembered(entry), as_json)


@initiative.command()
@_plan_options
@pass_session
def decompose(session: Session, /, **options: Any) -> None:
    """Add a plan's Tasks to an Initiative, all or none. Its other Tasks stay as they are.

    They may come after those, by key or id. Each starts as soon as it can, unless it has
    `ready: no`.

    \b
    Example:
      opsee initiative decompose 17 tasks.md --dry-run
    """
    _file_plan(session, reconcile=False, **options)


@initiative.command()
@_plan_options
@pass_session
def reconcile(session: Session, /, **options: Any) -> None:
    """Make an Initiative's Tasks match a plan, by key.

    An unstarted Task that the plan leaves out goes to the project's Inbox. One that has started
    stays. `export` writes a plan to start from.

    \b
    Example:
      opsee initiative reconcile 17 plan.md --dry-run
    """
    _file_plan(session, reconcile=True, **options)


def _file_plan(
    session: Session,
    number: int,
    source: str,
    plan_format: str | None,
    *,
    reconcile: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    request = pb.FileTasksRequest(
        initiative=number,
        plan=read_plan_file(source, plan_format),
        reconcile=reconcile,
        dry_run=dry_run,
        checkout=checkout(),
        writer=writer(),
    )
    filed = call(session, "FileTasks", request)
    show(filed, tracker_text.filed(filed), as_json)


@initiative.command()
@_initiative_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask first. Needed without a terminal.")
@click.option(
    "--leave-pull-requests",
    is_flag=True,
    help="Go on though a finished Task's pull request was open when last seen.",
)
@json_option
@pass_session
def delete(
    session: Session, number: int, yes: bool, leave_pull_requests: bool, as_json: bool
) -> None:
    """Delete an Initiative for good, with its Tasks, memory, transcripts and Run Record.

    It is refused while any work is running, unfinished, in review or unpushed. Branches stay on
    the remote, and what was spent still counts.

    \b
    Example:
      opsee initiative delete 17 --yes
    """
    request = pb.DeleteInitiativeRequest(initiative=number, leave_pull_requests=leave_pull_requests)
    if not yes:
        request.dry_run = True
        which = _with_its_tasks(call(session, "DeleteInitiative", request))
        if not sys.stdin.isatty():
            raise BadInput(f"This deletes {which} for good. To go on, add --yes.")
        click.confirm(f"Delete {which} for good?", abort=True, err=True)
        request.dry_run = False
    deleted = call(session, "DeleteInitiative", request)
    show(deleted, f"Deleted {_with_its_tasks(deleted)}.", as_json)


def _with_its_tasks(it: pb.Initiative) -> str:
    tasks = plural(sum(it.task_counts.values()), "Task")
    return f'Initiative {it.id} "{one_line(it.title)}" and its {tasks}'


@initiative.command()
@_initiative_argument
@click.option(
    "--format",
    "plan_format",
    type=click.Choice(["markdown", "md", "yaml", "json"], case_sensitive=False),
    default="markdown",
    help="The plan's format [markdown].",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@pass_session
def export(session: Session, number: int, plan_format: str, as_json: bool) -> None:
    """Print an Initiative as a plan, to edit and submit again.

    \b
    Example:
      opsee initiative export 17 > plan.md
    """
    wanted = "json" if as_json else {"md": "markdown"}.get(plan_format, plan_format)
    text = call(session, "GetPlan", pb.ExportRequest(initiative=number, format=wanted)).text
    if sys.stdout.isatty():
        show(None, text.rstrip("\n"), as_json=False)
    else:  # a file must get every character, or the plan would not submit back unchanged
        click.echo(text.encode(), nl=False)
    if warning := _going_astray(session, number):
        output.note(f"Warning: {warning}")


def _going_astray(session: Session, number: int) -> str | None:
    """`submit` finds a plan's Initiative by title and repository, and takes the newest."""
    it = call(session, "GetInitiative", runs_pb2.RunRequest(initiative=number))
    if not it.repository:
        return None
    home = parse_repository(it.repository).identity
    request = pb.ListInitiativesRequest(search=it.title)
    for other in reversed(call(session, "ListInitiatives", request).initiatives):
        alike = (
            other.id > it.id and other.repository and caseless(other.title) == caseless(it.title)
        )
        if alike and parse_repository(other.repository).identity == home:
            return (
                f"this plan would submit to Initiative {other.id}, which has the same title. "
                f"Export it again after: opsee initiative edit {it.id} --title TITLE"
            )
    with suppress(BadInput):
        if (here := checkout()) and parse_repository(here).identity == home:
            return None
    return f"from here, submit it back with: --repo {shlex.quote(it.repository)}"
