"""What is wrong with the fleet itself. Every view asks here."""

from collections.abc import Iterator, Sequence

from psycopg.errors import DiskFull
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from foreman.fleet import accounts, control_plane, hosts
from foreman.model.fleet.account import AccountStatus
from foreman.model.fleet.host import Host, HostState
from foreman.model.remedies import RESTART_BEAT, START_A_HOST, split_remedy
from foreman.views.morning.review_text import Fault

DEAD_BEAT = "is dead, so no work is rescued, retried or watched"

# It spills a few hundred kilobytes to a temporary file, which even a read-only transaction may do.
_SPILL = text("SELECT count(*) FROM generate_series(1, 20000)")
_HAS_WORK = text("SELECT EXISTS (SELECT FROM dispatches WHERE state IN ('queued', 'scheduled'))")


def now(connection: Connection) -> list[Fault]:
    present = hosts.present(connection)
    return [
        *of_the_control_plane(connection, present),
        *of_accounts_and_hosts(accounts.statuses(connection), present),
    ]


def of_the_control_plane(connection: Connection, present: Sequence[Host]) -> Iterator[Fault]:
    if _disk_is_full(connection):
        yield Fault("Postgres's disk is full, so no work can be recorded.", "Free some of it.")
    if not control_plane.beat_alive(connection):
        yield Fault(f"Beat {DEAD_BEAT}.", RESTART_BEAT)
    if not any(host.live for host in present) and has_work_waiting(connection):
        yield Fault("No host is up, and work is waiting.", f"Start one: {START_A_HOST}")


def of_accounts_and_hosts(
    statuses: Sequence[AccountStatus], present: Sequence[Host]
) -> Iterator[Fault]:
    for it in statuses:
        if it.needs_person:
            yield Fault(*split_remedy(f'Account "{it.account.name}" is {it.state}: {it.reason}'))
    for host in present:
        if host.state in (HostState.LOST, HostState.UNFIT):
            yield Fault(*split_remedy(f'Host "{host.name}" is {host.state}: {host.reason}'))


def has_work_waiting(connection: Connection) -> bool:
    return bool(connection.scalar(_HAS_WORK))


def _disk_is_full(connection: Connection) -> bool:
    savepoint = connection.begin_nested()
    try:
        connection.exec_driver_sql("SET LOCAL work_mem = '64kB'")
        connection.execute(_SPILL)
    except DBAPIError as error:
        if error.connection_invalidated:
            raise
        return isinstance(error.orig, DiskFull)
    finally:
        if not connection.invalidated:
            savepoint.rollback()
    return False
