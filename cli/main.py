"""The `opsee` command: its tree, and how failures become exit codes."""

import sys

import click

from cli.garbage import collect_less_often
from cli.lazy import LazyGroup
from cli.output import note
from foreman.errors import BadInput, ForemanError
from foreman.text import storable

_COMMANDS = {
    "commands.init": "init",
    "commands.task": "task",
    "commands.initiative": "initiative",
    "commands.project": "project",
    "commands.mcp": "mcp",
    "commands.tracker": "tracker",
    "factory.commands": "factory",
    "commands.login": "token login logout whoami",
    "commands.completion": "completion",
}
_FOREMAN_COMMANDS = {
    "foreman.up": "up down restart env worker",
    "foreman.submit": "submit run wait",
    "foreman.controls": "pause resume cancel retry recheck steer",
    "foreman.attach": "attach release",
    "foreman.plan": "plan",
    "foreman.account": "account",
    "foreman.host": "host",
    "foreman.forge": "forge",
    "foreman.repair": "repair",
    "foreman.status": "status events",
    "foreman.logs": "logs",
    "foreman.review": "review why digest",
    "foreman.cost": "cost",
    "foreman.doctor": "doctor",
    "foreman.debug": "debug",
    "foreman.check": "check",
    "foreman.gc": "gc",
    "foreman.service": "service",
    "foreman.db": "db",
    "foreman.demo": "demo",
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
