"""What holds a Run's new work back: a person's pause, a Breaker, or `--max-open`."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from foreman.model.scheduling.budget import Balance, Measure, Spent, balances
from foreman.text import dollars, plural, rfc3339

PAUSED = "paused"


class Breaker(StrEnum):
    BUDGET = "budget"
    BUDGET_TOKENS = "budget_tokens"
    DEADLINE = "deadline"
    DEFECT_LOOP = "defect_loop"
    CONSECUTIVE_FAILURES = "consecutive_failures"
    ACCOUNTS_PAUSED = "accounts_paused"


@dataclass(frozen=True)
class Halt:
    kind: str  # PAUSED, or a Breaker
    reason: str

    @property
    def cause(self) -> str:
        if self.kind == PAUSED:
            return f"the Run is {self.reason}"
        return f"a Breaker halted new dispatch ({self.kind}): {self.reason}"


@dataclass(frozen=True)
class Thresholds:
    """The fleet's, for every Run. Zero turns one off."""

    defects: int = 0
    failures: int = 0
    paused_seconds: float = 0


@dataclass(frozen=True)
class BreakerReadings:
    """A Run's terms, and its counts since they last started again."""

    counted_for: timedelta = timedelta()
    defects: int = 0
    failures_in_a_row: int = 0
    budget_usd: float | None = None
    budget_tokens: int | None = None
    spent: Spent = field(default_factory=Spent)
    passed_deadline: datetime | None = None

    @property
    def budgets(self) -> list[Balance]:
        return list(balances("the Run's budget", self.budget_usd, self.budget_tokens, self.spent))


def overspent(readings: BreakerReadings) -> Halt | None:
    for it in (budget for budget in readings.budgets if budget.is_spent):
        if it.measure == Measure.COST:
            said = f"{dollars(it.spent)} is spent, of a budget of {dollars(it.limit)}."
            return Halt(Breaker.BUDGET, said)
        said = f"{it.spent:,} tokens are spent, of a budget of {it.limit:,}."
        return Halt(Breaker.BUDGET_TOKENS, said)
    return None


def before_new_work(
    readings: BreakerReadings, thresholds: Thresholds, *, defect: bool
) -> Halt | None:
    """These trip only when there is work for them to stop. `defect` if it has a Defect Task."""
    if readings.passed_deadline:
        said = f"the Run was to start nothing after {rfc3339(readings.passed_deadline)}."
        return Halt(Breaker.DEADLINE, said)
    if defect and 0 < thresholds.defects <= readings.defects:
        said = f"{plural(readings.defects, 'Defect Task')} dispatched, and the cap is "
        return Halt(Breaker.DEFECT_LOOP, f"{said}{thresholds.defects}.")
    if 0 < thresholds.failures <= readings.failures_in_a_row:
        said = f"{plural(readings.failures_in_a_row, 'Task')} in a row failed."
        return Halt(Breaker.CONSECUTIVE_FAILURES, said)
    return None


def paused_too_long(
    readings: BreakerReadings, thresholds: Thresholds, paused_for: timedelta
) -> Halt | None:
    if not 0 < thresholds.paused_seconds <= min(paused_for, readings.counted_for).total_seconds():
        return None
    hours = f"{thresholds.paused_seconds / 3600:.3g}"
    said = f"every Account that its Tasks can use has been rate limited for over {hours}h."
    return Halt(Breaker.ACCOUNTS_PAUSED, said)
