"""Which waiting Dispatches a host prepares before they have a Slot. Pure.

They are those that would start next. Preparing one gives it no claim to a Slot, so the order in
which Dispatches start is the same with it as without.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import UUID

from foreman.model.scheduling.schedule import Reservation, Snapshot
from foreman.scheduler.decide import decide, having_started


def to_prepare(
    snapshot: Snapshot, made: Sequence[Reservation], now: Mapping[int, UUID], defect_cap: int = 0
) -> dict[int, UUID]:
    """The host of each, by its id. `now` has the same for the queued ones that have one already."""
    started, runs = {it.dispatch_id for it in made}, dict(snapshot.runs)
    for it in (it for it in snapshot.waiting if it.id in started):
        runs[it.run_id] = having_started(runs[it.run_id], it)
    waiting = [it for it in snapshot.waiting if it.can_be_prepared and it.id not in started]
    most = {host.id: host.most_prepared for host in snapshot.hosts if host.id in snapshot.room}
    as_if_free = replace(
        snapshot,
        accounts=[replace(it, held=frozenset(), verifying=0) for it in snapshot.accounts],
        room={host: min(most[host], room) for host, room in snapshot.room.items()},
        unclaimed=(),
        runs=runs,
        waiting=waiting,
    )
    upcoming = decide(as_if_free, defect_cap, ahead=True) if waiting else []
    wanted = {it.dispatch_id: it.host_id for it in upcoming if it.host_id}
    # One that has only slipped a place keeps what was prepared for it, if there is room.
    held = {it.id for it in waiting if runs[it.run_id].holds(it)}
    counts, decided = Counter(wanted.values()), wanted.keys() | started | held
    for dispatch_id, host in sorted(now.items()):
        goes_on = host in most and (counts[host] > 0 or snapshot.room[host] <= 0)
        if goes_on and dispatch_id not in decided and counts[host] < most[host]:
            wanted[dispatch_id] = host
            counts[host] += 1
    return wanted
