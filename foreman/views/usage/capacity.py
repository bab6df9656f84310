"""How much of the Slots' time went to turns, and why the rest did not. Pure."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from foreman.model.fleet.idle import Idle
from foreman.views.usage.timeline import IdleSpan, TurnSpan


@dataclass(frozen=True)
class Use:
    """In seconds of one Slot."""

    in_turns: float
    idle: Mapping[Idle, float]  # the longest first

    @property
    def total(self) -> float:
        return self.in_turns + sum(self.idle.values())


class _Moments:
    def __init__(self, moments: Iterable[float]) -> None:
        self._moments = sorted(moments)
        self._sums = [0, *accumulate(self._moments)]

    def time_since_each(self, until: float) -> float:
        passed = bisect_right(self._moments, until)
        return passed * until - self._sums[passed]


def use_of(
    turns: Sequence[TurnSpan], spans: Sequence[IdleSpan], start: datetime, end: datetime
) -> Use:
    def at(moment: datetime | None) -> float:
        return (min(max(moment or end, start), end) - start).total_seconds()

    idle: dict[Idle, float] = defaultdict(float)
    for account in {it.account for it in spans}:
        its = [it for it in turns if it.account == account]
        began = _Moments(at(it.started_at) for it in its)
        ended = _Moments(at(it.ended_at) for it in its)
        for span in (it for it in spans if it.account == account):
            first, last = at(span.started_at), at(span.ended_at)
            before, after = (
                began.time_since_each(it) - ended.time_since_each(it) for it in (first, last)
            )
            idle[span.cause] += max(0, span.cap * (last - first) - (after - before))
    longest_first = sorted(idle.items(), key=lambda it: -it[1])
    in_turns = sum(at(it.ended_at) - at(it.started_at) for it in turns)
    return Use(in_turns, {cause: seconds for cause, seconds in longest_first if seconds >= 0.5})
