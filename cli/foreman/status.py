"""`status` and `events`."""

import time
from contextlib import suppress

import click

from cli.follow import POLL_SECONDS, event_data, events_after, ride_out
from cli.options import NUMBER, SECONDS, json_option
from cli.output import as_data, note, print_json, say, styled, table
from cli.session import Session, pass_session
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2 import Nothing
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.errors import Unavailable
from foreman.model.duration import in_words
from foreman.model.remedies import ADD_AN_ACCOUNT, START_A_HOST, abridged, joined
from foreman.text import clip, one_line
from foreman.views.morning.review_text import alike

_WATCH_SECONDS = 2.0
_MOST_REASONS = 5


@click.command()
@click.option("--watch", is_flag=True, help="Print it again and again, until interrupted.")
@click.option("--every", type=SECONDS, help="The time between two prints of --watch [2s].")
@json_option
@pass_session
def status(session: Session, watch: bool, every: float | None, as_json: bool) -> None:
    """Show the Accounts, the hosts, what is running and what is waiting.

    \b
    Example:
      opsee foreman status --watch --every 5
    """
    if every is not None and not (watch and every >= 0.1):
        raise click.UsageError("--every goes with --watch, and is at least 0.1 seconds.")
    get_status = session.api.stub(ForemanStub).GetStatus
    show = (lambda fleet: print_json(as_data(fleet))) if as_json else _print_status
    if not watch:
        show(session.api.call(get_status, Nothing()))
        return
    with suppress(KeyboardInterrupt):
        while True:
            if not as_json:
                click.echo(styled(f"\n── {time.strftime('%H:%M:%S')} {'─' * 60}", "dim"))
            try:
                show(session.api.call(get_status, Nothing()))
            except Unavailable as error:
                ride_out(session, error)
                note(f"The fleet does not answer: {one_line(str(error))}")
            time.sleep(every or _WATCH_SECONDS)


def _print_status(fleet: pb.Status) -> None:
    for warning in fleet.warnings:
        click.echo(styled(one_line(warning), "red") + "\n")
    for section in (_print_accounts, _print_hosts, _print_workers):
        section(fleet)
        say()
    say(f"{fleet.queues.queued:,} queued, {fleet.queues.backing_off:,} backing off.")
    _print_blocked(fleet)
    for left in fleet.attached:
        held = f'{left.task} "{clip(left.title, 60)}" is attached by {left.who}'
        release = f"To hand it back: opsee foreman release {left.task}"
        click.echo(styled(f"{one_line(held)}. {release}", "yellow"))
    for it in fleet.halts:
        halted = f'Initiative {it.initiative} "{clip(it.title, 60)}" is halted: {it.reason}'
        resume = f"To go on: opsee foreman resume {it.initiative}"
        click.echo(styled(f"{one_line(halted).rstrip('.')}. {resume}", "yellow"))


def _print_blocked(fleet: pb.Status) -> None:
    for those in (groups := alike(fleet.blocked))[:_MOST_REASONS]:
        named = clip(", ".join(it.task for it in those), 60)
        said = joined(filter(None, (abridged(those[0].reason), one_line(those[0].remedy))))
        click.echo(styled(f"Stopped, {named}: {said}", "yellow"))
    if rest := [it.task for those in groups[_MOST_REASONS:] for it in those]:
        click.echo(styled(f"Also stopped: {clip(', '.join(rest), 200)}", "yellow"))
    if groups:
        say("For all that needs you: opsee foreman review")


def _print_accounts(fleet: pb.Status) -> None:
    if not fleet.accounts:
        say(f"No Accounts. Add one, such as: {ADD_AN_ACCOUNT}")
        return
    numbers = ("CAP", "USED", "RESERVED", "FREE", "QUEUED")
    table(
        ("ACCOUNT", "VENDOR", *numbers, "REVIEWS", "STATE"),
        (
            (
                *(it.name, it.vendor, it.cap, it.used, it.reserve),
                fleet.free_slots[it.name],
                fleet.queues.by_account[it.name],
                "yes" if it.reviews else "no",
                _state(it.state, it.reason),
            )
            for it in fleet.accounts
        ),
        right=numbers,
    )


def _print_hosts(fleet: pb.Status) -> None:
    if not fleet.hosts:
        say(f"No Worker hosts. Start one: {START_A_HOST}")
        return
    table(
        ("HOST", "USED", "ACCOUNTS", "SANDBOX", "STATE"),
        (
            (
                h.name,
                f"{h.used}/{h.slots}",
                ", ".join(h.accounts),
                h.sandbox,
                _state(h.state, h.reason),
            )
            for h in fleet.hosts
        ),
    )


def _print_workers(fleet: pb.Status) -> None:
    if not fleet.workers:
        say("Nothing is running.")
        return
    table(
        ("TASK", "RUN", "ATTEMPT", "ACCOUNT", "HOST", "AGE", "QUIET", "DOING", "TITLE"),
        (
            (
                *(w.task, w.initiative, w.attempt or None, w.account, w.host),
                in_words(w.seconds),
                in_words(w.quiet_seconds) if w.HasField("quiet_seconds") else None,
                w.doing,
                clip(w.title, 60),
            )
            for w in fleet.workers
        ),
        right=("RUN", "ATTEMPT", "AGE", "QUIET"),
    )


def _state(state: str, reason: str) -> str:
    return f"{state}: {reason.removeprefix(f'{state} ')}" if reason else state


@click.command()
@click.argument("initiative", type=NUMBER)
@click.option("--follow", is_flag=True, help="Keep printing events as they are recorded.")
@click.option(
    "--json", is_flag=True, expose_value=False, help="Accepted: the output is always JSON."
)
@pass_session
def events(session: Session, initiative: int, follow: bool) -> None:
    """Print a Run Record, one JSON object a line.

    \b
    Example:
      opsee foreman events 3 --follow
    """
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
