"""Why waiting work is not running."""

from collections.abc import Sequence
from dataclasses import dataclass

from foreman.model.checks.verdict import INSTALL_BROWSER
from foreman.model.dispatch import Step
from foreman.model.fleet.account import AccountStatus
from foreman.model.fleet.host import BROWSER, GET_BUBBLEWRAP, Host, SandboxLevel
from foreman.model.scheduling import pins
from foreman.model.scheduling.breakers import overspent
from foreman.model.scheduling.budget import Measure
from foreman.model.scheduling.pins import ANYWHERE, Preference
from foreman.model.scheduling.schedule import RunLoad, Waiting
from foreman.text import plural

# The needs that no `--label` meets, each in words and with its remedy.
_FOUND_BY_HOSTS = {
    BROWSER: ("a browser", INSTALL_BROWSER),
    SandboxLevel.BUBBLEWRAP.label: (
        "bubblewrap, which the Run Recipe's network needs",
        f"{GET_BUBBLEWRAP}. Then start the host again.",
    ),
}

_NO_REVIEWER = (
    "it waits for its review, and no Account that may serve it reviews any more. Choose one with "
    "`opsee foreman account set NAME --reviews`. To do without, submit its plan with --no-review, "
    "and then cancel the Task and retry it."
)


@dataclass(frozen=True)
class Demand:
    """What a Dispatch asks of the fleet."""

    route: str = ANYWHERE
    preference: Preference | None = None
    needs_slot: bool = True
    needs: frozenset[str] = frozenset()
    budgeted: frozenset[Measure] = frozenset()
    reviews: bool = False


def demand_of(waiting: Waiting, run: RunLoad) -> Demand:
    budgeted, reviews = run.budgeted(waiting), waiting.step == Step.REVIEW
    return Demand(
        waiting.route, run.preference, waiting.needs_slot, waiting.needs, budgeted, reviews
    )


def explain(
    waiting: Waiting, run: RunLoad, accounts: Sequence[AccountStatus], hosts: Sequence[Host]
) -> tuple[str | None, bool]:
    """What a queued Dispatch waits for, and whether that takes more of a person than a review."""
    demand = demand_of(waiting, run)
    if found := why_stuck(demand, accounts, hosts):
        return found, True
    spent = overspent(run.readings) if waiting.spends else None
    if halt := (run.halts[0] if run.halts and waiting.is_new else spent):
        return f"{halt.cause} To go on: opsee foreman resume {run.id}", True
    if run.has_nothing_for(waiting):
        return "waits for the running turns, which may use all that is left of the budget.", False
    if run.holds(waiting):
        taken = f"{plural(run.open, 'Task')} in review or on the way there"
        return f"waits for a merge: the Run has {taken}, and --max-open is {run.max_open}.", False
    alone = f"its host has died {waiting.crashes} times under it, so it waits for one to itself."
    return delay(demand, accounts, hosts) or (alone if waiting.runs_alone else None), False


def why_stuck(
    demand: Demand, accounts: Sequence[AccountStatus], hosts: Sequence[Host]
) -> str | None:
    """Why only a person can get it moving."""
    unsuited = pins.is_chosen(demand.route) and not pins.eligible(demand.route, None, accounts)
    if demand.reviews and demand.needs_slot and not unsuited:
        accounts = pins.reviewers(accounts)
        if not pins.eligible(demand.route, demand.preference, accounts):
            return _NO_REVIEWER
    asked = demand.route, demand.preference, accounts, demand.budgeted
    if demand.needs_slot and (found := pins.why_stuck(*asked)):
        return found
    # Unlike a host that is lost or unfit, these never come back by themselves.
    if hosts and all(host.needs_person for host in hosts):
        return not_taking_work(hosts)
    live = [host for host in hosts if host.live]
    if not (demand.needs and live):
        return None
    equipped = [host for host in live if not host.lacks(demand.needs)]
    if not equipped:
        return _what_is_missing(demand.needs, live)
    if demand.needs_slot and not _serving(demand, accounts, equipped):
        return (
            f'host "{equipped[0].name}" has {_listed(demand.needs)}, but offers no Account that '
            "may run it. Start that host with one: opsee foreman worker --account NAME"
        )
    return None


def delay(demand: Demand, accounts: Sequence[AccountStatus], hosts: Sequence[Host]) -> str | None:
    """Why work that is not stuck is not moving yet, other than the fleet being busy."""
    accounts = pins.reviewers(accounts) if demand.reviews else accounts
    asked = demand.route, demand.preference, accounts, demand.budgeted
    if demand.needs_slot and (found := pins.delay(*asked)):
        return found
    able = [host for host in hosts if host.live and not host.lacks(demand.needs)]
    able = _serving(demand, accounts, able) if demand.needs_slot else able
    if not able:
        return "no host is up. Start one with `opsee foreman up`."
    if not any(host.takes_work for host in able):
        return not_taking_work(able)
    return None


def not_taking_work(hosts: Sequence[Host]) -> str:
    return " ".join(f'Host "{host.name}" is {host.state}: {host.reason}' for host in hosts[:3])


def _serving(
    demand: Demand, accounts: Sequence[AccountStatus], hosts: Sequence[Host]
) -> list[Host]:
    allowed = pins.eligible(demand.route, demand.preference, accounts, demand.budgeted)
    offering = {host for status in allowed if not status.needs_person for host in status.hosts}
    return [host for host in hosts if host.id in offering]


def _what_is_missing(needs: frozenset[str], live: Sequence[Host]) -> str:
    if any(need.startswith("host:") for need in needs):
        return "it can run only on one host, and that host is not up. Start it again."
    nearest = min(live, key=lambda host: len(host.lacks(needs)))
    missing = nearest.lacks(needs)
    remedies = [remedy for need, (_, remedy) in _FOUND_BY_HOSTS.items() if need in missing]
    if labels := sorted(missing - _FOUND_BY_HOSTS.keys()):
        flags = " ".join(f"--label {label}" for label in labels)
        remedies.insert(0, f"Start a host that qualifies with `opsee foreman worker {flags}`.")
    return f"no live host has {_listed(needs)}. {' '.join(remedies)}"


def _listed(needs: frozenset[str]) -> str:
    named = (_FOUND_BY_HOSTS.get(need, [f'the label "{need}"'])[0] for need in sorted(needs))
    return " and ".join(named)
