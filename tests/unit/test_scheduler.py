from collections import Counter
from dataclasses import replace
from uuid import UUID

from hypothesis import given, settings
from hypothesis import strategies as st

from foreman.model.dispatch import Step
from foreman.model.fleet.account import Account, AccountState, AccountStatus, SourceKind
from foreman.model.fleet.account_limits import Sharing
from foreman.model.fleet.host import Host
from foreman.model.scheduling.pins import Preference
from foreman.model.scheduling.schedule import RunLoad, Snapshot, Waiting
from foreman.scheduler.decide import decide, moving_runs

NORTH, SOUTH = UUID(int=1), UUID(int=2)


def account(number, cap=2, vendor="claude", held=(), hosts=(NORTH, SOUTH), state="active", **terms):
    it = Account(f"a{number}", vendor, SourceKind.KEY_ENV, f"KEY{number}", cap, id=number, **terms)
    return AccountStatus(it, AccountState(state), held=frozenset(held), hosts=frozenset(hosts))


def waiting(number, run=1, priority=2, **more):
    return Waiting(number, run, number, priority, **more)


def snapshot(accounts, queue, room=None, runs=(), unclaimed=(), hosts=()):
    loads = {item.run_id: RunLoad(item.run_id) for item in queue} | {run.id: run for run in runs}
    room = {NORTH: 8, SOUTH: 8} if room is None else room
    return Snapshot(accounts, room, unclaimed, loads, queue, hosts)


def chosen(*args, **options):
    return [reservation.dispatch_id for reservation in decide(snapshot(*args, **options))]


def queues(*args, **options):
    return [reservation.queue for reservation in decide(snapshot(*args, **options))]


def test_within_a_run_priority_comes_before_age():
    queue = [waiting(1, priority=1), waiting(3), waiting(2), waiting(4, priority=4)]
    assert chosen([account(1, cap=3)], queue) == [4, 2, 3]


def test_the_run_with_the_fewest_live_dispatches_goes_first_whatever_the_priority():
    queue = [waiting(n, run=1, priority=4) for n in (1, 2)] + [waiting(n, run=2) for n in (5, 6, 7)]
    runs = [RunLoad(1, live=2, last_served=5)]
    assert chosen([account(1, cap=4)], queue, runs=runs) == [5, 6, 7, 1]


def test_on_one_slot_runs_take_turns():
    queue = [waiting(1, run=1), waiting(2, run=2)]
    runs = [RunLoad(1, last_served=20), RunLoad(2, last_served=10)]
    assert chosen([account(1, cap=1)], queue, runs=runs) == [2]


def test_a_follow_up_goes_ahead_and_back_to_its_host_and_session():
    queue = [waiting(1, priority=4), waiting(2, run=2, home_host_id=SOUTH, session_account_id=2)]
    first = decide(snapshot([account(1), account(2, cap=1)], queue, runs=[RunLoad(2, live=5)]))[0]
    assert (first.dispatch_id, first.account_id, first.queue) == (2, 2, f"host.{SOUTH}")


def test_a_follow_up_waits_for_a_busy_home_but_not_for_a_lost_or_paused_one():
    queue = [waiting(1, home_host_id=SOUTH, session_account_id=1)]
    assert queues([account(1)], queue, room={NORTH: 8, SOUTH: 0}) == []
    assert queues([account(1, held=(1, 2)), account(2)], queue) == []
    assert queues([account(1, hosts=[NORTH])], queue, room={NORTH: 8}) == ["account.a1"]
    [moved] = decide(snapshot([account(1, state="paused"), account(2)], queue))
    assert (moved.account_id, moved.host_id) == (2, SOUTH)


def test_work_with_needs_goes_to_a_host_that_has_them_even_from_its_home():
    hosts = [Host(NORTH, "north"), Host(SOUTH, "south", labels=frozenset({"gpu"}))]
    for needs in ({"gpu"}, {f"host:{SOUTH}"}):
        for more in ({}, {"needs_slot": False}, {"home_host_id": NORTH}):
            queue = [waiting(1, needs=frozenset(needs), **more)]
            assert queues([account(1)], queue, hosts=hosts) == [f"host.{SOUTH}"]


def test_needs_that_no_live_host_meets_hold_up_no_other_task_and_need_a_person():
    hosts = [Host(NORTH, "north"), Host(SOUTH, "south", live=False, labels=frozenset({"gpu"}))]
    queue = [waiting(1, priority=4, needs=frozenset({"gpu"})), waiting(2, run=2)]
    seen = snapshot([account(1, hosts=[NORTH])], queue, room={NORTH: 8}, hosts=hosts)
    assert ([made.dispatch_id for made in decide(seen)], moving_runs(seen)) == ([2], {2})


def test_a_verifier_goes_ahead_of_new_work_and_does_not_wait_for_a_busy_home():
    queue = [waiting(1, priority=4), waiting(2, step=Step.VERIFY, home_host_id=SOUTH)]
    assert chosen([account(1, cap=1)], queue, room={NORTH: 8, SOUTH: 0}) == [2]


def test_gates_need_a_host_but_no_slot():
    [only] = decide(snapshot([], [waiting(1, needs_slot=False, home_host_id=NORTH)]))
    assert (only.slot, only.account_id, only.host_id) == (None, None, NORTH)


def test_a_lowered_cap_counts_the_slots_still_held_above_it():
    assert chosen([account(1, cap=2, held=(3, 4))], [waiting(1)]) == []


def test_no_more_is_reserved_than_hosts_have_room_for():
    queue = [waiting(n) for n in range(1, 6)]
    assert chosen([account(1, cap=9)], queue, room={NORTH: 2, SOUTH: 1}, unclaimed=[1]) == [1, 2]


def test_a_runs_account_comes_first_and_then_only_its_vendors_others():
    accounts = [account(1, cap=1), account(2, cap=1), account(3, vendor="codex")]
    runs = [RunLoad(1, preference=Preference("a2", "claude"))]
    queue = [waiting(n) for n in (1, 2, 3)]
    assert queues(accounts, queue, runs=runs) == ["account.a2", "account.a1"]


def test_a_pinned_task_waits_for_its_account_and_holds_up_no_other():
    accounts = [account(1), account(2, vendor="codex", state="paused")]
    assert chosen(accounts, [waiting(1, priority=4, route="vendor:codex"), waiting(2)]) == [2]


def test_reserved_slots_go_only_to_verifiers_and_one_at_work_uses_its_reserve():
    new = [waiting(n) for n in (1, 2, 3)]
    assert chosen([account(1, cap=3, reserve=1)], new) == [1, 2]
    assert chosen([account(1, cap=3, reserve=1)], [*new, waiting(4, step=Step.VERIFY)]) == [4, 1, 2]
    assert chosen([replace(account(1, cap=3, held=[1], reserve=1), verifying=1)], new) == [1, 2]


def test_an_overflow_account_serves_when_the_others_cannot_and_not_when_they_are_busy():
    spare = account(2, sharing=Sharing(overflow=True))
    assert queues([account(1, held=(1, 2)), spare], [waiting(1)]) == []
    assert queues([account(1), spare], [waiting(1, route="account:a2")]) == ["account.a2"]
    for out in (account(1, state="paused"), account(1, state="unfunded"), account(1, hosts=())):
        assert queues([out, spare], [waiting(1)]) == ["account.a2"]


def test_a_suspect_empties_one_host_and_then_has_it_to_itself():
    queue = [waiting(1, crashes=3), waiting(2, priority=4), waiting(3)]

    def placed(room):
        hosts = [Host(NORTH, "north"), Host(SOUTH, "south")]
        made = decide(snapshot([account(1, cap=9)], queue, room, hosts=hosts))
        return [(it.dispatch_id, it.host_id) for it in made]

    assert placed({NORTH: 7, SOUTH: 4}) == [(2, SOUTH), (3, SOUTH)]
    assert placed({NORTH: 8, SOUTH: 4}) == [(1, NORTH), (2, SOUTH), (3, SOUTH)]


def test_a_run_is_moving_unless_only_a_person_can_move_it():
    accounts = [account(1, state="paused"), account(2, state="quarantined"), account(3, hosts=())]
    queue = [waiting(n, run=n, route=f"account:a{n}") for n in (1, 2, 3, 4)]
    runs = [RunLoad(5, live=1), RunLoad(6, backing_off=True), RunLoad(7)]
    assert moving_runs(snapshot(accounts, queue, runs=runs)) == {1, 3, 5, 6}


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.sets(st.integers(1, 6))), max_size=3),
    st.lists(st.tuples(st.integers(1, 3), st.sampled_from([None, NORTH, SOUTH])), max_size=20),
    st.tuples(st.integers(0, 5), st.integers(0, 5)),
)
def test_no_decision_passes_a_cap_or_leaves_capacity_idle(caps, queue, rooms):
    accounts = [account(n, cap, held=held) for n, (cap, held) in enumerate(caps, 1)]
    items = [waiting(n, run, home_host_id=home) for n, (run, home) in enumerate(queue, 1)]
    room = dict(zip((NORTH, SOUTH), rooms, strict=True))
    made = decide(snapshot(accounts, items, room))
    for status in accounts:
        slots = [r.slot for r in made if r.account_id == status.account.id]
        assert len({*slots, *status.held}) == len(slots) + len(status.held)
        assert not slots or len(slots) + len(status.held) <= status.account.cap
    assert len({r.dispatch_id for r in made}) == len(made) <= sum(rooms)
    assert all(n <= room[host] for host, n in Counter(r.host_id for r in made).items() if host)
    free = sum(max(0, cap - len(held)) for cap, held in caps)
    anywhere = [replace(item, home_host_id=None) for item in items]
    assert len(decide(snapshot(accounts, anywhere, room))) == min(free, sum(rooms), len(items))


def test_a_review_goes_to_another_vendor_then_another_account_then_its_authors():
    review = waiting(1, step=Step.REVIEW, author_id=1, home_host_id=SOUTH, session_account_id=1)
    author, sibling = account(1, cap=4, reviews=True), account(2, reviews=True)
    other, unwilling = account(3, cap=1, vendor="codex", reviews=True), account(4, vendor="codex")
    busy = replace(other, held=frozenset({1}))
    assert queues([author, sibling, other, unwilling], [review]) == ["account.a3"]
    assert queues([author, sibling, busy, unwilling], [review]) == ["account.a2"]
    assert queues([author, busy, unwilling], [review]) == ["account.a1"]
    assert queues([author, other], [replace(review, route="vendor:claude")]) == ["account.a1"]
    assert queues([unwilling], [review]) == []
    assert moving_runs(snapshot([unwilling], [review])) == set()
