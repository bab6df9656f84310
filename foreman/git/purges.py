"""Moving a branch's own work off commits that a person has taken off the remote."""

from collections.abc import Collection
from dataclasses import replace

from foreman.git import history, merge
from foreman.git.merge import Merge
from foreman.git.mirror import Mirror


def purged_under(
    mirror: Mirror, tip: str, former: Collection[str], current: Collection[str]
) -> set[str]:
    """The commits of `tip` that the remote's `former` tips had, and its `current` ones lack."""
    gone = set(history.between(mirror, former, current))
    return gone and gone.intersection(history.between(mirror, [tip], current))


def transplant(mirror: Mirror, tip: str, built_on: Collection[str], onto: str) -> Merge:
    """What `tip` adds to `built_on`, made again on `onto`.

    From the first commit that is a merge or no longer applies, the rest become one.
    """
    own = history.between(mirror, [tip], built_on)
    if not own:
        return Merge(onto)
    first, *others = history.parents_outside(mirror, own)
    since = merge.merge(mirror, first, others, "What it was built on").sha
    is_line = all(len(history.read(mirror, sha).parents) == 1 for sha in own)
    while is_line and own and (replayed := merge.replay(mirror, own[0], onto)):
        onto, since, own = replayed, own[0], own[1:]
    if not own:
        return Merge(onto)
    tree, conflicts = merge.merge_trees(mirror, onto, tip, since)
    rest = history.as_one([history.read(mirror, sha) for sha in own])
    message = merge.noting_conflicts(rest.message, conflicts)
    commit = replace(rest, tree=tree, parents=(onto,), message=message)
    return Merge(history.write(mirror, commit), tuple(conflicts))
