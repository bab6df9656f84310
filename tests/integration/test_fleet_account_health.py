"""What turns' endings do to an Account, across hosts and Runs."""

from datetime import UTC, datetime, timedelta

import pytest

from foreman.api.generated import fleet_pb2 as pb
from foreman.model.turn import Failure, FailureKind
from foreman.scheduler import pins
from tests.support.fleet import plan
from tests.support.store import Store

REFUSED = Failure(FailureKind.CREDENTIAL_FAILED, "401: check KEY_a")


@pytest.fixture
def store(database):
    store = Store(database)
    store.account()
    store.me = store.host()
    return store


@pytest.fixture
def claim(store):
    store.submit(plan("a"))
    return store.start(store.me)[0]


def comments(store):
    store.run()
    store.do(pins.explain, 1)
    return [row.body for row in store.sql("SELECT body FROM comments WHERE once LIKE 'pin:%'")]


def test_a_pause_is_announced_once_and_lapses_without_an_event(store, claim):
    reset_at = datetime.now(UTC) + timedelta(days=3)
    for _ in range(2):
        store.turn(claim, store.me, Failure(FailureKind.RATE_LIMITED, "Weekly limit.", reset_at))
    assert store.status().paused_until == reset_at
    assert store.status().reason.endswith("(Weekly limit)")
    store.sql("UPDATE accounts SET paused_until = now()")
    assert (store.status().state, store.status().reason[:16]) == ("active", "its pause lapsed")
    assert [event["state"] for event in store.events("account")] == ["paused"]


def test_only_two_refusals_in_a_row_quarantine_and_a_resume_is_on_the_record(store, claim):
    for failure in (REFUSED, None, REFUSED, Failure(FailureKind.INVALID_REPORT, "?"), REFUSED):
        store.turn(claim, store.me, failure)
    assert store.status().state == "active"
    store.turn(claim, store.me, REFUSED), store.turn(claim, store.me, REFUSED)
    assert (store.status().state, len(store.notified("quarantine"))) == ("quarantined", 1)
    assert "opsee foreman account resume a" in store.submit(plan("b")).warnings[0]
    for _ in range(2):
        store.api("ResumeAccount", pb.AccountRequest(name="a", who="ana"))
    events = store.events("account")
    assert [(it["state"], it.get("who")) for it in events] == [
        ("quarantined", None),
        ("active", "ana"),
    ]
    assert "KEY_a" not in str(events)


def test_refusals_that_overlap_count_once_and_a_good_turn_lifts_the_quarantine(store):
    store.api("UpdateAccount", pb.UpdateAccountRequest(name="a", cap=3))
    store.submit(plan("a", "b", "c"))
    winner, *losers = [(store.begin_turn(it), it, store.me) for it in store.start(store.me)]
    assert len(losers) == 2
    for loser in losers:
        store.end_turn(*loser, REFUSED)
    assert (store.status().state, store.events("account")) == ("active", [])
    store.turn(losers[0][1], store.me, REFUSED)
    assert store.status().state == "quarantined"
    store.end_turn(*winner)
    store.turn(losers[0][1], store.me, REFUSED)
    assert store.status().state == "active"
    assert [it["state"] for it in store.events("account")] == ["quarantined", "active"]


def test_a_dead_credential_is_found_even_if_its_turns_always_overlap(store):
    store.submit(plan("a", "b"))
    a, b = store.start(store.me)
    first, second = store.begin_turn(a), store.begin_turn(b)
    store.end_turn(first, a, store.me, REFUSED)
    third = store.begin_turn(a)
    store.end_turn(second, b, store.me, REFUSED)
    store.begin_turn(b)
    store.end_turn(third, a, store.me, REFUSED)
    assert store.status().state == "quarantined"


def test_an_unknown_error_is_the_accounts_once_a_second_task_meets_it(store):
    unknown = Failure(FailureKind.VENDOR_ERROR, "404: no such model", may_be_the_accounts=True)
    store.submit(plan("a", "b"))
    a, b = store.start(store.me)
    for claim, failure in ((b, unknown), (b, None), (a, unknown), (a, unknown)):
        store.turn(claim, store.me, failure)
    store.turn(b, store.me, Failure(FailureKind.VENDOR_ERROR, "later on"), total_tokens=9)
    assert store.status().state == "active"
    store.turn(b, store.me, unknown)
    assert (store.status().state, "no such model" in store.status().reason) == ("quarantined", True)
    store.api("ResumeAccount", pb.AccountRequest(name="a", who="ana"))
    store.turn(a, store.me, unknown)
    assert store.status().state == "active"


def test_one_hosts_dead_login_does_not_stop_the_others(store, claim):
    other = store.host(name="other")
    store.turn(claim, store.me, REFUSED), store.turn(claim, store.me, REFUSED)
    store.submit(plan("b"), account="a")
    [dispatch_id] = store.reserve()
    assert store.claim(dispatch_id, store.me) is None
    assert store.claim(dispatch_id, other)
    assert (store.status().state, store.status().reason[:17]) == ("active", "quarantined on h.")


def test_an_unsatisfied_pin_is_explained_once_for_each_condition(store):
    def pinned(label):
        store.submit(plan(("a", {"labels": label}), title="T"))

    pinned("foreman:account:spair"), comments(store), pinned("foreman:account:spair")
    [said] = comments(store)
    assert 'pin account:spair; the fleet has "a" (claude)' in said
    pinned("foreman:account:a")
    assert len(comments(store)) == 1
    store.expire()
    store.sql("UPDATE offers SET quarantine = '401'")
    assert "opsee foreman account resume a" in comments(store)[1]
    task = store.tasks()["a"]
    assert (task.state, task.attempts, "ready-for-agent" in task.labels) == ("todo", 0, True)


def test_a_daily_ceiling_counts_only_today(store, claim):
    ceiling = pb.Sharing(daily_tokens=100, timezone="Asia/Tokyo")
    store.api("UpdateAccount", pb.UpdateAccountRequest(name="a", sharing=ceiling))
    store.turn(claim, store.me, total_tokens=100)
    store.submit(plan("b"))
    assert (store.reserve(), store.run(2).quiet) == ([], False)
    assert "daily ceiling of 100 tokens until" in store.tasks()["b"].reason
    store.sql("UPDATE turns SET ended_at = ended_at - interval '24h'")
    assert len(store.reserve()) == 1
