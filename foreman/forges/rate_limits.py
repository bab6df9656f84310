"""What each outside server allows just now, for every process of the fleet."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import NOW, rate_limits


@dataclass(frozen=True)
class Allowance:
    name: str
    per_hour: int
    burst: int

    @property
    def seconds_each(self) -> float:
        return 3600 / self.per_hour


# GitHub takes 500 requests an hour that make content. A burst and an hour's worth are no more.
GITHUB_CONTENT = Allowance("content", per_hour=400, burst=99)


def held_for(connection: Connection, server: str) -> float:
    """The seconds that are left of the wait that the server asked for."""
    left = select(rate_limits.c.held_until - NOW).where(rate_limits.c.server == server)
    return max((connection.scalar(left) or timedelta()).total_seconds(), 0)


def hold(connection: Connection, server: str, seconds: float) -> None:
    until = NOW + timedelta(seconds=seconds)
    later = {"held_until": func.greatest(rate_limits.c.held_until, until)}
    row = insert(rate_limits).values(server=server, held_until=until)
    connection.execute(row.on_conflict_do_update(index_elements=["server"], set_=later))


def book_write(connection: Connection, server: str, gap_seconds: float) -> float:
    """Takes the next free moment to write, and returns the seconds until then."""
    free = func.greatest(rate_limits.c.last_write_at + timedelta(seconds=gap_seconds), NOW)
    row = insert(rate_limits).values(server=server, last_write_at=NOW)
    booked = row.on_conflict_do_update(index_elements=["server"], set_={"last_write_at": free})
    wait: timedelta = connection.execute(
        booked.returning(rate_limits.c.last_write_at - NOW)
    ).scalar_one()
    return max(wait.total_seconds(), 0)


def affords(connection: Connection, server: str, allowance: Allowance) -> bool:
    ahead = timedelta(seconds=allowance.burst * allowance.seconds_each)
    overdrawn = rate_limits.c[f"{allowance.name}_paid_until"] > NOW + ahead
    return not connection.scalar(select(overdrawn).where(rate_limits.c.server == server))


def take(connection: Connection, server: str, allowance: Allowance) -> bool:
    """Spends one request, unless that cannot be afforded."""
    connection.execute(insert(rate_limits).values(server=server).on_conflict_do_nothing())
    connection.execute(select(rate_limits).where(rate_limits.c.server == server).with_for_update())
    if afforded := affords(connection, server, allowance):
        spend(connection, server, allowance, 1)
    return afforded


def spend(connection: Connection, server: str, allowance: Allowance, requests: float) -> None:
    name = f"{allowance.name}_paid_until"
    cost = timedelta(seconds=requests * allowance.seconds_each)
    later = {name: func.greatest(rate_limits.c[name], NOW) + cost}
    row = insert(rate_limits).values({"server": server, name: NOW + cost})
    connection.execute(row.on_conflict_do_update(index_elements=["server"], set_=later))
