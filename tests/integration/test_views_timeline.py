"""What the Timeline and the Spend page are drawn from."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from foreman.fleet import accounts, hosts
from foreman.model.fleet.account_limits import Sharing
from foreman.model.fleet.idle import Idle
from foreman.model.turn import Failure, FailureKind
from foreman.queue import breakers
from foreman.scheduler import idle_slots
from foreman.views.usage import cost, timeline
from tests.support.fleet import plan
from tests.support.store import Store

EVER = datetime(2000, 1, 1, tzinfo=UTC)


@pytest.fixture
def store(database):
    store = Store(database)
    store.account()
    return store


def causes(store):
    store.do(idle_slots.note)
    return [it.cause for it in store.do(timeline.idle_since, EVER)]


def test_each_reason_for_an_idle_slot_is_recorded_for_as_long_as_it_holds(store):
    def after(change, *args):
        change(*args)
        return causes(store)[-1]

    def sharing(**terms):
        store.do(accounts.save, replace(account, sharing=Sharing(**terms)))

    account, later = store.status().account, datetime.now(UTC) + timedelta(hours=3)
    assert causes(store) == causes(store) == [Idle.NO_HOST]
    north, south = store.host(), store.host()
    assert causes(store)[-1] == Idle.NO_WORK
    assert after(store.submit, plan("a", "b")) == Idle.BETWEEN_TURNS
    assert after(store.sql, "UPDATE hosts SET listening_until = now()") == Idle.NO_HOST
    store.sql("UPDATE hosts SET listening_until = NULL")
    assert after(store.do, breakers.pause, 1, "sam") == Idle.HELD_BACK
    store.do(breakers.resume, 1, "sam")
    quarantine = "UPDATE offers SET quarantine = 'refused' WHERE host_id = '{}'"
    assert after(store.sql, quarantine.format(north.host_id)) == Idle.BETWEEN_TURNS
    assert after(store.sql, quarantine.format(south.host_id)) == Idle.QUARANTINE
    assert after(store.do, accounts.resume, account) == Idle.BETWEEN_TURNS
    for me in (north, south):
        store.do(hosts.offer, me.host_id, {account.id: "its key is not set"})
    assert causes(store)[-1] == Idle.QUARANTINE
    store.do(hosts.offer, north.host_id, {account.id: None})
    sharing(hours=f"{later:%H}:00-{later:%H}:30", timezone="UTC")
    assert causes(store)[-1] == Idle.HOURS
    sharing(daily_tokens=10)
    first, second = store.start(north)
    store.turn(first, north, total_tokens=11)
    assert causes(store)[-1] == Idle.CEILING
    sharing()
    assert (
        after(store.turn, second, north, Failure(FailureKind.RATE_LIMITED, "later"))
        == Idle.RATE_LIMIT
    )

    store.sql("UPDATE idle_spans SET ended_at = ended_at - interval '1m'")
    assert causes(store)[-3:] == [Idle.RATE_LIMIT, Idle.NOT_RECORDED, Idle.RATE_LIMIT]


def test_an_account_that_is_removed_and_added_leaves_its_quarantine_behind(store):
    store.host()
    store.sql("UPDATE offers SET quarantine = 'refused'")
    assert causes(store) == [Idle.QUARANTINE]
    store.do(accounts.remove, store.status().account)
    store.account()
    store.host()
    assert causes(store) == [Idle.QUARANTINE, Idle.NO_WORK]


def test_a_killed_turn_ends_when_its_host_fell_silent_and_a_rescue_needs_no_turn(store):
    store.submit(plan("in a turn", "in a gate"))
    in_turn, in_gate = store.start(store.host(name="north"))
    store.begin_turn(in_turn)
    store.sql(
        f"UPDATE dispatches SET stage = 'gates', slot = NULL WHERE id = {in_gate.dispatch_id}"
    )
    store.sql("UPDATE turns SET started_at = now() - interval '1m'")
    store.sql("UPDATE hosts SET alive_until = now() - interval '1s'")
    store.expire()
    assert len(store.start(store.host(name="south"))) == 2

    [turn], _ = store.do(timeline.turns_since, EVER, 10)
    assert store.do(timeline.now) - turn.ended_at > timedelta(seconds=20)
    rescues = sorted(it[:3] for it in store.do(timeline.rescues_since, EVER))
    assert rescues == [("OPS-1", "north", "south"), ("OPS-2", "north", "south")]


def test_the_largest_user_of_tokens_is_listed_though_it_reports_no_cost(store):
    store.submit(plan("tokens", "dear", "cheap"))
    store.sql("UPDATE accounts SET cap = 3")
    me, used = (
        store.host(),
        ({"total_tokens": 860}, {"cost_usd": 2}, {"cost_usd": 1, "total_tokens": 140}),
    )
    for claim, usage in zip(store.start(me), used, strict=True):
        store.turn(claim, me, **usage)
    listed = store.do(cost.report, dearest=2).groups["task"]
    assert [it.title for it in listed] == ["tokens", "dear"]
