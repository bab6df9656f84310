"""The `opsee` command: its tree, and how failures become exit codes."""

import sys

import click

from cli import accounts, demo, fleet, runs, tracker, views
from cli.output import note
from foreman.errors import BadInput, ForemanError
from foreman.model.text import storable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="opsee-foreman")
def opsee() -> None:
    """Hand a plan to a fleet of coding agents, and review tested branches in the morning."""


@opsee.group()
def foreman() -> None:
    """Run the fleet and give it work.

    To see it work with no Account: opsee foreman demo
    """


opsee.add_command(tracker.task)
for command in (
    *(fleet.up, fleet.down, fleet.env, fleet.worker),
    *(runs.submit, runs.run, runs.wait, tracker.retry),
    *(views.status, views.events, accounts.account, demo.demo),
):
    foreman.add_command(command)


def main() -> None:
    try:
        if any(storable(argument) != argument for argument in sys.argv):
            raise BadInput("An argument is not UTF-8 text.")
        opsee(prog_name="opsee")
    except ForemanError as error:
        note(f"Error: {error}")
        sys.exit(error.exit_code)
