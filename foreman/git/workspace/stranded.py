"""Work that is inside a submodule, which the reviewer would never get."""

from foreman.git.errors import GitFailed
from foreman.git.mirror import Mirror
from foreman.git.workspace import submodules
from foreman.git.workspace.agent import AgentGit


def refuse_stranded_work(git: AgentGit, base: str, tip: str) -> None:
    mirror = git.workspace.mirror
    if not (links := submodules.links(mirror, tip)):
        return
    before = submodules.links(mirror, mirror.fork_point(base, tip))
    for path, sha in links.items():
        moved = before.get(path) != sha
        if moved and path not in _declared(mirror, tip):
            raise submodules.own_repository(f"{path}/")
        if git.workspace.files.stat(f"{path}/.git") and _has_changes(git, path, sha, moved=moved):
            raise GitFailed(f"the submodule {path} has changes that cannot be handed off.")


def _declared(mirror: Mirror, sha: str) -> set[str]:
    return {path for _, path in submodules.settings(mirror, sha, "path")}


def _has_changes(git: AgentGit, path: str, sha: str, *, moved: bool) -> bool:
    inside = ("-C", path, "--git-dir=.git", "--work-tree=.")
    if moved and git.run(*inside, "rev-list", "-1", sha, "--not", "--remotes"):
        return True
    # Not its own index, which may have been told to overlook a file.
    with git.workspace.scratch() as scratch:
        git.run(*inside, "read-tree", "--no-recurse-submodules", sha, index=scratch / "index")
        return bool(git.run(*inside, "ls-files", "--modified", index=scratch / "index"))
