"""A tick with 100,000 Tasks waiting, against one with 1,000."""

from collections.abc import Iterator
from statistics import median

from bench.lab import Lab
from bench.results import Line, timed, within
from bench.store import Store
from foreman.model.scheduling.pins import route_of
from foreman.model.scheduling.schedule import Reservation
from foreman.queue import reservations
from foreman.scheduler.tick import tick

_RUNS, _SLOTS, _TICKS = 5, 8, 101
# Each changes what the one before it left. The newest hundred Tasks stay ready.
_MOST = "task_id <= (SELECT max(id) - 100 FROM tasks)"
_BACKLOGS = {
    "all ready": "SELECT 1",
    "most pinned to an Account that no host offers": f"""
        UPDATE dispatches SET route = '{route_of(["foreman:account:away"])}' WHERE {_MOST}
    """,
    "most backing off": f"""
        UPDATE dispatches SET state = 'scheduled', expires_at = now() + interval '1 hour'
        WHERE {_MOST}
    """,
    "most blocked": f"""
        WITH ended AS (
            UPDATE dispatches SET state = 'ended', ended_at = now() WHERE {_MOST} RETURNING task_id
        )
        UPDATE tasks SET state = 'blocked', blocked_on = 'person', reason = 'It failed.'
            FROM ended WHERE id = task_id
    """,
}


def measure(lab: Lab) -> Iterator[Line]:
    stores = [_store(lab, tasks) for tasks in (100_000, 1000)]
    for backlog, statement in _BACKLOGS.items():
        for store in stores:
            store.execute(statement)
            store.execute("VACUUM ANALYZE")
        pairs = [[_tick(store) for store in stores] for _ in range(_TICKS)]
        many, few = (1000 * median(times) for times in zip(*pairs, strict=True))
        yield within(1.5, f"A tick with 100,000 Tasks, against 1,000: {backlog}", many, few, "ms")


def _store(lab: Lab, tasks: int) -> Store:
    store = Store(lab, f"tasks_{tasks}")
    store.join("north", _SLOTS, [store.add_account("here", _SLOTS)])
    store.add_account("away", _SLOTS)
    store.submit(_RUNS, tasks // _RUNS)
    return store


def _tick(store: Store) -> float:
    """One that fills every Slot. They are then emptied again."""
    made: list[Reservation] = []
    seconds = timed(lambda: made.extend(tick(store.database) or ()))
    assert len(made) == _SLOTS
    assert made[0].account_id
    with store.database.transaction() as connection:
        reservations.cancel_on_account(connection, made[0].account_id)
    return seconds
