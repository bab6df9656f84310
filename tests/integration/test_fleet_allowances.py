"""What budgets and ceilings allow, with the test playing the hosts."""

from uuid import uuid4

import pytest

from foreman.api.generated import fleet_pb2, views_pb2
from foreman.api.generated import runs_pb2 as pb
from foreman.errors import BadInput
from foreman.fleet import allowances, assignment
from foreman.model import ending as endings
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.model.turn import Usage
from foreman.queue.record import turns
from tests.support.fleet import plan
from tests.support.store import Store


@pytest.fixture
def store(database):
    return Store(database)


def begin(store, claim):
    """A turn of claude's, and the dollars that it is given."""
    turn_id, account = uuid4(), store.do(assignment.read, claim).account
    held = store.do(allowances.set_aside, claim.run_id, account, turn_id)
    store.do(turns.begin, claim, turn_id, None, held, own_session=False)
    return turn_id, held


def change(store, name="a", **settings):
    return store.api("UpdateAccount", fleet_pb2.UpdateAccountRequest(name=name, **settings))


def submit_again(store, **terms):
    return store.api("Submit", pb.SubmitRequest(initiative=1, **terms))


def test_an_account_that_a_budget_cannot_see_does_not_serve_and_says_why(store):
    store.account("side", vendor="codex")
    store.account(cap=1)
    me = store.host()
    [warning] = store.submit(plan("a", "b"), budget=1, budget_tokens=99).warnings
    said = '"side" does not serve, as --budget cannot see what it spends: codex reports tokens'
    assert said in warning
    assert len(store.start(me)) == 1
    status = store.api("GetStatus", fleet_pb2.Nothing())
    assert dict(status.queues.by_account) == {"side": 0, "a": 1}
    assert any(said in warning for warning in status.warnings)
    store.api("RemoveAccount", fleet_pb2.AccountRequest(name="a"))
    assert said in store.tasks()["b"].reason
    submit_again(store, budget=0)
    assert len(store.start(me)) == 1


@pytest.mark.parametrize("dry_run", [False, True])
def test_submit_refuses_when_no_account_is_left_that_the_limits_can_see(store, dry_run):
    store.account(vendor="codex")
    with pytest.raises(BadInput, match="--budget none --budget-tokens 5000000"):
        store.submit(plan("a"), budget=1, dry_run=dry_run)
    assert store.tasks() == {}
    capped = change(store, sharing=fleet_pb2.Sharing(daily_cost=5))
    assert capped.state == "quarantined"
    with pytest.raises(BadInput, match="account set a --daily-cost none --daily-tokens 5"):
        store.submit(plan("a"), dry_run=dry_run)
    change(store, sharing=fleet_pb2.Sharing(daily_cost=0, max_utilisation=50))
    with pytest.raises(BadInput, match="--max-utilisation none"):
        store.submit(plan("a"), dry_run=dry_run)


def test_a_later_submit_keeps_the_account_and_the_limits_that_it_does_not_name(store):
    store.account()
    store.account("side", vendor="codex")
    limits = fleet_pb2.Limits(max_turns=5, turn_timeout_ms=9000)
    store.submit(plan("a", title="T"), account="a", limits=limits, budget=3)
    stored = "SELECT account_id, max_turns, turn_timeout_ms, budget_usd FROM runs"
    assert "side" not in str(store.submit(plan("a", "b", title="T")).warnings)
    assert store.sql(stored) == [(1, 5, 9000, 3)]
    with pytest.raises(BadInput, match="--budget cannot see"):
        submit_again(store, account="side")
    submit_again(store, account="none", limits=fleet_pb2.Limits(max_turns=0))
    assert store.sql(stored) == [(None, None, 9000, 3)]


@pytest.mark.parametrize("limit", ["budget", "daily ceiling"])
def test_turns_at_once_are_together_given_no_more_than_is_left(store, limit):
    store.account(cap=4, sharing=fleet_pb2.Sharing(daily_cost=0 if limit == "budget" else 10))
    me = store.host()
    store.submit(plan(*"abc", title="T"), budget=10 if limit == "budget" else 0)
    first, *others = store.start(me)
    store.turn(first, me, cost_usd=4)
    store.settle(first, endings.completed())
    assert [begin(store, claim)[1] for claim in others] == [3, 3]
    store.submit(plan(*"abcd", title="T"))
    assert (store.reserve(), store.run().quiet, store.events("breaker")) == ([], False, [])
    assert "running turns, which may use all that is left" in store.tasks()["d"].reason
    store.settle(others[0], endings.completed())
    assert [begin(store, claim)[1] for claim in store.start(me)] == [3]


def test_what_a_turn_streamed_is_counted_when_its_lease_lapses_and_nothing_after(store):
    store.account()
    me = store.host()
    store.submit(plan("a"), budget=1)
    [claim] = store.start(me)
    turn_id, _ = begin(store, claim)
    store.do(turns.count, claim, turn_id, "m", Usage(total_tokens=7, cost_usd=1.5), True)
    store.expire()
    store.do(turns.count, claim, turn_id, "m", Usage(total_tokens=8, cost_usd=0), True)
    assert store.reserve() == []
    assert "$1.50 is spent, of a budget of $1.00" in store.run().summary
    assert [event["total_tokens"] for event in store.events("spend")] == [7]
    totals = store.api("GetCost", views_pb2.CostRequest()).totals
    assert (totals.cost_usd, totals.turns_estimated) == (1.5, 1)


def test_a_spent_budget_holds_back_a_fix_but_not_work_that_needs_no_turn(store):
    store.account()
    me = store.host()
    store.submit(plan("a"), budget_tokens=5)
    [claim] = store.start(me)
    store.turn(claim, me, total_tokens=5)
    store.settle(claim, Ending(Outcome.INTERRUPTED, successor=Successor(stage=Stage.GATES)))
    [claim] = store.start(me)
    store.settle(claim, Ending(Outcome.GATE_FAILED, successor=Successor(Step.GATE, Stage.TURN)))
    assert (store.reserve(), store.run().needs_person) == ([], True)
    assert "5 tokens are spent, of a budget of 5" in store.tasks()["a"].reason
    submit_again(store, budget_tokens=6)
    assert len(store.reserve()) == 1
