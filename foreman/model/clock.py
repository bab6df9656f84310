"""Times on a wall clock: an Account's working hours, `--until` and the digest."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

from foreman.errors import BadInput
from foreman.text import clip

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])")
_SHIFT = re.compile(r"(?:([a-z]+)(?:-([a-z]+))?)? ?(?:([0-9:]+)-([0-9:]+))?")
_MIDNIGHT = time()


@dataclass(frozen=True)
class Shift:
    """Begins on each of its weekdays. An end that is not after its start is on the next day."""

    weekdays: frozenset[int]
    start: time
    end: time


def read_clock(written: str) -> time:
    if not (match := _CLOCK.fullmatch(written)):
        raise BadInput(f'"{clip(written, 80)}" is not a time of day. Write it like 07:00 or 19:30.')
    return time(int(match[1]), int(match[2]))


@cache
def read_zone(written: str) -> ZoneInfo:
    for name in available_timezones():
        if name.lower() == written.lower():
            return ZoneInfo(name)
    raise BadInput(f'"{clip(written, 80)}" is not a time zone. Write it like Europe/Berlin or UTC.')


def read_hours(written: str) -> list[Shift]:
    """Such as `19:00-07:00` or `Mon-Fri 19:00-07:00, Sat-Sun`."""
    tidy = re.sub(r" ?[-\N{EN DASH}] ?", "-", " ".join(written.lower().split()))
    parts = [part.strip() for part in tidy.split(",")]
    shifts = [_shift(part) for part in parts]
    # Either could be misread as a working day that nobody meant to lend.
    for first, second in pairwise(parts):
        if ":" not in first and ":" in second:
            raise BadInput(
                f'"{first}, {second}" could mean all of "{first}", or only those hours of it. '
                f'Give it hours of its own, such as "{first} 00:00-24:00", or put whole days last.'
            )
        if first[0].isalpha() and not second[0].isalpha():
            raise BadInput(
                f'"{second}" after "{first}" could mean those days, or every day. Name its days.'
            )
    return shifts


def _shift(written: str) -> Shift:
    if not written or not (match := _SHIFT.fullmatch(written)):
        raise BadInput(
            f'"{clip(written, 80)}" cannot be read as hours. Write them like '
            '"19:00-07:00" or "Mon-Fri 19:00-07:00, Sat-Sun".'
        )
    first = _weekday(match[1] or "mon")
    last = _weekday(match[2] or match[1] or "sun")
    weekdays = frozenset((first + n) % 7 for n in range((last - first) % 7 + 1))
    if not match[3]:
        return Shift(weekdays, _MIDNIGHT, _MIDNIGHT)
    end = _MIDNIGHT if match[4] == "24:00" else read_clock(match[4])
    return Shift(weekdays, read_clock(match[3]), end)


def _weekday(written: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(written) >= 3 and name.startswith(written):
            return number
    raise BadInput(f'"{clip(written, 80)}" is not a day. Write Mon, Tue and so on.')


def next_opening(shifts: list[Shift], zone: tzinfo, now: datetime) -> datetime | None:
    """None while `now` is inside a shift."""
    ahead = [start for start, end in _spans(shifts, zone, now) if max(start, now) < end]
    return opening if (opening := min(ahead)) > now else None


def _spans(shifts: list[Shift], zone: tzinfo, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    # Two weeks, since a change of the clocks can swallow one whole shift.
    for offset in range(-1, 15):
        day = now.astimezone(zone).date() + timedelta(days=offset)
        for shift in shifts:
            if day.weekday() in shift.weekdays:
                last_day = day + timedelta(days=shift.end <= shift.start)
                yield moment(day, shift.start, zone), moment(last_day, shift.end, zone)


def moment(day: date, clock: time, zone: tzinfo | None) -> datetime:
    """When the clock first shows that time, or jumps past it. In UTC, where comparing is safe
    while clocks change. No zone means this machine's."""
    wall = datetime.combine(day, clock)
    earliest, latest = (int(wall.replace(tzinfo=zone, fold=n).timestamp()) for n in (1, 0))
    skipped = range(earliest, latest)  # empty unless the clocks go forward over it

    def shown(second: int) -> datetime:
        return datetime.fromtimestamp(second, zone).replace(tzinfo=None)

    at = earliest + bisect_left(skipped, wall, key=shown) if skipped else latest
    return datetime.fromtimestamp(at, UTC)


def next_time(clock: time, zone: tzinfo | None, now: datetime) -> datetime:
    today = now.astimezone(zone).date()
    moments = (moment(today + timedelta(days=days), clock, zone) for days in (0, 1))
    return next(found for found in moments if found > now)


def read_daily(written: str) -> tuple[time, tzinfo | None]:
    """`07:00` on this machine's clock, or `07:00 Europe/Berlin`."""
    clock, _, zone = " ".join(written.split()).partition(" ")
    return read_clock(clock), read_zone(zone) if zone else None
