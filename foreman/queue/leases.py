"""Claiming a Dispatch, and the fence that every later write passes through."""

from datetime import timedelta

from sqlalchemy import Connection, case, text, update

from foreman.db.tables import NOW, dispatches
from foreman.errors import LeaseLost
from foreman.model.dispatch import TRIALS, Claim, Stage
from foreman.model.fleet.host import Incarnation
from foreman.queue import runs

HELD = "id = :dispatch AND token = :token AND state = 'running' AND expires_at > clock_timestamp()"

_LOCK_RUN = text("""
    SELECT id FROM runs WHERE id = (SELECT run_id FROM dispatches WHERE id = :dispatch)
    FOR NO KEY UPDATE
""")

# A message is only a hint. Whatever the tick knew is checked again here, in the compare-and-set.
_CLAIM = text("""
    UPDATE dispatches d
    SET state = 'running', host_id = :host, token = coalesce(:token, nextval('fencing_tokens')),
        expires_at = clock_timestamp() + :lease, claimed_at = clock_timestamp()
    WHERE d.id = :dispatch AND d.state = 'reserved' AND coalesce(d.host_id, :host) = :host
      AND EXISTS (
          SELECT FROM hosts
          WHERE id = :host AND incarnation = :incarnation AND stopped_at IS NULL
            AND (NOT draining OR d.step = 'check') AND unfit IS NULL
            AND string_to_array(lower(d.needs), ',') <@ (labels || ('host:' || id))
      )
      AND (d.slot IS NULL OR EXISTS (
          SELECT FROM accounts a JOIN offers o ON o.account_id = a.id AND o.host_id = :host
          WHERE a.id = d.account_id AND o.problem IS NULL AND o.quarantine IS NULL
            AND a.removed_at IS NULL AND a.unfunded IS NULL
            AND coalesce(a.paused_until <= clock_timestamp(), true)
      ))
    RETURNING d.id, d.token, d.run_id, d.task_id, d.step
""")

# One statement, since every write begins with it. The Run is locked before the row is looked at.
_FENCE = text(f"""
    UPDATE dispatches SET writes = :serial
    WHERE run_id = (SELECT id FROM runs WHERE id = :run FOR NO KEY UPDATE)
      AND {HELD} AND writes < :serial
    RETURNING true
""")


def acquire(
    connection: Connection,
    dispatch_id: int,
    me: Incarnation,
    lease_seconds: float,
    token: int | None,
) -> Claim | None:
    if connection.scalar(_LOCK_RUN, {"dispatch": dispatch_id}) is None:
        return None
    lease = timedelta(seconds=lease_seconds)
    who = {"host": me.host_id, "incarnation": me.number, "token": token}
    row = connection.execute(_CLAIM, {"dispatch": dispatch_id, "lease": lease, **who}).one_or_none()
    if row is None:
        return None
    # Or the Run's next summary would be announced as the end of more work.
    if row.step not in TRIALS:
        runs.change(connection, row.run_id, last_served_at=NOW)
    return Claim(row.id, row.token, row.run_id, row.task_id)


def fence(connection: Connection, claim: Claim, serial: int) -> bool:
    """Locks the Run and checks the lease. False if write number `serial` is already committed,
    as happens when the answer to a commit is lost and the write is sent again."""
    values = {"dispatch": claim.dispatch_id, "token": claim.token}
    while not connection.scalar(_FENCE, values | {"run": claim.run_id, "serial": serial}):
        writes = connection.scalar(text(f"SELECT writes FROM dispatches WHERE {HELD}"), values)
        if writes is None:
            raise LeaseLost("the lease has lapsed")
        if writes >= serial:
            return False
        # It waited so long for the lock that it saw the lease as it was, before its renewals.
    return True


def advance(connection: Connection, claim: Claim, stage: Stage) -> None:
    """The stages after the turn need no Slot, so it is given back here."""
    # Getting past a stage clears it of the hosts that died during it.
    crashes = case((dispatches.c.stage == stage, dispatches.c.crashes), else_=0)
    change(connection, claim, stage=stage, slot=None, setbacks=0, crashes=crashes)


def change(connection: Connection, claim: Claim, **values: object) -> None:
    this = update(dispatches).where(dispatches.c.id == claim.dispatch_id)
    connection.execute(this.values(values))
