"""`opsee project`."""

import click

from cli import tracker_text
from cli.options import json_option
from cli.session import Session, pass_session
from cli.tracker_calls import call, show
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated import tracker_pb2


@click.group()
def project() -> None:
    """Group Initiatives under a key of their own, as in WEB-57.

    \b
    Example:
      opsee project create WEB --name "Web shop"
    """


@project.command("list")
@json_option
@pass_session
def list_projects(session: Session, as_json: bool) -> None:
    """Show the projects.

    \b
    Example:
      opsee project list
    """
    found = call(session, "ListProjects", pb.Nothing()).projects
    show(found, tracker_text.projects(found), as_json)


@project.command()
@click.argument("key")
@click.option("--name", default="", help="What people call it [its key].")
@json_option
@pass_session
def create(session: Session, key: str, name: str, as_json: bool) -> None:
    """Add a project. Its KEY, of 2 to 10 letters or digits, starts its Tasks' ids.

    \b
    Example:
      opsee project create WEB --name "Web shop"
    """
    created = call(session, "CreateProject", tracker_pb2.Project(key=key, name=name))
    show(created, tracker_text.projects([created]), as_json)
