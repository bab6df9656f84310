"""Slots, leases and fencing on a real Postgres, with this file playing the hosts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy.exc import IntegrityError

from foreman.api.generated import fleet_pb2, tasks_pb2
from foreman.api.generated import runs_pb2 as pb
from foreman.db.database import Database, allow_slow_client
from foreman.errors import BadInput, LeaseLost, Unavailable
from foreman.fleet import assignment, hosts
from foreman.model import ending as endings
from foreman.model.dispatch import Stage
from foreman.model.outcome import Outcome
from foreman.queue import controls, leases, runs
from foreman.scheduler import snapshots
from foreman.scheduler.tick import tick
from tests.support.fleet import plan
from tests.support.store import Store
from tests.support.waiting import until


@pytest.fixture
def store(database):
    store = Store(database)
    store.account()
    return store


def test_of_many_hosts_racing_for_one_dispatch_one_wins(store):
    racers = [store.host() for _ in range(6)]
    store.submit(plan("a"))
    [dispatch_id] = store.reserve()
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda me: store.claim(dispatch_id, me), racers))
    assert len([claim for claim in claims if claim]) == 1


def test_racing_ticks_reserve_the_cap_and_no_more(store):
    store.host()
    store.submit(plan(*"abcdef"))
    with ThreadPoolExecutor(6) as pool:
        ticks = list(pool.map(lambda _: tick(store.database), range(12)))
    assert sum(len(made) for made in ticks if made) == 2


def test_a_tick_that_loses_the_lock_says_so(store):
    with store.database.transaction() as connection:
        snapshots.lock(connection)
        assert tick(store.database) is None


@pytest.mark.parametrize(
    ("statement", "constraint"),
    [
        ("UPDATE dispatches SET slot = 1 WHERE slot = 2", "one_holder_per_slot"),
        ("UPDATE dispatches SET slot = 3 WHERE slot = 2", "slot_within_cap"),
        ("UPDATE dispatches SET task_id = 1", "one_dispatch_per_task"),
        ("UPDATE dispatches SET branch_id = 1", "one_writer_per_branch"),
        ("UPDATE dispatches SET state = 'ended'", "slots_are_held_by_live_dispatches"),
        ("UPDATE dispatches SET state = 'running'", "running_means_leased"),
    ],
)
def test_the_database_itself_refuses_to_break_a_limit(store, statement, constraint):
    store.host()
    store.submit(plan("a", "b"))
    store.reserve()
    store.sql("INSERT INTO branches (repository_id, name, base_sha) VALUES (1, 'ops-1', 'x')")
    with pytest.raises(IntegrityError) as caught:
        store.sql(statement)
    assert caught.value.orig.diag.constraint_name == constraint


def test_a_claim_checks_the_host_again(store):
    old = store.host()
    new, stranger = store.host(old.host_id), store.host()
    store.do(hosts.offer, stranger.host_id, {1: "no key here"})
    store.submit(plan("a"))
    [dispatch_id] = store.reserve()
    assert store.claim(dispatch_id, old) is None
    assert store.claim(dispatch_id, stranger) is None
    assert store.claim(999, new) is None
    assert store.claim(dispatch_id, new)


def test_a_task_that_no_host_can_take_says_what_is_missing_until_one_can(store):
    plain = store.host()
    store.submit(plan("a"))
    store.sql("UPDATE dispatches SET needs = 'browser,gpu'")
    run = store.run()
    assert (run.quiet, run.needs_person) == (True, True)
    assert "worker --all-accounts --name gpu-host --label gpu" in run.summary
    assert "Install Chromium" in run.summary
    equipped = store.host(labels=["gpu", "browser"])
    [dispatch_id] = store.reserve()
    store.sql("UPDATE dispatches SET host_id = NULL")
    assert store.claim(dispatch_id, plain) is None
    assert store.claim(dispatch_id, equipped)


def test_a_runs_terms_outlast_a_submit_that_does_not_name_them(store):
    store.submit(plan("a", title="T"), stack=True, reviewers=["@ana, bo", "ana"])
    store.submit(plan("a", title="T"))
    assert store.sql("SELECT stack, reviewers FROM runs") == [(True, ["ana", "bo"])]
    store.submit(plan("a", title="T"), stack=False, reviewers=[""])
    assert store.sql("SELECT stack, reviewers FROM runs") == [(False, [])]


def test_a_sentence_is_a_task_and_only_the_same_sentence_finds_it_again(store):
    def say(ending):
        sentence = pb.Sentence(text=f"# Make it {'very ' * 20}{ending}", repository="/r.git")
        return store.api("Submit", pb.SubmitRequest(sentence=sentence)).initiative

    assert [say("fast"), say("small"), say("fast")] == [1, 2, 1]
    [(goal, verification)] = store.sql("SELECT goal, verification FROM tasks WHERE id = 2")
    assert (goal.endswith("very small"), verification) == (True, "")


def test_a_reservation_whose_message_was_lost_is_made_again(store):
    store.host()
    store.submit(plan("a"))
    first = store.reserve()
    assert (len(first), store.reserve()) == (1, [])
    store.expire()
    assert store.reserve() == first


def test_a_lapsed_lease_is_neither_renewed_nor_written_under_and_its_task_goes_on(store):
    me = store.host()
    store.submit(plan("a"))
    [claim] = store.start(me)
    assert store.do(hosts.renew, me, [claim.token], 600) == {claim.token}
    with pytest.raises(LeaseLost):
        store.do(leases.fence, replace(claim, token=claim.token + 1), 1)
    store.expire()
    assert store.do(hosts.renew, me, [claim.token], 600) == set()
    with pytest.raises(LeaseLost):
        store.do(leases.fence, claim, 1)
    [successor] = store.start(me)
    assert (successor.task_id, successor.token > claim.token) == (claim.task_id, True)
    assert store.sql("SELECT retries_spent FROM tasks") == [(0,)]


def test_a_write_sent_twice_is_applied_once(store):
    store.submit(plan("a"))
    [claim] = store.start(store.host())
    assert [store.do(leases.fence, claim, serial) for serial in (1, 1, 2)] == [True, False, True]


def test_a_write_that_waits_for_its_run_through_a_renewal_is_not_dropped(store):
    me = store.host()
    store.submit(plan("a"))
    [claim] = store.start(me)
    [(old,)] = store.sql("UPDATE dispatches SET expires_at = now() + '2s' RETURNING expires_at")
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as pool:
        with store.database.transaction() as holder:
            allow_slow_client(holder)
            runs.lock(holder, 1)
            fenced = pool.submit(store.do, leases.fence, claim, 1)
            until(lambda: store.sql(waiting), "the write to wait")
            store.sql("UPDATE dispatches SET expires_at = now() + '600s'")
            until(lambda: store.sql(f"SELECT 1 WHERE now() > '{old}'"), "the old lease to end")
        assert fenced.result()


def test_a_run_that_stays_locked_keeps_no_other_from_its_rescue(store):
    me = store.host()
    store.submit(plan("a"))
    store.submit(plan("b"))
    store.start(me)
    store.expire()
    running = "SELECT run_id FROM dispatches WHERE state = 'running'"
    with store.database.transaction() as holder:
        runs.lock(holder, 1)
        tick(store.database)
        assert store.sql(running) == [(1,)]
    tick(store.database)
    assert store.sql(running) == []


def test_a_connection_with_a_limit_leaves_the_queue_for_a_lock(store):
    store.submit(plan("a"))
    brisk = Database(store.database._engine.url.render_as_string(False), lock_seconds=1)
    with store.database.transaction() as holder:
        runs.lock(holder, 1)
        with pytest.raises(Unavailable, match="lock timeout"), brisk.transaction() as waiter:
            runs.lock(waiter, 1)
    brisk.close()


def test_submit_does_not_call_a_done_task_blocked(store):
    no_contract = "# Plan\n## a\n### Goal\nDo it.\n"
    assert "is blocked" in store.submit(no_contract).warnings[0]
    store.do(controls.mark_done, 1)
    assert store.submit(no_contract).warnings == []
    assert store.api("Submit", pb.SubmitRequest(initiative=1)).warnings == []


def test_a_later_start_of_a_host_fences_the_earlier(store):
    old = store.host()
    store.host(old.host_id)
    assert store.do(hosts.renew, old, [], 600) is None


def test_the_slot_is_free_once_the_turn_is_over_and_a_successor_starts_after_it(store):
    me = store.host()
    store.submit(plan(*"abcd"))
    first, _ = store.start(me)
    store.do(leases.advance, first, Stage.GATES)
    assert len(store.start(me)) == 1
    store.settle(first, endings.interrupted("stopped"))
    [successor] = store.start(me)
    assert store.sql(
        f"SELECT task_id, stage, slot FROM dispatches WHERE id = {successor.dispatch_id}"
    ) == [(first.task_id, "gates", None)]


def test_lowering_the_cap_takes_back_reservations_but_not_running_turns(store):
    me = store.host()
    store.submit(plan(*"abc"))
    running, reserved = store.reserve()
    store.claim(running, me)
    assert store.api("UpdateAccount", fleet_pb2.UpdateAccountRequest(name="A", cap=1)).used == 1
    assert (store.claim(reserved, me), store.reserve()) == (None, [])


def test_removing_and_adding_an_account_does_not_double_its_cap(store):
    me = store.host()
    store.submit(plan(*"abcd"))
    store.start(me)
    store.api("RemoveAccount", fleet_pb2.AccountRequest(name="a"))
    store.account("renamed", source="KEY_a")
    store.host(me.host_id)
    assert store.reserve() == []


def test_a_task_starts_when_all_of_its_blockers_are_done(store):
    me = store.host()
    store.submit(plan("a", "b", ("c", {"after": "a, b"})))
    for claim in store.start(me):
        store.settle(claim, endings.completed())
    run = store.run()
    assert (run.quiet, run.needs_person) == (True, False)
    store.api("MarkTaskDone", tasks_pb2.ControlRequest(task="ops-1"))
    assert (store.reserve(), store.tasks()["c"].reason) == ([], "waits for OPS-2 to be done.")
    store.api("MarkTaskDone", tasks_pb2.ControlRequest(task="2"))
    assert [claim.task_id for claim in store.start(me)] == [3]
    assert not store.run().quiet


def test_a_run_with_nowhere_to_go_needs_a_person_and_wakes_when_it_has(store):
    store.submit(plan(("a", {"labels": "foreman:account:spare"})))
    run = store.run()
    assert (run.quiet, run.needs_person, store.tasks()["a"].state) == (True, True, "todo")
    assert "no Account matches its pin account:spare" in run.summary
    store.account("spare")
    assert not store.do(runs.get, 1).quiet
    assert len(store.start(store.host())) == 1


def test_submitting_again_updates_by_key(store):
    me = store.host(slots=2)
    store.submit(plan("started", "stuck", "waiting", "same", title="T"), "git@h:o/r.git")
    _, stuck = store.start(me)
    store.settle(stuck, endings.blocked(Outcome.BLOCKED, "a question"))
    edited = plan("started", "stuck", ("waiting", {"after": "new"}), "same", "new", title="T")
    edited = edited.replace("Do st", "Really do st")
    before = store.sql("SELECT * FROM tasks ORDER BY id")
    dry = store.submit(edited, "https://h/o/r", dry_run=True)
    assert store.sql("SELECT * FROM tasks ORDER BY id") == before
    real = store.submit(edited, "https://h/o/r")
    expected = ["kept", "reopened", "rewritten", "unchanged", "added"]
    assert [t.change for t in dry.tasks] == [t.change for t in real.tasks] == expected
    assert (real.initiative, real.tasks[-1].id) == (1, "OPS-5")
    assert store.sql("SELECT goal FROM tasks WHERE id < 3 ORDER BY id") == [
        ("Do started.",),
        ("Really do stuck.",),
    ]
    assert store.sql("SELECT task_id FROM dispatches WHERE state = 'queued' ORDER BY 1") == [
        (2,),
        (4,),
        (5,),
    ]
    assert store.submit(edited, "https://h/o/r", force_new=True).initiative == 2
    assert store.submit(edited, "https://h/o/other").initiative == 3


def test_one_initiatives_url_never_redirects_anothers_work(store):
    store.submit(plan("a"), "alice@host:app.git")
    store.submit(plan("b"), "bob@host:app.git")
    work = [store.do(assignment.read, claim) for claim in store.start(store.host())]
    urls = {it.key: it.repository_url for it in work}
    assert urls == {"a": "alice@host:app.git", "b": "bob@host:app.git"}


def test_one_plan_submitted_twice_at_once_is_one_initiative(store):
    content = plan(*"abc")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: store.submit(content).initiative, range(4))) == {1}
    assert len(store.tasks()) == 3


@pytest.mark.parametrize("options", [{"account": "nobody"}, {"task": "OPS-77"}])
def test_a_refused_submit_stores_nothing(store, options):
    with pytest.raises(BadInput):
        store.submit(plan("a"), **options)
    assert store.sql("SELECT * FROM initiatives") == store.sql("SELECT * FROM repositories") == []


def test_a_snapshot_is_no_larger_for_a_long_queue(store):
    store.host()
    pinned = [(f"p{n}", {"labels": "foreman:vendor:codex", "priority": "high"}) for n in range(300)]
    store.submit(plan(*pinned, *(f"t{n}" for n in range(300))))
    assert len(store.do(snapshots.read_snapshot).waiting) == 8  # half of them to prepare
    assert len(store.reserve()) == 2


def test_a_title_names_the_same_initiative_in_any_case_and_spelling_of_its_accents(store):
    titles = ("Mïd run", "MÏD RUN", "mi\u0308d run", "Mid run")
    assert [store.submit(plan("a", title=it)).initiative for it in titles] == [1, 1, 1, 2]
