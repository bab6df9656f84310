"""`status` and `events`."""

import time

import click

from cli.accounts import print_accounts
from cli.following import POLL_SECONDS, event_data, events_after, ride_out
from cli.options import NUMBER, json_option
from cli.output import as_data, print_json, say, table
from cli.session import Session, pass_session
from foreman.api import foreman_pb2 as pb
from foreman.errors import Unavailable


@click.command()
@json_option
@pass_session
def status(session: Session, as_json: bool) -> None:
    """Show the Accounts, the hosts and what is running."""
    fleet = session.api.call(session.api.rpc.GetStatus, pb.Nothing())
    if as_json:
        print_json(as_data(fleet))
        return
    print_accounts(fleet.accounts)
    say()
    if fleet.hosts:
        table(
            ("HOST", "STATE", "USED", "ACCOUNTS"),
            ((h.name, h.state, f"{h.used}/{h.slots}", ", ".join(h.accounts)) for h in fleet.hosts),
        )
    else:
        say("No Worker hosts. Start one with: opsee foreman up")
    say()
    if fleet.workers:
        table(
            ("TASK", "ATTEMPT", "STEP", "STAGE", "ACCOUNT", "HOST", "SINCE", "TITLE"),
            (
                (w.task, w.attempt or None, w.step, w.stage, w.account, w.host, w.since, w.title)
                for w in fleet.workers
            ),
        )
    else:
        say("Nothing is running.")


@click.command()
@click.argument("initiative", type=NUMBER)
@click.option("--follow", is_flag=True, help="Keep printing events as they are recorded.")
@click.option(
    "--json", is_flag=True, expose_value=False, help="Accepted: the output is always JSON."
)
@pass_session
def events(session: Session, initiative: int, follow: bool) -> None:
    """Print a Run Record, one JSON object a line."""
    after = 0
    while True:
        try:
            for event in events_after(session, initiative, after):
                print_json(event_data(event))
                after = event.id
        except Unavailable as error:
            if not follow:
                raise
            ride_out(session, error)
        if not follow:
            return
        time.sleep(POLL_SECONDS)
