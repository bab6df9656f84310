"""Which waiting Dispatches are prepared ahead, and where."""

from foreman.model.dispatch import Step
from foreman.model.fleet.host import Host
from foreman.model.scheduling.schedule import RunLoad, host_queue
from foreman.scheduler.decide import decide
from foreman.scheduler.preparations import to_prepare
from tests.unit.test_scheduler import NORTH, SOUTH, account, snapshot, waiting

FULL = account(1, held=(1, 2), reviews=True)
QUEUE = [waiting(number) for number in range(1, 7)]


def prepared(accounts, queue, now=None, slots=8, room=6, **more):
    seen = snapshot(accounts, queue, {NORTH: room}, hosts=[Host(NORTH, "n", slots)], **more)
    return sorted(to_prepare(seen, decide(seen), now or {}))


def test_they_are_those_that_the_next_free_slots_would_start():
    assert prepared([FULL], [*QUEUE, waiting(7, priority=4)]) == [1, 7]
    assert prepared([account(1, held=(1,))], QUEUE) == [2, 3]
    assert prepared([FULL], [waiting(1, step=Step.TRIAGE), waiting(2, step=Step.REVIEW)]) == [2]


def test_a_host_prepares_half_its_slots_at_most_and_none_when_it_is_full():
    large = account(1, cap=8, held=range(1, 9))
    assert prepared([large], QUEUE, slots=6) == [1, 2, 3]
    assert prepared([large], QUEUE, room=0) == []


def test_nothing_is_prepared_that_could_not_start():
    assert prepared([account(1, state="paused")], QUEUE, {1: NORTH}) == []
    assert prepared([FULL], QUEUE, {2: NORTH}, runs=[RunLoad(1, max_open=3, open=3)]) == []
    assert prepared([FULL], QUEUE, runs=[RunLoad(1, max_open=3, open=2)]) == [1]


def test_one_that_slips_a_place_is_kept_while_there_is_room():
    assert prepared([FULL], QUEUE, {3: NORTH}) == [1, 2, 3]
    assert prepared([FULL], QUEUE, {3: NORTH}, slots=4) == [1, 2]


def test_it_goes_to_the_host_that_prepared_it_unless_that_is_full():
    queue = [waiting(1, prepared_on=SOUTH)]
    [made] = decide(snapshot([account(1)], queue, {NORTH: 8, SOUTH: 1}))
    assert made.queue == host_queue(SOUTH)
    [made] = decide(snapshot([account(1)], queue, {NORTH: 8, SOUTH: 0}))
    assert made.host_id is None
