"""The search for the Tasks that keep an Initiative's branches from passing together.

Branches that agree cost one run of the Gates. Each clash costs two bisections, which run only the
Gate that failed: one for the later Task, and one for the earlier.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from foreman.model.checks.merge_order import with_blockers

# Tasks, in the order in which they are merged onto the base.
Batch = tuple[int, ...]
# A trial's answer for each of its Tasks, if it is the base that fails.
RED_BASE = "red base"


@dataclass(frozen=True)
class BatchFailure:
    gate: str | None  # None for a merge that conflicts
    summary: str
    output: str = ""


@dataclass(frozen=True)
class Clash:
    later: int
    earlier: int | None  # None for the base, with whatever `later` is stacked on
    failure: BatchFailure


@dataclass(frozen=True)
class Culprits:
    # These passed together, in this order.
    passed: Batch
    clashes: Sequence[Clash]
    # Each Task that was left out because it is stacked on another that was, and that other.
    stacked: Mapping[int, int]


class RedBase(Exception):
    """A Gate fails on the base, with or without the Tasks that are meant to mend it."""

    def __init__(self, failure: BatchFailure) -> None:
        super().__init__(failure.summary)
        self.failure = failure


def find_culprits(
    order: Sequence[int],
    below: Mapping[int, Sequence[int]],
    fixes_base: Collection[int],
    merge: Callable[[Batch], BatchFailure | None],
    test: Callable[[Batch, str | None], BatchFailure | None],
) -> Culprits:
    """`test` runs the Gate that is named, or else all that the batch triggers. Raises RedBase."""
    return _Search(order, below, fixes_base, merge, test).run()


class _Search:
    def __init__(
        self,
        order: Sequence[int],
        below: Mapping[int, Sequence[int]],
        fixes_base: Collection[int],
        merge: Callable[[Batch], BatchFailure | None],
        test: Callable[[Batch, str | None], BatchFailure | None],
    ) -> None:
        self._order, self._below, self._fixes_base = order, below, fixes_base
        self._merge, self._test = cache(merge), test
        self._together = cache(self._test_together)
        self._runs: dict[tuple[Batch, str | None], list[BatchFailure | None]] = defaultdict(list)
        self._clashes: list[Clash] = []

    def run(self) -> Culprits:
        while True:
            found = self._sift()
            if not (found.passed and (failure := self._together(found.passed))):
                return found
            if clash := self._blame(found.passed, failure.gate):
                self._clashes.append(clash)

    def _sift(self) -> Culprits:
        """Leaves out what conflicts, and what is known to clash with a Task that stays in."""
        kept: Batch = ()
        clashes, stacked = [], {}
        for task in self._order:
            known = (it for it in self._clashes if it.later == task and it.earlier in (None, *kept))
            if missing := [it for it in self._below[task] if it not in kept]:
                stacked[task] = missing[0]
            elif clash := next(known, None) or self._conflict(kept, task):
                clashes.append(clash)
            else:
                kept += (task,)
        return Culprits(kept, clashes, stacked)

    def _conflict(self, kept: Batch, task: int) -> Clash | None:
        if not self._merge((*kept, task)):
            return None
        earlier, batch = self._find_earlier(kept, task, 0, self._merge)
        failure = self._merge(batch)
        assert failure
        return Clash(task, earlier, failure)

    def _test_together(self, batch: Batch) -> BatchFailure | None:
        """A Gate has failed only once it has failed twice."""
        failed = set()
        while (failure := self._test(batch, None)) and failure.gate not in failed:
            failed.add(failure.gate)
        if failure:
            self._runs[batch, failure.gate] = [failure, failure]
        return failure

    def _blame(self, batch: Batch, gate: str | None) -> Clash | None:
        """None if a flake has misled the search, which the next one will know."""

        def fails(tasks: Batch) -> BatchFailure | None:
            return self._failure(tasks, gate, times=1)

        green = self._green_prefix(batch, gate)
        last = bisect_left(
            range(len(batch)),
            True,
            green,
            len(batch) - 1,
            key=lambda n: bool(fails(batch[: n + 1])),
        )
        earlier, smallest = self._find_earlier(batch[:last], batch[last], green, fails)
        failure = self._failure(smallest, gate, times=2)
        return Clash(batch[last], earlier, failure) if failure else None

    def _green_prefix(self, batch: Batch, gate: str | None) -> int:
        """How many Tasks the base needs on it, to pass the Gate."""
        if not self._failure((), gate, times=2):
            return 0
        fixes = max((n for n, it in enumerate(batch, 1) if it in self._fixes_base), default=0)
        if failure := self._failure(batch[:fixes], gate, times=2):
            raise RedBase(failure)
        return fixes

    def _find_earlier(
        self, before: Batch, task: int, green: int, fails: Callable[[Batch], BatchFailure | None]
    ) -> tuple[int | None, Batch]:
        """The last Task of the shortest prefix that `task` fails on, and the batch that fails."""
        under = with_blockers(self._below, [task])

        def on_prefix(length: int) -> Batch:
            return (*before[:length], *(it for it in before[length:] if it in under), task)

        length = bisect_left(
            range(len(before)), True, green, key=lambda n: bool(fails(on_prefix(n)))
        )
        return before[length - 1] if length else None, on_prefix(length)

    def _failure(self, batch: Batch, gate: str | None, *, times: int) -> BatchFailure | None:
        runs = self._runs[batch, gate]
        while len(runs) < times and all(runs):
            runs.append(self._merge(batch) or self._test(batch, gate))
        return runs[-1]
