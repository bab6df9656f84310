"""Hosts: joining, offering Accounts, staying alive, being drained and leaving."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, case, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import NOW, base_gates, dispatches, hosts, offers
from foreman.errors import BadInput
from foreman.fleet import host_faults
from foreman.model.checks.culprits import RED_BASE
from foreman.model.ending import CRASHES_BEFORE_ISOLATION
from foreman.model.fleet.host import Drained, Host, HostFault, Incarnation, without_shared_faults
from foreman.queue import reservations, runs

_LISTENS_FOR = timedelta(seconds=4)

# It waits for no row, since it does not hold the lock of that trial's Run.
_REPEAT_RED_TRIALS = text("""
    UPDATE trials SET retry_at = now() WHERE (run_id, repository_id, base_branch) IN (
        SELECT run_id, repository_id, base_branch FROM trials
        WHERE :red IN (SELECT value FROM jsonb_each_text(answers)) FOR UPDATE SKIP LOCKED
    )
""")


@dataclass(frozen=True)
class Orders:
    """What the fleet has decided about a host."""

    removed: bool
    quarantined: frozenset[int]
    # The Dispatches to prepare, and those prepared ones that it has since been given.
    to_prepare: Sequence[int]


def join(
    connection: Connection,
    host_id: UUID,
    name: str,
    slots: int,
    lease_seconds: float,
    *,
    all_accounts: bool,
    labels: Collection[str] = (),
    drained: Drained | None = None,
) -> Incarnation:
    """Whoever has started it again may have mended it, so its marks go."""
    host_faults.clear(connection, [host_id])
    doubt_red_bases(connection)
    fresh = {
        "name": name,
        "slots": slots,
        "all_accounts": all_accounts,
        "started_at": NOW,
        "alive_until": NOW + timedelta(seconds=lease_seconds),
        "stopped_at": None,
        "labels": sorted(labels),
        "unfit": None,
        "removed": False,
        "role": func.current_user(),
        "listening_until": None,
    }
    again = fresh | {
        "incarnation": hosts.c.incarnation + 1,
        "draining": drained == Drained.ALWAYS
        or case((hosts.c.removed, drained == Drained.IF_NEW), else_=hosts.c.draining),
    }
    new = insert(hosts).values(id=host_id, draining=bool(drained), **fresh)
    upsert = new.on_conflict_do_update("hosts_pkey", set_=again)
    return Incarnation(
        host_id, connection.execute(upsert.returning(hosts.c.incarnation)).scalar_one()
    )


def cut_leases_short(connection: Connection, host_id: UUID, seconds: float) -> None:
    """For a host that has just joined: the leases of its last start have no holder any more."""
    soon = NOW + timedelta(seconds=seconds)
    # Not those that have lapsed: the tick may be settling them, and waiting for this host's row.
    left_behind = update(dispatches).where(
        dispatches.c.host_id == host_id,
        dispatches.c.state == "running",
        dispatches.c.expires_at > soon,
    )
    connection.execute(left_behind.values(expires_at=soon))


def orders(connection: Connection, host_id: UUID) -> Orders:
    removed, quarantined, to_prepare = connection.execute(
        text("""
            SELECT removed, ARRAY(SELECT account_id FROM offers
                                  WHERE host_id = h.id AND quarantine IS NOT NULL),
                   ARRAY(SELECT id FROM dispatches
                         WHERE prepared_on = h.id AND state <> 'ended'
                           AND coalesce(host_id, h.id) = h.id ORDER BY priority DESC, task_id)
            FROM hosts h WHERE id = :host
        """),
        {"host": host_id},
    ).one_or_none() or (False, (), ())
    return Orders(removed, frozenset(quarantined), to_prepare)


def set_unfit(connection: Connection, me: Incarnation, reason: str | None) -> None:
    this = update(hosts).where(hosts.c.id == me.host_id, hosts.c.incarnation == me.number)
    connection.execute(this.values(unfit=reason))


def note_listening(connection: Connection, me: Incarnation) -> None:
    """A lease outlasts a dead host by far, and work that is sent there meanwhile only waits."""
    this = update(hosts).where(hosts.c.id == me.host_id, hosts.c.incarnation == me.number)
    connection.execute(this.values(listening_until=NOW + _LISTENS_FOR))


def offer(connection: Connection, host_id: UUID, problems: Mapping[int, str | None]) -> None:
    """Sets the Accounts that the host lists, each with the reason it does not resolve, if any."""
    connection.execute(
        delete(offers).where(offers.c.host_id == host_id, offers.c.account_id.not_in(problems))
    )
    for account_id, problem in problems.items():
        row = insert(offers).values(host_id=host_id, account_id=account_id, problem=problem)
        connection.execute(row.on_conflict_do_update("offers_pkey", set_={"problem": problem}))


def all_have_answered(connection: Connection) -> bool:
    """Whether each live host that lists every Account has said if it can run each."""
    unanswered = text("""
        SELECT count(*) FROM hosts h, accounts a
        WHERE h.all_accounts AND h.stopped_at IS NULL AND h.alive_until > clock_timestamp()
          AND a.removed_at IS NULL
          AND NOT EXISTS (SELECT FROM offers WHERE host_id = h.id AND account_id = a.id)
    """)
    return not connection.scalar(unanswered)


def renew(
    connection: Connection, me: Incarnation, tokens: Collection[int], lease_seconds: float
) -> set[int] | None:
    """The tokens that are still held, or None if a later incarnation has taken over.

    One statement. A lease that has lapsed is never revived, even if no tick has noticed yet.
    """
    current, renewed = connection.execute(
        text("""
            WITH host AS (
                UPDATE hosts SET alive_until = clock_timestamp() + :lease
                WHERE id = :host AND incarnation = :incarnation RETURNING id
            ), leases AS (
                UPDATE dispatches SET expires_at = clock_timestamp() + :lease
                WHERE state = 'running' AND host_id = (SELECT id FROM host)
                  AND token = ANY(CAST(:tokens AS bigint[])) AND expires_at > clock_timestamp()
                RETURNING token
            )
            SELECT EXISTS (SELECT FROM host), ARRAY(SELECT token FROM leases)
        """),
        {
            "host": me.host_id,
            "incarnation": me.number,
            "tokens": list(tokens),
            "lease": timedelta(seconds=lease_seconds),
        },
    ).one()
    return set(renewed) if current else None


def leave(connection: Connection, me: Incarnation) -> None:
    this = update(hosts).where(hosts.c.id == me.host_id, hosts.c.incarnation == me.number)
    connection.execute(this.values(stopped_at=NOW))


def present(connection: Connection) -> list[Host]:
    """Every host that has not been stopped on purpose."""
    rows = connection.execute(
        text("""
            WITH work AS MATERIALIZED (
                SELECT host_id, count(*) AS used, max(crashes) AS crashes
                FROM dispatches WHERE state IN ('reserved', 'running') GROUP BY host_id
            )
            SELECT h.id, h.name, h.slots, h.alive_until > clock_timestamp() AS live,
                   h.draining, h.unfit, h.labels, coalesce(work.used, 0) AS used,
                   coalesce(work.crashes >= :alone, false) AS taken,
                   coalesce(clock_timestamp() BETWEEN h.alive_until AND h.awaited_until, false)
                       AS awaited,
                   coalesce(h.listening_until < clock_timestamp(), false) AS silent,
                   (SELECT json_agg(json_build_array(r.id, r.identity, f.reason) ORDER BY r.id)
                    FROM host_faults f JOIN repositories r ON r.id = f.repository_id
                    WHERE f.host_id = h.id AND f.until > clock_timestamp()) AS faults,
                   ARRAY(SELECT a.name FROM offers o JOIN accounts a ON a.id = o.account_id
                         WHERE o.host_id = h.id AND a.removed_at IS NULL
                           AND o.problem IS NULL AND o.quarantine IS NULL
                         ORDER BY a.id) AS accounts
            FROM hosts h LEFT JOIN work ON work.host_id = h.id
            WHERE h.stopped_at IS NULL ORDER BY h.name, h.id
        """),
        {"alone": CRASHES_BEFORE_ISOLATION},
    )
    return without_shared_faults([_host(**row._asdict()) for row in rows])


def _host(labels: list[str], accounts: list[str], faults: list[Any] | None, **columns: Any) -> Host:
    return Host(
        labels=frozenset(labels),
        accounts=tuple(accounts),
        faults=tuple(HostFault(*it) for it in faults or ()),
        **columns,
    )


def set_draining(connection: Connection, name: str, *, draining: bool) -> list[Host]:
    """It lasts through restarts. Two homes can give one name, and then it means both hosts."""
    ids = [host.id for host in named(connection, name)]
    # Taking a host back also takes back a removal that was waiting for its work to end.
    _set(connection, ids, draining=draining, **({} if draining else {"removed": False}))
    if not draining:
        host_faults.clear(connection, ids)
    runs.wake_those_with_queued_work(connection)
    if not draining:
        doubt_red_bases(connection)  # after the Runs' locks, the order in which a host takes them
    reservations.cancel_on_hosts(connection, ids)
    return [host for host in present(connection) if host.id in ids]


def remove(connection: Connection, name: str) -> list[Host]:
    """A host with work finishes it first, and then leaves by itself."""
    stopped = select(hosts.c.id).where(
        hosts.c.name == name, hosts.c.stopped_at.is_not(None), ~hosts.c.removed
    )
    gone = [Host(host_id, name, slots=0, live=False) for host_id in connection.scalars(stopped)]
    meant = named(connection, name, may_be_none=bool(gone))
    # A machine that was set up again has its old name. The one to forget is the one that is lost.
    meant = [host for host in meant if not host.live] or meant
    ids = [host.id for host in (*meant, *gone)]
    _set(connection, ids, draining=True, removed=True)
    reservations.cancel_on_hosts(connection, ids)
    busy = [host for host in present(connection) if host.id in ids and host.live and host.used]
    _set(connection, list(set(ids) - {host.id for host in busy}), stopped_at=NOW)
    return busy or [replace(host, used=0, live=False) for host in meant or gone]


def retire(connection: Connection, role: str) -> None:
    """The hosts of a revoked credential. Their leases are left to lapse, as their turns stop."""
    ids = list(connection.scalars(select(hosts.c.id).where(hosts.c.role == role)))
    _set(connection, ids, draining=True, removed=True, stopped_at=NOW)
    reservations.cancel_on_hosts(connection, ids)


def named(connection: Connection, name: str, *, may_be_none: bool = False) -> list[Host]:
    known = present(connection)
    meant = [host for host in known if name.lower() in (host.name.lower(), str(host.id))]
    if not (meant or may_be_none):
        have = f"There is: {', '.join(h.name for h in known)}." if known else "None is up."
        raise BadInput(f'No host is named "{name}". {have}')
    return meant


def doubt_red_bases(connection: Connection) -> None:
    """Only the hosts that were there found them red, and those may all have lacked a tool."""
    connection.execute(update(base_gates).filter_by(passed=False).values(passed=None))
    connection.execute(_REPEAT_RED_TRIALS, {"red": RED_BASE})


def _set(connection: Connection, host_ids: list[UUID], **values: object) -> None:
    connection.execute(update(hosts).where(hosts.c.id.in_(host_ids)).values(values))
