"""`opsee foreman host`."""

import shlex
from collections.abc import Callable

import click

from cli.options import DURATION, json_option
from cli.output import as_data, note, print_json, say, table
from cli.session import Session, pass_session, user_name
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.access_pb2 import InviteRequest, RevokeHostRequest
from foreman.api.generated.access_pb2_grpc import AccessStub
from foreman.api.generated.fleet_pb2 import HostList, HostRequest
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.remedies import START_A_HOST


@click.group()
def host() -> None:
    """See the Worker hosts, add one, and take one out of service.

    \b
    Example:
      opsee foreman host list
    """


@host.command("list")
@json_option
@pass_session
def list_hosts(session: Session, as_json: bool) -> None:
    """Show every host and its state.

    \b
    Example:
      opsee foreman host list --json
    """
    reply = session.api.call(session.api.stub(ForemanStub).ListHosts, pb.Nothing())
    hosts = reply.hosts
    if as_json:
        print_json([as_data(it) for it in hosts])
    elif hosts:
        table(("HOST", "USED", "ACCOUNTS", "LABELS", "SANDBOX", "STATE"), map(_row, hosts))
    else:
        say(f"No hosts. Start one: {START_A_HOST}")
    _note_absent(reply)


@host.command()
@click.argument("name")
@click.option("--address", metavar="HOST[:PORT]", help="Where the new machine finds this fleet.")
@click.option("--expires", type=DURATION, help="How long the invite can be used, up to 7d [1h].")
@json_option
@pass_session
def invite(
    session: Session, name: str, address: str | None, expires: int | None, as_json: bool
) -> None:
    """Print the line that makes another machine a host. It works once.

    The fleet must be up with --api. Without --address, the invite has this machine's name and
    addresses, or the address that you are logged in to.

    \b
    Example:
      opsee foreman host invite north
    """
    request = InviteRequest(
        name=name,
        address=address or (session.remote.address if session.remote else None),
        seconds=None if expires is None else expires // 1000,
        user=user_name(),
    )
    made = session.api.call(session.api.stub(AccessStub).InviteHost, request)
    if all(Endpoint.parse(it).is_loopback for it in made.addresses):
        note("Only this machine can reach that port. To open it to others: up --api 0.0.0.0:PORT")
    if as_json:
        print_json(as_data(made))
    else:
        note(f'Run this on "{name}" before {made.expires_at}. Until then, keep it secret.')
        say(f"opsee foreman worker --join {shlex.quote(made.invite)} --all-accounts")


@host.command()
@click.argument("name")
@json_option
@pass_session
def revoke(session: Session, name: str, as_json: bool) -> None:
    """End an invited host's access at once, or withdraw its invite. Its Tasks go to other hosts.

    \b
    Example:
      opsee foreman host revoke north
    """
    request = RevokeHostRequest(name=name)
    revoked = session.api.call(session.api.stub(AccessStub).RevokeHost, request)
    if as_json:
        print_json(as_data(revoked))
    else:
        say(f'Host "{name}" is revoked.')
        note("If the machine was stolen, also replace the keys and tokens that it had.")


@host.command()
@click.argument("name")
@json_option
@pass_session
def drain(session: Session, name: str, as_json: bool) -> None:
    """Let a host finish what it is running, and give it nothing more.

    \b
    Example:
      opsee foreman host drain north
    """
    reply = session.api.call(session.api.stub(ForemanStub).DrainHost, HostRequest(name=name))
    _report(reply, as_json, lambda it: f"is draining, with {it.used} still running.")


@host.command()
@click.argument("name")
@json_option
@pass_session
def undrain(session: Session, name: str, as_json: bool) -> None:
    """Give a drained host work again.

    \b
    Example:
      opsee foreman host undrain north
    """
    reply = session.api.call(session.api.stub(ForemanStub).UndrainHost, HostRequest(name=name))
    _report(reply, as_json, lambda it: f"is {_state(it)}" if it.reason else "is up.")


@host.command()
@click.argument("name")
@json_option
@pass_session
def remove(session: Session, name: str, as_json: bool) -> None:
    """Forget a host. One that has work finishes it first.

    \b
    Example:
      opsee foreman host remove north
    """

    def outcome(it: pb.Host) -> str:
        return (
            f"leaves once it is idle, with {it.used} still running." if it.used else "is removed."
        )

    reply = session.api.call(session.api.stub(ForemanStub).RemoveHost, HostRequest(name=name))
    _report(reply, as_json, outcome)
    _note_absent(reply)


def _note_absent(reply: HostList) -> None:
    for name in reply.absent:
        note(
            f'Host "{name}" is stopped, and can start again until: opsee foreman host revoke {name}'
        )


def _report(reply: HostList, as_json: bool, outcome: Callable[[pb.Host], str]) -> None:
    if as_json:
        print_json([as_data(it) for it in reply.hosts])
    else:
        say("\n".join(f'Host "{it.name}" {outcome(it)}' for it in reply.hosts))


def _row(it: pb.Host) -> tuple[str, ...]:
    listed = map(", ".join, (it.accounts, it.labels))
    return it.name, f"{it.used}/{it.slots}", *listed, it.sandbox, _state(it)


def _state(it: pb.Host) -> str:
    return f"{it.state}: {it.reason}" if it.reason else it.state
