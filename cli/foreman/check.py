"""`check`."""

import sys
import textwrap
import time
from typing import BinaryIO

import click

from cli.checkout import tell_of_checkout, upstream_option
from cli.options import json_option
from cli.output import as_data, note, print_json, say, styled
from cli.plan_file import repository_of
from cli.session import Session, pass_session
from foreman.api.generated import maintenance_pb2 as pb
from foreman.api.generated.maintenance_pb2_grpc import MaintenanceStub
from foreman.errors import BadInput
from foreman.text import clip, one_line, plural

_POLL_SECONDS = 0.3
_MAX_RECIPE_BYTES = 1_000_000
_COLOURS = {"passed": "green", "failed": "red", "warning": "yellow", "skipped": "dim"}


@click.command()
@click.option("--recipe", type=click.File("rb"), metavar="FILE", help="Try this Run Recipe.")
@click.option("--branch", metavar="NAME", help="Try this pushed branch [the default branch].")
@click.option("--repo", metavar="URL", help="The repository [this checkout's origin].")
@upstream_option
@click.option("--host", metavar="NAME", help="Try it on this host alone [every host].")
@json_option
@pass_session
def check(
    session: Session,
    recipe: BinaryIO | None,
    branch: str | None,
    repo: str | None,
    upstream: str | None,
    host: str | None,
    as_json: bool,
) -> None:
    """Try a Run Recipe on each host, with no agent.

    Each host, even a draining one, runs the install, the setup, every Gate, the app and the
    teardown in a fresh Workspace. Nothing is pushed and no Account is used. Exits 1 if a step
    fails, or if no host has the labels that the recipe requires.

    \b
    Example:
      opsee foreman check --recipe .opsee/config.yaml
    """
    request = pb.StartCheckRequest(repository=repository_of(repo), branch=branch, host=host)
    if recipe:
        request.recipe, request.recipe_name = recipe.read(_MAX_RECIPE_BYTES + 1), recipe.name
        if len(request.recipe) > _MAX_RECIPE_BYTES:
            raise BadInput(f"{recipe.name} is over 1 MB, so it is not a Run Recipe.")
    tell_of_checkout(session, request.repository, upstream)
    hosts = _follow(session, request, quietly=as_json)
    passed, failed = ([h.host for h in hosts if h.outcome == it] for it in ("passed", "failed"))
    if as_json:
        print_json({"passed": bool(passed and not failed), "hosts": list(map(as_data, hosts))})
    elif failed:
        say(f"\nThe check failed on {', '.join(failed)}.")
    elif passed:
        say(f"\nThe recipe works on {plural(len(passed), 'host')}: {', '.join(passed)}.")
    else:
        tried = ", ".join(it.host for it in hosts)
        say(f"\nNo host that was tried ({tried}) has the labels that the recipe requires.")
    if failed or not passed:
        sys.exit(1)


def _follow(
    session: Session, request: pb.StartCheckRequest, *, quietly: bool
) -> list[pb.HostCheck]:
    api = session.api
    rpc = api.stub(MaintenanceStub)
    started = api.call(rpc.StartCheck, request)
    for warning in started.warnings:
        note(warning)
    shown: dict[str, int] = {}
    while True:
        hosts = list(api.call(rpc.GetCheck, started).hosts)
        room = max(len(host.host) for host in hosts)
        for host in () if quietly else hosts:
            for step in host.steps[shown.get(host.host, 0) :]:
                _show(host.host.ljust(room), step)
            shown[host.host] = len(host.steps)
        if all(host.outcome != "running" for host in hosts):
            return hosts
        time.sleep(_POLL_SECONDS)


def _show(host: str, step: pb.CheckStep) -> None:
    outcome = styled(step.outcome.ljust(7), _COLOURS.get(step.outcome))
    took = f" ({step.duration_ms / 1000:.1f}s)" if step.HasField("duration_ms") else ""
    detail = clip(one_line(step.detail), 60 if took and step.outcome == "passed" else 500)
    click.echo(f"{host}  {outcome}  {one_line(step.step)}: {detail}{took}")
    if step.outcome == "failed" and step.output:
        say(textwrap.indent(step.output, "    | "))
