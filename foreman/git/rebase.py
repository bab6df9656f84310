"""Rebasing a branch that still holds the commits of one that was squashed or rebased under it.

A code host that merges by rebase would replay those commits too, on a base that has their change.
"""

import re
from dataclasses import replace

from foreman.git import history, merge
from foreman.git.history import Commit
from foreman.git.mirror import Mirror

_REPLACED = re.compile(rf"^{merge.REPLACES}([0-9a-f]{{40,64}})$", re.MULTILINE)


def rebase_onto(mirror: Mirror, base: str, tip: str, message: str) -> str:
    """The very files of `tip`, as a line of its own commits on `base`. `tip` if it needs none.

    From the first commit that no longer applies, the rest become one. `message` is for a branch
    whose whole change is in its merges.
    """
    base = mirror.fork_point(base, tip)
    merges = mirror.run("rev-list", "--merges", "--format=%B", tip, f"^{base}")
    if not ((replaced := _REPLACED.findall(merges)) and mirror.adds_to(base, tip)):
        return tip
    order = ("--no-merges", "--topo-order", "--reverse", "--ignore-missing")
    own = mirror.run("rev-list", *order, tip, "--not", base, *replaced).split()
    while len(own) > 1 and (replayed := merge.replay(mirror, own[0], base)):
        base, own = replayed, own[1:]
    if not mirror.run("diff-tree", "-r", "--name-only", base, tip):
        return base
    rest = [history.read(mirror, sha) for sha in own] or [Commit("", (), message)]
    last = replace(history.as_one(rest), tree=f"{tip}^{{tree}}", parents=(base,))
    return history.write(mirror, last)
