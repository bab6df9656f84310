"""What whoever submits should know before they leave the Run alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from foreman.model.fleet.account import AccountStatus
from foreman.model.fleet.host import Host
from foreman.model.plans.diff import Change
from foreman.model.roles import REVIEWER, TRIAGE, VERIFIER, WORKER
from foreman.model.scheduling.choices import Choices
from foreman.model.scheduling.escalation import HOW_TO_CHOOSE, candidates
from foreman.model.scheduling.pins import ANYWHERE, eligible, is_chosen, unseen
from foreman.model.scheduling.wait_reasons import Demand, delay, why_stuck
from foreman.model.task import TaskState
from foreman.queue import runs
from foreman.tracker.submit import PlanChange


def about_halts(connection: Connection, run_id: int) -> Iterator[str]:
    for halt in runs.get(connection, run_id).halts if run_id else ():
        yield f"No new work will start, as {halt.cause} To go on: opsee foreman resume {run_id}"


def about_budgets(
    routes: Iterable[str], demand: Demand, statuses: Sequence[AccountStatus]
) -> Iterator[str]:
    routed = {s.account.name: s for r in routes for s in eligible(r, demand.preference, statuses)}
    return unseen((routed[name] for name in sorted(routed)), demand.budgeted)


def about_feature(demand: Demand, statuses: Sequence[AccountStatus]) -> Iterator[str]:
    """Its first Dispatch needs no Account, so its status cannot say this yet."""
    if found := why_stuck(demand, statuses, ()):
        yield f"No agent can start yet: {found}"
    else:
        yield from about_budgets([ANYWHERE], demand, statuses)


def about_roles(
    of_tasks: Iterable[Choices], demand: Demand, statuses: Sequence[AccountStatus]
) -> list[str]:
    """Of the turns that come before or after the Worker's, where a choice was made for them."""
    routes = {(role, it.route(role)) for it in of_tasks for role in (TRIAGE, VERIFIER, REVIEWER)}
    return [
        f"A {role} turn could not start yet: {why}"
        for role, route in sorted(routes)
        if is_chosen(route)
        and (why := why_stuck(replace(demand, route=route, reviews=role == REVIEWER), statuses, ()))
    ]


def about_escalation(
    of_tasks: Iterable[Choices], demand: Demand, statuses: Sequence[AccountStatus]
) -> Iterator[str]:
    fleet = demand.preference, statuses, demand.budgeted
    workers = [(it, s.account) for it in of_tasks for s in eligible(it.route(WORKER), *fleet)]
    if workers and not any(candidates(choices, account, *fleet) for choices, account in workers):
        yield f"--escalate has nothing to turn to, unless the Run Recipe names it. {HOW_TO_CHOOSE}"


def about_ticked(key: str, task_id: int | None) -> str:
    return (
        f'The plan marks "{key}" as finished, but that Task has started or has another title, so '
        f"it is left as it is. If its change is merged, run: opsee task done {task_id}"
    )


def about_tasks(
    outcomes: Sequence[PlanChange],
    choices: Choices,
    demand: Demand,
    statuses: Sequence[AccountStatus],
    hosts: Sequence[Host],
) -> list[str]:
    warnings = []
    by_route: dict[str, list[str]] = defaultdict(list)
    for outcome in outcomes:
        name = f'Task "{outcome.task.key}"'
        if outcome.change in (Change.DONE, Change.ABANDONED):
            continue
        if outcome.change == Change.TICKED:
            warnings.append(about_ticked(outcome.task.key, outcome.id))
        elif outcome.state == TaskState.DROPPED:
            warnings.append(
                f"{name} was dropped, so it does not run. To redo it, give it a new key."
            )
        elif outcome.change == Change.KEPT:
            warnings.append(
                f"{name} has already started or mirrors an issue, so the plan's changes to it "
                "are ignored."
            )
        elif outcome.state == TaskState.DONE:
            continue
        elif refusal := outcome.task.contract.refusal():
            warnings.append(f"{name} is blocked: {refusal.reason}")
        else:
            by_route[replace(choices, labels=outcome.task.labels).route(WORKER)].append(name)
    for route, names in by_route.items():
        asked = replace(demand, route=route), statuses, hosts
        if wait := why_stuck(*asked) or ((delayed := delay(*asked)) and delayed.reason):
            others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            warnings.insert(0, f"{names[0]}{others} cannot start yet: {wait}")
    return warnings
