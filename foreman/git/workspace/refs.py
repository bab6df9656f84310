"""Where an agent has put its work, besides the files: HEAD, branches, stashes, and a half-done
merge or rebase."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

from foreman.git import history
from foreman.git.merge import merge_trees
from foreman.git.mirror import Mirror
from foreman.git.workspace.agent import SHA
from foreman.git.workspace.replica import WORKTREE
from foreman.git.workspace.workspace import Workspace

# What git keeps in its directory while it waits to be continued.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}
_AUTOSTASHES = ("rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH")


@dataclass(frozen=True)
class Refs:
    head: str | None  # None on a branch that has no commit yet
    branches: Mapping[str, str]
    stashes: tuple[str, ...]  # newest first
    fetched: Mapping[str, str]  # the remote's branches, as the agent last saw them
    operation: str | None
    merging: str | None

    @property
    def commits(self) -> list[str]:
        return [*filter(None, [self.head, self.merging]), *self.branches.values(), *self.stashes]


def operation_in(workspace: Workspace) -> str | None:
    there = workspace.git_files.stat
    return next((name for file, name in _OPERATIONS.items() if there(f"{WORKTREE}/{file}")), None)


def read_refs(workspace: Workspace) -> Refs:
    with workspace.replica() as replica:
        return _read_refs(workspace, {"GIT_DIR": str(replica)})


def _read_refs(workspace: Workspace, replica: Mapping[str, str]) -> Refs:
    run = partial(workspace.mirror.git.local, env=replica)

    def resolve(name: str) -> str | None:
        return run("rev-parse", "--quiet", "--verify", name, allow=(0, 1)) or None

    line, operation = "--format=%(HEAD) %(objectname) %(refname)", operation_in(workspace)
    listing = run("for-each-ref", line, "refs/heads", "refs/remotes", "refs/stash")
    rows = [(row[0] == "*", row[2:].split(" ")) for row in listing.split("\n") if row]
    tips = {name: sha for _, (sha, name) in rows}
    stashes = run("rev-list", "-g", "refs/stash") if "refs/stash" in tips else ""
    notes = (workspace.git_files.read(f"{WORKTREE}/{name}", 40) for name in _AUTOSTASHES)
    autostashes = [note.decode("ascii", "replace") for note in notes if note]

    def under(prefix: str) -> dict[str, str]:
        return {it.removeprefix(prefix): sha for it, sha in tips.items() if it.startswith(prefix)}

    return Refs(
        head=next((sha for current, (sha, _) in rows if current), None) or resolve("HEAD"),
        branches=under("refs/heads/"),
        stashes=(*filter(SHA.fullmatch, autostashes), *stashes.split()),
        fetched=under("refs/remotes/origin/"),
        operation=operation,
        merging=resolve("MERGE_HEAD") if operation == "merge" else None,
    )


def tagged(workspace: Workspace) -> list[str]:
    with workspace.replica() as replica:
        query = ("for-each-ref", "--format=%(objectname)", "refs/tags")
        return workspace.mirror.git.local(*query, env={"GIT_DIR": str(replica)}).split()


def work_elsewhere(
    workspace: Workspace, refs: Refs, tip: str, pushed: Collection[str]
) -> list[str]:
    """The branches and stashes that hold some change which `tip` lacks."""
    known = {tip, *filter(None, [refs.head]), *pushed, *refs.fetched.values(), *workspace.settled}
    places = {f"the branch {name}": sha for name, sha in refs.branches.items()}
    places |= {f"stash@{{{number}}}": sha for number, sha in enumerate(refs.stashes)}
    if not (places := {place: sha for place, sha in places.items() if sha not in known}):
        return []
    with workspace.with_mirror() as both:
        own = set(history.unpushed(both, places.values(), known))
        return [
            place
            for place, sha in places.items()
            if sha in own and _adds(both, tip, sha, is_stash=sha in refs.stashes)
        ]


def _adds(mirror: Mirror, tip: str, sha: str, *, is_stash: bool) -> bool:
    parents = history.read(mirror, sha).parents
    # A stash's third parent has its untracked files, and no history.
    pieces = [(sha, parents[0] if is_stash else mirror.run("merge-base", tip, sha, allow=(0, 1)))]
    pieces += [(untracked, "") for untracked in parents[2:] if is_stash]
    merges = (merge_trees(mirror, tip, it, since or history.EMPTY_TREE) for it, since in pieces)
    return any(conflicts or tree != mirror.tree_of(tip) for tree, conflicts in merges)
