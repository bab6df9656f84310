"""Failures that may be a host's own. The host is marked, and the work goes to another."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from uuid import UUID

from sqlalchemy import Connection, delete, text

from foreman.db.tables import host_faults
from foreman.model.dispatch import Claim
from foreman.text import clip, one_line

# How long a marked host is passed over: at first, and if it then fails again. It is tried again at
# no Task's expense. A remote's outage marks whichever hosts happened to ask it, so that is brief.
_AFTER_A_REMOTE = {"first": timedelta(seconds=10), "again": timedelta(minutes=2)}
_AFTER_ITS_SET_UP = dict.fromkeys(_AFTER_A_REMOTE, timedelta(minutes=15))

_MARK = text("""
    INSERT INTO host_faults AS old (host_id, repository_id, until, reason)
    SELECT host_id, repository_id, clock_timestamp() + :first, :reason
    FROM dispatches WHERE id = :dispatch
    ON CONFLICT (host_id, repository_id) DO UPDATE
    SET reason = excluded.reason, until = CASE
        WHEN clock_timestamp() BETWEEN old.until AND old.until + :again
        THEN clock_timestamp() + :again ELSE greatest(old.until, excluded.until) END
""")

# Each host that could take the Dispatch, and whether it is marked for its repository.
_OTHERS = text("""
    SELECT h.id, EXISTS (
        SELECT FROM host_faults
        WHERE host_id = h.id AND repository_id = d.repository_id AND until > clock_timestamp()
    ) AS marked
    FROM dispatches d, hosts h
    WHERE d.id = :dispatch AND h.id <> d.host_id AND h.stopped_at IS NULL
      AND h.alive_until > clock_timestamp() AND NOT h.draining AND h.unfit IS NULL
      AND string_to_array(lower(d.needs), ',') <@ (h.labels || ('host:' || h.id))
      AND (d.slot IS NULL OR EXISTS (
          SELECT FROM offers WHERE host_id = h.id AND problem IS NULL AND quarantine IS NULL
            AND (account_id = d.account_id OR :any_account)))
""")


def mark_unreachable(connection: Connection, claim: Claim, reason: str) -> bool:
    """True if another host has yet to fail."""
    _mark(connection, claim, reason, _AFTER_A_REMOTE)
    found = connection.execute(_OTHERS, {"dispatch": claim.dispatch_id, "any_account": False})
    return not all(host.marked for host in found)


def mark(connection: Connection, claim: Claim, reason: str) -> None:
    _mark(connection, claim, reason, _AFTER_ITS_SET_UP)


def others(connection: Connection, claim: Claim) -> set[str]:
    """The ids of the other hosts that the tick might give this Dispatch."""
    found = connection.scalars(_OTHERS, {"dispatch": claim.dispatch_id, "any_account": True})
    return set(map(str, found))


def clear(
    connection: Connection, host_ids: Collection[UUID], repository_id: int | None = None
) -> None:
    marks = delete(host_faults).where(host_faults.c.host_id.in_(host_ids))
    if repository_id is not None:
        marks = marks.where(host_faults.c.repository_id == repository_id)
    connection.execute(marks)


def _mark(
    connection: Connection, claim: Claim, reason: str, lasting: Mapping[str, timedelta]
) -> None:
    said = clip(one_line(reason), 400)
    connection.execute(_MARK, {"dispatch": claim.dispatch_id, "reason": said, **lasting})
