"""Breakers, budgets, the pause and --max-open."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from foreman.api.generated import fleet_pb2, tasks_pb2
from foreman.api.generated import runs_pb2 as pb
from foreman.model import ending as endings
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.model.turn import Failure, FailureKind
from foreman.queue import breakers as halts
from foreman.views.morning.digest import send_if_due
from tests.support.fleet import plan
from tests.support.store import Store

FAILED = endings.blocked(Outcome.VENDOR_ERROR, "it broke")
DEFECT = {"labels": "Foreman:Defect"}


@pytest.fixture
def store(database):
    store = Store(database)
    store.account(cap=1)
    store.me = store.host()
    return store


def work(store, ending=None, **usage):
    """Until nothing more starts. Returns how many Dispatches ran."""
    ran = 0
    while claims := store.start(store.me):
        for claim in claims:
            store.turn(claim, store.me, **usage)
            store.settle(claim, ending or endings.completed())
        ran += len(claims)
    return ran


def breakers(store):
    return [(event["breaker"], event["state"]) for event in store.events("breaker")]


@pytest.mark.parametrize(
    ("term", "usage"),
    [({"budget": 1}, {"cost_usd": 0.5}), ({"budget_tokens": 100}, {"total_tokens": 60})],
)
def test_a_spent_budget_halts_the_run_and_resume_grants_as_much_again(store, term, usage):
    store.submit(plan(*"abcde"), **term)
    assert work(store, **usage) == 2
    run, [kind] = store.run(), term
    assert (run.quiet, run.needs_person) == (True, True)
    assert run.summary.splitlines()[1].startswith(
        f"Stopped early: a Breaker halted new dispatch ({kind})"
    )
    assert "opsee foreman resume 1" in store.tasks()["c"].reason
    assert len(store.notified("breaker")) == len(store.notified("summary")) == 1
    store.do(halts.resume, 1, "ana")
    assert work(store, **usage) == 2
    assert breakers(store) == [(kind, "tripped"), (kind, "lifted"), (kind, "tripped")]


def test_only_a_submit_that_raises_the_budget_lifts_its_breaker(store):
    store.submit(plan(*"abcde", title="T"), budget=1)
    work(store, cost_usd=1)
    assert "No new work will start" in store.submit(plan(*"abcde", title="T")).warnings[0]
    assert work(store, cost_usd=1) == 0
    store.api("Submit", pb.SubmitRequest(initiative=1, budget=3))
    assert work(store, cost_usd=1) == 2
    store.api("Submit", pb.SubmitRequest(initiative=1, budget=0))
    assert work(store, cost_usd=1) == 2


def test_the_summary_names_an_account_that_did_not_report_what_the_budget_counts(store):
    store.submit(plan("a"), budget=1)
    work(store, total_tokens=5)
    assert "The budget cannot see all that was spent: a did not" in store.run().summary


def test_a_new_period_starts_the_counts_again(store):
    store.submit(plan(*"abc"), budget=1, period=86_400)
    assert work(store, cost_usd=1) == 1
    store.sql("UPDATE turns SET ended_at = ended_at - interval '49h'")
    store.sql("UPDATE runs SET period_ends_at = period_ends_at - interval '49h'")
    assert work(store, cost_usd=1) == 1
    [(left,)] = store.sql("SELECT period_ends_at - now() FROM runs")
    assert timedelta(hours=22) < left < timedelta(hours=23)


def test_failures_in_a_row_trip_but_a_success_or_a_question_between_them_does_not(store):
    store.settings = replace(store.settings, breaker_failures=2)
    store.submit(plan(*"abcdefgh"), budget=100)
    for ending in (FAILED, endings.completed(), endings.blocked(Outcome.BLOCKED, "which?"), FAILED):
        store.settle(*store.start(store.me), ending)
    assert work(store, FAILED) == 1
    assert breakers(store) == [("consecutive_failures", "tripped")]
    store.do(halts.resume, 1, "ana")
    assert work(store, FAILED) == 2
    assert store.sql("SELECT spend_since FROM runs") == [(None,)], "the budget was not renewed"


def test_failures_that_ended_a_run_do_not_halt_a_retry(store):
    store.settings = replace(store.settings, breaker_failures=2)
    store.submit(plan(*"ab"))
    work(store, FAILED)
    store.api("RetryTask", tasks_pb2.ControlRequest(task="1"))
    assert (work(store), breakers(store)) == (1, [])


def test_no_more_defect_tasks_than_the_cap_are_dispatched_even_at_once(store):
    store.settings = replace(store.settings, breaker_defects=2)
    store.api("UpdateAccount", fleet_pb2.UpdateAccountRequest(name="a", cap=8))
    store.submit(plan(*((key, DEFECT) for key in "abc"), "plain"))
    assert work(store) == 3
    assert "(defect_loop): 2 Defect Tasks dispatched" in store.run().summary
    store.do(halts.resume, 1, "ana")
    assert work(store) == 1


def test_accounts_that_stay_rate_limited_trip_even_if_tried_again_in_between(store):
    store.submit(plan("a"))

    def be_limited():
        [claim] = store.start(store.me)
        store.turn(claim, store.me, Failure(FailureKind.RATE_LIMITED, "later"))
        store.settle(claim, Ending(Outcome.RATE_LIMITED, successor=Successor()))

    be_limited()
    assert not store.run().quiet
    store.sql("UPDATE runs SET counted_since = now() - interval '7h'")
    store.sql("UPDATE accounts SET paused_until = now(), limited_since = now() - interval '7h'")
    be_limited()
    assert (store.run().needs_person, breakers(store)) == (True, [("accounts_paused", "tripped")])


def test_nothing_starts_after_the_deadline_until_the_next_submit(store):
    store.submit(plan("a", "b"), until=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    [first] = store.start(store.me)
    store.sql("UPDATE runs SET deadline = now()")
    store.settle(first, endings.completed())
    assert (work(store), breakers(store)) == (0, [("deadline", "tripped")])
    store.api("Submit", pb.SubmitRequest(initiative=1))
    assert work(store) == 1


def test_a_pause_takes_back_reservations_and_lets_an_attempt_finish(store):
    store.api("UpdateAccount", fleet_pb2.UpdateAccountRequest(name="a", cap=2))
    store.submit(plan("a", "b"))
    first, second = store.reserve()
    claim = store.claim(first, store.me)
    store.do(halts.pause, 1, "ana")
    assert store.claim(second, store.me) is None
    store.settle(claim, Ending(Outcome.GATE_FAILED, successor=Successor(Step.GATE, Stage.TURN)))
    assert work(store) == 1
    assert [task.state for task in store.tasks().values()] == ["in_review", "todo"]


def test_max_open_counts_work_under_way_spares_defects_and_needs_only_a_merge(store):
    store.api("UpdateAccount", fleet_pb2.UpdateAccountRequest(name="a", cap=8))
    store.submit(plan(*"abcd", ("fix", DEFECT)), max_open=2)
    store.sql("UPDATE tasks SET lands_on_id = 1 WHERE key = 'fix'")
    assert work(store) == 3
    run = store.run()
    assert (run.quiet, run.needs_person) == (True, False)
    assert "--max-open is 2" in store.tasks()["c"].reason
    store.api("MarkTaskDone", tasks_pb2.ControlRequest(task="2"))
    assert work(store) == 1


def test_a_person_who_merges_is_not_sent_the_summary_again(store):
    store.submit(plan("a", "b"))
    work(store)
    store.sql("UPDATE tasks SET pull_request = 'https://git.example.com/pulls/' || id")
    store.api("MarkTaskDone", tasks_pb2.ControlRequest(task="1"))
    assert "- OPS-2 b (branch OPS-2) https://git.example.com/pulls/2\n" in store.run().summary
    assert len(store.notified("summary")) == 1


def test_one_digest_a_day_covers_every_initiative(store):
    store.submit(plan("good", title="First"))
    work(store, cost_usd=0.25)
    store.submit(plan("bad", title="Second"))
    work(store, FAILED)
    for now in ("27T05:59", "27T06:00", "27T20:00", "28T04:59", "28T05:00"):
        store.do(send_if_due, "07:00 Europe/Berlin", datetime.fromisoformat(f"2027-03-{now}Z"))
    first, second = store.notified("digest")
    assert (first["title"][-5:], second["title"][-5:]) == ("03-27", "03-28")
    for said in (
        "2 turns, $0.25",
        "Initiative 1: First",
        "- OPS-1 good",
        "- OPS-2 bad: it broke",
    ):
        assert said in first["body"]
