"""The `opsee` command: its tree, and how failures become exit codes."""

import sys

import click

from cli.garbage import collect_less_often
from cli.lazy import LazyGroup
from cli.output import note
from foreman.errors import BadInput, ForemanError
from foreman.model.text import storable

_COMMANDS = {
    "init": "init",
    "tasks": "task",
    "initiatives": "initiative",
    "projects": "project",
    "mcp_server": "mcp",
    "mirrors": "tracker",
    "factory": "factory",
    "access": "token login logout whoami",
    "completion": "completion",
}
_FOREMAN_COMMANDS = {
    "fleet": "up down env worker",
    "runs": "submit run wait",
    "pausing": "pause resume",
    "controls": "cancel retry recheck steer",
    "attaching": "attach release",
    "planning": "plan",
    "accounts": "account",
    "hosts": "host",
    "forges": "forge",
    "repairs": "repair",
    "views": "status events",
    "transcripts": "logs",
    "reviewing": "review why",
    "costs": "cost",
    "digest": "digest",
    "doctor": "doctor",
    "debugging": "debug",
    "rehearsal": "check",
    "retention": "gc",
    "services": "service",
    "database": "db",
    "demo": "demo",
}


@click.group(
    cls=LazyGroup,
    modules=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="opsee-foreman")
def opsee() -> None:
    """Hand a plan to a fleet of coding agents, and review tested branches in the morning.

    \b
    Example:
      opsee foreman run plan.md
    """


@opsee.group(cls=LazyGroup, modules=_FOREMAN_COMMANDS)
def foreman() -> None:
    """Run the fleet and give it work.

    \b
    Example, which needs no Account:
      opsee foreman demo
    """


def main() -> None:
    collect_less_often()
    try:
        if any(storable(argument) != argument for argument in sys.argv):
            raise BadInput("An argument is not UTF-8 text.")
        opsee(prog_name="opsee")
    except ForemanError as error:
        note(f"Error: {error}")
        sys.exit(error.exit_code)
