"""Accounts as registered, and as the fleet sees them now."""

from collections import defaultdict
from dataclasses import asdict, astuple
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import NOW, accounts, dispatches, offers, secret_variables, turns
from foreman.errors import BadInput
from foreman.model.fleet.account import (
    Account,
    AccountState,
    AccountStatus,
    Offer,
    SourceKind,
    judge_account,
    remark,
)
from foreman.model.fleet.account_limits import Pause, Sharing, pauses
from foreman.model.fleet.idle import Idle
from foreman.model.scheduling.budget import Spent
from foreman.model.turn import Limits, Utilisation
from foreman.queue.record import turns as ledger

_RECENT = timedelta(days=1)
_CEILING_HELD = "waiting for its running turns, which may use all that is left of its daily ceiling"

_BY_ID = select(accounts).where(accounts.c.id == bindparam("id"))


def _account(row: Row[Any]) -> Account:
    return Account(
        name=row.name,
        vendor=row.vendor,
        source_kind=SourceKind(row.source_kind),
        source=row.source,
        cap=row.cap,
        model=row.model,
        env=row.env,
        limits=Limits(row.max_turns, row.stall_timeout_ms, row.turn_timeout_ms),
        id=row.id,
        reserve=row.reserve,
        sharing=Sharing(**row.sharing),
        reports=tuple(row.reports),
        unreported=tuple(row.unreported),
        reviews=row.reviews,
        command=row.command,
        pass_as=row.pass_as,
        login_file=row.login_file,
    )


def _columns(account: Account) -> dict[str, object]:
    columns = asdict(account)
    del columns["id"]
    limits: dict[str, object] = columns.pop("limits")
    return columns | limits


def registered(connection: Connection) -> list[Account]:
    current = select(accounts).where(accounts.c.removed_at.is_(None)).order_by(accounts.c.id)
    return [_account(row) for row in connection.execute(current)]


def by_id(connection: Connection, account_id: int) -> Account:
    return _account(connection.execute(_BY_ID, {"id": account_id}).one())


def by_name(connection: Connection, name: str) -> Account:
    known = registered(connection)
    for account in known:
        if account.name.lower() == name.lower():
            return account
    have = f"There is: {', '.join(a.name for a in known)}." if known else "There is none yet."
    raise BadInput(f'No Account is named "{name}". {have} See: opsee foreman account add --help')


def key_variables(connection: Connection) -> frozenset[str]:
    """Removed Accounts too: their keys are still in the hosts' environments."""
    sources = select(accounts.c.source).where(accounts.c.source_kind == SourceKind.KEY_ENV)
    return frozenset(connection.scalars(sources.union(select(secret_variables.c.name))))


def keep_secret(connection: Connection, variable: str) -> None:
    """From now on, no agent, Gate or app inherits this variable, and its value is redacted."""
    connection.execute(insert(secret_variables).values(name=variable).on_conflict_do_nothing())


def statuses(connection: Connection) -> list[AccountStatus]:
    offered: dict[int, list[Offer]] = defaultdict(list)
    for account_id, *offer in connection.execute(
        text("""
            SELECT o.account_id, h.id, h.name,
                   h.stopped_at IS NULL AND h.alive_until > clock_timestamp(),
                   o.problem, o.quarantine, o.quarantined_at
            FROM offers o JOIN hosts h ON h.id = o.host_id
            WHERE NOT (h.removed AND h.stopped_at IS NOT NULL) ORDER BY h.name
        """)
    ):
        offered[account_id].append(Offer(*offer))
    rows = connection.execute(
        text("""
            SELECT a.*, clock_timestamp() AS now, slots.* FROM accounts a, LATERAL (
                SELECT coalesce(array_agg(slot), '{}') AS held,
                       count(*) FILTER (WHERE step = 'verify') AS verifying
                FROM dispatches WHERE account_id = a.id AND slot IS NOT NULL
            ) slots WHERE removed_at IS NULL ORDER BY id
        """)
    ).all()
    return [_status(connection, row, offered[row.id]) for row in rows]


def _status(connection: Connection, row: Row[Any], offered: list[Offer]) -> AccountStatus:
    account = _account(row)
    today = _spent_today(connection, account, row.now)
    reported = [
        Utilisation(window, it["fraction"], datetime.fromisoformat(it["reset_at"]))
        for window, it in row.utilisation.items()
    ]
    found = list(pauses(account.sharing, row.now, today, reported))
    ceiling_held = not found and any(not it.left for it in account.sharing.ceilings(today))
    limited = row.paused_until is not None and row.paused_until > row.now
    if limited:
        found.append(
            Pause(row.paused_until, Idle.RATE_LIMIT, "rate limited", row.pause_reason or "")
        )
    until, kind, cause, detail = astuple(max(found)) if found else (None, None, "", "")
    state, reason = judge_account(row.name, row.unfunded, until, offered, cause)
    if state == AccountState.PAUSED and detail:
        reason = f"{reason} ({detail})"
    if blind := account.blind_ceiling():
        state, reason = AccountState.QUARANTINED, blind
    lapsed = row.paused_until if row.paused_until and row.now - row.paused_until < _RECENT else None
    return AccountStatus(
        account,
        state,
        reason or (_CEILING_HELD if ceiling_held else remark(row.name, offered, lapsed)),
        until,
        held=frozenset(row.held),
        hosts=frozenset(offer.host_id for offer in offered if offer.usable),
        verifying=row.verifying,
        limited_for=row.now - row.limited_since if limited and row.limited_since else timedelta(),
        ceiling_held=ceiling_held,
        paused_for=kind,
    )


def _spent_today(connection: Connection, account: Account, now: datetime) -> Spent:
    sharing = account.sharing
    if not (sharing.daily_tokens or sharing.daily_cost):
        return Spent()
    return ledger.spent(connection, turns.c.account_id == account.id, sharing.day_began(now))


def add(connection: Connection, account: Account) -> None:
    for other in registered(connection):
        if other.name.lower() == account.name.lower():
            raise BadInput(f'An Account named "{other.name}" already exists. Choose another name.')
        if account.shares_identity_with(other):
            raise BadInput(
                f'Account "{other.name}" already uses that login, and a second would double its '
                f"cap. To run more turns on it: opsee foreman account set {other.name} --cap N"
            )
    holding = select(dispatches.c.account_id).where(dispatches.c.slot.is_not(None))
    finishing = select(accounts).where(
        accounts.c.removed_at.is_not(None), accounts.c.id.in_(holding)
    )
    for removed in map(_account, connection.execute(finishing).all()):
        # Its last turns must go on counting against the cap.
        if removed.name.lower() == account.name.lower() or account.shares_identity_with(removed):
            _set(connection, removed.id, removed_at=None, **_columns(account))
            resume(connection, removed)
            return
    connection.execute(insert(accounts).values(_columns(account)))


def save(connection: Connection, account: Account) -> None:
    _set(connection, account.id, **_columns(account))


def remove(connection: Connection, account: Account) -> None:
    _set(connection, account.id, removed_at=NOW)


def resume(connection: Connection, account: Account) -> None:
    lifted = dict.fromkeys(("paused_until", "limited_since", "unfunded"))
    _set(connection, account.id, **lifted, utilisation={}, unreported=[])
    cleared = update(offers).values(quarantine=None, quarantined_at=None, credential_failures=0)
    connection.execute(cleared.where(offers.c.account_id == account.id))


def _set(connection: Connection, account_id: int, **values: object) -> None:
    connection.execute(update(accounts).where(accounts.c.id == account_id).values(values))
