"""What a tick sees, and what it decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from foreman.model.dispatch import Step
from foreman.model.ending import CRASHES_BEFORE_ISOLATION
from foreman.model.fleet.account import Account, AccountStatus
from foreman.model.fleet.host import Host
from foreman.model.scheduling.breakers import BreakerReadings, Halt
from foreman.model.scheduling.budget import Measure, counted
from foreman.model.scheduling.pins import ANYWHERE, Preference

# So that a tick stays short while a large fleet fills up. The next one goes on from there.
MOST_RESERVATIONS = 200
# However large the fleet, since its turns do not all end at once.
MOST_PREPARATIONS = 24
RESERVATION_SECONDS = 5
CONTROL_QUEUE = "control"
_PREPARED_STEPS = (Step.IMPLEMENT, Step.GATE, Step.REVISE, Step.REPAIR, Step.VERIFY, Step.REVIEW)


def account_queue(account: Account) -> str:
    return f"account.{account.name.lower()}"


def host_queue(host_id: UUID) -> str:
    return f"host.{host_id}"


@dataclass(frozen=True)
class Waiting:
    """A queued Dispatch. Its home is the host that holds its Task's Workspace."""

    id: int
    run_id: int
    task_id: int
    priority: int
    route: str = ANYWHERE
    needs_slot: bool = True
    home_host_id: UUID | None = None
    session_account_id: int | None = None
    step: Step = Step.IMPLEMENT
    needs: frozenset[str] = frozenset()
    repository_id: int = 0
    crashes: int = 0
    in_attempt: bool = False
    defect: bool = False
    # For a review: the Account that wrote the change.
    author_id: int | None = None
    prepared_on: UUID | None = None
    failed_on: frozenset[UUID] = frozenset()

    @property
    def can_be_prepared(self) -> bool:
        """Whether an install or a setup comes before its turn."""
        return self.needs_slot and self.step in _PREPARED_STEPS and not self.runs_alone

    @property
    def judges(self) -> bool:
        """It has a checkout and a session of its own, so it has no reason to wait for a home."""
        return self.step in (Step.VERIFY, Step.REVIEW)

    @property
    def is_first(self) -> bool:
        """Whether it would begin an attempt."""
        return self.step in (Step.IMPLEMENT, Step.TRIAGE) and not self.in_attempt

    @property
    def is_new(self) -> bool:
        """What a halt stops. An attempt under way finishes: its fixes, its Verifier, its rescue."""
        return self.needs_slot and (self.is_first or self.step in (Step.REPAIR, Step.FACTORY))

    @property
    def spends(self) -> bool:
        """What a budget stops. What a person spends at a terminal is not counted."""
        return self.needs_slot and self.step != Step.ATTACH

    @property
    def runs_alone(self) -> bool:
        return self.crashes >= CRASHES_BEFORE_ISOLATION and self.step != Step.ATTACH

    @property
    def follows_up(self) -> bool:
        return self.home_host_id is not None or self.step not in (Step.IMPLEMENT, Step.TRIAGE)


@dataclass(frozen=True)
class RunLoad:
    id: int
    active: bool = True
    live: int = 0
    backing_off: bool = False
    last_served: float = 0
    preference: Preference | None = None
    halts: tuple[Halt, ...] = ()
    max_open: int | None = None
    open: int = 0  # counted only under a `max_open`
    readings: BreakerReadings = field(default_factory=BreakerReadings)

    def budgeted(self, waiting: Waiting) -> frozenset[Measure]:
        """What an Account must report, to serve it."""
        terms = self.readings
        return counted(terms.budget_usd, terms.budget_tokens) if waiting.spends else frozenset()

    def has_nothing_for(self, waiting: Waiting) -> bool:
        return waiting.spends and any(not budget.left for budget in self.readings.budgets)

    def holds(self, waiting: Waiting) -> bool:
        if self.has_nothing_for(waiting):
            return True
        if self.halts:
            return waiting.is_new
        # A Defect's fix opens no pull request, and one that is open is waiting for it.
        full = self.max_open is not None and self.open >= self.max_open
        return full and waiting.is_first and not waiting.defect


@dataclass(frozen=True)
class Snapshot:
    accounts: Sequence[AccountStatus]
    # How many more Dispatches each host that is up can take.
    room: Mapping[UUID, int]
    # The Account of each reservation that any host may yet claim.
    unclaimed: Sequence[int]
    runs: Mapping[int, RunLoad]
    waiting: Sequence[Waiting]
    hosts: Sequence[Host] = ()


@dataclass(frozen=True)
class Reservation:
    dispatch_id: int
    queue: str
    account_id: int | None = None
    slot: int | None = None
    host_id: UUID | None = None
