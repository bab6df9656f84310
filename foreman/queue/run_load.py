"""Runs as the schedule sees them: how busy each is, and what holds its new work back."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.db.rows import typed
from foreman.model.scheduling.breakers import BreakerReadings
from foreman.model.scheduling.budget import Spent
from foreman.model.scheduling.schedule import RunLoad
from foreman.queue.record.turns import SPENT
from foreman.queue.runs import PREFERENCE, halts_of, preference_of

# The ledger and the Tasks are read only for a Run that has a budget or --max-open. Work under way
# counts as open, since it will be: so does a Task whose Defects are being fixed.
_LOADS = f"""
    SELECT r.id, r.state = 'active' AS active, {PREFERENCE},
           coalesce(extract(epoch FROM r.last_served_at), 0)::float8 AS last_served,
           (SELECT count(*) FROM dispatches
            WHERE run_id = r.id AND state IN ('reserved', 'running')
              AND step <> 'retrial') AS live,
           EXISTS (SELECT FROM dispatches
                   WHERE run_id = r.id AND state = 'scheduled'
                     AND step <> 'retrial') AS backing_off,
           r.paused_by, r.breaker, r.breaker_reason, r.max_open,
           r.budget_usd, r.budget_tokens, r.failures_in_a_row, spent.*,
           clock_timestamp() - r.counted_since AS counted_for,
           CASE WHEN r.deadline <= clock_timestamp() THEN r.deadline END AS passed_deadline,
           (SELECT count(DISTINCT task_id) FROM dispatches
            WHERE run_id = r.id AND defect AND step = 'implement'
              AND (state = 'reserved' OR claimed_at >= r.counted_since)) AS defects,
           (SELECT count(*) FROM tasks t
            WHERE r.max_open IS NOT NULL AND t.initiative_id = r.id AND t.lands_on_id IS NULL
              AND t.kind IN ('task', 'slice') AND (
                  t.state IN ('running', 'in_review')
                  OR t.id IN (SELECT task_id FROM dispatches
                              WHERE run_id = r.id AND state = 'reserved')
                  OR t.id IN (SELECT lands_on_id FROM tasks
                              WHERE initiative_id = r.id AND state IN ('todo', 'running'))
              )) AS open
    FROM runs r LEFT JOIN accounts a ON a.id = r.account_id, LATERAL (
        SELECT {SPENT}
        FROM turns WHERE (r.budget_usd IS NOT NULL OR r.budget_tokens IS NOT NULL)
          AND run_id = r.id AND coalesce(ended_at >= r.spend_since, true)
    ) spent
    WHERE r.id = ANY(CAST(:runs AS bigint[]))
"""
_NAMED = text(_LOADS)
_NAMED_OR_ACTIVE = text(f"{_LOADS} OR r.state = 'active'")


def read(
    connection: Connection, run_ids: Collection[int], *, and_active: bool = False
) -> dict[int, RunLoad]:
    rows = connection.execute(_NAMED_OR_ACTIVE if and_active else _NAMED, {"runs": list(run_ids)})
    return {row.id: _load(row) for row in rows}


def _load(row: Row[Any]) -> RunLoad:
    return RunLoad(
        id=row.id,
        active=row.active,
        live=row.live,
        backing_off=row.backing_off,
        last_served=row.last_served,
        preference=preference_of(row),
        halts=halts_of(row.breaker, row.breaker_reason, row.paused_by),
        max_open=row.max_open,
        open=row.open,
        readings=BreakerReadings(
            counted_for=row.counted_for,
            defects=row.defects,
            failures_in_a_row=row.failures_in_a_row,
            budget_usd=row.budget_usd,
            budget_tokens=row.budget_tokens,
            spent=typed(Spent, row),
            passed_deadline=row.passed_deadline,
        ),
    )
