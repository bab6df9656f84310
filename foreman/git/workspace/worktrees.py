"""The worktrees that an agent has added beside its own."""

from contextlib import suppress
from pathlib import Path

from foreman.git import history
from foreman.git.mirror import Mirror
from foreman.git.workspace.agent import AgentGit, AgentGitFailed, StatusLine
from foreman.git.workspace.byproducts import by_products
from foreman.untrusted import is_same

# Each version of a file stays in the agent's repository for as long as its Workspace does.
_LARGEST_FILE = 1_000_000


def with_work(git: AgentGit) -> list[str]:
    return [f"the worktree {path}" for path in _added(git) if _changes(git, path)]


def as_branches(git: AgentGit, both: Mirror) -> dict[str, str]:
    """A commit of each one's uncommitted work, which is the same while that work is."""
    branches = {}
    for number, path in enumerate(_added(git), 1):
        with suppress(AgentGitFailed):  # the rest of the Checkpoint must not fail with it
            branches[f"worktree-{number}"] = _commit(git, both, path)
    return branches


def _added(git: AgentGit) -> list[str]:
    if len(git.workspace.git_files.entries("worktrees")) < 2:
        return []
    lines = git.run("worktree", "list", "--porcelain", "-z").split("\0")
    paths = (line.removeprefix("worktree ") for line in lines if line.startswith("worktree "))
    own = git.workspace.tree, git.workspace.clone
    return [path for path in paths if not any(is_same(Path(path), it) for it in own)]


def _changes(git: AgentGit, path: str) -> list[StatusLine]:
    with suppress(AgentGitFailed):
        return git.status(worktree=path)
    return []  # its directory is gone


def _commit(git: AgentGit, both: Mirror, path: str) -> str:
    head, changes = git.sha("-C", path, "rev-parse", "--verify", "HEAD"), _changes(git, path)
    litter = by_products([it.path for it in changes if it.is_new], ())
    names = [it.path for it in changes if it.path not in litter and _fits(Path(path, it.path))]
    if not names:
        return head
    with git.workspace.scratch() as scratch:
        index = scratch / "index"
        git.run("-C", path, "read-tree", head, index=index)
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        git.run("-C", path, *update, stdin="".join(f"{name}\0" for name in names), index=index)
        tree = git.sha("-C", path, "write-tree", index=index)
    git.workspace.lend_objects(both)
    message = "Keep a worktree's uncommitted work\n"
    stamps = history.read(both, head).stamps
    dates = {name: value for name, value in stamps.items() if name.endswith("_DATE")}
    return history.write(both, history.Commit(tree, (head,), message, dates))


def _fits(file: Path) -> bool:
    with suppress(OSError):
        return file.lstat().st_size <= _LARGEST_FILE
    return True  # it was deleted
