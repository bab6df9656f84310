"""A record of why each Account's free Slots were free, for the Timeline."""

import json
from datetime import timedelta

from sqlalchemy import Connection, text

from foreman.model.fleet.account import AccountState, AccountStatus
from foreman.model.fleet.idle import Idle
from foreman.model.scheduling import pins
from foreman.model.scheduling.schedule import Snapshot, Waiting
from foreman.model.scheduling.wait_reasons import demand_of
from foreman.scheduler.snapshots import read_snapshot

EVERY_SECONDS = 2
KEPT = timedelta(days=30)

# A span grows for as long as it is seen to hold. A longer silence than this leaves a gap.
_NOTE = text("""
    WITH seen AS (
        SELECT s.*, last.id, last.ended_at, (last.cap, last.cause) = (s.cap, s.cause) AS same
        FROM jsonb_to_recordset(CAST(:seen AS jsonb)) AS s(account_id bigint, cap int, cause text)
        LEFT JOIN LATERAL (
            SELECT * FROM idle_spans WHERE account_id = s.account_id ORDER BY id DESC LIMIT 1
        ) last ON last.ended_at > now() - interval '15s'
    ), extended AS (
        UPDATE idle_spans i SET ended_at = now() FROM seen WHERE i.id = seen.id AND same
    )
    INSERT INTO idle_spans (account_id, cap, cause, started_at, ended_at)
    SELECT account_id, cap, cause, coalesce(ended_at, now()), now() FROM seen WHERE same IS NOT TRUE
""")
_FORGET = text("DELETE FROM idle_spans WHERE ended_at < now() - :kept")


def note(connection: Connection) -> None:
    snapshot = read_snapshot(connection)
    seen = [
        {"account_id": it.account.id, "cap": it.account.cap, "cause": why_idle(it, snapshot)}
        for it in snapshot.accounts
    ]
    connection.execute(_NOTE, {"seen": json.dumps(seen)})


def forget_old(connection: Connection) -> None:
    connection.execute(_FORGET, {"kept": KEPT})


def why_idle(status: AccountStatus, snapshot: Snapshot) -> Idle:
    if status.needs_person:
        return Idle.UNFUNDED if status.state == AccountState.UNFUNDED else Idle.QUARANTINE
    if status.paused_for or status.ceiling_held:
        return status.paused_for or Idle.CEILING
    offering = (it for it in snapshot.hosts if it.id in status.hosts)
    hosts = [it for it in offering if it.takes_work and not it.silent]
    if not hosts:
        return Idle.NO_HOST
    if not (wanted := [it for it in snapshot.waiting if _could_serve(status, it, snapshot)]):
        return Idle.NO_WORK
    if not (allowed := [it for it in wanted if not snapshot.runs[it.run_id].holds(it)]):
        return Idle.HELD_BACK
    roomy = [it for it in hosts if snapshot.room.get(it.id, 0) > 0]
    fits = any(not host.lacks(it.needs) for host in roomy for it in allowed)
    return Idle.BETWEEN_TURNS if fits or not status.free_slots else Idle.NO_HOST


def _could_serve(status: AccountStatus, waiting: Waiting, snapshot: Snapshot) -> bool:
    it = demand_of(waiting, snapshot.runs[waiting.run_id])
    willing = pins.reviewers([status]) if it.reviews else [status]
    return it.needs_slot and bool(pins.eligible(it.route, it.preference, willing, it.budgeted))
