"""Ending a Dispatch: the Slot, the attempt, the Task and the successor, in one transaction."""

from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, insert, select, text, update

from foreman.model.dispatches import DispatchState, Step
from foreman.model.endings import Ending, Successor, interrupted
from foreman.store import attempts, runs, tasks, turns
from foreman.store.tables import NOW, dispatches
from foreman.store.tables import attempts as attempts_table
from foreman.store.tables import tasks as tasks_table

_LAPSED = text("""
    SELECT d.id, d.run_id, h.name AS host FROM dispatches d JOIN hosts h ON h.id = d.host_id
    WHERE d.state = 'running' AND d.expires_at <= clock_timestamp() ORDER BY d.id LIMIT 200
""")


def settle(connection: Connection, dispatch_id: int, ending: Ending) -> None:
    """The caller holds the Run's lock, and either the lease or proof that it has lapsed."""
    ended = connection.execute(
        update(dispatches)
        .where(dispatches.c.id == dispatch_id)
        .values(state=DispatchState.ENDED, slot=None, outcome=ending.outcome, ended_at=NOW)
        .returning(dispatches)
    ).one()
    turns.abandon(connection, dispatch_id)
    successor = ending.successor
    if not (successor and successor.same_attempt):
        attempts.close(connection, ended.task_id, ending.outcome, ending.reason)
    state = ending.task_state(attempt_open=ended.attempt_id is not None)
    tasks.move(connection, state, {ended.task_id: ending.reason})
    if ending.spends_retry:
        this_task = update(tasks_table).where(tasks_table.c.id == ended.task_id)
        connection.execute(this_task.values(retries_spent=tasks_table.c.retries_spent + 1))
    # A Run of one dispatch starts no second attempt.
    if successor and (
        successor.same_attempt or not runs.get(connection, ended.run_id).only_task_id
    ):
        _follow(connection, ended, successor)


def _follow(connection: Connection, ended: Row[Any], successor: Successor) -> None:
    attempt_id = ended.attempt_id if successor.same_attempt else None
    if successor.step == Step.GATE:
        attempts.change_open(connection, ended.task_id, gate_round=attempts_table.c.gate_round + 1)
    home = select(tasks_table.c.workspace_host_id).where(tasks_table.c.id == ended.task_id)
    session_account = select(attempts_table.c.account_id).where(
        attempts_table.c.id == attempt_id, attempts_table.c.session_id.is_not(None)
    )
    delay = timedelta(seconds=successor.delay_seconds)
    connection.execute(
        insert(dispatches).values(
            run_id=ended.run_id,
            task_id=ended.task_id,
            attempt_id=attempt_id,
            branch_id=ended.branch_id,
            step=successor.step or ended.step,
            stage=successor.stage or ended.stage,
            route=ended.route,
            priority=ended.priority,
            home_host_id=home.scalar_subquery(),
            session_account_id=session_account.scalar_subquery(),
            setbacks=ended.setbacks + 1 if successor.setback else 0,
            crashes=ended.crashes + successor.crash,
            state=DispatchState.SCHEDULED if delay else DispatchState.QUEUED,
            expires_at=NOW + delay if delay else None,
        )
    )


def settle_lapsed(connection: Connection) -> None:
    """By now the guards of a lapsed lease have ended its processes, so its Slot is free."""
    lapsed = connection.execute(_LAPSED).all()
    if not (locked := runs.lock_available(connection, [row.run_id for row in lapsed])):
        return
    # Read again: before the locks were taken, a host could have been settling one itself.
    for row in connection.execute(_LAPSED).all():
        if row.run_id in locked:
            settle(connection, row.id, interrupted(f"host {row.host} stopped answering"))
