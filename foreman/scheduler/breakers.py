"""Which Runs' Breakers trip at this tick. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from foreman.model.scheduling import breakers
from foreman.model.scheduling.breakers import PAUSED, Halt, Thresholds
from foreman.model.scheduling.pins import eligible
from foreman.model.scheduling.schedule import RunLoad, Snapshot, Waiting


def tripping(snapshot: Snapshot, thresholds: Thresholds) -> dict[int, Halt]:
    queues: dict[int, list[Waiting]] = defaultdict(list)
    for waiting in snapshot.waiting:
        queues[waiting.run_id].append(waiting)
    armed = (run for run in snapshot.runs.values() if all(h.kind == PAUSED for h in run.halts))
    found = {run.id: _judge(run, queues[run.id], snapshot, thresholds) for run in armed}
    return {run_id: halt for run_id, halt in found.items() if halt}


def _judge(
    run: RunLoad, queue: Sequence[Waiting], snapshot: Snapshot, thresholds: Thresholds
) -> Halt | None:
    if halt := breakers.overspent(run.readings):
        return halt
    if not (new := [waiting for waiting in queue if waiting.is_new and not run.holds(waiting)]):
        return None
    defect = any(waiting.defect and waiting.is_first for waiting in new)
    if halt := breakers.before_new_work(run.readings, thresholds, defect=defect):
        return halt
    waits = [
        status.limited_for
        for route, budgeted in {(waiting.route, run.budgeted(waiting)) for waiting in new}
        for status in eligible(route, run.preference, snapshot.accounts, budgeted)
        if not status.needs_person
    ]
    return breakers.paused_too_long(run.readings, thresholds, min(waits, default=timedelta()))
