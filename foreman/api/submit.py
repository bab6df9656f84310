"""Submit: a plan is checked whole, stored whole, and its Run opened."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from foreman.api import warnings
from foreman.api.checkouts import git_dir_from
from foreman.api.generated import runs_pb2 as pb
from foreman.api.terms import account_named, models_from, overlaid, terms_from
from foreman.db.database import Database, allow_slow_client
from foreman.errors import BadInput, ForemanError
from foreman.fleet import accounts, code_hosts, hosts, repositories
from foreman.model.dispatch import Step
from foreman.model.fleet.account import AccountStatus
from foreman.model.forge import caveat
from foreman.model.plans.diff import Change
from foreman.model.plans.imported.source import File, Source
from foreman.model.plans.plan import Plan
from foreman.model.plans.read import read_plan
from foreman.model.plans.sentence import plan_from
from foreman.model.repository import RepositoryUrl, parse_repository
from foreman.model.roles import WORKER
from foreman.model.scheduling.budget import Measure
from foreman.model.scheduling.choices import Choices
from foreman.model.scheduling.pins import (
    ANYWHERE,
    Preference,
    eligible,
    why_all_unseen,
    why_stuck,
)
from foreman.model.scheduling.wait_reasons import Demand
from foreman.model.task import FINISHED, PROJECT_KEY, identifier, parse_identifier
from foreman.queue import breakers, runs, tasks
from foreman.queue.routes import route_of_task
from foreman.telemetry import tracing
from foreman.text import storable
from foreman.tracker import initiatives
from foreman.tracker import submit as submissions
from foreman.tracker.submit import PlanChange, RunOptions

MAX_WARNINGS = 20
_NO_ACCOUNT = "Nothing was submitted, as no Account can serve it."


def submit(database: Database, request: pb.SubmitRequest) -> pb.Submission:
    only_task_id = parse_identifier(request.task) if request.HasField("task") else None
    terms, source = terms_from(request), _source(request)
    with database.transaction() as connection:
        allow_slow_client(connection)
        account = account_named(connection, request.account)
        if request.HasField("account"):
            terms["account_id"] = account.id if account else None
        preference = Preference(account.name, account.true_vendor) if account else None
        statuses, models = accounts.statuses(connection), models_from(connection, request.models)
        if preference and (stuck := why_stuck(ANYWHERE, preference, statuses)):
            raise BadInput(f"{_NO_ACCOUNT} {stuck}")
        reply, outcomes = (
            _take_plan(connection, request, *source) if source else _take_again(connection, request)
        )
        project = (
            initiatives.get(connection, reply.initiative).project
            if reply.initiative
            else PROJECT_KEY
        )
        old = runs.get(connection, reply.initiative) if reply.initiative else None
        demand = _demand(old, terms, preference)
        terms["models"] = models = overlaid(old.models if old else {}, models)
        choices = Choices(run=models, has_account=demand.preference is not None)
        labelled = dict.fromkeys(it.task.labels for it in outcomes if it.state not in FINISHED)
        of_tasks = [replace(choices, labels=labels) for labels in labelled]
        routes = {it.route(WORKER) for it in of_tasks}
        if unseen := why_all_unseen(routes, demand.preference, statuses, demand.budgeted):
            raise BadInput(f"{_NO_ACCOUNT} {unseen}")
        if not request.dry_run:
            breakers.set_terms(connection, reply.initiative, terms)
            if git_dir := git_dir_from(request.git_dir):
                initiatives.change(connection, reply.initiative, git_dir=git_dir)
            runs.remember(connection, reply.initiative, tracing.current())
            options = RunOptions(request.once, only_task_id)
            submissions.open_run(connection, reply.initiative, options)
            _refuse_to_wait_for_one(connection, reply.initiative, statuses)
        reply.warnings.extend(warnings.about_halts(connection, reply.initiative))
        reply.warnings.extend(warnings.about_budgets(routes, demand, statuses))
        reply.warnings.extend(warnings.about_roles(of_tasks, demand, statuses)[:MAX_WARNINGS])
        if terms.get("escalate", old and old.escalate):
            reply.warnings.extend(warnings.about_escalation(of_tasks, demand, statuses))
        fleet = statuses, hosts.present(connection)
    reply.dry_run = request.dry_run
    reply.warnings.extend(warnings.about_tasks(outcomes, choices, demand, *fleet)[:MAX_WARNINGS])
    reply.tasks.extend(
        pb.SubmittedTask(
            id=identifier(outcome.id, project) if outcome.id else None,
            key=outcome.task.key,
            title=outcome.task.title,
            change=outcome.change,
            after=sorted(outcome.task.after),
            priority=outcome.task.priority.name.lower(),
        )
        for outcome in outcomes
    )
    return reply


def _demand(old: runs.Run | None, terms: Mapping[str, object], named: Preference | None) -> Demand:
    """What the Run asks of an Account once it has these terms, which a dry run never stores."""
    budgeted = frozenset(
        measure
        for measure, column in ((Measure.COST, "budget_usd"), (Measure.TOKENS, "budget_tokens"))
        if terms.get(column, old and measure in old.budgeted)
    )
    preference = old.preference if old and "account_id" not in terms else named
    return Demand(preference=preference, budgeted=budgeted)


def _source(request: pb.SubmitRequest) -> tuple[RepositoryUrl, Plan] | None:
    if request.HasField("sentence"):
        return parse_repository(request.sentence.repository), plan_from(request.sentence.text)
    if request.HasField("plan"):
        return parse_repository(request.plan.repository), plan_in(request.plan)
    return None


def plan_in(file: pb.PlanFile, outside: Collection[str] = ()) -> Plan:
    files, specs = (
        [File(storable(it.path), it.content, it.pushed) for it in nearby]
        for nearby in (file.files, file.specs)
    )
    source = Source(file.path, files, specs, file.tag)
    return read_plan(file.content, file.format, file.name, outside, source)


def _take_plan(
    connection: Connection, request: pb.SubmitRequest, repository: RepositoryUrl, plan: Plan
) -> tuple[pb.Submission, list[PlanChange]]:
    found = None
    if not (request.plan.force_new or request.sentence.force_new):
        # The title of a Beads file changes as its epics come and go.
        keys = list(plan.graph) if plan.unique_keys else []
        found = submissions.find_initiative(connection, repository, plan.title, keys)
    reply = pb.Submission(initiative=found, title=plan.title, created=found is None)
    if request.HasField("plan"):
        reply.format, reply.finished = plan.format, len(plan.finished)
    if not (found or plan.tasks):
        raise BadInput(
            f"{request.plan.name}: read as {plan.format}, it has no item left to do, so nothing "
            "was submitted."
        )
    if found:
        reply.after_event = runs.get(connection, found).last_event_id
    reply.warnings.extend(plan.doubts[:MAX_WARNINGS])
    if repository.had_credentials:
        reply.warnings.append(
            "The credentials in the repository's URL are not stored. Each host uses its own "
            "ssh key or git credential helper."
        )
    known = repositories.find(connection, repository.url)
    if said := caveat(code_hosts.declared(connection), repository.url, known):
        reply.warnings.append(said)
    if request.dry_run:
        return reply, submissions.compare(connection, found, plan)
    reply.initiative, outcomes = submissions.store_plan(
        connection, found, repository, plan, request.project or None
    )
    return reply, outcomes


def _take_again(
    connection: Connection, request: pb.SubmitRequest
) -> tuple[pb.Submission, list[PlanChange]]:
    run = runs.get(connection, request.initiative)
    stored = sorted(tasks.by_key(connection, run.id).values(), key=lambda task: task.id)
    reply = pb.Submission(initiative=run.id, title=run.title, after_event=run.last_event_id)
    return reply, [
        PlanChange(task.planned, Change.UNCHANGED, task.id, task.state) for task in stored
    ]


def _refuse_to_wait_for_one(
    connection: Connection, run_id: int, statuses: Sequence[AccountStatus]
) -> None:
    """Someone is watching a Run of one dispatch, and a pause can last for days."""
    run = runs.get(connection, run_id)
    if run.only_task_id is None:
        return
    route = route_of_task(connection, run.only_task_id, Step.IMPLEMENT)
    allowed = eligible(route, run.preference, statuses, run.budgeted)
    usable = [status for status in allowed if not status.needs_person]
    if usable and all(status.paused_until for status in usable):
        raise ForemanError(
            f'Nothing was dispatched: Account "{usable[0].account.name}" is paused, '
            f"{usable[0].reason}. Try again then, or name another with --account."
        )
