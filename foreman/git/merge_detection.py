"""What git can tell about a branch's merge: whether it has happened, and whether it could."""

from collections.abc import Sequence

from foreman.git import history
from foreman.git.merge import merge, merge_trees
from foreman.git.mirror import Mirror

_MAX_COMMITS = 100
_MAX_PATHS = 50


def conflicts(mirror: Mirror, base: str, head: str) -> list[str]:
    return merge_trees(mirror, base, head, None)[1]


def has_reached(
    mirror: Mirror,
    base: str,
    head: str,
    *,
    built_on: Sequence[str] = (),
    absent_from: str | None = None,
) -> bool:
    """By a merge commit, a squash or a rebase, even if its lines have been edited since.

    `built_on` has the tips of the branches that it is stacked on.
    `absent_from` is an older `base` that it is known not to have reached.
    """
    fork = mirror.fork_point(base, head)
    if fork == head:
        return True
    lower = ("--topo-order", "--ignore-missing", f"-{_MAX_COMMITS}", *built_on, f"^{base}")
    beneath = mirror.run("rev-list", *lower).split() if built_on else []
    paths = mirror.run("diff-tree", "-r", "-z", "--name-only", fork, head).split("\0")[:-1]
    if not paths:
        return not beneath and _emptied_by(mirror, base, head)
    # It arrived with some commit that touches its files, and to which it then adds nothing.
    span = [base, f"^{fork}", *([f"^{absent_from}"] if absent_from else [])]
    files = [f":(literal){path}" for path in paths[:_MAX_PATHS]]
    touching = mirror.run("rev-list", "--reverse", *span, "--", *files).split()
    candidates = dict.fromkeys([base, *touching[:_MAX_COMMITS]]) if touching else ()
    return any(
        _adds_nothing(mirror, commit, head) and not _explained(mirror, commit, beneath, fork, head)
        for commit in candidates
    )


def squashed(mirror: Mirror, ours: str, theirs: str) -> list[str]:
    """The latest commits of `ours` whose change `theirs` has under another SHA, as it does when
    one side of a stack has been restacked and the other has not."""
    fork = mirror.fork_point(theirs, ours)
    touched = (
        history.added_by(mirror, history.between(mirror, [it], [fork])) for it in (ours, theirs)
    )
    if not set.intersection(*({it.path for it in side} for side in touched)):
        return []
    found: list[str] = []
    for sha in reversed(history.between(mirror, [ours], [theirs])[:_MAX_COMMITS]):
        if not any(mirror.contains(it, sha) for it in found) and has_reached(mirror, theirs, sha):
            found.append(sha)
    # One that both sides had before they parted is in their merge base already.
    return [sha for sha in found if not has_reached(mirror, fork, sha)]


def _emptied_by(mirror: Mirror, base: str, head: str) -> bool:
    """Whether it has no change left because the base, which it took in, had that change."""
    own, *brought_in = history.read(mirror, head).parents
    return bool(brought_in) and not mirror.contains(base, own) and has_reached(mirror, base, own)


def _explained(mirror: Mirror, commit: str, beneath: Sequence[str], fork: str, head: str) -> bool:
    """Whether merging some of the branches under it would look the same, as it does when its own
    work only undoes the others'. Nothing can be told then, until it is restacked."""
    if not (arrived := [sha for sha in beneath if _adds_nothing(mirror, commit, sha)]):
        return False
    tips = mirror.run("merge-base", "--independent", *arrived).split()
    theirs = merge(mirror, fork, tips, "What has arrived")
    return bool(theirs.conflicts) or _adds_nothing(mirror, theirs.sha, head, since=fork)


def _adds_nothing(mirror: Mirror, commit: str, head: str, since: str | None = None) -> bool:
    tree, conflicted = merge_trees(mirror, commit, head, since)
    return not conflicted and tree == mirror.tree_of(commit)
