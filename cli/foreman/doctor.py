"""`doctor`."""

import sys
import time
from itertools import groupby
from typing import TYPE_CHECKING

import click

from cli.follow import POLL_SECONDS
from cli.options import SECONDS, json_option
from cli.output import as_data, print_json, say, styled, width
from cli.plan_file import repository_of
from cli.session import Session, pass_session
from foreman.api.generated import maintenance_pb2 as pb
from foreman.api.generated.maintenance_pb2_grpc import MaintenanceStub
from foreman.errors import BadInput, ForemanError, NotAllowed
from foreman.text import one_line, plural

if TYPE_CHECKING:
    from foreman.maintenance.findings import Finding

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "failed": ("✗", "red")}


@click.command()
@click.option(
    "--repo",
    "repositories",
    metavar="URL",
    multiple=True,
    help="A repository to check, besides those with unfinished Tasks.",
)
@click.option("--timeout", type=SECONDS, default="60", help="How long to wait for the hosts [60s].")
@json_option
@pass_session
def doctor(session: Session, repositories: tuple[str, ...], timeout: float, as_json: bool) -> None:
    """Check the servers, the Accounts and every host, and say how to fix what fails.

    Spends no tokens. Exits 1 if a check failed.

    \b
    Example:
      opsee foreman doctor --repo git@github.com:acme/shop.git
    """
    request = pb.StartDoctorRequest(repositories=map(repository_of, repositories))
    try:
        findings = _diagnose(session, request, timeout)
    except (BadInput, NotAllowed):
        raise
    except ForemanError as error:
        fix = (
            "Check OPSEE_DATABASE_URL, OPSEE_BROKER_URL and OPSEE_API_URL if they are set, "
            f"and the logs in {session.home.logs}"
        )
        findings = [_failure("servers", "control plane", str(error), fix)]
    failures = sum(finding.status == "failed" for finding in findings)
    if as_json:
        print_json({"ok": not failures, "checks": [as_data(finding) for finding in findings]})
    else:
        _print(findings)
        say(f"{plural(failures, 'check')} failed." if failures else "The fleet is ready for work.")
    sys.exit(1 if failures else 0)


def _diagnose(
    session: Session, request: pb.StartDoctorRequest, timeout: float
) -> list[pb.DoctorFinding]:
    api = session.api
    report = api.call(api.stub(MaintenanceStub).StartDoctor, request)
    deadline = time.monotonic() + timeout
    while report.awaited and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        report = api.call(api.stub(MaintenanceStub).GetDoctor, pb.GetDoctorRequest(id=report.id))
    silent = (
        f"it did not answer in {timeout:g}s",
        "Read that host's log, or give a longer --timeout.",
    )
    return [
        *report.findings,
        *(_failure(f"host {it}", "answer", *silent) for it in report.awaited),
    ]


def _failure(subject: str, check: str, detail: str, fix: str) -> pb.DoctorFinding:
    return pb.DoctorFinding(subject=subject, check=check, status="failed", detail=detail, fix=fix)


def _print(findings: list[pb.DoctorFinding]) -> None:
    room = max(width(one_line(finding.check)) for finding in findings)
    for subject, group in groupby(findings, lambda finding: finding.subject):
        click.echo(styled(one_line(subject[0].upper() + subject[1:]), "bold"))
        for it in group:
            print_finding(it, room)
        say()


def print_finding(it: "pb.DoctorFinding | Finding", room: int) -> None:
    check = one_line(it.check)
    padded = check + " " * (room - width(check))
    click.echo(f"  {styled(*_MARKS[it.status])} {padded}  {one_line(it.detail)}".rstrip())
    if it.fix:
        say(f"{' ' * (room + 6)}Fix: {one_line(it.fix)}")
