"""What the end of a turn says about its Account, and a person's putting it right."""

from collections.abc import Sequence, Set
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import Connection, func, select, text, update

from foreman.db import outbox
from foreman.db.tables import NOW, accounts, hosts, offers
from foreman.model.dispatch import Claim
from foreman.model.fleet.account import Account, AccountState, RefusedTurn, pause_end
from foreman.model.scheduling.budget import Measure
from foreman.model.turn import Failure, FailureKind, Utilisation
from foreman.queue import runs
from foreman.queue.record import events
from foreman.text import clip, one_line, rfc3339

# The vendor took the credential and did the work, whatever became of it.
_ACCEPTED = {None, FailureKind.INVALID_REPORT, FailureKind.MAX_TURNS, FailureKind.OVER_BUDGET}
_SAME_PAUSE = timedelta(minutes=5)

# A turn that began before a pause says nothing about whether that is over.
_ACCEPT = text("""
    WITH no_longer_limited AS (
        UPDATE accounts SET limited_since = NULL
        WHERE id = :account AND limited_since IS NOT NULL AND paused_until <= clock_timestamp()
    ), refused AS (
        SELECT quarantine FROM offers
        WHERE account_id = :account AND host_id = :host
          AND (credential_failures > 0 OR quarantine IS NOT NULL)
        FOR NO KEY UPDATE
    )
    UPDATE offers SET credential_failures = 0, quarantine = NULL, quarantined_at = NULL
    FROM refused WHERE account_id = :account AND host_id = :host
    RETURNING refused.quarantine IS NOT NULL
""")

# The offer counts how many have come in a row.
_REFUSED_TURNS = text("""
    SELECT u.outcome, u.started_at, u.ended_at, d.task_id
    FROM turns u JOIN dispatches d ON d.id = u.dispatch_id
    WHERE u.account_id = :account AND d.host_id = :host AND u.ended_at IS NOT NULL
      AND (u.outcome = 'credential_failed'
           OR u.outcome = 'vendor_error' AND coalesce(u.total_tokens, 0) = 0)
    ORDER BY u.dispatch_id = :dispatch DESC, u.ended_at DESC LIMIT :count
""")

_RUNS_THAT_SAW_IT_OUT = text("""
    SELECT run_id FROM (
        SELECT DISTINCT ON (run_id) run_id, data FROM events
        WHERE kind = 'account' AND data->>'account' = :name ORDER BY run_id, id DESC
    ) latest
    WHERE data->>'state' <> 'active'
      AND coalesce(CAST(data->>'until' AS timestamptz) > clock_timestamp(), true)
    ORDER BY run_id
""")


def note_turn(
    connection: Connection,
    claim: Claim,
    account: Account,
    host_id: UUID,
    failure: Failure | None,
    utilisation: Sequence[Utilisation] = (),
) -> None:
    turn = _EndedTurn(connection, claim, account, host_id)
    if utilisation:
        turn.reported(utilisation)
    if failure is None or failure.kind in _ACCEPTED:
        turn.accepted()
    elif failure.kind == FailureKind.RATE_LIMITED:
        turn.rate_limited(failure)
    elif failure.kind == FailureKind.UNFUNDED:
        turn.unfunded(failure)
    elif failure.kind == FailureKind.CREDENTIAL_FAILED or failure.may_be_the_accounts:
        turn.refused(failure)


def note_unreported(
    connection: Connection, account: Account, unreported: Set[Measure] | None
) -> None:
    if unreported is not None:
        names = sorted(map(str, unreported))
        changed = (accounts.c.id == account.id) & (accounts.c.unreported != names)
        connection.execute(update(accounts).where(changed).values(unreported=names))


def note_resume(connection: Connection, account: Account, who: str) -> None:
    """On the Record of each Run that last heard that the Account was out."""
    facts = {"account": account.name, "state": AccountState.ACTIVE, "until": None, "who": who}
    for run_id in connection.scalars(_RUNS_THAT_SAW_IT_OUT, {"name": account.name}).all():
        runs.lock(connection, run_id)
        events.record(connection, run_id, "account", None, **facts, reason=f"{who} resumed it")


class _EndedTurn:
    """Several turns may run into the same trouble at once. Only the first announces it."""

    def __init__(
        self, connection: Connection, claim: Claim, account: Account, host_id: UUID
    ) -> None:
        self._connection, self._claim, self._account = connection, claim, account
        self._host_id = host_id
        self._keys = {"account": account.id, "host": host_id, "dispatch": claim.dispatch_id}
        self._this_account = update(accounts).where(accounts.c.id == account.id)
        self._this_offer = update(offers).where(
            offers.c.account_id == account.id, offers.c.host_id == host_id
        )

    def reported(self, utilisation: Sequence[Utilisation]) -> None:
        now = self._connection.execute(select(NOW)).scalar_one()
        windows = {
            clip(one_line(it.window), 40): {
                "fraction": it.fraction,
                "reset_at": pause_end(now, it.reset_at, from_prose=False).isoformat(),
            }
            for it in utilisation
            if it.reset_at is None or it.reset_at > now
        }
        merged = accounts.c.utilisation.concat(windows)
        self._connection.execute(self._this_account.values(utilisation=merged))

    def accepted(self) -> None:
        if self._connection.scalar(_ACCEPT, self._keys):
            self._record(AccountState.ACTIVE, "a turn that was under way succeeded")

    def rate_limited(self, failure: Failure) -> None:
        current = select(NOW, accounts.c.paused_until).where(accounts.c.id == self._account.id)
        now, earlier = self._connection.execute(current.with_for_update(key_share=True)).one()
        until = pause_end(now, failure.reset_at, from_prose=failure.reset_from_prose)
        # A limit that is met again as soon as it lapses is still the same spell.
        continues = earlier is not None and now < earlier + _SAME_PAUSE
        self._connection.execute(
            self._this_account.values(
                paused_until=func.greatest(accounts.c.paused_until, until),
                pause_reason=self._said(failure),
                limited_since=func.coalesce(accounts.c.limited_since, now) if continues else now,
            )
        )
        if earlier is None or earlier <= now or until > earlier + _SAME_PAUSE:
            self._announce(AccountState.PAUSED, failure, until)

    def unfunded(self, failure: Failure) -> None:
        funded = self._this_account.where(accounts.c.unfunded.is_(None))
        if self._connection.execute(funded.values(unfunded=self._said(failure))).rowcount:
            self._announce(AccountState.UNFUNDED, failure)

    def refused(self, failure: Failure) -> None:
        failures = offers.c.credential_failures
        counted = self._this_offer.where(offers.c.quarantine.is_(None))
        in_a_row = self._connection.scalar(
            counted.values(credential_failures=failures + 1).returning(failures)
        )
        if not in_a_row:
            return
        rows = self._connection.execute(_REFUSED_TURNS, self._keys | {"count": in_a_row})
        this, *earlier = (RefusedTurn(*row) for row in rows)
        if this.confirms(earlier):
            self._connection.execute(
                self._this_offer.values(quarantine=self._said(failure), quarantined_at=NOW)
            )
            self._announce(AccountState.QUARANTINED, failure)

    def _said(self, failure: Failure) -> str:
        """The Record names an Account, and never where its credential lives."""
        said = failure.message.replace(self._account.source, f"[{self._account.source_kind}]")
        return clip(one_line(said), 300).rstrip(".")

    def _record(self, state: AccountState, reason: str, until: datetime | None = None) -> str:
        """Returns the host's name."""
        named = select(hosts.c.name).where(hosts.c.id == self._host_id)
        host: str = self._connection.execute(named).scalar_one()
        facts = {"account": self._account.name, "state": state, "reason": reason, "host": host}
        when = rfc3339(until) if until else None
        run_id, task_id = self._claim.run_id, self._claim.task_id
        events.record(self._connection, run_id, "account", task_id, **facts, until=when)
        return host

    def _announce(
        self, state: AccountState, failure: Failure, until: datetime | None = None
    ) -> None:
        name, said = self._account.name, self._said(failure)
        host = self._record(state, said, until)
        if until is None:
            body = (
                f"On host {host}: {said}. Put it right, then: opsee foreman account resume {name}"
            )
            outbox.notify(self._connection, "quarantine", f'Account "{name}" is {state}', body)
