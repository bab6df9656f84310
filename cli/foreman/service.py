"""`opsee foreman service`."""

import os
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from cli.foreman import up
from cli.foreman.up import SERVICES
from cli.options import json_option
from cli.output import note, print_json, say
from cli.session import Session, pass_session
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.errors import BadInput, ForemanError
from foreman.home import Home
from foreman.local.ports import check_ports
from foreman.local.service_units import Unit, manager_of, split_environment
from foreman.model.fleet.account import SourceKind, check_name
from foreman.model.fleet.host import read_labels
from foreman.service_env import check_secrets, read_secrets
from foreman.settings import Settings

_worker_option = click.option(
    "--worker", is_flag=True, help="A Worker host (`worker`), and not the control plane (`up`)."
)


@click.group()
def service() -> None:
    """Have systemd or launchd keep the fleet running.

    \b
    Example:
      opsee foreman service install --start
    """


@service.command(context_settings={"ignore_unknown_options": True})
@_worker_option
@click.option("--start", is_flag=True, help="Also load and start it.")
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
@pass_session
def install(session: Session, worker: bool, start: bool, options: tuple[str, ...]) -> None:
    """Write this user's service. Any other option goes to `up`, or to `worker`.

    The service gets this shell's PATH and settings, but no secret: put those in service.env, in
    the home.

    \b
    Example:
      opsee foreman service install --start --worker --account work
    """
    home, manager = session.home, manager_of(session.home)
    given = _parse(options, worker)
    _check(given, home)
    if (invite := given.get("join")) is not None:
        from foreman.local import membership

        # Now, so that the service's file holds no invite, and a bad one is this command's error.
        joined = membership.join(home, invite, given["name"])
        say(f'Joined the fleet at {joined.address} as "{joined.name}".')
        options = tuple(it for it in options if it not in ("--join", invite, f"--join={invite}"))
        if len(home.joined_as()) > 1 and not given["name"]:
            options, given["name"] = (*options, "--name", joined.name), joined.name
    if worker and home.joined_as():
        _check_with_the_fleet(given, home)
    options = tuple("--drained-if-new" if it == "--drained" else it for it in options)
    file = manager.file_for(_role(worker, given.get("name")))
    env, withheld = split_environment(os.environ, [field.name for field in fields(Settings)])
    program = str(Path(sysconfig.get_path("scripts"), "opsee"))
    unit = Unit(
        f"Opsee Foreman {'Worker host' if worker else 'control plane'} {manager.mark}",
        [program, "foreman", "worker" if worker else "up", *options],
        os.getcwd(),
        env | {"OPSEE_HOME": str(home.path)},
        str(home.secrets_file),
        str(home.path / "foreman.log"),
    )
    manager.write(file, unit)
    say(f"Wrote {file}")
    needed = dict.fromkeys([*withheld, *_key_variables(session)])
    missing = [name for name in needed if name not in read_secrets(home.secrets_text())]
    wanted = ", ".join(missing) or "any Account's key or code host's token"
    note(f"It holds no secret. Put {wanted} in {unit.secrets_file}, as NAME=value lines.")
    if not start:
        say("To start it:\n" + "\n".join(f"  {step}" for step in manager.starting(file)))
    elif {"OPSEE_DATABASE_URL", "OPSEE_BROKER_URL"} & set(missing):
        raise ForemanError("It was not started: without its servers' URLs it would start its own.")
    else:
        for step in manager.starting(file):
            step.run()
        say("Started it.")
    say(manager.advice.format(name=file.stem, log=unit.log_file))


@service.command()
@_worker_option
@click.option("--name", help="The host's name, if `install` was given one.")
@click.option("--stop", is_flag=True, help="Also stop it.")
@pass_session
def uninstall(session: Session, worker: bool, name: str | None, stop: bool) -> None:
    """Remove the service. The home and its data stay.

    \b
    Example:
      opsee foreman service uninstall --stop
    """
    manager = manager_of(session.home)
    file = manager.file_for(_role(worker or name is not None, name))
    if not file.exists():
        say(f"There is no {file}. See: opsee foreman service status")
        return
    for step in manager.stopping(file):
        if stop:
            step.run()
        else:
            note(f"If it is running, it goes on until: {step}")
    manager.remove(file)
    say(f"Removed {file}")


@service.command()
@click.option("--check", is_flag=True, help="Exit 1 if nothing is running, as a health check.")
@json_option
@pass_session
def status(session: Session, check: bool, as_json: bool) -> None:
    """Say which of this home's services are installed, and what is running. Starts nothing.

    \b
    Example:
      opsee foreman service status
    """
    files = [str(file) for file in manager_of(session.home).installed()]
    is_up, hosts = session.fleet.running() is not None, session.fleet.running_hosts()
    if as_json:
        print_json({"installed": files, "control_plane": is_up, "hosts": hosts})
    else:
        say(f"Installed: {', '.join(files) or 'nothing'}")
        say(f"Control plane: {'up' if is_up else 'not running here'}")
        say(f"Worker hosts: {', '.join(hosts) or 'none running here'}")
    if check and not (is_up or hosts):
        sys.exit(1)


def _parse(options: tuple[str, ...], worker: bool) -> dict[str, Any]:
    command = up.worker if worker else up.up
    given = command.make_context(f"opsee foreman {command.name}", list(options)).params
    if given.get("detach"):
        raise BadInput("A service runs in the foreground. Leave out --detach.")
    if worker and bool(given["accounts"]) == given["all_accounts"]:
        raise BadInput("A Worker host needs --account NAME, once or more, or --all-accounts.")
    return given


def _check(given: Mapping[str, Any], home: Home) -> None:
    """Now, so that a slip is not found by a service that fails every ten seconds."""
    settings = home.settings()
    check_secrets(home.secrets_text(), str(home.secrets_file))
    check_ports(home, {it: given[it] for it in SERVICES if given.get(it) is not None})
    read_labels([*given.get("labels", ()), settings.host_labels])
    sandbox = settings.sandbox if given["sandbox"] is None else given["sandbox"]
    if sandbox and not given.get("no_worker"):
        from foreman.sandbox import levels

        confinement = levels.choose(home, replace(settings, sandbox=True), os.environ)
        if problem := levels.why_unavailable(confinement):
            raise ForemanError(f"A host here would take no work: {problem}")


def _check_with_the_fleet(given: Mapping[str, Any], home: Home) -> None:
    from foreman.local import membership

    if joined := membership.find(home, given["name"]):
        membership.check(home, joined, [it.partition("=")[0] for it in given["accounts"]])


def _role(worker: bool, name: str | None) -> str:
    if name is not None:
        check_name(name, "a host")
    return f"-worker-{name}" if name else "-worker" if worker else ""


def _key_variables(session: Session) -> list[str]:
    """Those of the Accounts, if this home has a fleet to ask."""
    if not (session.fleet.running() or (session.home.path / "postgres").exists()):
        return []
    accounts = session.api.call(session.api.stub(ForemanStub).ListAccounts, pb.Nothing()).accounts
    return [it.source for it in accounts if it.source_kind == SourceKind.KEY_ENV]
