"""`opsee tracker`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from cli.options import NUMBER, SECONDS, json_option
from cli.output import as_data, note, print_json, say, table
from cli.plan_file import repository_of
from cli.session import Session, pass_session
from cli.tracker_calls import checkout
from foreman.api.generated import fleet_pb2
from foreman.api.generated import issues_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.api.generated.issues_pb2_grpc import IssuesStub
from foreman.model.forge import KNOWN_SERVERS, ForgeKind, Server, locate
from foreman.text import one_line


@click.group()
def tracker() -> None:
    """Take work from GitHub Issues, GitLab, Gitea or Linear.

    \b
    Example:
      opsee tracker add acme/shop --kind github
    """


@tracker.command()
@click.argument("source")
@click.option(
    "--kind",
    required=True,
    type=click.Choice(["github", "gitlab", "gitea", "linear"], case_sensitive=False),
    help="Which tracker it is.",
)
@click.option("--url", help="The server, if it is your own.")
@click.option(
    "--token-env", metavar="VAR", help="The control plane's variable with the token [the usual]."
)
@click.option("--repo", metavar="URL", help="Where the work goes [the issues' own repository].")
@click.option("--label", help="The label that dispatches an issue [ready-for-agent].")
@click.option(
    "--dispatcher",
    "dispatchers",
    metavar="USER",
    multiple=True,
    help="Someone who may dispatch. Repeat it for more [everyone with write access].",
)
@click.option(
    "--state",
    "states",
    metavar="STATE=NAME",
    multiple=True,
    help="The tracker's state for running, in_review, blocked or done.",
)
@click.option("--every", "every_seconds", type=SECONDS, help="How often to look [10s].")
@click.option("--name", help="The mirror's name [its SOURCE].")
@click.option("--initiative", type=NUMBER, help="The Initiative for its Tasks [a new one].")
@click.option("--project", metavar="KEY", help="The new Initiative's project.")
@json_option
@pass_session
def add(
    session: Session, /, repo: str | None, states: tuple[str, ...], as_json: bool, **fields: Any
) -> None:
    """Mirror the labelled issues of SOURCE into an Initiative.

    SOURCE is OWNER/REPOSITORY, GROUP/PROJECT, or a Linear team's key.

    \b
    Example:
      opsee tracker add ENG --kind linear --repo git@github.com:acme/shop.git
    """
    if any("=" not in state for state in states):
        raise click.UsageError('Write --state as STATE=NAME, as in --state "in_review=In Review".')
    request = pb.IssueSync(states=dict(state.split("=", 1) for state in states), **fields)
    if repo:
        request.repository = repository_of(repo)
    elif request.kind == "linear" and not request.initiative:
        request.repository = checkout() or ""
    added = _call(session, "AddIssueSync", request)
    if as_json:
        print_json(as_data(added))
    else:
        say(
            f"Mirroring {added.source} into Initiative {added.initiative}.\n"
            f"Label an issue {one_line(added.label)} to dispatch it. "
            "It needs the headings Goal and Acceptance Criteria."
        )
    if remedy := _undeclared(session, added):
        note(f"Warning: its Tasks get a branch but no pull request, until you run:\n  {remedy}")


def _undeclared(session: Session, mirror: pb.IssueSync) -> str | None:
    """The command that declares its server as a code host, if the work goes there unknown."""

    def serves(url: str) -> bool:
        # Its kind and token play no part in this.
        found = locate([Server(ForgeKind.GITEA, url, ())], mirror.repository)
        return found is not None and found.server not in KNOWN_SERVERS

    declared = session.api.call(
        session.api.stub(ForemanStub).ListForges, fleet_pb2.Nothing()
    ).forges
    known = [it.url for it in declared] + [it.url for it in KNOWN_SERVERS]
    if mirror.kind == "linear" or not serves(mirror.url) or any(map(serves, known)):
        return None
    options = f"--kind {mirror.kind} --url {mirror.url} --token-env {mirror.token_env}"
    return f"opsee foreman forge add {options}"


@tracker.command("list")
@json_option
@pass_session
def list_mirrors(session: Session, as_json: bool) -> None:
    """Show the mirrors, and what is wrong with any of them.

    \b
    Example:
      opsee tracker list
    """
    _print(_call(session, "ListIssueSyncs", fleet_pb2.Nothing()).mirrors, as_json)


@tracker.command()
@click.argument("name", default="")
@json_option
@pass_session
def sync(session: Session, name: str, as_json: bool) -> None:
    """Sync one mirror, or all, now. The fleet does so by itself every few seconds.

    \b
    Example:
      opsee tracker sync acme/shop
    """
    synced = _call(session, "SyncIssues", pb.IssueSyncRequest(name=name)).mirrors
    _print(synced, as_json)
    sys.exit(1 if any(it.problem for it in synced) else 0)


@tracker.command()
@click.argument("name")
@json_option
@pass_session
def remove(session: Session, name: str, as_json: bool) -> None:
    """Stop mirroring. Its Tasks stay, and those that have not started are held back.

    \b
    Example:
      opsee tracker remove acme/shop
    """
    removed = _call(session, "RemoveIssueSync", pb.IssueSyncRequest(name=name))
    if removed.write_backs_waiting:
        note(f"Warning: write-backs that will not be sent: {removed.write_backs_waiting:,}.")
    if as_json:
        print_json(as_data(removed))
    else:
        say(f'Removed "{removed.name}". Its Tasks stay in Initiative {removed.initiative}.')


def _call(session: Session, method: str, request: object) -> Any:

    return session.api.call(getattr(session.api.stub(IssuesStub), method), request)


def _print(mirrors: Sequence[pb.IssueSync], as_json: bool) -> None:
    if as_json:
        print_json([as_data(it) for it in mirrors])
    elif not mirrors:
        say("No mirrors. Add one with: opsee tracker add")
    else:
        table(
            ("NAME", "KIND", "INITIATIVE", "ISSUES", "TO WRITE", "SYNCED"),
            (
                (it.name, it.kind, it.initiative, it.issues, it.write_backs_waiting, it.synced_at)
                for it in mirrors
            ),
        )
        for it in mirrors:
            if it.problem:
                say(f"\n{it.name}: {one_line(it.problem)}")
