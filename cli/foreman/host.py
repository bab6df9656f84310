"""`opsee foreman host`."""

from collections.abc import Callable

import click

from cli.options import json_option
from cli.output import as_data, print_json, say, table
from cli.session import Session, pass_session
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2 import HostList, HostRequest
from foreman.api.generated.fleet_pb2_grpc import ForemanStub


@click.group()
def host() -> None:
    """See the Worker hosts, and take one out of service.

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
    hosts = session.api.call(session.api.stub(ForemanStub).ListHosts, pb.Nothing()).hosts
    if as_json:
        print_json([as_data(it) for it in hosts])
    elif hosts:
        table(("HOST", "USED", "ACCOUNTS", "LABELS", "SANDBOX", "STATE"), map(_row, hosts))
    else:
        say("No hosts. Start one with: opsee foreman up")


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
