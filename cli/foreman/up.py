"""`up`, `down`, `env` and `worker`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any

import click

from cli.options import Command, slots_option
from cli.output import note, say
from cli.session import Session, pass_session
from foreman.errors import ForemanError
from foreman.home import Home
from foreman.local.fleet import machine_name
from foreman.local.fleet_files import FleetSpec, Mode, sandbox_variables
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.fleet.host import Drained, read_labels
from foreman.web.links import link

sandbox_option = click.option(
    "--sandbox/--no-sandbox", default=None, help="Confine agents, Gates, installs and apps [on]."
)


SERVICES = {
    "dashboard": "Serve the Dashboard. A bare port is on loopback; elsewhere it needs TLS.",
    "flower": "Serve Flower. Off loopback it needs TLS and OPSEE_FLOWER_PASSWORD.",
    "api": "Open one port, with TLS, for invited hosts and for those with a token.",
}
_TITLES = {"dashboard": "The Dashboard", "flower": "Flower", "api": "The API"}
_LETTING_IN = {
    "dashboard": "/. To let someone in: opsee token create NAME",
    "flower": "/",
    "api": ". To let someone in: opsee token create NAME. To add a machine: opsee foreman host "
    "invite NAME",
}


def port_options(command: Command) -> Command:
    """Hands the command one `ports` argument: each service that was asked for, and its address."""

    @wraps(command)
    def with_ports(*args: Any, **options: Any) -> Any:
        asked = {service: options.pop(service) for service in SERVICES}
        ports = {name: str(Endpoint.parse(at)) for name, at in asked.items() if at is not None}
        return command(*args, ports=ports, **options)

    for service, text in reversed(SERVICES.items()):
        click.option(f"--{service}", metavar="[HOST:]PORT", help=text)(with_ports)
    return with_ports


@click.command()
@click.option(
    "--detach", is_flag=True, help="Return once the fleet is ready, and leave it running."
)
@click.option("--no-worker", is_flag=True, help="Start only the control plane.")
@slots_option
@sandbox_option
@port_options
@pass_session
def up(
    session: Session,
    detach: bool,
    no_worker: bool,
    slots: int | None,
    sandbox: bool | None,
    ports: dict[str, str],
) -> None:
    """Start the control plane, and a Worker host that offers every Account.

    \b
    Example:
      opsee foreman up --detach
    """
    opened = _with_the_hosts_port(session.home, ports)
    spec = FleetSpec(Mode.ASKED, [] if no_worker else [machine_name()], slots, opened, sandbox)

    def announce() -> None:
        host = f'Worker host "{spec.hosts[0]}"' if spec.hosts else "no Worker host"
        say(f"The fleet is up, with {host}. Its logs are in {session.home.logs}.")
        for line in describe_ports(session.home, opened):
            say(line)
        _warn_of_unfit_hosts(session)
        warn_of_sleep()

    if (running := session.fleet.running()) and running.spec.mode == Mode.BORROWED:
        note("Taking over the fleet that `run` started. Its turns stop, and then resume.")
    if not detach:
        from foreman.logs import log_to_stderr

        log_to_stderr()
        session.fleet.up_here(spec, announce)
    elif earlier := session.fleet.up_detached(spec):
        say("The fleet is already up.")
        for line in describe_ports(session.home, earlier.spec.ports):
            say(line)
        if earlier.spec != replace(spec, ports=opened if ports else earlier.spec.ports):
            note(
                "It has other options. To change them, run `opsee foreman down` first. "
                "To add a host: opsee foreman worker --all-accounts"
            )
    else:
        announce()


@click.command()
@pass_session
def down(session: Session) -> None:
    """Stop all that this home started. Running turns resume at the next start.

    \b
    Example:
      opsee foreman down
    """
    say("The fleet is down." if session.fleet.down() else "Nothing was up.")


@click.command()
@pass_session
def restart(session: Session) -> None:
    """Start the scheduler again, if beat is dead. The fleet keeps its options and its turns.

    \b
    Example:
      opsee foreman restart
    """
    session.fleet.restart_scheduler()
    say("The scheduler has started again.")


@click.command()
@pass_session
def env(session: Session) -> None:
    """Print the variables that let another process on this machine join as a host.

    They hold the servers' passwords, so keep them off any program's command line.

    \b
    Example:
      (export $(opsee foreman env); opsee foreman worker --name second --all-accounts)
    """
    for name, value in session.ensure_fleet().variables.items():
        say(f"{name}={value}")


@click.command()
@click.option("--join", metavar="INVITE", help="From `host invite`. Later starts need none.")
@click.option("--name", help="The host's name [the invite's, or this machine's].")
@slots_option
@click.option(
    "--account",
    "accounts",
    metavar="NAME[=SOURCE]",
    multiple=True,
    help="An Account to offer. SOURCE replaces its directory, variable or command on this host.",
)
@click.option("--all-accounts", is_flag=True, help="Offer every Account that resolves here.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    help="Something this host has, such as gpu, that a recipe may require. May be repeated.",
)
@click.option("--drained", flag_value=Drained.ALWAYS, help="Take no work until `host undrain`.")
@click.option("--drained-if-new", "drained", flag_value=Drained.IF_NEW, hidden=True)
@sandbox_option
@pass_session
def worker(
    session: Session,
    join: str | None,
    name: str | None,
    slots: int | None,
    accounts: tuple[str, ...],
    all_accounts: bool,
    labels: tuple[str, ...],
    drained: Drained | None,
    sandbox: bool | None,
) -> None:
    """Run a Worker host in the foreground.

    \b
    Example:
      opsee foreman worker --name north --account work --label gpu
    """
    if bool(accounts) == all_accounts:
        raise click.UsageError("Give either --account NAME, once or more, or --all-accounts.")
    pairs = (written.partition("=") for written in accounts)
    listed = None if all_accounts else {key.lower(): source or None for key, _, source in pairs}

    from foreman.local import membership
    from foreman.local.servers import Addresses
    from foreman.logs import log_to_stderr
    from tasks.host import run_host

    settings = session.home.settings()
    addresses = Addresses(settings.database_url, settings.broker_url)
    read_labels(labels)  # before an invite is spent
    home = session.home
    joined = membership.find(home, name) if join is None else membership.join(home, join, name)
    if joined:
        name, addresses = joined.name, joined.addresses(home)
    elif not (addresses.database_url and addresses.broker_url):
        local = session.ensure_fleet().variables
        addresses = Addresses(
            addresses.database_url or local["OPSEE_DATABASE_URL"],
            addresses.broker_url or local["OPSEE_BROKER_URL"],
        )
    os.environ.update(sandbox_variables(sandbox))
    warn_of_sleep()
    log_to_stderr()
    name = name or machine_name()
    run_host(
        session.home,
        addresses,
        name,
        slots or settings.slots,
        listed,
        lambda why: note(
            f'Host "{name}" ' + (f"takes no work: {why}" if why else "is taking work.")
        ),
        labels,
        supervised=False,
        drained=drained,
    )


def _with_the_hosts_port(home: Home, ports: dict[str, str]) -> dict[str, str]:
    if "api" in ports or not home.hosts_port_file.exists():
        return ports
    return ports | {"api": str(Endpoint.parse(home.hosts_port_file.read_text().strip()))}


def _warn_of_unfit_hosts(session: Session) -> None:
    from foreman.api.generated.fleet_pb2 import Nothing
    from foreman.api.generated.fleet_pb2_grpc import ForemanStub

    with suppress(ForemanError):
        api = session.connect()
        for host in api.call(api.stub(ForemanStub).ListHosts, Nothing()).hosts:
            if host.state == "unfit" and not host.takes_work:
                note(f'Host "{host.name}" takes no work: {host.reason}')


def warn_of_sleep() -> None:
    from foreman.local.laptop_warning import laptop_warning

    if warning := laptop_warning():
        note(f"Warning: {warning}")


def describe_ports(home: Home, ports: Mapping[str, str]) -> Iterator[str]:
    for service, address in ports.items():
        if service == "api" or not Endpoint.parse(address).is_loopback:
            where = f"https://{address}{_LETTING_IN[service]}"
        elif _prints_to_journal():
            where = f"http://{address}/. For a link that signs in: opsee foreman up --detach"
        else:
            where = link(home, service, address)
        yield f"{_TITLES[service]} is at {where}"
        if service == "api":
            from foreman.api.fleet_authority import authority_of

            yield f"The fleet's fingerprint is {authority_of(home).digest.hex()}"


def _prints_to_journal() -> bool:
    """systemd's log is outside the home, and so no place for a secret."""
    if not (journal := os.environ.get("JOURNAL_STREAM")):
        return False
    stdout = os.fstat(1)
    return journal == f"{stdout.st_dev}:{stdout.st_ino}"
