"""Lays out a night: a row for each Slot of each Account, with its turns and its gaps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from foreman.model.fleet.idle import Idle
from foreman.views.usage.capacity import Use, use_of
from foreman.views.usage.timeline import HaltSpan, IdleSpan, Rescue, TurnSpan

LOOKS = {
    "implement": "implement",
    **dict.fromkeys(("gate", "revise", "repair"), "fix"),
    "verify": "verify",
    "review": "review",
}
HATCHES = {
    "paused": "rate limit, hours or ceiling",
    "unfit": "quarantine, no funds or no host",
    "pending": "a Run is held back",
}
# With no work, or between turns, a gap is left plain.
HATCH_OF = {
    **dict.fromkeys((Idle.RATE_LIMIT, Idle.HOURS, Idle.CEILING), "paused"),
    **dict.fromkeys((Idle.QUARANTINE, Idle.UNFUNDED, Idle.NO_HOST, Idle.NOT_RECORDED), "unfit"),
    Idle.HELD_BACK: "pending",
}
# In percent of the width. A run of turns that are each narrower than this is drawn as one bar.
_NARROW = 0.3
_TICK_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400, 43_200, 86_400)
_TROUBLE = {"failed", "interrupted"}
_MOST_TICKS = 8
_MOST_IDLE_ROWS = 8


@dataclass
class Bar:
    left: float
    right: float
    look: str
    turn: TurnSpan  # the first, if it stands for several
    count: int = 1


@dataclass(frozen=True)
class Band:
    left: float
    right: float
    span: IdleSpan | HaltSpan


@dataclass(frozen=True)
class Track:
    account: str
    rows: list[list[Bar]] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)


@dataclass(frozen=True)
class Timeline:
    tracks: Sequence[Track]
    halts: Sequence[Band]  # of whole Runs
    ticks: Sequence[tuple[float, datetime]]
    tick_seconds: int
    rescues: Sequence[tuple[float, Rescue]]
    use: Use

    @property
    def blended(self) -> bool:
        return any(bar.count > 1 for track in self.tracks for row in track.rows for bar in row)


def lay_out(
    caps: Mapping[str, int],
    turns: Sequence[TurnSpan],
    start: datetime,
    end: datetime,
    idle: Sequence[IdleSpan] = (),
    halts: Iterable[HaltSpan] = (),
    rescues: Iterable[Rescue] = (),
) -> Timeline:
    """`turns` come oldest first. Each takes the lowest Slot that is free, as the tick does."""

    def across(moment: datetime | None) -> float:
        return min(100, max(0, ((moment or end) - start) / (end - start) * 100))

    tracks = {name: Track(name) for name in caps}
    for turn in turns:
        bar = Bar(across(turn.started_at), across(turn.ended_at), _style(turn), turn)
        _place(bar, tracks.setdefault(turn.account, Track(turn.account)).rows)
    for name, cap in caps.items():
        rows = tracks[name].rows
        rows += [[] for _ in range(min(cap, _MOST_IDLE_ROWS) - len(rows))]

    def bands(spans: Iterable[IdleSpan | HaltSpan], narrowest: float = 0) -> list[Band]:
        found = (Band(across(it.started_at), across(it.ended_at), it) for it in spans)
        return [it for it in found if it.right - it.left > narrowest]

    for name, track in tracks.items():
        track.bands.extend(bands((it for it in idle if it.account == name), _NARROW / 3))
    seconds = (end - start).total_seconds()
    step = next((it for it in _TICK_SECONDS if seconds / it <= _MOST_TICKS), 4 * 86_400)
    marks = range(int(start.timestamp() // step + 1) * step, int(end.timestamp()), step)
    ticks = [(across(moment), moment) for moment in (datetime.fromtimestamp(s, UTC) for s in marks)]
    marked = [(across(it.at), it) for it in rescues if start <= it.at <= end]
    use = use_of(turns, idle, start, end)
    return Timeline(list(tracks.values()), bands(halts), ticks, step, marked, use)


def fitted(
    turns: Sequence[TurnSpan],
    start: datetime,
    end: datetime,
    others: Iterable[datetime | None],
) -> tuple[datetime, datetime]:
    """The part of a window from its first turn to its last, or to a later moment of `others`."""
    first = max(start, turns[0].started_at)
    last = min(end, max(it or end for it in (*(turn.ended_at for turn in turns), *others)))
    return first, max(last, first + timedelta(seconds=1))


def _place(bar: Bar, rows: list[list[Bar]]) -> None:
    row = next((row for row in rows if row[-1].right <= bar.left), None)
    if row is None:
        rows.append([bar])
    elif _blends(row[-1], bar):
        row[-1].right = bar.right
        row[-1].count += 1
        row[-1].look = bar.look if bar.look in _TROUBLE else "several"
    else:
        row.append(bar)


def _blends(last: Bar, bar: Bar) -> bool:
    alike = last.look == bar.look or not {last.look, bar.look} & _TROUBLE
    sliver = last.count > 1 or last.right - last.left < _NARROW
    return alike and sliver and bar.right - last.right < _NARROW


def _style(turn: TurnSpan) -> str:
    if turn.outcome in (None, "completed"):
        return LOOKS.get(turn.step, "other")
    return "interrupted" if turn.outcome == "interrupted" else "failed"
