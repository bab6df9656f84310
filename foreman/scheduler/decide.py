"""Which waiting Dispatches get a Slot and a host. Pure."""

import heapq
from collections import defaultdict
from dataclasses import replace

from foreman.model.dispatch import Step
from foreman.model.scheduling.schedule import (
    MOST_PREPARATIONS,
    MOST_RESERVATIONS,
    Reservation,
    RunLoad,
    Snapshot,
    Waiting,
)
from foreman.model.scheduling.wait_reasons import demand_of, why_stuck
from foreman.scheduler.capacity import Capacity


def decide(snapshot: Snapshot, defect_cap: int = 0, *, ahead: bool = False) -> list[Reservation]:
    """Follow-ups first; then the Run with the fewest live Dispatches, or that has waited longest;
    within a Run, priority and then age. Those that are chosen `ahead` each get a named host."""
    most = MOST_PREPARATIONS if ahead else MOST_RESERVATIONS
    capacity, runs = Capacity(snapshot, name_hosts=ahead), dict(snapshot.runs)
    tiers: dict[int, dict[int, list[Waiting]]] = defaultdict(lambda: defaultdict(list))
    for waiting in sorted(snapshot.waiting, key=lambda w: (w.priority, -w.task_id)):
        # One that needs a whole host must have it before anything else is put there.
        tier = 0 if waiting.runs_alone else 1 if waiting.follows_up else 2
        tiers[tier][waiting.run_id].append(waiting)
    reservations: list[Reservation] = []
    for _, queues in sorted(tiers.items()):
        turns = sorted((runs[run].live, runs[run].last_served, run) for run in queues)
        while turns and len(reservations) < most:
            run = runs[heapq.heappop(turns)[-1]]
            waiting = queues[run.id].pop()
            capped = waiting.defect and waiting.is_first and 0 < defect_cap <= run.readings.defects
            if not (capped or run.holds(waiting)) and (made := capacity.place(waiting)):
                reservations.append(made)
                run = runs[run.id] = having_started(run, waiting)
            if queues[run.id]:
                heapq.heappush(turns, (run.live, run.last_served, run.id))
    return reservations


def moving_runs(snapshot: Snapshot) -> set[int]:
    """The Runs that will get further without a person."""
    moving = {run.id for run in snapshot.runs.values() if run.live or run.backing_off}
    for waiting in snapshot.waiting:
        run = snapshot.runs[waiting.run_id]
        if run.id in moving or waiting.step == Step.RETRIAL or run.holds(waiting):
            continue
        if why_stuck(demand_of(waiting, run), snapshot.accounts, snapshot.hosts) is None:
            moving.add(run.id)
    return moving


def having_started(run: RunLoad, waiting: Waiting) -> RunLoad:
    defects = run.readings.defects + (waiting.is_first and waiting.defect)
    opened = run.open + (waiting.is_first and not waiting.defect)
    return replace(
        run, live=run.live + 1, open=opened, readings=replace(run.readings, defects=defects)
    )
