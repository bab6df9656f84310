"""What an agent left uncommitted: sorting its work from the rest, and committing that work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from stat import S_IFDIR

from foreman.git.workspace import files, submodules
from foreman.git.workspace.agent import AgentGit, AgentGitFailed, StatusLine
from foreman.git.workspace.byproducts import by_products
from foreman.git.workspace.workspace import Workspace
from foreman.guard.lease import Lease

# An ignored directory with more new files than this is named as a whole.
_MOST_FILES_NAMED = 20


@dataclass(frozen=True)
class Leftovers:
    work: Sequence[StatusLine]
    # By-products and the host's files, which stay where they are.
    not_work: Sequence[StatusLine]
    by_products: Sequence[str]
    # The other files that git ignores, and that are newer than the Workspace.
    ignored: Sequence[str]

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(change.path for change in self.work))


def sort_out(git: AgentGit, head: str, *, with_ignored: bool = False) -> Leftovers:
    workspace, status = git.workspace, git.status(ignored=with_ignored)
    supplied = set(workspace.supplied)
    changes = [it for it in status if not it.is_ignored]
    new = [it.path for it in changes if it.is_new and it.path not in supplied]
    litter = by_products(new, ())
    if litter:
        listing = git.run("ls-tree", "-rdz", "--full-tree", "--name-only", head)
        litter = by_products(new, {f"{name}/" for name in listing.split("\0")})
    ignored = {it.path for it in status if it.is_ignored}
    ignored.update(_overlooked(git) if with_ignored else ())
    ignored -= by_products(ignored, ()).keys()
    made = {name for path in ignored for name in _made_by_the_agent(workspace, path)} - supplied
    return Leftovers(
        work=[it for it in changes if it.path not in litter and it.path not in supplied],
        not_work=[it for it in changes if it.path in litter or it.path in supplied],
        by_products=sorted({*litter.values()}),
        ignored=sorted(made),
    )


def really_changed(workspace: Workspace, head: str, leftovers: Leftovers) -> Leftovers:
    """Without the files that only an attribute, such as `text`, makes look modified."""
    edited = [it.path for it in leftovers.work if (it.staged, it.unstaged) == (" ", "M")]
    same = files.untouched(workspace, head, edited) if edited else set()
    return replace(leftovers, work=[it for it in leftovers.work if it.path not in same])


def commit(git: AgentGit, lease: Lease, leftovers: Leftovers, message: str) -> None:
    """Raises `AgentGitFailed` if a hook or a filter refuses."""
    if nested := [name for name in leftovers.paths if name.endswith("/")]:
        raise submodules.own_repository(nested[0])
    git.forget([it.path for it in leftovers.not_work if not it.is_untracked])
    git.stage([it.path for it in leftovers.work if it.unstaged != " "])
    try:
        _commit(git, lease, message)
    except AgentGitFailed:
        # A formatter mends the files and then fails, to have them staged again.
        ours = set(leftovers.paths)
        mended = [it.path for it in git.status() if it.path in ours and it.unstaged == "M"]
        if not mended:
            raise
        git.stage(mended)
        _commit(git, lease, message)


def uncommit(git: AgentGit, head: str, leftovers: Leftovers) -> None:
    """Puts HEAD and the index back, so that the agent finds its files as it left them."""
    git.reset(head)
    git.stage([it.path for it in leftovers.work if it.staged == "A"])


def _commit(git: AgentGit, lease: Lease, message: str) -> None:
    git.workspace.unlock()
    options = ("--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--file=-")
    try:
        git.run("commit", *options, stdin=message, lease=lease)
    except AgentGitFailed:
        if git.run("diff-index", "--cached", "--name-only", "HEAD", "--"):
            raise  # or else there was nothing to commit after all


def _overlooked(git: AgentGit) -> list[str]:
    """The files marked `--assume-unchanged` or `--skip-worktree`, which no status shows."""
    listing = git.run("ls-files", "-vz").split("\0")
    return [line[2:] for line in listing if line[:1].islower() or line[:1] == "S"]


def _made_by_the_agent(workspace: Workspace, ignored: str) -> list[str]:
    files, since = workspace.files, workspace.ready_since or 0
    is_directory = files.kind(ignored) == S_IFDIR
    inside = (name for name, _ in files.walk(ignored)) if is_directory else [ignored.rstrip("/")]
    newer = (name for name in inside if (it := files.stat(name)) and it.st_ctime_ns >= since)
    names = list(islice(newer, _MOST_FILES_NAMED + 1))
    return [ignored] if len(names) > _MOST_FILES_NAMED else names
