"""Why waiting work is not running."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from foreman.model.checks.verdict import INSTALL_BROWSER
from foreman.model.dispatch import Step
from foreman.model.fleet.account import MAX_CAP, AccountStatus
from foreman.model.fleet.host import BROWSER, GET_BUBBLEWRAP, Host, SandboxLevel
from foreman.model.remedies import RESTART_BEAT, START_A_HOST, joined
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


class WaitsFor(Enum):
    PERSON = auto()  # to change the Task, or to give the fleet what it needs
    FLEET = auto()  # or the base branch, to be mended
    RESUME = auto()  # of its Run
    TIME = auto()
    ROOM = auto()  # its turn in the queue


@dataclass(frozen=True)
class Wait:
    reason: str
    kind: WaitsFor
    # If the reason does not have it.
    remedy: str | None = None

    @property
    def needs_person(self) -> bool:
        return self.kind not in (WaitsFor.TIME, WaitsFor.ROOM)

    @property
    def lasting_reason(self) -> str | None:
        """None for one that could be over in a moment."""
        return None if self.kind == WaitsFor.ROOM or self is NO_BEAT else self.reason


NO_BEAT = Wait("waits because beat is dead.", WaitsFor.FLEET, RESTART_BEAT)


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
) -> Wait:
    """What a queued Dispatch waits for."""
    demand = demand_of(waiting, run)
    spent = overspent(run.readings) if waiting.spends else None
    if found := why_stuck(demand, accounts, hosts):
        return Wait(found, WaitsFor.PERSON)
    if halt := (run.halts[0] if run.halts and waiting.is_new else spent):
        return Wait(f"{halt.cause} To go on: opsee foreman resume {run.id}", WaitsFor.RESUME)
    if run.has_nothing_for(waiting):
        said = "waits for the running turns, which may use all that is left of the budget."
        return Wait(said, WaitsFor.TIME)
    if run.holds(waiting):
        taken = f"{plural(run.open, 'Task')} in review or on the way there"
        said = f"waits for a merge: the Run has {taken}, and --max-open is {run.max_open}."
        return Wait(said, WaitsFor.TIME)
    willing = pins.reviewers(accounts) if demand.reviews else accounts
    if delayed := delay(demand, willing, hosts):
        return delayed
    if waiting.runs_alone:
        said = f"its host has died {waiting.crashes} times under it, so it waits for one to itself."
        return Wait(said, WaitsFor.TIME)
    return _for_room(demand, willing)


def why_stuck(
    demand: Demand, accounts: Sequence[AccountStatus], hosts: Sequence[Host]
) -> str | None:
    """Why only a person can get it moving."""
    unsuited = pins.is_chosen(demand.route) and not pins.eligible(demand.route, None, accounts)
    if demand.reviews and demand.needs_slot and not unsuited:
        suited = pins.eligible(demand.route, demand.preference, accounts)
        if suited and not pins.reviewers(suited):
            return (
                "it waits for its review, and no Account that may serve it reviews any more. "
                "To do without, submit its plan with --no-review, and then cancel the Task and "
                f"retry it. Or else: opsee foreman account set {suited[0].account.name} --reviews"
            )
        accounts = pins.reviewers(accounts)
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
            f"may run it. Stop it, and start it with one: {START_A_HOST} --name {equipped[0].name}"
        )
    return None


def delay(demand: Demand, accounts: Sequence[AccountStatus], hosts: Sequence[Host]) -> Wait | None:
    """Why work that is not stuck is not moving yet, other than the fleet being busy.

    A host may come back by itself, so no Run goes quiet for lack of one. A person must still hear.
    """
    able = live = [host for host in hosts if host.live and not host.lacks(demand.needs)]
    if not live:
        return Wait(f"no host is up. Start one: {START_A_HOST}", WaitsFor.FLEET)
    if demand.needs_slot and not (able := _serving(demand, accounts, live)):
        allowed = pins.eligible(demand.route, demand.preference, accounts, demand.budgeted)
        name = next(it.account.name for it in allowed if not it.needs_person)
        start = f"Start one: opsee foreman worker --name {name}-host --account {name}"
        return Wait(f"no live host offers an Account for it. {start}", WaitsFor.FLEET)
    if not any(host.takes_work for host in able):
        return Wait(not_taking_work(able), WaitsFor.FLEET)
    asked = demand.route, demand.preference, accounts, demand.budgeted
    paused = demand.needs_slot and pins.pauses(*asked)
    return Wait(paused, WaitsFor.TIME) if paused else None


def not_taking_work(hosts: Sequence[Host]) -> str:
    return joined(f'Host "{host.name}" is {host.state}: {host.reason}' for host in hosts[:3])


def _for_room(demand: Demand, accounts: Sequence[AccountStatus]) -> Wait:
    routed = pins.eligible(demand.route, demand.preference, accounts)
    allowed = pins.eligible(demand.route, demand.preference, accounts, demand.budgeted)
    usable = [it for it in allowed if it.hosts and not it.paused_until and not it.needs_person]
    if not (demand.needs_slot and usable) or any(it.open_slots for it in usable):
        more = "For more room, start another Worker host."
        return Wait("waits for a host to have room.", WaitsFor.ROOM, more)
    loads = ", ".join(f"{it.account.name} {len(it.held)}/{it.account.cap}" for it in usable)
    first = usable[0].account
    more = f" For more Slots: opsee foreman account set {first.name} --cap {first.cap + 1}"
    unseen = list(pins.unseen(routed, demand.budgeted))[:1]
    return Wait(
        joined([f"waits for a free Slot ({loads}).", *unseen]),
        WaitsFor.ROOM,
        f"It starts when a turn ends.{more if first.cap < MAX_CAP else ''}",
    )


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
        start = f"{START_A_HOST} --name {labels[0]}-host {flags}"
        remedies.insert(0, f"Start a host that qualifies with `{start}`.")
    return f"no live host has {_listed(needs)}. {' '.join(remedies)}"


def _listed(needs: frozenset[str]) -> str:
    named = (_FOUND_BY_HOSTS.get(need, [f'the label "{need}"'])[0] for need in sorted(needs))
    return " and ".join(named)
