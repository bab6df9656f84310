"""`opsee foreman account`."""

import os
from collections.abc import Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from cli.options import DOLLARS, NUMBER, PERCENT, TOKENS, Command, json_option, limit_options
from cli.output import as_data, note, print_json, say, table
from cli.session import Session, pass_session, user_name
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.errors import BadInput
from foreman.model.remedies import ADD_AN_ACCOUNT
from foreman.text import plural


def _setting_options(command: Command) -> Command:
    """What `add` sets and `set` changes. Hands the command those given, as `settings`."""

    @click.option("--cap", type=NUMBER, help="Turns at once, across the whole fleet [2].")
    @click.option("--reserve", type=NUMBER, help="Slots of the cap kept back for Verifiers [0].")
    @click.option("--model", help="The model to ask the vendor for [its default].")
    @click.option(
        "--env",
        metavar="NAME=VALUE",
        multiple=True,
        help="A setting for the agent that is no secret, such as a gateway's address.",
    )
    @click.option(
        "--reports",
        metavar="cost,tokens",
        help="What a command or an acp agent reports, for budgets and ceilings to count [none].",
    )
    @click.option(
        "--reviews/--no-reviews",
        default=None,
        help="Whether it takes the Reviewer's turns [yes, unless it is a command].",
    )
    @limit_options
    @click.option("--hours", help='When turns may start, like "Mon-Fri 19:00-07:00, Sat-Sun".')
    @click.option("--timezone", help="For --hours and the daily ceilings, like Europe/Berlin.")
    @click.option(
        "--max-utilisation",
        type=PERCENT,
        help="Pause once the vendor reports this much of a usage window used (claude only).",
    )
    @click.option("--daily-tokens", type=TOKENS, help="Pause until midnight after this many.")
    @click.option("--daily-cost", type=DOLLARS, help="Pause until midnight after this much.")
    @click.option(
        "--overflow/--no-overflow",
        default=None,
        help="Use it only when no other Account can serve.",
    )
    @wraps(command)
    def with_settings(*args: Any, **options: Any) -> Any:
        if (options["hours"] or "").lower() == "none":
            options["hours"] = ""
        shared = {name: options.pop(name) for name in pb.Sharing.DESCRIPTOR.fields_by_name}
        plain = ("cap", "reserve", "model", "reviews", "limits")
        settings = {name: options.pop(name) for name in plain}
        settings |= {"env": _variables(options.pop("env")), "sharing": pb.Sharing(**shared)}
        if (reports := options.pop("reports")) is not None:
            names = [name.strip() for name in reports.lower().split(",")]
            settings["reports"] = [""] if names == ["none"] else names
        return command(*args, settings=settings, **options)

    return with_settings


@click.group()
def account() -> None:
    """Register the vendor identities that turns run under.

    \b
    Example:
      opsee foreman account list
    """


@account.command()
@click.option("--name", help="What to call it [the vendor's name].")
@click.option("--vendor", required=True, help="claude, codex, opencode, acp or command.")
@click.option(
    "--config-dir", metavar="DIR", help="A directory that the vendor's CLI is signed in to."
)
@click.option("--key-env", metavar="VAR", help="The variable that holds an API key on each host.")
@click.option("--command", metavar="CMD", help="For acp and command: the program to run.")
@click.option(
    "--pass-as", metavar="VAR", help="For acp: where the agent expects its key or its directory."
)
@click.option("--login-file", metavar="FILE", help="For acp: the login within --config-dir.")
@_setting_options
@json_option
@pass_session
def add(
    session: Session,
    /,
    name: str | None,
    vendor: str,
    pass_as: str | None,
    login_file: str | None,
    settings: dict[str, Any],
    as_json: bool,
    **sources: str | None,
) -> None:
    """Register an Account. Its credential is never read or stored.

    \b
    Example:
      opsee foreman account add --name work --vendor claude --config-dir ~/.claude
      opsee foreman account add --vendor acp --command 'gemini --acp' --key-env GEMINI_API_KEY
    """
    is_acp, command = vendor.lower() == "acp", None
    if is_acp and (sources["config_dir"], sources["key_env"]) != (None, None):
        command = sources.pop("command")
    given = [(kind, source) for kind, source in sources.items() if source is not None]
    if len(given) != 1:
        raise click.UsageError(
            "Give --command, and at most one of --config-dir and --key-env."
            if is_acp
            else "Give exactly one of --config-dir, --key-env and --command."
        )
    [(kind, source)] = given
    request = pb.Account(
        name=vendor.lower() if name is None else name,
        vendor=vendor,
        source_kind=kind,
        source=_config_dir(source, elsewhere=bool(session.remote))
        if kind == "config_dir"
        else source,
        command=command,
        pass_as=pass_as,
        login_file=login_file,
        **settings,
    )
    _report(session.api.call(session.api.stub(ForemanStub).AddAccount, request), "added", as_json)


@account.command("list")
@json_option
@pass_session
def list_accounts(session: Session, as_json: bool) -> None:
    """Show every Account and its state.

    \b
    Example:
      opsee foreman account list --json
    """
    accounts = session.api.call(session.api.stub(ForemanStub).ListAccounts, pb.Nothing()).accounts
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
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Change an Account. An empty --model or --env value removes it, as `none` does a ceiling.

    \b
    Example:
      opsee foreman account set work --hours 19:00-07:00 --timezone Europe/Berlin
    """
    request = pb.UpdateAccountRequest(name=name, **settings)
    if request == pb.UpdateAccountRequest(name=name, limits=pb.Limits(), sharing=pb.Sharing()):
        raise click.UsageError("Give something to change, such as --cap.")
    _report(
        session.api.call(session.api.stub(ForemanStub).UpdateAccount, request), "changed", as_json
    )


@account.command()
@click.argument("name")
@json_option
@pass_session
def resume(session: Session, name: str, as_json: bool) -> None:
    """Put a paused, quarantined or unfunded Account back to work.

    \b
    Example:
      opsee foreman account resume work
    """
    request = pb.AccountRequest(name=name, who=user_name())
    _report(
        session.api.call(session.api.stub(ForemanStub).ResumeAccount, request), "resumed", as_json
    )


@account.command()
@click.argument("name")
@json_option
@pass_session
def remove(session: Session, name: str, as_json: bool) -> None:
    """Remove an Account. Its running turns finish.

    \b
    Example:
      opsee foreman account remove work
    """
    removed = session.api.call(
        session.api.stub(ForemanStub).RemoveAccount, pb.AccountRequest(name=name)
    )
    if as_json:
        print_json(as_data(removed))
        return
    finishing = f" {plural(removed.used, 'running turn')} will finish." if removed.used else ""
    say(f'Account "{removed.name}" removed.{finishing}')


def print_accounts(accounts: Iterable[pb.Account]) -> None:
    rows = [
        (
            it.name,
            it.vendor,
            f"{it.used}/{it.cap}",
            "yes" if it.reviews else "no",
            f"{it.source} ({it.command})" if it.command else it.source,
            _state(it),
        )
        for it in accounts
    ]
    if rows:
        table(("ACCOUNT", "VENDOR", "USED", "REVIEWS", "SOURCE", "STATE"), rows)
    else:
        say(f"No Accounts. Add one, such as: {ADD_AN_ACCOUNT}")


def _state(it: pb.Account) -> str:
    return f"{it.state}: {it.reason}" if it.reason else it.state


def _report(it: pb.Account, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(as_data(it))
    else:
        say(f'Account "{it.name}" {verb}: {it.vendor}, cap {it.cap}, {_state(it)}')
    if as_json and it.state == "quarantined":
        note(f'Warning: Account "{it.name}" is {_state(it)}')


def _config_dir(written: str, *, elsewhere: bool) -> str:
    """Looks at the directory's entry, and at nothing inside it."""
    if elsewhere:  # each host says whether it has it
        if not os.path.isabs(written):
            raise BadInput("For a remote fleet, --config-dir is an absolute path on its hosts.")
        return os.path.normpath(written)
    path = Path(os.path.expanduser(written)).resolve()
    if not (os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)):
        raise BadInput(f"{path} is not a directory you can read. Sign the vendor's CLI in first.")
    return str(path)


def _variables(pairs: Iterable[str]) -> dict[str, str]:
    if any("=" not in pair for pair in pairs):
        raise BadInput("--env takes NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)
