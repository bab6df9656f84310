"""The `opsee` command: its tree, and how failures become exit codes."""

import os
import sys

import click

from cli import accounts, demo, fleet, runs, tracker, views
from cli.output import note
from foreman.errors import ForemanError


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
    # Read when grpc is first imported. Its fork handlers and notices upset our child processes.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        opsee(prog_name="opsee")
    except ForemanError as error:
        note(f"Error: {error}")
        sys.exit(error.exit_code)
