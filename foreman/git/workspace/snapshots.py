"""A Workspace's work as one commit, read while its agent runs, and put back in another Workspace.

The commit has the uncommitted files. Its parents are HEAD and every other commit that holds some
work, and its message says what each of them is.
"""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from stat import S_IFDIR, S_IFLNK

from foreman.git import history
from foreman.git.history import ABSENT, Commit
from foreman.git.lfs import pointers, transfer
from foreman.git.merge import merge_trees
from foreman.git.mirror import Mirror
from foreman.git.workspace import files, filters, large_files, leftovers, submodules, worktrees
from foreman.git.workspace.agent import AgentGit, AgentGitFailed
from foreman.git.workspace.byproducts import by_products
from foreman.git.workspace.leaks import files_holding
from foreman.git.workspace.refs import Refs, read_refs
from foreman.git.workspace.workspace import Workspace
from foreman.guard.lease import Lease
from foreman.model.secrets.known import Secrets
from foreman.model.secrets.redaction import LOST_SECRET

_SUBJECT = "Checkpoint\n"
# While one of these is under way, HEAD is not where the work is.
_AWAY = ("rebase", "bisect")
# Holds all of a restored snapshot, for whatever could not be put back.
KEPT_AS = "refs/checkpoint"


@dataclass(frozen=True)
class OtherWork:
    """The work that is not under the commit to go on from."""

    branches: Mapping[str, str] = field(default_factory=dict)
    stashes: Sequence[str] = ()
    merging: str | None = None
    was_away: bool = False
    # The uncommitted files that are stored as their filter, such as git-crypt's, made them.
    filtered: Sequence[str] = ()


@dataclass(frozen=True)
class SnapshotPlan:
    """What a snapshot would hold. It is cheap to make, and equal while nothing in it changes."""

    head: str
    start: str  # the commit to go on from
    others: OtherWork = field(default_factory=OtherWork)
    # Each uncommitted file's name, with its size, mode and time.
    files: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    too_large: Sequence[str] = ()
    # The committed files that do not fit.
    taken_out: Sequence[str] = ()

    @property
    def commits(self) -> list[str]:
        others = self.others
        named = [self.head, self.start, *others.branches.values(), *others.stashes, others.merging]
        return list(dict.fromkeys(filter(None, named)))


def plan(
    git: AgentGit, both: Mirror, branch: str, pushed: Collection[str], room: int
) -> SnapshotPlan:
    """Files go in smallest first, committed or not, while they fit in `room` bytes."""
    workspace, refs = git.workspace, read_refs(git.workspace)
    refs = replace(refs, branches={**refs.branches, **worktrees.as_branches(git, both)})
    workspace.lend_objects(both)  # the agent may have committed meanwhile
    head = refs.head or refs.branches.get(branch) or next(iter(pushed))
    unpushed = history.unpushed(both, refs.commits, pushed)
    start, others = _arrange(refs, head, branch, set(unpushed) - set(workspace.settled))
    names = [name for path in leftovers.sort_out(git, head).paths for name in _files_at(git, path)]
    large_files.take_in(workspace.git_files, both, refs.commits)
    in_commits = _sizes(both, unpushed)
    taken_out = _overflow(in_commits, room)
    # Its latest version may fit, though all of its versions do not.
    found = {name: _stat(workspace, name) for name in (*names, *taken_out)}
    spent = sum(size for name, size in in_commits.items() if name not in taken_out)
    too_large = _overflow({name: about[0] for name, about in found.items()}, room - spent)
    fitting = {name: about for name, about in found.items() if name not in too_large}
    return SnapshotPlan(head, start, others, fitting, sorted(too_large), sorted(taken_out))


def write(
    git: AgentGit,
    mirror: Mirror,
    what: SnapshotPlan,
    pushed: Collection[str],
    secrets: Secrets,
    decrypted: Collection[str],
) -> tuple[str, str]:
    """The commit to go on from, and the snapshot. Neither holds any of `secrets`: the host that
    restores it might not know them, and would push them. The `decrypted` ones stay in the files
    that are encrypted again."""
    workspace = git.workspace
    unpushed = history.unpushed(mirror, what.commits, pushed)
    tainted = files_holding(mirror, unpushed, secrets, but=what.taken_out)
    dropped = [*what.taken_out, *tainted, *workspace.supplied]
    new = {it: history.without_files(mirror, it, dropped, pushed) for it in what.commits}
    names = sorted({*what.files, *tainted} - {*workspace.supplied, *what.too_large})
    # A large file is stored as it is. Its pointer would be of no use on another host.
    named = filters.filters_of(git, names) if mirror.names_filter(what.head) else {}
    to_filter = set(filters.but_large_files(named))
    filtered = []

    def stored(name: str, content: bytes) -> bytes:
        if name in to_filter and workspace.files.kind(name) != S_IFLNK:
            plain = _without(content, (it for it in secrets if it not in decrypted))
            with suppress(AgentGitFailed):
                if (cleaned := filters.clean(git, mirror, name, plain)) != plain:
                    filtered.append(name)
                    return cleaned
        return _without(content, secrets)

    tree = files.tree_with(mirror, workspace, new[what.head], names, stored)
    others = OtherWork(
        {name: new[sha] for name, sha in what.others.branches.items()},
        [new[sha] for sha in what.others.stashes],
        new.get(what.others.merging or ""),
        what.others.was_away,
        filtered,
    )
    message = f"{_SUBJECT}\n{json.dumps(asdict(others))}\n"
    return new[what.start], history.write(mirror, Commit(tree, tuple(new.values()), message))


def of_files(git: AgentGit, head: str) -> str | None:
    """A snapshot, in the mirror, of the uncommitted work alone. None if there is none."""
    workspace, mirror = git.workspace, git.workspace.mirror
    found = leftovers.really_changed(workspace, head, leftovers.sort_out(git, head))
    if not (names := [name for name in found.paths if not name.endswith("/")]):
        return None
    tree = files.tree_with(mirror, workspace, head, names)
    return history.write(mirror, Commit(tree, (head,), _SUBJECT))


def move(git: AgentGit, lease: Lease, head: str, sha: str) -> list[str]:
    """Moves the Workspace from `head` to `sha`, with its uncommitted work. Returns the files of
    that work that now have conflict markers."""
    workspace, uncommitted = git.workspace, of_files(git, head)
    transfer.download(workspace.mirror, lease, sha)
    workspace.mark_stale(True)
    workspace.outdate_install()
    git.reset(sha, hard=True)
    conflicts = restore(git, sha, uncommitted) if uncommitted else []
    workspace.mark_stale(submodules.moved(workspace.mirror, head, sha))
    return conflicts


def restore(git: AgentGit, head: str, snapshot: str) -> list[str]:
    """Onto a Workspace that is at `head`. Returns the files that now have conflict markers."""
    workspace, mirror = git.workspace, git.workspace.mirror
    commit = history.read(mirror, snapshot)
    others = OtherWork(**json.loads(commit.message.removeprefix(_SUBJECT).strip() or "{}"))
    tree, conflicts = commit.tree, list[str]()
    if commit.parents[0] != head:
        tree, conflicts = merge_trees(mirror, snapshot, head, commit.parents[0])
    entries = {it.path: it.new for it in history.differences(mirror, head, tree)}
    if others.was_away:
        entries = {name: entry for name, entry in entries.items() if name not in conflicts}
        conflicts = []
    files.write_files(workspace, tree, entries)
    if filtered := [name for name in others.filtered if name in entries]:
        filters.check_out(git, tree, filtered)
    # Those that git would ignore had been added by force.
    seen = {change.path for change in git.status()}
    git.stage([name for name, entry in entries.items() if entry != ABSENT and name not in seen])
    _restore_others(git, head, others)
    git.set_ref(KEPT_AS, snapshot)
    return conflicts


def _without(content: bytes, secrets: Iterable[str]) -> bytes:
    for secret in secrets:
        content = content.replace(os.fsencode(secret), LOST_SECRET.encode())
    return content


def _restore_others(git: AgentGit, head: str, others: OtherWork) -> None:
    mirror = git.workspace.mirror
    for name, sha in others.branches.items():
        git.set_ref(f"refs/heads/restored/{name.removeprefix('restored/')}", sha)
    if others.merging and not mirror.contains(head, others.merging):
        git.set_ref("MERGE_HEAD", others.merging)
    for sha in reversed(others.stashes):
        git.run("stash", "store", "--message", history.read(mirror, sha).message.strip(), sha)
        if not merge_trees(mirror, head, sha, f"{sha}^")[1]:
            with suppress(AgentGitFailed):  # it stays a stash if it meets an uncommitted file
                git.run("stash", "pop", "--quiet")


def _arrange(
    refs: Refs, head: str, branch: str, unpushed: Collection[str]
) -> tuple[str, OtherWork]:
    away, own = refs.operation in _AWAY, refs.branches.get(branch, head)
    choices = [*([] if away else [head]), own, *refs.branches.values()]
    start = next((sha for sha in choices if sha in unpushed), own)
    branches = {
        name: sha for name, sha in refs.branches.items() if sha in unpushed and sha != start
    }
    stashes = [sha for sha in refs.stashes if sha in unpushed]
    return start, OtherWork(branches, stashes, refs.merging if start == head else None, away)


def _files_at(git: AgentGit, path: str) -> list[str]:
    """A scaffolding tool often makes a repository of its own. Its files are work all the same."""
    if not path.endswith("/"):
        return [path]
    if git.workspace.files.kind(f"{path}.git") != S_IFDIR:
        return []  # another worktree
    listing = git.run("-C", path, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = [f"{path}{name}" for name in listing.split("\0") if name and not name.endswith("/")]
    return sorted({*names} - by_products(names, ()).keys())


def _sizes(mirror: Mirror, commits: Sequence[str]) -> Counter[str]:
    """What all the versions of each file take on the disk, which is about what they pack to."""
    versions = sorted({(it.path, it.blob) for it in history.added_by(mirror, commits)})
    sizes = Counter[str]()
    if versions:
        blobs = "".join(f"{blob}\n" for _, blob in versions)
        listing = mirror.run("cat-file", "--batch-check=%(objectsize:disk)", stdin=blobs)
        large = pointers.stored(mirror, commits)
        for (path, blob), size in zip(versions, listing.split(), strict=True):
            sizes[path] += large[blob].size if blob in large else int(size)
    return sizes


def _overflow(sizes: Mapping[str, int], room: int) -> set[str]:
    too_large = set()
    for name in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[name]) < 0:
            too_large.add(name)
    return too_large


def _stat(workspace: Workspace, name: str) -> tuple[int, ...]:
    if not (found := workspace.files.stat(name)):
        return (0,)  # it was deleted
    return found.st_size, found.st_mode, found.st_ctime_ns
