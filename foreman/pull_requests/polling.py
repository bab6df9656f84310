"""Which repositories are polled, how often, and by whom: each has one poller at a time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, and_, case, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.rows import typed
from foreman.db.tables import NOW, watches
from foreman.forges.rate_limits import Allowance

CLAIM_SECONDS = 60

_READY = and_(watches.c.due_at <= NOW, watches.c.held_until <= NOW)


class WatchMethod(StrEnum):
    API = "api"
    GIT = "git"


@dataclass(frozen=True)
class Watch:
    repository_id: int
    means: WatchMethod
    url: str
    changed_at: datetime
    idle: timedelta
    on_hosts: bool
    seen: str | None
    problem: str | None


# On GitHub, whose quota is 5,000 an hour. They are apart so that neither starves the other.
LISTS = Allowance("lists", per_hour=380, burst=20)
POLLS = Allowance("looks", per_hour=480, burst=80)
# A "not modified" takes none of the hourly quota, but does count toward a limit by the minute.
UNMODIFIED_COST = 0.1


def start(
    connection: Connection, repository_id: int, means: WatchMethod, url: str, within_seconds: float
) -> None:
    """Also makes an idle watch a busy one again."""
    soon = NOW + timedelta(seconds=within_seconds)
    row = insert(watches).values(repository_id=repository_id, means=means, url=url, due_at=soon)
    again = {"url": url, "changed_at": NOW, "due_at": func.least(watches.c.due_at, soon)}
    connection.execute(row.on_conflict_do_update("watches_pkey", set_=again | {"on_hosts": False}))


def poll_soon(connection: Connection, repository_id: int) -> None:
    """For when something is known to need a look."""
    its = (watches.c.repository_id == repository_id) & (watches.c.means == WatchMethod.API)
    connection.execute(update(watches).where(its).values(due_at=NOW, changed_at=NOW))


def due(connection: Connection, means: WatchMethod, *, on_hosts: bool = False) -> list[Watch]:
    ready = and_(_READY, watches.c.means == means, watches.c.on_hosts == on_hosts)
    query = select(watches, (NOW - watches.c.changed_at).label("idle")).where(ready)
    rows = connection.execute(query.order_by(watches.c.due_at))
    return [typed(Watch, row, means=means) for row in rows]


def claim(connection: Connection, watch: Watch) -> bool:
    mine = update(watches).where(_this(watch), _READY)
    until = NOW + timedelta(seconds=CLAIM_SECONDS)
    return connection.execute(mine.values(held_until=until)).rowcount == 1


def release(
    connection: Connection, watch: Watch, seconds: float, seen: str | None, problem: str | None
) -> None:
    values: dict[str, object] = {"seen": seen, "problem": problem, "held_until": NOW}
    if seen != watch.seen:
        values["changed_at"] = NOW
    # Sooner, if it was started again during the pass.
    restarted = watches.c.changed_at != watch.changed_at
    later = NOW + timedelta(seconds=seconds)
    values["due_at"] = case((restarted, watches.c.due_at), else_=later)
    connection.execute(update(watches).where(_this(watch)).values(values))


def leave_to_hosts(connection: Connection, watch: Watch) -> None:
    connection.execute(update(watches).where(_this(watch)).values(on_hosts=True, held_until=NOW))


def stop(connection: Connection, watch: Watch) -> None:
    """Unless it was started again since it was read."""
    connection.execute(
        delete(watches).where(_this(watch), watches.c.changed_at == watch.changed_at)
    )


def problems(connection: Connection) -> list[tuple[str, str]]:
    """The URL of each repository whose last pass failed, and why."""
    failing = select(watches.c.url, watches.c.problem).where(watches.c.problem.is_not(None))
    return [(row.url, row.problem) for row in connection.execute(failing.order_by(watches.c.means))]


def _this(watch: Watch) -> ColumnElement[bool]:
    return and_(watches.c.repository_id == watch.repository_id, watches.c.means == watch.means)


def between_passes(busy_seconds: float, idle_seconds: float) -> float:
    """For a repository. One request says which of its pull requests have changed."""
    return max(min(idle_seconds / 20, 60), busy_seconds)


def between_polls(busy_seconds: float, idle_seconds: float) -> float:
    """For one pull request, whose checks can change without its seeming to."""
    return max(min(idle_seconds / 5, 3600), busy_seconds)
