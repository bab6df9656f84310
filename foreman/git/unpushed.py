"""Whether a Workspace holds work that the remote never got. It is only read."""

from collections.abc import Collection

from foreman.git import history
from foreman.git.workspace import leftovers
from foreman.git.workspace.agent import AgentGit
from foreman.git.workspace.refs import read_refs, tagged
from foreman.git.workspace.stranded import refuse_stranded_work


def unpushed_work(git: AgentGit, pushed: Collection[str], *, but_files: bool = False) -> str | None:
    """What it holds besides the `pushed` commits, ignored files and by-products."""
    workspace, mirror, tree = git.workspace, git.workspace.mirror, git.workspace.tree
    if workspace.ready_since is None:
        return None
    refs, tags = read_refs(workspace), tagged(workspace)
    known = [*pushed, *refs.fetched.values(), *workspace.settled, *mirror.tags().values()]
    with workspace.with_mirror() as both:
        if not refs.head or history.between(both, [*refs.commits, *tags], known):
            return "commits that were never pushed"
    if not tree.exists():
        return None
    found = leftovers.really_changed(workspace, refs.head, leftovers.sort_out(git, refs.head))
    if any(name.endswith("/") or not but_files for name in found.paths):
        return "changes that were never committed"
    if workspace.files.stat(".gitmodules"):
        refuse_stranded_work(git, refs.head, refs.head)
    return None
