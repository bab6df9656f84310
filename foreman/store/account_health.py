"""What the end of a turn says about its Account."""

from uuid import UUID

from sqlalchemy import Connection, func, select, update

from foreman.model.accounts import FAILURES_BEFORE_QUARANTINE, Account, AccountState, pause_end
from foreman.model.dispatches import Claim
from foreman.model.text import clip, one_line, rfc3339
from foreman.model.turns import Failure, FailureKind
from foreman.store import events
from foreman.store.tables import NOW, accounts, offers


def note_turn(
    connection: Connection, claim: Claim, account: Account, host_id: UUID, failure: Failure | None
) -> None:
    this_account = update(accounts).where(accounts.c.id == account.id)
    this_offer = update(offers).where(
        offers.c.account_id == account.id, offers.c.host_id == host_id
    )
    if failure is None:
        connection.execute(
            this_offer.where(offers.c.credential_failures > 0).values(credential_failures=0)
        )
        return
    said = clip(one_line(failure.message), 300).rstrip(".")

    def announce(state: AccountState, until: str | None = None) -> None:
        facts = {"account": account.name, "state": state, "reason": said, "until": until}
        events.record(connection, claim.run_id, "account", claim.task_id, **facts)

    if failure.kind == FailureKind.RATE_LIMITED:
        now = connection.execute(select(NOW)).scalar_one()
        until = pause_end(now, failure.reset_at, from_prose=failure.reset_from_prose)
        later = func.greatest(accounts.c.paused_until, until)
        connection.execute(this_account.values(paused_until=later))
        announce(AccountState.PAUSED, rfc3339(until))
    elif failure.kind == FailureKind.UNFUNDED:
        connection.execute(this_account.values(unfunded=said))
        announce(AccountState.UNFUNDED)
    elif failure.kind == FailureKind.CREDENTIAL_FAILED:
        counted = this_offer.values(credential_failures=offers.c.credential_failures + 1)
        in_a_row = connection.scalar(counted.returning(offers.c.credential_failures)) or 0
        if in_a_row >= FAILURES_BEFORE_QUARANTINE:
            connection.execute(this_offer.values(quarantine=said))
            announce(AccountState.QUARANTINED)
