"""What follows from each move of a Task, with this file playing the hosts."""

import pytest
from sqlalchemy.exc import IntegrityError

from foreman.checks import rechecks, verdicts
from foreman.errors import BadInput
from foreman.model import ending as endings
from foreman.model.checks.verdict import Defect, RoundResult, RoundStatus
from foreman.model.dispatch import Stage, Step
from foreman.model.outcome import Outcome
from foreman.queue import controls, lifecycle
from foreman.queue.task_state import IllegalMove
from foreman.views.morning import review
from foreman.views.task import why
from foreman.views.task.tasks import list_tasks
from tests.support.fleet import plan
from tests.support.store import Store

CHAIN = ("a", ("b", {"after": "a"}), ("c", {"after": "b"}))


@pytest.fixture
def store(database):
    store = Store(database)
    store.account(cap=1)
    store.me = store.host(labels=["browser"])
    return store


def start(store):
    """Claims the next Dispatch, and opens its attempt as its host would."""
    [claim] = store.start(store.me)
    store.sql(f"""
        WITH opened AS (
            INSERT INTO attempts (task_id, number, recipe, recipe_sha, host_id, account_id)
            SELECT task_id, (SELECT attempts + 1 FROM tasks WHERE id = task_id), '{{"gates": []}}',
                   '', host_id, account_id
            FROM dispatches WHERE id = {claim.dispatch_id} AND attempt_id IS NULL RETURNING *
        ), counted AS (UPDATE tasks t SET attempts = number FROM opened WHERE t.id = task_id)
        UPDATE dispatches d SET attempt_id = opened.id FROM opened WHERE d.id = {claim.dispatch_id}
    """)
    return claim


def run(store, ending=None):
    store.settle(claim := start(store), ending or endings.completed())
    return claim.task_id


def states(store):
    return {key: it.blocked_on or it.state for key, it in store.tasks().items()}


def queued(store):
    return store.sql("SELECT task_id, step FROM dispatches WHERE state <> 'ended' ORDER BY 1")


def explain(store, task_id):
    [view] = store.do(list_tasks, None, only=[task_id])
    return store.do(why.explain, view)


def record_a_defect(store, claim):
    defect = Defect(title="Broken", steps="Click.", expected="A", observed="B", screenshot=None)
    found = RoundResult(RoundStatus.DEFECTS, "No.", [(defect, None)])
    store.do(verdicts.record, claim, 1, "abc", found)
    return verdicts.failure_of(store.do(verdicts.latest, [1])[1])


def find_a_defect(store):
    claim = start(store)
    store.settle(claim, record_a_defect(store, claim))
    assert (states(store)["a"], queued(store)) == ("fixes", [(2, "implement")])


def test_a_move_that_the_table_forbids_is_rolled_back(store):
    store.submit(plan("a"))
    before = store.events("task")
    with pytest.raises(IllegalMove, match="OPS-1 cannot go from todo to in_review"):
        store.do(lifecycle.send_to_review, 1, 1)
    assert (states(store), store.events("task")) == ({"a": "todo"}, before)


def test_the_database_refuses_a_blocked_task_that_is_blocked_on_nothing(store):
    store.submit(plan("a"))
    with pytest.raises(IntegrityError, match="blocked_means_blocked_on"):
        store.sql("UPDATE tasks SET state = 'blocked'")


def test_a_finished_task_takes_no_more_work(store):
    store.submit(plan("a"))
    store.do(controls.mark_done, run(store))
    assert not store.do(lifecycle.enqueue, 1, Step.RESTACK, Stage.HANDOFF)
    assert (states(store), queued(store)) == ({"a": "done"}, [])


def test_tasks_that_wait_for_a_green_base_trip_no_breaker(store):
    store.submit(plan(*"abcdefg"))
    for _ in range(7):
        run(store, endings.blocked(Outcome.RED_BASE, "red"))
    assert set(states(store).values()) == {"base"}
    assert store.run().halts == ()


def test_cancelling_a_wait_keeps_its_history_and_gives_it_a_remedy(store):
    store.submit(plan("a", "b"))
    for _ in "ab":
        run(store, endings.blocked(Outcome.RED_BASE, "red"))
    assert explain(store, 1).remedy is None
    store.do(controls.cancel, 1, "sam")
    assert store.do(controls.cancel_run, 1, "sam") == [2]
    assert states(store) == {"a": "cancelled", "b": "cancelled"}
    assert store.sql("SELECT DISTINCT outcome FROM attempts") == [("red_base",)]
    assert explain(store, 2).remedy == "To try again: opsee foreman retry OPS-2"


def test_an_incomplete_contract_is_not_told_to_retry(store):
    warning = store.submit("# Plan\n## Vague\n### Acceptance Criteria\nSomehow.\n").warnings[0]
    assert warning.startswith('Task "vague" is blocked: its work contract is missing Goal')
    [task] = store.tasks().values()
    assert (task.blocked_on, task.remedy[:11]) == ("contract", "Complete it")
    said = explain(store, 1)
    assert "submit its plan again" in said.remedy
    assert "retry" not in f"{said.reason} {said.remedy}"


def test_a_task_is_marked_done_unless_a_host_is_running_it(store):
    store.submit(plan("a", "b"))
    run(store), run(store)
    store.do(controls.steer, 1, "More.", "sam", now=False)
    store.do(controls.mark_done, 1, "sam")
    assert (states(store)["a"], queued(store)) == ("done", [])
    assert store.sql("SELECT count(*) FROM attempts WHERE ended_at IS NULL") == [(0,)]
    store.do(controls.steer, 2, "More.", "sam", now=False)
    start(store)
    with pytest.raises(BadInput, match="OPS-2 is running"):
        store.do(controls.mark_done, 2, "sam")


@pytest.mark.parametrize(
    "close", [controls.mark_done, lambda c, task: controls.drop(c, task, "sam")]
)
def test_closing_the_last_fix_by_hand_checks_its_task_again_at_once(store, close):
    store.submit(plan("a"))
    find_a_defect(store)
    store.do(close, 2)
    assert queued(store) == [(1, "gate")]


def test_a_fix_that_lands_sends_its_task_back_to_the_verifier_and_cannot_be_dropped(store):
    store.submit(plan("a"))
    find_a_defect(store)
    run(store)
    assert queued(store) == [(1, "verify")]
    with pytest.raises(BadInput, match="has landed on the branch of OPS-1"):
        store.do(controls.drop, 2, "sam")


def test_dropping_a_task_drops_its_fixes(store):
    store.submit(plan("a"))
    find_a_defect(store)
    store.do(controls.drop, 1, "sam")
    assert (set(states(store).values()), queued(store)) == ({"dropped"}, [])


def test_a_dropped_task_leaves_the_mornings_list_and_is_not_a_merge(store):
    store.submit(plan(*CHAIN))
    store.do(controls.drop, run(store), "sam", "Wrong design")
    store.do(controls.drop, 1, "sam")  # twice
    assert states(store) == {"a": "dropped", "b": "dropped_task", "c": "todo"}
    assert queued(store) == []
    assert explain(store, 1).sentence("OPS-1") == "OPS-1 was dropped: sam gave it up: Wrong design."
    assert "it comes after OPS-1, which was dropped" in store.tasks()["b"].reason
    [morning] = store.do(review.morning, 1).initiatives
    assert ([it.task for it in morning.blocked], morning.ready) == (["OPS-2"], [])
    assert "0 done, 1 dropped" in store.run().summary

    for task_id in (2, 3):
        store.do(controls.drop, task_id, "sam")
    assert store.do(review.morning).initiatives == []
    assert not store.run().needs_person


@pytest.mark.parametrize(
    ("act", "task_id", "refusal"),
    [
        (controls.mark_done, 1, "was dropped"),
        (controls.retry, 1, "is dropped"),
        (lambda c, task: controls.steer(c, task, "Go.", "sam", now=False), 1, "is dropped"),
        (controls.retry, 2, "opsee task link OPS-2 --remove --after OPS-1"),
        (lambda c, task: rechecks.request(c, task, "sam"), 1, "is dropped"),
    ],
)
def test_nothing_brings_a_dropped_change_back(store, act, task_id, refusal):
    store.submit(plan(*CHAIN))
    store.do(controls.drop, run(store), "sam")
    with pytest.raises(BadInput, match=refusal):
        store.do(act, task_id)


def test_a_task_that_is_done_cannot_be_dropped(store):
    store.submit(plan("a"))
    store.do(controls.mark_done, 1)
    with pytest.raises(BadInput, match="is done"):
        store.do(controls.drop, 1, "sam")


def test_the_plan_decides_which_tasks_a_drop_holds_back(store):
    store.submit(plan("a", ("b", {"after": "a"}), title="P"))
    store.do(controls.drop, 1, "sam")
    again = store.submit(plan("a", "b", ("new", {"after": "a"}), title="P"))
    assert again.warnings[0].startswith('Task "a" was dropped, so it does not run.')
    assert states(store) == {"a": "dropped", "b": "todo", "new": "dropped_task"}
    assert queued(store) == [(2, "implement")]


def test_all_that_is_stacked_on_a_dropped_task_is_held_back_even_while_it_runs(store):
    store.submit(plan(*CHAIN, ("d", {"after": "c"})))
    store.sql("UPDATE runs SET stack = true")
    run(store), run(store)
    running = start(store)
    store.sql("""
        INSERT INTO branches (id, repository_id, name, base_sha, stands_on)
            VALUES (2, 1, 'b', '', '{"1": "x"}'), (3, 1, 'c', '', '{"2": "y"}');
        UPDATE tasks SET branch_id = id WHERE id IN (2, 3)
    """)
    store.do(controls.drop, 1, "sam")
    store.settle(running, endings.completed())
    assert states(store) == {"a": "dropped", "b": "dropped_task", "c": "dropped_task", "d": "todo"}
    assert store.tasks()["c"].reason.startswith("its branch was built on OPS-1, which was dropped")
    assert queued(store) == []


def test_a_drop_holds_through_a_later_cancel_and_the_death_of_the_host(store):
    store.submit(plan("a"))
    start(store)
    store.do(controls.drop, 1, "sam")
    store.do(controls.cancel, 1, "ana")
    store.expire()
    store.run()
    assert (states(store), queued(store)) == ({"a": "dropped"}, [])
    assert store.tasks()["a"].reason == "sam gave it up."
    assert store.sql("SELECT outcome FROM attempts") == [("dropped",)]


def test_a_defect_that_is_filed_while_its_task_is_being_dropped_is_not_fixed(store):
    store.submit(plan("a"))
    claim = start(store)
    store.do(controls.drop, 1, "sam")
    store.settle(claim, record_a_defect(store, claim))
    assert (list(states(store).values()), queued(store)) == (["dropped", "dropped"], [])
