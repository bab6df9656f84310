"""`opsee foreman forge`."""

import os
import re
import signal
import sys
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import click

from cli.checkout import known_here
from cli.foreman.doctor import print_finding
from cli.options import json_option
from cli.output import as_data, print_json, say, table
from cli.plan_file import repository_of
from cli.session import Session, pass_session
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.errors import BadInput
from foreman.model.forge import KNOWN_SERVERS, ForgeKind, Server, locate
from foreman.model.repository import parse_repository
from foreman.text import plural

_CHECK_COLUMNS = 25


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
@click.option("--token-env", metavar="VAR", help="The variable that holds its token.")
@click.option("--app-id", metavar="ID", default="", help="A GitHub App to act as, with no token.")
@click.option("--key-env", metavar="VAR", help="The variable that holds the App's private key.")
@click.option("--allow-http", is_flag=True, help="Send the token unencrypted to an http URL.")
@json_option
@pass_session
def add(
    session: Session, /, token_env: str | None, key_env: str | None, as_json: bool, **fields: Any
) -> None:
    """Declare a server. It serves every origin with its host name, ssh or http.

    \b
    Example:
      opsee foreman forge add --kind gitea --url https://git.example.com --token-env FORGE_TOKEN
    """
    variable, other = (key_env, token_env) if fields["app_id"] else (token_env, key_env)
    if variable is None or other is not None:
        raise click.UsageError("Give --token-env, or for a GitHub App --app-id and --key-env.")
    request = pb.CodeHost(token_env=variable, **fields)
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
        rows = [(it.name, it.kind, it.url, _credential(it), it.problem) for it in listed.forges]
        table(("NAME", "KIND", "URL", "TOKEN", "PROBLEM"), rows)
    else:
        say("Only github.com and gitlab.com are known. Add a server with: opsee foreman forge add")


def _credential(host: pb.CodeHost) -> str:
    return f"App {host.app_id}, with {host.token_env}" if host.app_id else host.token_env


@forge.command()
@click.option("--repo", required=True, metavar="URL", help="A scratch repository of yours.")
@click.option("--reviewer", metavar="NAME", help="Someone to ask for a review, who is notified.")
@click.option(
    "--branch",
    "prefix",
    metavar="PREFIX",
    default="opsee-forge-test",
    help="How the names of its branches start [opsee-forge-test].",
)
@json_option
@pass_session
def test(session: Session, repo: str, reviewer: str | None, prefix: str, as_json: bool) -> None:
    """Try each call that the fleet makes to a code host, and say which permission is missing.

    With this shell's token, it pushes three branches and opens a draft pull request between
    them. It then closes that and deletes them. Exits 1 if a check failed.

    \b
    Example:
      opsee foreman forge test --repo https://github.com/acme/scratch
    """
    from foreman.maintenance.code_host_probe import probe
    from foreman.maintenance.findings import Finding, Grade

    if not re.fullmatch(r"[A-Za-z0-9]+([-/_.][A-Za-z0-9]+)*", prefix):
        raise BadInput("--branch takes letters and digits, with - / _ or . between them.")
    url = parse_repository(repository_of(repo)).url
    listed = session.api.call(session.api.stub(ForemanStub).ListForges, pb.Nothing()).forges
    declared = [
        Server(ForgeKind(it.kind), it.url, (it.token_env,), it.app_id or None, it.allow_http)
        for it in listed
    ]
    # One that is known by name is listed while it has a problem, with less than is known of it.
    known = {(it.url, it.token_variables[:1], None) for it in KNOWN_SERVERS}
    declared = [it for it in declared if (it.url, it.token_variables, it.app_id) not in known]
    checkout = known_here(url)
    if (location := locate(declared, url, checkout)) is None:
        raise BadInput("That repository is on no known code host. See: opsee foreman forge add -h")
    findings: list[Finding] = []

    def report(finding: Finding) -> None:
        findings.append(finding)
        if not as_json:
            print_finding(finding, _CHECK_COLUMNS)

    key = os.path.expanduser(session.home.settings().signing_key)
    with ExitStack() as stack:  # so that it cleans up when it is ended, as it does on Ctrl-C
        for number in (signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        probe(
            location,
            url,
            dict(os.environ),
            report,
            known=checkout,
            prefix=prefix,
            reviewer=reviewer,
            signing_key=key,
        )
    failures = sum(finding.status == Grade.FAILED for finding in findings)
    if as_json:
        print_json({"ok": not failures, "checks": list(map(asdict, findings))})
    else:
        say(f"{plural(failures, 'check')} failed." if failures else "The fleet can work there.")
    sys.exit(1 if failures else 0)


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
