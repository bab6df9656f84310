"""Repositories inside a Workspace. A push carries only a pointer to each, never its content."""

import tempfile
from pathlib import Path

from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.mirror import Mirror
from foreman.guard.lease import Lease

_GITLINK = "160000 "


def check_out(mirror: Mirror, lease: Lease, tree: Path) -> None:
    if not (tree / ".gitmodules").exists():
        return
    # Only a repository that is on this machine may name others that are.
    on_this_machine = mirror.url.startswith(("/", "file:"))
    env = {} if on_this_machine else {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git"}
    args = ("submodule", "--quiet", "update", "--init", "--recursive", "--checkout")
    try:
        mirror.git.remote(lease, *args, env={**mirror.credentials, **env}, cwd=tree)
    except RemoteFailed as error:
        raise GitFailed(f"the submodules could not be checked out. {error}") from None


def moved(mirror: Mirror, old: str, new: str) -> bool:
    """Only a new Workspace can follow that: the agent's git has no credentials to fetch with."""
    return _links(mirror, old) != _links(mirror, new)


def own_repository(path: str) -> GitFailed:
    return GitFailed(f"{path} is a git repository of its own, so its files cannot be handed off.")


def refuse_stranded_work(mirror: Mirror, tree: Path, base: str, tip: str) -> None:
    """The reviewer would never get work that is inside a submodule."""
    if not (links := _links(mirror, tip)):
        return
    before = _links(mirror, mirror.fork_point(base, tip))
    for path, sha in links.items():
        moved = before.get(path) != sha
        if moved and path not in _declared(mirror, tip):
            raise own_repository(f"{path}/")
        if not (tree / path / ".git").exists():
            continue
        # Neither query runs a program that the submodule's configuration names.
        theirs = {"GIT_DIR": str(tree / path / ".git")}
        unpublished = ("rev-list", "-1", sha, "--not", "--remotes")
        objects = mirror.git.local("rev-parse", "--git-path", "objects", env=theirs)
        if (moved and mirror.git.local(*unpublished, env=theirs)) or _is_edited(
            mirror, tree / path, objects, sha
        ):
            raise GitFailed(f"the submodule {path} has changes that cannot be handed off.")


def _links(mirror: Mirror, sha: str) -> dict[str, str]:
    entries = (e.split("\t", 1) for e in mirror.run("ls-tree", "-rdz", sha).split("\0") if e)
    return {path: about.split()[2] for about, path in entries if about.startswith(_GITLINK)}


def _declared(mirror: Mirror, sha: str) -> set[str]:
    query = ("--blob", f"{sha}:.gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$")
    entries = mirror.run("config", *query, allow=(0, 1)).split("\0")
    return {entry.partition("\n")[2] for entry in entries}


def _is_edited(mirror: Mirror, directory: Path, objects: str, sha: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        env = mirror.env | {
            "GIT_OBJECT_DIRECTORY": objects,
            "GIT_WORK_TREE": str(directory),
            "GIT_INDEX_FILE": f"{scratch}/index",
        }
        mirror.git.local("read-tree", "--no-recurse-submodules", sha, env=env, cwd=directory)
        return bool(mirror.git.local("ls-files", "--modified", env=env, cwd=directory))
