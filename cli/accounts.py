"""`opsee foreman account`."""

import os
from collections.abc import Iterable
from pathlib import Path

import click

from cli.options import NUMBER, Command, json_option, limit_options
from cli.output import as_data, print_json, say, table
from cli.session import Session, pass_session
from foreman.api import foreman_pb2 as pb
from foreman.errors import BadInput
from foreman.model.text import plural


def _setting_options(command: Command) -> Command:
    """What `add` sets and `set` changes."""
    cap = click.option("--cap", type=NUMBER, help="Turns at once, across the whole fleet [2].")
    model = click.option("--model", help="The model to ask the vendor for [its default].")
    env = click.option(
        "--env",
        metavar="NAME=VALUE",
        multiple=True,
        help="A setting for the agent that is no secret, such as a gateway's address.",
    )
    return cap(model(env(limit_options(command))))


@click.group()
def account() -> None:
    """Register the vendor identities that turns run under."""


@account.command()
@click.option("--name", help="What to call it [the vendor's name].")
@click.option("--vendor", required=True, help="claude, codex or command.")
@click.option(
    "--config-dir", metavar="DIR", help="A directory that the vendor's CLI is signed in to."
)
@click.option("--key-env", metavar="VAR", help="The variable that holds an API key on each host.")
@click.option("--command", metavar="CMD", help="For the command vendor: the program to run.")
@_setting_options
@json_option
@pass_session
def add(
    session: Session,
    /,
    name: str | None,
    vendor: str,
    cap: int | None,
    model: str | None,
    env: tuple[str, ...],
    limits: pb.Limits,
    as_json: bool,
    **sources: str | None,
) -> None:
    """Register an Account. Its credential is never read or stored."""
    given = [(kind, source) for kind, source in sources.items() if source is not None]
    if len(given) != 1:
        raise click.UsageError("Give exactly one of --config-dir, --key-env and --command.")
    [(kind, source)] = given
    request = pb.Account(
        name=vendor.lower() if name is None else name,
        vendor=vendor,
        source_kind=kind,
        source=_config_dir(source) if kind == "config_dir" else source,
        cap=cap,
        model=model,
        env=_variables(env),
        limits=limits,
    )
    _report(session.api.call(session.api.rpc.AddAccount, request), "added", as_json)


@account.command("list")
@json_option
@pass_session
def list_accounts(session: Session, as_json: bool) -> None:
    """Show every Account and its state."""
    accounts = session.api.call(session.api.rpc.ListAccounts, pb.Nothing()).accounts
    if as_json:
        print_json([as_data(it) for it in accounts])
    else:
        print_accounts(accounts)


@account.command("set")
@click.argument("name")
@_setting_options
@json_option
@pass_session
def set_account(
    session: Session,
    name: str,
    cap: int | None,
    model: str | None,
    env: tuple[str, ...],
    limits: pb.Limits,
    as_json: bool,
) -> None:
    """Change an Account. An empty --model or --env value removes it."""
    if cap is None and model is None and not env and not limits.ListFields():
        raise click.UsageError("Give something to change, such as --cap.")
    request = pb.UpdateAccountRequest(
        name=name, cap=cap, model=model, env=_variables(env), limits=limits
    )
    _report(session.api.call(session.api.rpc.UpdateAccount, request), "changed", as_json)


@account.command()
@click.argument("name")
@json_option
@pass_session
def resume(session: Session, name: str, as_json: bool) -> None:
    """Put a paused, quarantined or unfunded Account back to work."""
    request = pb.AccountRequest(name=name)
    _report(session.api.call(session.api.rpc.ResumeAccount, request), "resumed", as_json)


@account.command()
@click.argument("name")
@pass_session
def remove(session: Session, name: str) -> None:
    """Remove an Account. Its running turns finish."""
    removed = session.api.call(session.api.rpc.RemoveAccount, pb.AccountRequest(name=name))
    finishing = f" {plural(removed.used, 'running turn')} will finish." if removed.used else ""
    say(f'Account "{removed.name}" removed.{finishing}')


def print_accounts(accounts: Iterable[pb.Account]) -> None:
    rows = [(it.name, it.vendor, f"{it.used}/{it.cap}", it.source, _state(it)) for it in accounts]
    if rows:
        table(("ACCOUNT", "VENDOR", "USED", "SOURCE", "STATE"), rows)
    else:
        say("No Accounts. Add one with: opsee foreman account add")


def _state(it: pb.Account) -> str:
    return f"{it.state}: {it.reason}" if it.reason else it.state


def _report(it: pb.Account, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(as_data(it))
    else:
        say(f'Account "{it.name}" {verb}: {it.vendor}, cap {it.cap}, {_state(it)}')


def _config_dir(written: str) -> str:
    """Looks at the directory's entry, and at nothing inside it."""
    path = Path(os.path.expanduser(written)).resolve()
    if not (os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)):
        raise BadInput(f"{path} is not a directory you can read. Sign the vendor's CLI in first.")
    return str(path)


def _variables(pairs: Iterable[str]) -> dict[str, str]:
    if any("=" not in pair for pair in pairs):
        raise BadInput("--env takes NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)
