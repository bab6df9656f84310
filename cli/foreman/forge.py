"""`opsee foreman forge`."""

import click

from cli.options import json_option
from cli.output import as_data, print_json, say, table
from cli.session import Session, pass_session
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub


@click.group()
def forge() -> None:
    """Declare the code hosts that pull requests are opened on.

    github.com and gitlab.com are known already. On any other server that is not declared, the
    pushed branch is the Hand-off.

    \b
    Example:
      opsee foreman forge list
    """


@forge.command()
@click.option("--kind", required=True, help="github, gitlab or gitea (which is Forgejo's too).")
@click.option("--url", required=True, help="The server's web address.")
@click.option(
    "--token-env", required=True, metavar="VAR", help="The variable that holds its token."
)
@json_option
@pass_session
def add(session: Session, kind: str, url: str, token_env: str, as_json: bool) -> None:
    """Declare a server. It serves every origin with its host name, ssh or http.

    \b
    Example:
      opsee foreman forge add --kind gitea --url https://git.example.com --token-env FORGE_TOKEN
    """
    request = pb.CodeHost(kind=kind, url=url, token_env=token_env)
    added = session.api.call(session.api.stub(ForemanStub).AddForge, request)
    if as_json:
        print_json(as_data(added))
    else:
        say(f"{added.name} added, as {added.kind}.")
        say(f"Each Worker host needs {added.token_env} set when it starts.")


@forge.command("list")
@json_option
@pass_session
def list_forges(session: Session, as_json: bool) -> None:
    """Show the declared servers, and any that cannot be watched just now.

    \b
    Example:
      opsee foreman forge list --json
    """
    listed = session.api.call(session.api.stub(ForemanStub).ListForges, pb.Nothing())
    if as_json:
        print_json([as_data(it) for it in listed.forges])
    elif listed.forges:
        rows = [(it.name, it.kind, it.url, it.token_env, it.problem) for it in listed.forges]
        table(("NAME", "KIND", "URL", "TOKEN", "PROBLEM"), rows)
    else:
        say("Only github.com and gitlab.com are known. Add a server with: opsee foreman forge add")


@forge.command()
@click.argument("name", required=False)
@click.option("--url", help="The same as giving its URL as NAME.")
@json_option
@pass_session
def remove(session: Session, name: str | None, url: str | None, as_json: bool) -> None:
    """Forget a server, named by its URL or host name. Its pull requests stay open.

    \b
    Example:
      opsee foreman forge remove git.example.com
    """
    if (name is None) == (url is None):
        raise click.UsageError("Name one server.")
    request = pb.RemoveForgeRequest(name=name or url or "")
    removed = session.api.call(session.api.stub(ForemanStub).RemoveForge, request)
    if as_json:
        print_json(as_data(removed))
    else:
        say(f"{removed.name} removed. Its repositories are plain remotes now.")
