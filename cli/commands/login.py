"""`token`, `login`, `logout` and `whoami`."""

import sys
from dataclasses import replace
from pathlib import Path

import click

from cli.options import NUMBER, json_option
from cli.output import as_data, note, print_json, say, table
from cli.session import Session, pass_session, user_name
from foreman.api.client import Client
from foreman.api.generated import access_pb2 as pb
from foreman.api.generated.access_pb2_grpc import AccessStub
from foreman.api.login import Login, Remote, check_token, parse_address, read_authority
from foreman.api.roles import Role
from foreman.errors import BadInput, NotAllowed
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.fleet.invite import read_fingerprint


@click.group()
def token() -> None:
    """Give people and scripts access to the fleet from other machines.

    \b
    Example:
      opsee token create ana --role submitter
    """


@token.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role], case_sensitive=False),
    default=Role.VIEWER.value,
    help="A viewer reads, a submitter also gives and steers work, an admin does anything [viewer].",
)
@click.option("--days", type=NUMBER, help="How long it lasts [until it is revoked].")
@json_option
@pass_session
def create(session: Session, name: str, role: str, days: int | None, as_json: bool) -> None:
    """Make a token and print it, this once. NAME is what the Run Record will show.

    \b
    Example:
      opsee token create nightly-ci --role submitter --days 90
    """
    request = pb.CreateTokenRequest(name=name, role=role, days=days, user=user_name())
    made = session.api.call(session.api.stub(AccessStub).CreateToken, request)
    if as_json:
        print_json(as_data(made.token) | {"token": made.secret})
    else:
        note(f'Token "{name}" has the {role} role. It cannot be shown again.')
        say(made.secret)


@token.command("list")
@json_option
@pass_session
def list_tokens(session: Session, as_json: bool) -> None:
    """List the tokens that have not been revoked.

    \b
    Example:
      opsee token list
    """
    found = session.api.call(session.api.stub(AccessStub).ListTokens, pb.ListTokensRequest()).tokens
    if as_json:
        print_json([as_data(it) for it in found])
    elif found:
        table(
            ("NAME", "ROLE", "CREATED BY", "LAST USED", "EXPIRES"),
            ((it.name, it.role, it.created_by, it.last_used_at, it.expires_at) for it in found),
        )
    else:
        say("There is no token yet. To make one: opsee token create NAME")


@token.command()
@click.argument("name")
@json_option
@pass_session
def revoke(session: Session, name: str, as_json: bool) -> None:
    """End a token. Its next call is refused.

    \b
    Example:
      opsee token revoke ana
    """
    request = pb.RevokeTokenRequest(name=name)
    ended = session.api.call(session.api.stub(AccessStub).RevokeToken, request)
    if as_json:
        print_json(as_data(ended))
    else:
        say(f'Token "{ended.name}" is revoked.')


@click.command()
@click.argument("url", required=False)
@click.option("--fingerprint", help="That of the fleet's own certificate, as `up` prints it.")
@click.option(
    "--ca-file",
    type=click.Path(path_type=Path),
    help="The authority that signed the fleet's certificate, if it is a private one.",
)
@json_option
@pass_session
def login(
    session: Session, url: str | None, fingerprint: str | None, ca_file: Path | None, as_json: bool
) -> None:
    """Point this home's commands at a fleet on another machine.

    The token is OPSEE_API_TOKEN, or is read from the terminal or from stdin.

    \b
    Example:
      opsee login https://foreman.example.com:7443 --ca-file ca.pem
    """
    if fingerprint and ca_file:
        raise click.UsageError("Give either --fingerprint or --ca-file.")
    settings, kept = session.home.settings(), Login(session.home)
    if not url and kept.file.exists() and session.remote:
        try:
            _show(session.api, session.remote, as_json, "Already logged in as")
            return
        except NotAllowed:
            url = session.remote.url
            note(f"{url} no longer takes the token. Give a new one.")
    if not (url := url or settings.api_url):
        raise BadInput("Give the fleet's address: opsee login https://HOST:PORT")
    address = parse_address(url)
    if not ca_file and settings.api_ca_file:
        ca_file = session.home.path / Path(settings.api_ca_file).expanduser()
    if fingerprint:
        from foreman.api.pinning import find_fleet

        fleet = find_fleet([Endpoint.parse(address)], read_fingerprint(fingerprint))
    else:
        fleet = Remote(address, "", read_authority(ca_file)) if ca_file else kept.trusting(address)
    remote = replace(fleet, token=check_token(settings.api_token or _ask_for_token()))
    api = session.dial(remote)
    kept.write(remote)
    _show(api, remote, as_json, "Logged in as")


@click.command()
@pass_session
def logout(session: Session) -> None:
    """Forget the login. Its token goes on working until it is revoked.

    \b
    Example:
      opsee logout
    """
    say("Logged out." if Login(session.home).forget() else "You were not logged in.")
    if session.home.settings().api_url:
        note("OPSEE_API_URL, or api_url in config.toml, still names a remote fleet.")


@click.command()
@json_option
@pass_session
def whoami(session: Session, as_json: bool) -> None:
    """Say which fleet the commands go to, and as whom.

    \b
    Example:
      opsee whoami
    """
    _show(session.api, session.remote, as_json, "You are")


def _ask_for_token() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Token", hide_input=True, err=True))
    return sys.stdin.buffer.read(1000).decode("utf-8-sig", errors="replace")


def _show(api: Client, remote: Remote | None, as_json: bool, opening: str) -> None:
    me = api.call(api.stub(AccessStub).GetCaller, pb.CallerRequest(user=user_name()))
    if as_json:
        print_json(as_data(me) | {"url": remote.url if remote else None})
    else:
        say(f"{opening} {me.name} ({me.role}) on {remote.url if remote else 'the local fleet'}.")
