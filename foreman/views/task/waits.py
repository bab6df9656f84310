"""Why queued Dispatches have not started, with the fleet as it is now."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.fleet import accounts, control_plane, hosts
from foreman.model.dispatch import Stage, Step
from foreman.model.fleet.host import read_needs
from foreman.model.scheduling.schedule import Waiting
from foreman.model.scheduling.wait_reasons import NO_BEAT, Demand, Wait, delay, explain
from foreman.queue import run_load

_QUEUED = text("""
    SELECT task_id, run_id AS initiative_id, route, stage, needs, step, attempt_id, defect, crashes
    FROM dispatches WHERE run_id = :run AND state = 'queued' ORDER BY task_id
""")


class Waits:
    def __init__(self, connection: Connection, run_ids: Collection[int]) -> None:
        self._fleet = accounts.statuses(connection), hosts.present(connection)
        self._runs = run_load.read(connection, run_ids) if run_ids else {}
        self._known: dict[tuple[object, ...], Wait] = {}
        self.beat_alive = control_plane.beat_alive(connection)

    def of(self, row: Row[Any]) -> Wait:
        """Each lane is explained once."""
        kind = row.route, row.stage, row.step, row.needs, row.crashes, row.defect
        if (lane := (row.initiative_id, row.attempt_id is None, *kind)) not in self._known:
            self._known[lane] = explain(_waiting(row), self._runs[row.initiative_id], *self._fleet)
        return self._known[lane]

    @property
    def of_a_trial(self) -> Wait | None:
        """None unless the fleet could not run one."""
        return delay(Demand(needs_slot=False), *self._fleet) if self.beat_alive else NO_BEAT


def wait_reasons_of(
    connection: Connection, run_id: int, step: Step | None = None
) -> dict[int, Wait]:
    """By Task, internal Tasks included: why a queued Dispatch of this Run cannot start."""
    if not (rows := connection.execute(_QUEUED, {"run": run_id}).all()):
        return {}
    waits = Waits(connection, [run_id])
    found = {row.task_id: waits.of(row) for row in rows if step in (None, row.step)}
    return {task_id: wait for task_id, wait in found.items() if wait.lasting_reason}


def _waiting(row: Row[Any]) -> Waiting:
    return Waiting(
        id=0,
        run_id=row.initiative_id,
        task_id=0,
        priority=0,
        route=row.route,
        needs_slot=row.stage == Stage.TURN,
        step=Step(row.step),
        needs=read_needs(row.needs),
        crashes=row.crashes,
        in_attempt=row.attempt_id is not None,
        defect=row.defect,
    )
