"""200 simulated hosts holding 2,000 Slots on the real store, against 10 holding 100."""

import multiprocessing
import random
import time
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field

from sqlalchemy import text

from bench.lab import Lab
from bench.results import Line, percentile, timed
from bench.store import LEASE_SECONDS, Store
from foreman.db.database import Database
from foreman.fleet import hosts
from foreman.guard.lease import LeaseTerms
from foreman.model.dispatch import Claim
from foreman.model.ending import completed
from foreman.model.fleet.host import Incarnation
from foreman.queue import leases, lifecycle
from foreman.scheduler.tick import tick

# The hosts come in teams, and each team shares its Accounts.
_TEAM, _ACCOUNTS_EACH, _SLOTS_EACH, _RUNS = 10, 5, 10, 10
_TURN_SECONDS = _FILL_SECONDS = 120
_TICK_EVERY = 0.2
_RESERVED = text("SELECT id, account_id FROM dispatches WHERE state = 'reserved' LIMIT 50")


@dataclass
class _Host:
    me: Incarnation
    accounts: list[int]
    renew_at: float = 0
    claims: dict[int, Claim] = field(default_factory=dict)


def measure(lab: Lab) -> Iterator[Line]:
    few, _ = _simulate(lab, _TEAM, seconds=10)
    many, lost = _simulate(lab, 200, seconds=2 * LEASE_SECONDS)
    ours, baseline = (1000 * percentile(times, 99) for times in (many, few))
    what = f"Tick p99 with 200 hosts and 2,000 Slots, against 10 and 100; leases lost: {lost}"
    yield Line(what, ours, baseline, "ms", "≤ 250 ms, none lost", ours <= 250 and not lost)


def _simulate(lab: Lab, count: int, seconds: float) -> tuple[list[float], int]:
    """The ticks' durations once the fleet is full, and the leases lost from the very start."""
    store, slots = Store(lab, f"hosts_{count}"), count * _SLOTS_EACH
    cap = _TEAM * _SLOTS_EACH // _ACCOUNTS_EACH
    teams = [
        [store.add_account(f"a{team}-{number}", cap) for number in range(_ACCOUNTS_EACH)]
        for team in range(count // _TEAM)
    ]
    store.submit(_RUNS, 2 * slots // _RUNS)
    fleet = [
        _Host(store.join(f"h{number}", _SLOTS_EACH, offered), offered)
        for number, offered in enumerate(teams * _TEAM)
    ]
    running = "SELECT count(*) FROM dispatches WHERE state = 'running'"
    # A process of their own, or the hosts would take the tick's interpreter from it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        lost = pool.submit(_play_hosts, store.url, fleet, seconds)
        while lab.number(running, store.url) < 0.95 * slots and not lost.done():
            tick(store.database)
            time.sleep(_TICK_EVERY)
        return list(_ticks_until(lost, store.database)), lost.result()


def _ticks_until(end: Future[int], database: Database) -> Iterator[float]:
    while not end.done():
        yield timed(lambda: tick(database))
        time.sleep(_TICK_EVERY)


def _play_hosts(url: str, playing: list[_Host], seconds: float) -> int:
    """Fills every Slot, and then works for so long. Returns how many leases were lost."""
    database, every = Database(url), LeaseTerms(LEASE_SECONDS).renew_every
    heartbeats = Database(url, autocommit=True)
    chance, lost, full = random.Random(1), 0, False
    end = time.monotonic() + _FILL_SECONDS
    for host in playing:
        host.renew_at = time.monotonic() + chance.random() * every
    while time.monotonic() < end:
        for host in (host for host in playing if host.renew_at <= time.monotonic()):
            host.renew_at = time.monotonic() + every
            lost += _renew(heartbeats, host)
            for claim in list(host.claims.values()):
                if full and chance.random() < every / _TURN_SECONDS:
                    _finish(database, host.claims.pop(claim.token))
        _claim_reserved(database, playing)
        if not full and all(len(host.claims) >= _SLOTS_EACH for host in playing):
            full, end = True, time.monotonic() + seconds
        time.sleep(0.02)
    assert full, "the tick did not fill every Slot"
    return lost


def _renew(database: Database, host: _Host) -> int:
    with database.transaction() as connection:
        renewed = hosts.renew(connection, host.me, host.claims, LEASE_SECONDS) or set()
    lost = len(host.claims) - len(renewed)
    host.claims = {token: host.claims[token] for token in renewed}
    return lost


def _finish(database: Database, claim: Claim) -> None:
    with database.transaction() as connection:
        leases.fence(connection, claim, 1)
        lifecycle.settle(connection, claim.dispatch_id, completed())


def _claim_reserved(database: Database, playing: list[_Host]) -> None:
    with database.transaction() as connection:
        reserved = connection.execute(_RESERVED).all()
    for row in reserved:
        offering = (host for host in playing if row.account_id in host.accounts)
        host = min(offering, key=lambda host: len(host.claims))
        with database.transaction() as connection:
            if claim := lifecycle.claim(connection, row.id, host.me, LEASE_SECONDS):
                host.claims[claim.token] = claim
