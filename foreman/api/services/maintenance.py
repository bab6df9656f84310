"""`doctor`, `check` and `gc`: what the control plane can see, and the hosts' own answers."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from uuid import UUID

import redis
from grpc import ServicerContext
from sqlalchemy import Connection

from foreman.api.generated import maintenance_pb2 as pb
from foreman.api.generated.maintenance_pb2_grpc import MaintenanceServicer
from foreman.broker import redis_client
from foreman.db import migrate
from foreman.errors import BadInput, ForemanError
from foreman.fleet import accounts, control_plane, hosts
from foreman.maintenance import doctor, gc_requests, recipe_checks, retention
from foreman.maintenance.findings import Finding, failed, judge_accounts, judge_hosts, ok
from foreman.maintenance.recipe_checks import Tried, outcome_of
from foreman.maintenance.retention import Collectable
from foreman.model.dispatch import DispatchBrief
from foreman.model.recipe.recipe import read_recipe
from foreman.model.remedies import RESTART_BEAT, START_A_HOST
from foreman.model.repository import parse_repository
from foreman.model.scheduling.wait_reasons import not_taking_work
from foreman.plane import ControlPlane
from foreman.text import decode
from foreman.views.faults import DEAD_BEAT

_MAX_DAYS = 3650


class Maintenance(MaintenanceServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def StartDoctor(
        self, request: pb.StartDoctorRequest, context: ServicerContext
    ) -> pb.DoctorReport:
        urls = [parse_repository(written).url for written in request.repositories]
        with self._plane.database.transaction() as connection:
            live = [host.id for host in hosts.present(connection) if host.live]
            started = doctor.start(connection, live, urls)
        return self.GetDoctor(pb.GetDoctorRequest(id=started), context)

    def GetDoctor(self, request: pb.GetDoctorRequest, context: ServicerContext) -> pb.DoctorReport:
        broker = _broker(self._plane.settings.broker_url)
        with self._plane.database.transaction() as connection:
            answers = doctor.answers(connection, request.id)
            subjects = [
                ("servers", [*_database(connection), broker, _beat(connection)]),
                ("Accounts", list(judge_accounts(accounts.statuses(connection)))),
                ("hosts", list(judge_hosts(hosts.present(connection)))),
                *((f"host {name}", findings or []) for name, findings in answers),
            ]
        return pb.DoctorReport(
            id=request.id,
            findings=(
                pb.DoctorFinding(subject=subject, **asdict(finding))
                for subject, findings in subjects
                for finding in findings
            ),
            awaited=(name for name, findings in answers if findings is None),
        )

    def StartCheck(
        self, request: pb.StartCheckRequest, context: ServicerContext
    ) -> pb.CheckTickets:
        repository = parse_repository(request.repository)
        brief = DispatchBrief(branch=request.branch or None, recipe=_recipe_files(request))
        with self._plane.database.transaction() as connection:
            known = (
                hosts.named(connection, request.host) if request.host else hosts.present(connection)
            )
            if not (able := [host for host in known if host.live and not host.unfit]):
                none = f"No host is up. Start one: {START_A_HOST}"
                raise ForemanError(not_taking_work(known) or none)
            tickets = recipe_checks.start(connection, repository, able, brief)
        self._plane.ask_for_tick()
        absent = (not_taking_work([host]) for host in known if host not in able)
        return pb.CheckTickets(tickets=tickets, warnings=absent)

    def GetCheck(self, request: pb.CheckTickets, context: ServicerContext) -> pb.CheckReport:
        with self._plane.database.transaction() as connection:
            live = {host.name for host in hosts.present(connection) if host.live}
            reports = [recipe_checks.report(connection, ticket) for ticket in request.tickets]
        return pb.CheckReport(hosts=[_host_check(report, live) for report in reports])

    def StartGc(self, request: pb.StartGcRequest, context: ServicerContext) -> pb.GcStarted:
        given = request.older_than_days if request.HasField("older_than_days") else None
        days = self._plane.settings.transcript_retention_days if given is None else given
        if not 0 <= days <= _MAX_DAYS:
            raise BadInput(f"--older-than must be a number of days from 0 to {_MAX_DAYS}.")
        with self._plane.database.transaction() as connection:
            findings = retention.collect_transcripts(connection, days, dry_run=request.dry_run)
            gc_id = gc_requests.ask(connection, dry_run=request.dry_run, older_than_days=given)
        return pb.GcStarted(id=str(gc_id), findings=_gc_findings(findings))

    def GetGc(self, request: pb.GetGcRequest, context: ServicerContext) -> pb.GcAnswers:
        try:
            gc_id = UUID(request.id)
        except ValueError:
            raise BadInput("That is not the id of a gc request.") from None
        with self._plane.database.transaction() as connection:
            answers = gc_requests.answers(connection, gc_id)
        return pb.GcAnswers(
            findings=_gc_findings([] if answers.awaited else answers.findings),
            awaited_hosts=answers.awaited,
            absent_hosts=answers.absent,
        )


def _database(connection: Connection) -> Iterator[Finding]:
    yield ok("Postgres", doctor.server_version(connection))
    if (found := migrate.current_revision(connection)) == migrate.REVISION:
        yield ok("schema", f"{found}, this release's")
    else:
        behind = f"{found}, and this release needs {migrate.REVISION}"
        yield failed("schema", behind, "opsee foreman db upgrade")


def _broker(url: str) -> Finding:
    try:
        with redis_client(url) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        return failed("Redis", str(error), "Start the server, or correct OPSEE_BROKER_URL.")
    return ok("Redis", "answers")


def _beat(connection: Connection) -> Finding:
    if control_plane.beat_alive(connection):
        return ok("beat", "ticks")
    return failed("beat", DEAD_BEAT, RESTART_BEAT)


def _recipe_files(request: pb.StartCheckRequest) -> dict[str, str] | None:
    """Read here too, so that a mistake in it is one error and not one for each host."""
    if not request.HasField("recipe"):
        return None
    name = f".opsee/config.{'json' if request.recipe_name.lower().endswith('.json') else 'yaml'}"
    try:
        read_recipe({name: request.recipe}, ())
    except BadInput as error:
        raise BadInput(str(error).replace(name, request.recipe_name, 1)) from None
    return {name: decode(request.recipe)}


def _host_check(report: recipe_checks.Report, live: Collection[str]) -> pb.HostCheck:
    steps, lost = list(report.steps), not report.over and report.host not in live
    if lost:
        steps.append(Tried("host", "failed", "it stopped before it had finished"))
    return pb.HostCheck(
        host=report.host,
        outcome=outcome_of(steps) if report.over or lost else "running",
        steps=[pb.CheckStep(**asdict(tried)) for tried in steps],
    )


def _gc_findings(findings: Iterable[Collectable]) -> list[pb.GcFinding]:
    return [pb.GcFinding(**asdict(finding)) for finding in findings]
