"""Hosts, messages and people in any order, against the real store.

The model is what is true on the hosts. A turn runs until its host ends it or its guard's deadline
passes, whatever the store believes, and the invariants are stated on those turns.
"""

from collections import Counter
from dataclasses import dataclass
from uuid import UUID

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    rule,
    run_state_machine_as_test,
)

from foreman.db.database import Database
from foreman.errors import LeaseLost
from foreman.fleet import hosts
from foreman.model import ending as endings
from foreman.model.dispatch import Claim, Stage
from foreman.queue import leases, lifecycle
from foreman.scheduler.tick import tick
from tests.support.fleet import plan
from tests.support.store import Store

CAPS = {"a": 1, "b": 2}
TASKS = 7
# Time passes only by the rule below, in steps that dwarf the test's own duration.
LEASE, STEP = 1000, 600
EVERY_HOST = (0, 1, 2)
HOST = st.sampled_from(EVERY_HOST)
DELIVERIES = st.sampled_from([EVERY_HOST, (), (0,), (1, 1), (2, 0)])
PICK = st.integers(0, 11)
SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    stateful_step_count=60,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@dataclass
class Held:
    """A Dispatch that a host believes it holds."""

    claim: Claim
    host: int
    account: str | None
    deadline: float
    writes: int = 0


def one_of(choices, pick):
    """None or one. What is drawn never depends on the store, so a slow machine draws the same."""
    return [choices[pick % len(choices)]] if choices else []


class Night(RuleBasedStateMachine):
    def __init__(self, url, seen):
        super().__init__()
        self.store, self.seen = Store(Database(url)), seen
        for name, cap in CAPS.items():
            self.store.account(name, cap)
        self.hosts = [self.join(UUID(int=number + 1), number) for number in EVERY_HOST]
        self.store.submit(plan(*(f"t{number}" for number in range(TASKS))))
        self.now, self.messages, self.held, self.zombies = 0, [], [], []
        self.handed_off = Counter()
        self.beat(EVERY_HOST)

    def join(self, host_id, number):
        me = self.store.host(host_id, slots=2, name=f"h{number}")
        self.store.do(hosts.renew, me, [], LEASE)
        return me

    def write(self, held, function, *args):
        def fenced(connection):
            assert leases.fence(connection, held.claim, held.writes + 1)
            function(connection, *args)

        self.store.do(fenced)
        held.writes += 1

    def take(self, dispatch_id, host):
        if claim := self.store.do(lifecycle.claim, dispatch_id, self.hosts[host], LEASE):
            [(account,)] = self.store.sql(f"""
                SELECT a.name FROM dispatches d
                LEFT JOIN accounts a ON a.id = d.account_id AND d.stage = 'turn'
                WHERE d.id = {dispatch_id}
            """)
            self.held.append(Held(claim, host, account, self.now + LEASE))
        self.seen["claimed" if claim else "refused"] += 1

    def go_on(self, held):
        if held.account:
            self.write(held, leases.advance, held.claim, Stage.HANDOFF)
            held.account = None
            return
        self.write(held, lifecycle.settle, held.claim.dispatch_id, endings.completed())
        self.held.remove(held)
        self.handed_off[held.claim.task_id] += 1

    @rule(deliveries=DELIVERIES)
    def beat(self, deliveries):
        """Each message is lost, delivered, or delivered to several hosts."""
        for reservation in tick(self.store.database):
            self.messages.append(reservation.dispatch_id)
            for host in deliveries:
                self.take(reservation.dispatch_id, (host + reservation.dispatch_id) % 3)

    @rule(pick=PICK, host=HOST)
    def deliver_an_old_message(self, pick, host):
        for dispatch_id in one_of(self.messages[::-1], pick):
            self.take(dispatch_id, host)

    @rule(answering=st.sets(HOST), deliveries=DELIVERIES)
    def pass_time(self, answering, deliveries):
        """The other hosts are frozen or cut off meanwhile. Their guards are not."""
        self.now += STEP
        self.store.sql(f"UPDATE dispatches SET expires_at = expires_at - interval '{STEP}s'")
        self.store.sql(f"UPDATE hosts SET alive_until = alive_until - interval '{STEP}s'")
        self.zombies += [held for held in self.held if held.deadline <= self.now]
        self.held = [held for held in self.held if held.deadline > self.now]
        for host in answering:
            self.renew(host)
        self.beat(deliveries)

    def renew(self, host):
        ours = [held for held in self.held + self.zombies if held.host == host]
        tokens = [held.claim.token for held in ours]
        renewed = self.store.do(hosts.renew, self.hosts[host], tokens, LEASE)
        assert renewed == {held.claim.token for held in ours if held in self.held}
        for held in ours:
            held.deadline = self.now + LEASE

    @rule(host=HOST)
    def kill_and_restart_a_host(self, host):
        before = self.hosts[host]
        self.held = [held for held in self.held if held.host != host]
        self.hosts[host] = self.join(before.host_id, host)
        assert self.store.do(hosts.renew, before, [], LEASE) is None

    @rule(pick=PICK)
    def finish_a_stage(self, pick):
        for held in one_of(self.held, pick):
            self.go_on(held)

    @rule(pick=PICK)
    def give_a_dispatch_back(self, pick):
        for held in one_of(self.held, pick):
            ending = endings.interrupted("its host was stopped")
            self.write(held, lifecycle.settle, held.claim.dispatch_id, ending)
            self.held.remove(held)
            self.zombies.append(held)

    @rule(pick=PICK)
    def send_a_committed_write_again(self, pick):
        for held in one_of([held for held in self.held if held.writes], pick):
            assert not self.store.do(leases.fence, held.claim, held.writes)

    @invariant()
    def a_zombie_can_record_nothing(self):
        for zombie in self.zombies[-2:]:
            with pytest.raises(LeaseLost):
                self.write(zombie, leases.advance, zombie.claim, Stage.HANDOFF)
            self.seen["fenced"] += 1

    @invariant()
    def no_cap_is_exceeded(self):
        for name, cap in CAPS.items():
            running = sum(held.account == name for held in self.held)
            assert running <= cap
            self.seen["full"] += running == cap

    @invariant()
    def no_task_overlaps_itself_or_is_handed_off_twice(self):
        tasks = self.handed_off + Counter(held.claim.task_id for held in self.held)
        assert set(tasks.values()) <= {1}

    def teardown(self):
        """No Task is lost: once the faults stop, each is handed off, or blocked for its crashes."""
        try:
            for _ in range(3 * TASKS):
                self.pass_time(EVERY_HOST, EVERY_HOST)
                self.no_cap_is_exceeded()
                while self.held:
                    self.go_on(self.held[0])
                if not self.store.sql("SELECT 1 FROM dispatches WHERE state <> 'ended'"):
                    break
            crashed = self.store.sql("SELECT task_id FROM dispatches WHERE outcome = 'crashed'")
            ended = self.handed_off + Counter(task_id for (task_id,) in crashed)
            assert ended == Counter(range(1, TASKS + 1))
        finally:
            self.store.database.close()


def test_no_order_of_events_exceeds_a_cap_or_loses_or_doubles_a_task(postgres):
    seen = Counter()
    run_state_machine_as_test(lambda: Night(postgres.create("migrated"), seen), settings=SEEDED)
    assert all(seen[what] > 20 for what in ("claimed", "refused", "fenced", "full")), seen
