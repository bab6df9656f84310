"""Repositories inside a Workspace. A push carries only a pointer to each, never its content."""

import os
from pathlib import Path

from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.mirror import Mirror
from foreman.guard.lease import Lease

_GITLINK = "160000 "
_UPDATE = ("submodule", "--quiet", "update", "--init", "--recursive", "--checkout", "--")
_ELSEWHERE_ONLY = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git"}
# No ssh key, and with that home no `.netrc`.
_ANONYMOUS = {
    "GIT_ALLOW_PROTOCOL": "https:http",
    "HOME": os.devnull,
    "GIT_ASKPASS": "false",
    "GIT_CONFIG_COUNT": "0",
    "GIT_LFS_SKIP_SMUDGE": "1",  # which would go wherever its `.lfsconfig` says, even by ssh
}
# From a plain path git makes hard links, through which an agent could write to the original.
_NO_HARD_LINKS = {"GIT_CONFIG_PARAMETERS": "'url.file:///.insteadof=/'"}


def check_out(
    mirror: Mirror, lease: Lease, tree: Path, agent_config: Path, sha: str, default_sha: str
) -> None:
    """`tree` has just been given the files of `sha`, which an agent may have written."""
    if not os.path.lexists(tree / ".gitmodules"):
        return

    def update(env: dict[str, str], *paths: str) -> None:
        try:
            mirror.git.remote(lease, *_UPDATE, *paths, env=env, cwd=tree)
        except RemoteFailed as error:
            raise GitFailed(f"the submodules could not be checked out. {error}") from None

    # Only a person may aim the host's credentials, or name a repository on this machine.
    if paths := _accepted(mirror, sha, default_sha):
        reach = _NO_HARD_LINKS if mirror.url.startswith(("/", "file:")) else _ELSEWHERE_ONLY
        update({**mirror.credentials, **reach}, *(f":(literal){path}" for path in paths))
    update({**_ANONYMOUS, "GIT_CONFIG_GLOBAL": str(agent_config)})


def moved(mirror: Mirror, old: str, new: str) -> bool:
    """Only a new Workspace can follow that: the agent's git has no credentials to fetch with."""
    return links(mirror, old) != links(mirror, new)


def own_repository(path: str) -> GitFailed:
    return GitFailed(f"{path} is a git repository of its own, so its files cannot be handed off.")


def links(mirror: Mirror, sha: str) -> dict[str, str]:
    entries = (e.split("\t", 1) for e in mirror.run("ls-tree", "-rdz", sha).split("\0") if e)
    return {path: about.split()[2] for about, path in entries if about.startswith(_GITLINK)}


def settings(mirror: Mirror, sha: str, key: str) -> list[tuple[str, str]]:
    """Each submodule's name, with each value that `.gitmodules` gives that key."""
    # An `include` there could name any file on the host.
    query = ("--no-includes", "--blob", f"{sha}:.gitmodules", "-z", "--get-regexp")
    listing = mirror.run("config", *query, rf"^submodule\..*\.{key}$", allow=(0, 1))
    entries = (entry.partition("\n") for entry in listing.split("\0") if entry)
    return [(name.removesuffix(f".{key}"), value) for name, _, value in entries]


def _accepted(mirror: Mirror, sha: str, default_sha: str) -> list[str]:
    """The submodules of `sha` that have no URL but those which the default branch names."""
    known = {url for _, url in settings(mirror, default_sha, "url")}
    strangers = {name for name, url in settings(mirror, sha, "url") if url not in known}
    paths = settings(mirror, sha, "path")
    sound = {path for _, path in paths} - {path for name, path in paths if name in strangers}
    return sorted(sound & links(mirror, sha).keys())
