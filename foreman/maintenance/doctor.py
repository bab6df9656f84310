"""Asking the hosts to check themselves, and keeping their answers for a while."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from uuid import UUID

from sqlalchemy import Connection, delete, func, insert, select, text

from foreman.db.rows import typed
from foreman.db.tables import NOW, checkup_answers, checkups, hosts
from foreman.maintenance.findings import Finding

_KEPT = timedelta(minutes=10)
_MOST_REPOSITORIES = 20

_REPOSITORIES = text(f"""
    SELECT repository_url FROM tasks WHERE state NOT IN ('done', 'dropped')
    GROUP BY 1 ORDER BY max(id) DESC LIMIT {_MOST_REPOSITORIES}
""")

_OFFERED = text("""
    SELECT a.name, a.vendor, a.env->>'PATH' AS path, o.problem, o.quarantine
    FROM offers o JOIN accounts a ON a.id = o.account_id
    WHERE o.host_id = :host AND a.removed_at IS NULL ORDER BY a.id
""")


@dataclass(frozen=True)
class Checkup:
    id: int
    repositories: Sequence[str]


@dataclass(frozen=True)
class OfferedAccount:
    name: str
    vendor: str
    path: str | None  # its own PATH
    problem: str | None
    quarantine: str | None


def start(connection: Connection, host_ids: Sequence[UUID], repositories: Sequence[str]) -> int:
    connection.execute(delete(checkups).where(checkups.c.at < NOW - _KEPT))
    urls = list(dict.fromkeys([*repositories, *connection.scalars(_REPOSITORIES)]))
    row = insert(checkups).values(host_ids=host_ids, repositories=urls)
    return int(connection.execute(row.returning(checkups.c.id)).scalar_one())


def owed_by(connection: Connection, host_id: UUID) -> Checkup | None:
    answered = select(checkup_answers.c.checkup_id).where(checkup_answers.c.host_id == host_id)
    owed = select(checkups).where(
        checkups.c.host_ids.contains([host_id]),
        checkups.c.id.not_in(answered),
        checkups.c.at > NOW - _KEPT / 2,
    )
    row = connection.execute(owed.order_by(checkups.c.id.desc())).first()
    return typed(Checkup, row) if row else None


def offered_by(connection: Connection, host_id: UUID) -> list[OfferedAccount]:
    return [typed(OfferedAccount, row) for row in connection.execute(_OFFERED, {"host": host_id})]


def answer(
    connection: Connection, checkup_id: int, host_id: UUID, findings: Sequence[Finding]
) -> None:
    said = [asdict(finding) for finding in findings]
    row = insert(checkup_answers).values(checkup_id=checkup_id, host_id=host_id, findings=said)
    connection.execute(row)


def answers(connection: Connection, checkup_id: int) -> list[tuple[str, list[Finding] | None]]:
    """Each host that was asked, with None until it has answered."""
    its = (checkup_answers.c.checkup_id == checkups.c.id) & (
        checkup_answers.c.host_id == hosts.c.id
    )
    asked = (
        select(hosts.c.name, checkup_answers.c.findings)
        .join_from(checkups, hosts, hosts.c.id == func.any(checkups.c.host_ids))
        .outerjoin(checkup_answers, its)
        .where(checkups.c.id == checkup_id)
    )
    return [
        (name, None if said is None else [Finding(**it) for it in said])
        for name, said in connection.execute(asked.order_by(hosts.c.name))
    ]


def server_version(connection: Connection) -> str:
    return str(connection.scalar(text("SHOW server_version"))).split()[0]
