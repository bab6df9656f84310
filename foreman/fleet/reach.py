"""Repositories that a host has lately failed to reach."""

from datetime import timedelta

from sqlalchemy import Connection, text

from foreman.model.dispatch import Claim

_STANDS_ASIDE = timedelta(minutes=2)

_NOTE = text("""
    INSERT INTO unreached (host_id, repository_id, until)
    SELECT host_id, repository_id, clock_timestamp() + :aside FROM dispatches WHERE id = :dispatch
    ON CONFLICT (host_id, repository_id) DO UPDATE SET until = excluded.until
""")

_UNTRIED = text("""
    SELECT EXISTS (
        SELECT FROM dispatches d, hosts h
        WHERE d.id = :dispatch AND h.stopped_at IS NULL AND h.alive_until > clock_timestamp()
          AND NOT h.draining AND h.unfit IS NULL
          AND string_to_array(lower(d.needs), ',') <@ (h.labels || ('host:' || h.id))
          AND (d.slot IS NULL OR EXISTS (
              SELECT FROM offers WHERE host_id = h.id AND account_id = d.account_id
                AND problem IS NULL AND quarantine IS NULL))
          AND NOT EXISTS (
              SELECT FROM unreached WHERE host_id = h.id AND repository_id = d.repository_id
                AND until > clock_timestamp())
    )
""")


def leave_to_others(connection: Connection, claim: Claim) -> bool:
    """The claim's host stands aside from its repository. True if another host has yet to fail."""
    connection.execute(_NOTE, {"dispatch": claim.dispatch_id, "aside": _STANDS_ASIDE})
    return bool(connection.scalar(_UNTRIED, {"dispatch": claim.dispatch_id}))
