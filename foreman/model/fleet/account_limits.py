"""Accounts that people use too: when, and how much of them, the Foreman may use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo

from foreman.errors import BadInput
from foreman.model.clock import moment, next_opening, next_time, read_hours, read_zone
from foreman.model.fleet.idle import Idle
from foreman.model.scheduling.budget import Balance, Spent, balances
from foreman.model.turn import Utilisation

_MAX_HOURS_CHARS = 500


@dataclass(frozen=True)
class Sharing:
    hours: str | None = None
    timezone: str | None = None
    max_utilisation: int | None = None  # percent
    daily_tokens: int | None = None
    daily_cost: float | None = None
    overflow: bool = False

    @property
    def zone(self) -> tzinfo:
        return read_zone(self.timezone) if self.timezone else UTC

    def day_began(self, now: datetime) -> datetime:
        return moment(now.astimezone(self.zone).date(), time(), self.zone)

    def check(self) -> None:
        if self.timezone:
            read_zone(self.timezone)
        if self.hours:
            if len(self.hours) > _MAX_HOURS_CHARS:
                raise BadInput(f"--hours takes at most {_MAX_HOURS_CHARS} characters.")
            read_hours(self.hours)
            if not self.timezone:
                raise BadInput("--hours needs --timezone, such as --timezone Europe/Berlin.")
        if self.max_utilisation is not None and not 1 <= self.max_utilisation <= 100:
            raise BadInput("--max-utilisation is a percentage, from 1 to 100.")
        if not all(
            0 < ceiling < 1e15 for ceiling in (self.daily_tokens, self.daily_cost) if ceiling
        ):
            raise BadInput("A daily ceiling must be above zero.")

    def ceilings(self, today: Spent) -> Iterator[Balance]:
        return balances("its Account's daily ceiling", self.daily_cost, self.daily_tokens, today)


@dataclass(frozen=True, order=True)
class Pause:
    """A time in which no turn starts on an Account. It ends by itself."""

    until: datetime
    kind: Idle
    reason: str  # completes "the Account is"
    detail: str = ""


def pauses(
    sharing: Sharing, now: datetime, today: Spent, reported: Sequence[Utilisation]
) -> Iterator[Pause]:
    """`today` is what the Foreman has used of it."""
    if sharing.hours and (opening := next_opening(read_hours(sharing.hours), sharing.zone, now)):
        yield Pause(opening, Idle.HOURS, "outside its working hours")
    for ceiling in sharing.ceilings(today):
        if ceiling.is_spent:
            reason = f"at its daily ceiling of {ceiling.measure.written(ceiling.limit)}"
            yield Pause(next_time(time(), sharing.zone, now), Idle.CEILING, reason)
    for window in reported if sharing.max_utilisation else ():
        percent = round(window.fraction * 100, 6)
        if window.reset_at and window.reset_at > now and percent >= (sharing.max_utilisation or 0):
            used = f"{percent:.0f}% of the {window.window} window is used"
            yield Pause(
                window.reset_at, Idle.CEILING, f"at its ceiling of {sharing.max_utilisation}%", used
            )
