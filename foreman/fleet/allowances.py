"""What a turn may spend, under its Run's budgets and its Account's daily ceilings."""

from uuid import UUID

from sqlalchemy import Connection, func, select, text

from foreman.db.tables import NOW, runs, turns
from foreman.model.fleet.account import Account
from foreman.model.scheduling.budget import Balance, Measure, Spent, balances, share
from foreman.queue.record import turns as ledger

_CEILING_LOCK = 0x6F70_7303

# Work that is at its Gates counts too, since it may need a turn to fix one.
_AT_ONCE = text("""
    SELECT count(*) FROM (
        SELECT FROM dispatches WHERE state <> 'ended' AND run_id = coalesce(:run, run_id)
        LIMIT (SELECT sum(cap) FROM accounts WHERE id = coalesce(:account, id)
                                               AND (removed_at IS NULL OR id = :account))
    ) at_once
""")


def left_for(connection: Connection, run_id: int, account: Account, turn_id: UUID) -> list[Balance]:
    """As every other turn leaves them."""
    budgets, _ = _budgets(connection, run_id, turn_id)
    ceilings, _ = _ceilings(connection, account, turn_id)
    return [*budgets, *ceilings]


def set_aside(connection: Connection, run_id: int, account: Account, turn_id: UUID) -> float | None:
    """The dollars for a turn whose vendor must be told at its start, if any limit counts them.

    The Run is locked, and so is the ceiling from here on: no dollar is given to two turns.
    """
    if account.sharing.daily_cost:
        connection.execute(select(func.pg_advisory_xact_lock(_CEILING_LOCK, account.id)))
    limits = (
        (*_budgets(connection, run_id, turn_id), {"run": run_id, "account": None}),
        (*_ceilings(connection, account, turn_id), {"run": None, "account": account.id}),
    )
    shares = (
        share(balance, turns=connection.scalar(_AT_ONCE, under), holders=spent.holders)
        for found, spent, under in limits
        for balance in found
        if balance.measure == Measure.COST
    )
    return min(shares, default=None)


def _budgets(connection: Connection, run_id: int, turn_id: UUID) -> tuple[list[Balance], Spent]:
    terms = select(runs.c.budget_usd, runs.c.budget_tokens, runs.c.spend_since)
    usd, tokens, since = connection.execute(terms.where(runs.c.id == run_id)).one()
    if not (usd or tokens):
        return [], Spent()
    spent = ledger.spent(connection, (turns.c.run_id == run_id) & (turns.c.id != turn_id), since)
    return list(balances("the Run's budget", usd, tokens, spent)), spent


def _ceilings(
    connection: Connection, account: Account, turn_id: UUID
) -> tuple[list[Balance], Spent]:
    sharing = account.sharing
    if not (sharing.daily_cost or sharing.daily_tokens):
        return [], Spent()
    since = sharing.day_began(connection.execute(select(NOW)).scalar_one())
    others = (turns.c.account_id == account.id) & (turns.c.id != turn_id)
    spent = ledger.spent(connection, others, since)
    return list(sharing.ceilings(spent)), spent
