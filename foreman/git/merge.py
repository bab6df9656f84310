"""Merges, made in the mirror with no working tree.

A merge that conflicts is committed with its markers, under a trailer that lists the files. So it
survives a Checkpoint like any other commit, and any agent can resolve it by editing files. Before
a push, `fold` replaces it and the commits that resolved it with one clean merge.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from foreman.git import history
from foreman.git.history import UPSTREAM, Commit
from foreman.git.mirror import Mirror
from foreman.git.workspace.attributes import attribute_at

_TRAILER = "Foreman-Unresolved: "
# Names a commit whose change the merge brought in again under another SHA.
REPLACES = "Foreman-Replaces: "
# More might not fit on a command line.
_MOST_PATHS = 500

Squashed = Callable[[Mirror, str, str], list[str]]


@dataclass(frozen=True)
class Merge:
    sha: str
    conflicts: tuple[str, ...] = ()


def merge(
    mirror: Mirror,
    ours: str,
    theirs: Sequence[str],
    subject: str,
    *,
    replacing: Mapping[str, str] | None = None,
    squashed: Squashed = lambda *_: [],
) -> Merge:
    """One commit that holds `ours` and all of `theirs`.

    `replacing` has, for any of `theirs`, the commit that `ours` holds in its place. Only what
    `ours` has added since is then carried over, which is what keeps a base that was squashed from
    conflicting with itself. Where that is not known, `squashed` finds the commits of one side
    whose change the other has under another SHA.
    """
    missing = [sha for sha in theirs if not mirror.contains(ours, sha)]
    if not missing:
        return Merge(ours)
    if len(missing) == 1 and mirror.contains(missing[0], ours):
        return Merge(missing[0])
    so_far, conflicts, trailers = ours, list[str](), list[str]()
    for sha in missing:
        base = (replacing or {}).get(sha)
        if base is None:
            tree, files, replaced = _merge_across_squashes(mirror, so_far, sha, squashed)
        else:
            replaced = [] if mirror.contains(sha, base) else [base]
            tree, files = merge_trees(mirror, so_far, sha, base if replaced else None)
        trailers += [f"{REPLACES}{old}\n" for old in replaced]
        conflicts += files
        so_far = history.write(mirror, Commit(tree, (so_far, sha), subject))
    names = tuple(dict.fromkeys(conflicts))
    message = f"{subject}\n\n{''.join(trailers)}" if trailers else f"{subject}\n"
    message = noting_conflicts(message, names)
    return Merge(history.write(mirror, Commit(tree, (ours, *missing), message)), names)


def noting_conflicts(message: str, names: Sequence[str]) -> str:
    return f"{message}\n{_TRAILER}{json.dumps(names)}\n" if names else message


def replay(mirror: Mirror, sha: str, onto: str) -> str | None:
    """A cherry-pick, or None if it conflicts."""
    commit = history.read(mirror, sha)
    if not commit.parents:
        return None
    tree, conflicts = merge_trees(mirror, onto, sha, commit.parents[0])
    return None if conflicts else history.write(mirror, replace(commit, tree=tree, parents=(onto,)))


def merge_trees(mirror: Mirror, ours: str, theirs: str, base: str | None) -> tuple[str, list[str]]:
    """The tree, and the files that conflict. With no `base`, git finds one."""
    sides = _as_siblings(mirror, base, [ours, theirs]) if base else [ours, theirs]
    options = ("--write-tree", "-z", "--name-only", "--no-messages")
    tree, *files = mirror.run("merge-tree", *options, *sides, allow=(0, 1)).split("\0")
    return tree, [name for name in files if name]


def _merge_across_squashes(
    mirror: Mirror, ours: str, theirs: str, squashed: Squashed
) -> tuple[str, list[str], list[str]]:
    """The tree, the files that conflict, and the commits of `ours` that `theirs` replaces."""
    tree, files = merge_trees(mirror, ours, theirs, None)
    replaced, brought = squashed(mirror, ours, theirs), squashed(mirror, theirs, ours)
    if replaced or brought:
        sides = _as_if_merged(mirror, ours, brought), _as_if_merged(mirror, theirs, replaced)
        better, fewer = merge_trees(mirror, *sides, None)
        if set(fewer) <= set(files):
            return better, fewer, replaced
    return tree, files, []


def _as_if_merged(mirror: Mirror, side: str, commits: Sequence[str]) -> str:
    if not commits:
        return side
    return history.write(mirror, Commit(f"{side}^{{tree}}", (side, *commits), side))


def _as_siblings(mirror: Mirror, base: str, sides: Sequence[str]) -> list[str]:
    """Stands in for `merge-tree --merge-base`, which needs git 2.40."""
    root = history.write(mirror, Commit(f"{base}^{{tree}}", (), "base"))
    return [history.write(mirror, Commit(f"{side}^{{tree}}", (root,), side)) for side in sides]


def unresolved(mirror: Mirror, tip: str) -> Merge | None:
    """The oldest conflicted commit under `tip`, with the files of all of them."""
    search = ("--reverse", f"--grep=^{_TRAILER}\\[", tip, "--not", UPSTREAM)
    if not (found := mirror.run("rev-list", *search).split()):
        return None
    listed = (history.read(mirror, sha).message.rpartition(_TRAILER)[2] for sha in found)
    names = (name for line in listed for name in json.loads(line.partition("\n")[0]))
    return Merge(found[0], tuple(dict.fromkeys(names)))


def newly_marked(
    mirror: Mirror, bases: Sequence[str], tip: str, conflicted: Collection[str]
) -> list[str]:
    """The files that have conflict markers in `tip`, and have none in any of `bases`.

    A new file counts only if it is known to have `conflicted`, since it may be about such markers.
    So may one that has git's `conflict-marker-size` attribute.
    """
    changed = history.differences(mirror, bases[0], tip)
    names = {it.path for it in changed if it.old != history.ABSENT or it.path in conflicted}
    if found := marked(mirror, tip, names):
        found -= {name for base in bases for name in marked(mirror, base, found)}
        found -= attribute_at(mirror, tip, "conflict-marker-size", found).keys()
    return sorted(found)


def marked(mirror: Mirror, sha: str, names: set[str]) -> set[str]:
    if not names:
        return set()
    paths = [f":(literal){name}" for name in names] if len(names) <= _MOST_PATHS else []
    search = ("--no-color", "-IzlE", "^(<{7}|>{7}) ", sha, "--", *paths)
    found = mirror.run("grep", *search, allow=(0, 1)).split("\0")
    return names & {name.removeprefix(f"{sha}:") for name in found}


def fold(mirror: Mirror, conflicted: Merge, tip: str) -> str:
    original = history.read(mirror, conflicted.sha)
    listing = mirror.run("rev-list", "--parents", "--ancestry-path", f"{conflicted.sha}..{tip}")
    later = [line.split() for line in listing.splitlines()]
    folded = {conflicted.sha, *(sha for sha, *_ in later)}
    brought_in = [parent for _, *parents in later for parent in parents if parent not in folded]
    clean = replace(
        original,
        tree=f"{tip}^{{tree}}",
        parents=(*original.parents, *brought_in),
        message=original.message.partition(_TRAILER)[0].rstrip() + "\n",
    )
    return history.write(mirror, clean)
