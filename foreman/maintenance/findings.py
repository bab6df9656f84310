"""What `doctor` finds, and how the fleet's own state is judged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from foreman.model.fleet.account import AccountState, AccountStatus
from foreman.model.fleet.host import Host, HostState
from foreman.model.remedies import ADD_AN_ACCOUNT, START_A_HOST
from foreman.text import plural


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"  # some work may wait, or it passes by itself
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Grade
    detail: str
    fix: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check, Grade.OK, detail)


def failed(check: str, detail: str, fix: str) -> Finding:
    return Finding(check, Grade.FAILED, detail, fix)


def warning(check: str, detail: str, fix: str) -> Finding:
    return Finding(check, Grade.WARNING, detail, fix)


def judge_accounts(statuses: Sequence[AccountStatus]) -> Iterator[Finding]:
    if not statuses:
        yield failed("any", "there is none", ADD_AN_ACCOUNT)
    for it in statuses:
        name = it.account.name
        if it.needs_person:
            yield failed(name, it.state, it.reason or "")
        elif not it.hosts:
            yield failed(name, "no live host offers it", f"opsee foreman worker --account {name}")
        elif it.state == AccountState.PAUSED:
            sooner = f"It goes on by itself. To try it sooner: opsee foreman account resume {name}"
            yield warning(name, it.reason or it.state, sooner)
        else:
            where = plural(len(it.hosts), "host")
            yield ok(name, f"{it.account.vendor}, cap {it.account.cap}, on {where}")


def judge_hosts(hosts: Sequence[Host]) -> Iterator[Finding]:
    if not hosts:
        yield failed("any", "there is none", START_A_HOST)
    for it in hosts:
        if it.state == HostState.UP:
            yield ok(it.name, f"up, with room for {it.slots}")
        else:
            grade = Grade.WARNING if it.state == HostState.DRAINING else Grade.FAILED
            yield Finding(it.name, grade, it.state, it.reason)
