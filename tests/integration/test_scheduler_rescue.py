"""What the tick makes of hosts that die, restart or were only cut off."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from foreman.fleet import control_plane, host_faults, hosts
from foreman.model import ending as endings
from foreman.model.dispatch import Stage
from foreman.queue import leases, reservations, runs
from tests.support.fleet import plan
from tests.support.store import Store
from tests.support.waiting import until


@pytest.fixture
def store(database):
    store = Store(database)
    store.account(cap=4)
    return store


def fall_silent(store, me):
    ago = "now() - interval '1s'"
    store.sql(f"UPDATE hosts SET alive_until = {ago} WHERE id = '{me.host_id}'")
    store.expire()


def crashes(store):
    return dict(store.sql("SELECT task_id, crashes FROM dispatches WHERE state <> 'ended'"))


def test_a_task_that_keeps_killing_its_host_is_blocked_and_its_neighbours_are_not(store):
    store.submit(plan("before", "killer", "after"))
    me, deaths = store.host(), 0
    while claims := store.start(me):
        if 2 in [claim.task_id for claim in claims]:
            deaths += 1
            fall_silent(store, me)
            me = store.host(me.host_id)
        else:
            for claim in claims:
                store.settle(claim, endings.completed())
    tasks = store.tasks()
    assert [task.state for task in tasks.values()] == ["in_review", "blocked", "in_review"]
    assert (deaths, "died 5 times" in tasks["killer"].reason) == (5, True)
    assert store.sql("SELECT sum(retries_spent) FROM tasks") == [(0,)]


def test_a_death_is_counted_until_the_task_gets_past_that_stage(store):
    store.submit(plan("a"))
    doomed = store.host()
    store.start(doomed)
    fall_silent(store, doomed)
    [claim] = store.start(store.host())
    assert crashes(store) == {1: 1}
    store.do(leases.advance, claim, Stage.HANDOFF)
    assert crashes(store) == {1: 0}


def test_a_lease_that_a_living_host_let_lapse_counts_against_nobody(store):
    store.submit(plan("a"))
    store.start(store.host())
    store.expire()
    assert (len(store.reserve()), crashes(store)) == (1, {1: 0})


@pytest.mark.parametrize("comes_back", [True, False])
def test_after_an_outage_the_previous_host_has_first_claim_for_one_lease(store, comes_back):
    store.submit(plan("a"))
    previous = store.host(name="previous")
    store.start(previous)
    store.sql(f"UPDATE tasks SET workspace_host_id = '{previous.host_id}'")
    store.sql("UPDATE last_tick SET at = now() - interval '60s'")
    fall_silent(store, previous)
    other = store.host()
    assert (store.reserve(), crashes(store), store.notified("host_lost")) == ([], {1: 0}, [])
    if comes_back:
        store.do(hosts.renew, previous, [], 600)
    else:
        store.sql("UPDATE hosts SET awaited_until = awaited_until - interval '20s'")
    [dispatch_id] = store.reserve()
    assert (store.claim(dispatch_id, other) is None) == comes_back


def test_a_host_is_reported_once_each_time_that_it_is_lost(store):
    me = store.host(name="north")
    for times in (1, 2):
        store.do(hosts.renew, me, [], 0)
        store.reserve(), store.reserve()
        assert [it["title"] for it in store.notified("host_lost")] == [
            'Host "north" is lost'
        ] * times


def test_removing_a_name_forgets_the_lost_host_and_not_its_replacement(store):
    fall_silent(store, store.host(name="north"))
    replacement = store.host(name="north")
    store.do(hosts.remove, "North")
    assert [(it.id, it.state) for it in store.do(hosts.present)] == [(replacement.host_id, "up")]


def test_a_drain_takes_back_reservations_and_outlasts_a_restart(store):
    me = store.host()
    store.submit(plan("a"))
    [dispatch_id] = store.reserve()
    store.do(hosts.set_draining, "h", draining=True)
    assert store.claim(dispatch_id, me) is None
    store.expire()
    me = store.host(me.host_id)
    assert store.reserve() == []
    assert "host undrain h" in store.tasks()["a"].reason


def test_a_repository_is_left_to_other_hosts_until_each_has_failed(store):
    store.submit(plan("a"))
    first = store.host()
    [claim] = store.start(first)
    second = store.host(slots=1)
    assert store.do(host_faults.mark_unreachable, claim, "no answer")
    store.settle(claim, endings.interrupted("unreachable"))
    [dispatch_id] = store.reserve()
    assert store.claim(dispatch_id, first) is None
    claim = store.claim(dispatch_id, second)
    assert not store.do(host_faults.mark_unreachable, claim, "no answer")
    store.settle(claim, endings.interrupted("unreachable"))
    assert all(store.start(first))


def test_a_host_that_missed_the_remote_is_passed_over_for_long_only_if_it_fails_again(store):
    def marked_for(after):
        store.sql(f"UPDATE host_faults SET until = until - interval '{after}s'")
        store.do(host_faults.mark_unreachable, claim, "no answer")
        [(left,)] = store.sql("SELECT extract(epoch FROM until - now()) FROM host_faults")
        return "long" if left > 60 else "briefly"

    store.submit(plan("a"))
    [claim] = store.start(store.host())
    lengths = [marked_for(after) for after in (0, 0, 11, 0, 300)]
    assert lengths == ["briefly", "briefly", "long", "long", "briefly"]


def test_a_host_that_has_just_fallen_silent_is_sent_nothing_while_another_listens(store):
    def sent_to():
        store.reserve()
        found = store.sql("SELECT host_id FROM dispatches WHERE state = 'reserved'")
        store.do(reservations.cancel_in_run, 1)
        return [host for (host,) in found]

    def hush(me):
        store.sql(f"UPDATE hosts SET listening_until = now() WHERE id = '{me.host_id}'")

    store.submit(plan("a"))
    roomy, small = store.host(), store.host(slots=1)
    hush(roomy)
    assert sent_to() == [small.host_id]
    store.sql(f"UPDATE dispatches SET home_host_id = '{roomy.host_id}'")
    assert sent_to() == []
    store.sql("UPDATE dispatches SET crashes = 1")
    assert sent_to() == [small.host_id]
    store.sql(f"INSERT INTO host_faults VALUES ('{small.host_id}', 1, now() + interval '1h', '')")
    assert sent_to() == [small.host_id]
    store.sql("DELETE FROM host_faults")
    hush(small)
    assert sent_to() == [roomy.host_id]


def test_a_rescue_keeps_its_place_in_the_queue_for_a_busy_runs_lock(store):
    store.submit(plan("a"))
    store.start(me := store.host())
    fall_silent(store, me)
    queued_for_a_while = """
        SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE NOT granted AND waitstart < now() - interval '1s' AND datname = current_database()
    """
    with ThreadPoolExecutor() as pool:
        with store.database.transaction() as busy:
            runs.lock(busy, 1)
            tick = pool.submit(store.reserve)
            until(lambda: tick.done() or store.sql(queued_for_a_while), "the tick to wait")
        tick.result()
    assert crashes(store) == {1: 1}


def test_ticks_that_others_ask_for_do_not_pass_for_a_beat(store):
    store.do(control_plane.note_beat)
    assert store.do(control_plane.beat_alive)
    store.sql("UPDATE last_tick SET beat_at = now() - interval '11s'")
    store.reserve()
    assert not store.do(control_plane.beat_alive)
