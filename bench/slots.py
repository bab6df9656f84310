"""How well the Slots are kept busy, against `xargs` doing only the worktree, turn and push."""

import shlex
import sys
from collections.abc import Iterator
from itertools import pairwise, permutations
from pathlib import Path

from bench.lab import Lab, plan
from bench.results import Line, percentile, timed, within

# Adding a worktree can fail while another is half made.
_BY_HAND = """
for try in 1 2 3; do git -C checkout worktree add -q -B "hand-$1" "../trees/$1" main && break; done
cd "trees/$1"
{agent}
git add . && git commit -qm "Task $1" && git push -q ../../remote.git "hand-$1"
"""
# `date` has no nanoseconds everywhere, and this costs the same on both sides.
_STAMPED = """
import sys, time
began = time.time()
open("work.txt", "w").close()
time.sleep(0.25)
print(began, time.time(), file=open(sys.argv[1], "a"))
"""


def overhead(lab: Lab) -> Iterator[Line]:
    agent = lab.script("agent", "sleep 2; touch work.txt")
    baseline = _by_hand(lab, agent, tasks=60, cap=4)
    ours = _by_foreman(lab, agent, tasks=60, cap=4)
    what = "60 Tasks with 2 s turns at cap 4, against `xargs -P4`"
    yield Line(what, ours, baseline, "s", "aim: ≤ 1.05x", ours <= 1.05 * baseline)


def refill(lab: Lab) -> Iterator[Line]:
    stamps = lab.path / "out" / "stamps"
    agent = shlex.join([sys.executable, "-I", "-S", "-c", _STAMPED, str(stamps)])
    _by_hand(lab, agent, tasks=101, cap=1)
    baseline = _gaps(stamps)
    _by_foreman(lab, agent, tasks=101, cap=1)
    ours = _gaps(stamps)
    for rank, limit in ((50, 250), (99, 1000)):
        gap = percentile(ours, rank)
        measure = f"One agent's exit to the next one's start, p{rank}, against `xargs`"
        yield Line(measure, gap, percentile(baseline, rank), "ms", f"≤ {limit:,} ms", gap <= limit)


def invited(lab: Lab) -> Iterator[Line]:
    """The two hosts take turns, so that a change in the machine's speed falls on both."""
    stamps = lab.path / "out" / "stamps"
    lab.add_account(shlex.join([sys.executable, "-I", "-S", "-c", _STAMPED, str(stamps)]), cap=1)
    lab.invited_host("invited")
    lab.host("direct")
    gaps: dict[str, list[float]] = {"invited": [], "direct": []}
    for number, (working, resting) in enumerate(list(permutations(gaps)) * 4):
        lab.opsee("foreman host drain", resting)
        lab.opsee("foreman host undrain", working)
        lab.submit(plan(f"Work {number}", 26), "--wait")
        gaps[working] += _gaps(stamps)
    measure = "That gap at p50 on an invited host, against one that reaches the servers directly"
    yield within(
        1.2, measure, percentile(gaps["invited"], 50), percentile(gaps["direct"], 50), "ms"
    )


def _by_hand(lab: Lab, agent: str, *, tasks: int, cap: int) -> float:
    one = lab.script("one", _BY_HAND.format(agent=agent))
    return timed(lambda: lab.shell(f"seq {tasks} | xargs -n1 -P{cap} {one}"))


def _by_foreman(lab: Lab, agent: str, *, tasks: int, cap: int) -> float:
    lab.add_account(agent, cap)
    lab.host("north")
    return timed(lambda: lab.submit(plan("Work", tasks), "--wait"))


def _gaps(stamps: Path) -> list[float]:
    turns = [[float(word) for word in line.split()] for line in stamps.read_text().splitlines()]
    stamps.unlink()
    return [1000 * (after[0] - before[1]) for before, after in pairwise(turns)]
