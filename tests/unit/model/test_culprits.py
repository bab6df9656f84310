"""The search for what clashes, against branches whose clashes are known."""

from math import ceil, log2

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreman.model.checks.culprits import BatchFailure, RedBase, find_culprits
from foreman.model.checks.merge_order import in_merge_order, with_blockers


class Night:
    """Each of `broken` is a Gate, or None for a conflict, and the Tasks that together fail it."""

    def __init__(self, count, broken=(), below=None, fixes=(), red_without=None, flakes=()):
        self.below = dict.fromkeys(range(1, count + 1), ()) | (below or {})
        self.order = in_merge_order(self.below, fixes)
        self.broken, self.fixes, self.red_without = broken, fixes, red_without
        self.flakes, self.runs, self._flaked = flakes, [], set()

    def failing(self, batch):
        gates = [gate for gate, tasks in self.broken if set(tasks) <= set(batch)]
        return gates + (["test"] if self.red_without and self.red_without not in batch else [])

    def merge(self, batch):
        assert with_blockers(self.below, batch) == set(batch)
        return BatchFailure(None, "conflict") if None in self.failing(batch) else None

    def test(self, batch, only):
        self.runs.append(batch)
        if len(self.runs) in self.flakes and batch not in self._flaked:
            self._flaked.add(batch)
            return BatchFailure(only or "test", "flake")
        gates = sorted(gate for gate in self.failing(batch) if only in (None, gate))
        return BatchFailure(gates[0], "failed") if gates else None

    def search(self):
        return find_culprits(self.order, self.below, self.fixes, self.merge, self.test)


def pairs(found):
    return [(clash.later, clash.earlier) for clash in found.clashes]


@st.composite
def nights(draw):
    count = draw(st.integers(1, 24))
    task = st.integers(1, count)
    links = draw(st.lists(st.tuples(task, task), max_size=6))
    below = {it: [low for up, low in links if up == it and low < up] for it, _ in links}
    gate = st.sampled_from([None, "lint", "test"])
    broken = draw(st.lists(st.tuples(gate, st.sets(task, min_size=1, max_size=3)), max_size=5))
    return Night(count, broken, below, flakes=draw(st.sets(st.integers(1, 30), max_size=4)))


@given(nights())
def test_what_is_left_passed_together_and_every_blame_is_deserved(night):
    found = night.search()

    blamed = [clash.later for clash in found.clashes]
    assert sorted([*found.passed, *blamed, *found.stacked]) == sorted(night.order)
    assert list(found.passed) == [it for it in night.order if it in found.passed]
    assert not night.failing(found.passed)
    assert not found.passed or found.passed in night.runs
    assert with_blockers(night.below, found.passed) == set(found.passed)
    for task, lower in found.stacked.items():
        assert lower in night.below[task]
        assert lower not in found.passed
    for clash in found.clashes:
        before = night.order[: night.order.index(clash.later)]
        assert clash.earlier is None or clash.earlier in set(before) & set(found.passed)
        culprits = {clash.later, clash.earlier} - {None}
        assert any(
            gate == clash.failure.gate
            and culprits <= tasks | {clash.later}
            and tasks <= {*before, clash.later}
            for gate, tasks in night.broken
        )


@given(st.integers(2, 200).flatmap(lambda n: st.tuples(st.just(n), st.permutations(range(n)))))
def test_each_clash_costs_two_bisections(drawn):
    count, shuffled = drawn
    clashing = [
        sorted(it + 1 for it in shuffled[at : at + 2]) for at in (0, 2, 4) if at + 1 < count
    ]
    night = Night(count, [("test", pair) for pair in clashing])

    assert sorted(pairs(night.search())) == sorted((later, earlier) for earlier, later in clashing)
    # Besides them: the failure twice and its confirmation, and once each the base and the rest.
    assert len(night.runs) <= len(clashing) * (2 * ceil(log2(count)) + 3) + 2


def test_branches_that_agree_cost_one_run_and_conflicts_cost_none():
    night = Night(50, [(None, {7, 31}), (None, {12})])

    assert pairs(night.search()) == [(12, None), (31, 7)]
    assert night.runs == [tuple(it for it in range(1, 51) if it not in (12, 31))]


def test_a_flake_costs_one_more_run():
    night = Night(9, flakes={1})

    assert len(night.search().passed) == 9
    assert len(night.runs) == 2


def test_a_red_base_blames_nobody_unless_a_task_mends_it():
    with pytest.raises(RedBase):
        Night(4, [("lint", {1, 2})], red_without=99).search()
    with pytest.raises(RedBase):
        Night(4, fixes=[3], red_without=99).search()

    found = Night(4, [("test", {1, 2})], fixes=[3], red_without=3).search()
    assert (found.passed, pairs(found)) == ((3, 1, 4), [(2, 1)])


def test_a_task_that_mends_the_base_goes_first_with_what_it_is_stacked_on():
    below = {1: [], 2: [], 3: [1], 4: [2], 5: [4]}

    assert in_merge_order(below) == [1, 3, 2, 4, 5]
    assert in_merge_order(below, first=[4]) == [2, 4, 1, 3, 5]
