"""Moving large files between the host's store and the server.

git-lfs would take its server from whichever `.lfsconfig` it finds, and send the host's credentials
there. So each command is told what the default branch's says, and never reads an agent's.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.lfs import pointers
from foreman.git.lfs.store import Pointer
from foreman.guard.lease import Lease

if TYPE_CHECKING:
    from foreman.git.mirror import Mirror

_HEEDED = ("lfs.url", "lfs.pushurl", "lfs.fetchinclude", "lfs.fetchexclude")
# More might not fit on a command line.
_MOST_AT_ONCE = 500
# What git-lfs says of an object that the server has not got, and will not have later.
_NOT_THERE = ("[404]", "[410]", "remote missing object")


def download(mirror: "Mirror", lease: Lease, sha: str) -> None:
    """What a checkout of `sha` needs. Raises `GitFailed` if the server lacks some of it."""
    wanted = pointers.in_tree(mirror, sha)
    if not (missing := _missing(mirror, wanted)):
        return
    if not mirror.git.lfs_program:
        raise GitFailed(
            f"{missing[0]} is kept in Git LFS, and git-lfs is not on this host's PATH. Install it, "
            "and start the host again."
        )
    if not _fetch(mirror, lease, sha) and (missing := _missing(mirror, wanted)):
        raise GitFailed(
            f"the Git LFS server does not have {missing[0]}. Push it with `git lfs push --all`, or "
            "name it under lfs.fetchexclude in the default branch's .lfsconfig."
        )


def without_content(mirror: "Mirror", lease: Lease, tip: str, pushed: Sequence[str]) -> list[str]:
    """The files to which unpushed commits gave a pointer that leads nowhere."""
    if not (there := pointers.in_tree(mirror, tip)):
        return []
    new = set(pointers.added(mirror, [tip], pushed).values())
    wanted = {path: pointer for path, pointer in there.items() if pointer in new}
    if _missing(mirror, wanted) and mirror.git.lfs_program:
        _fetch(mirror, lease, tip)  # it may be an earlier version, brought back
    return _missing(mirror, wanted)


def upload(mirror: "Mirror", lease: Lease, large: Collection[Pointer]) -> None:
    """Before the commits that point at them. The server is sent only those that it lacks."""
    oids = sorted({pointer.oid for pointer in large})
    for start in range(0, len(oids), _MOST_AT_ONCE):
        some = oids[start : start + _MOST_AT_ONCE]
        _run(mirror, lease, mirror.url, "push", "--object-id", "origin", *some)


def offline(mirror: "Mirror") -> dict[str, str]:
    """The variables for the host's git to check files out from the store, and ask no server."""
    nowhere = {"lfs.url": f"file://{os.devnull}", "lfs.skipdownloaderrors": "true"}
    return _as_variables(_settings(mirror) | nowhere | {"lfs.storage": str(mirror.lfs.path)})


def _missing(mirror: "Mirror", wanted: Mapping[str, Pointer]) -> list[str]:
    return [path for path, pointer in wanted.items() if not mirror.lfs.has(pointer)]


def _fetch(mirror: "Mirror", lease: Lease, sha: str) -> bool:
    """False if the server lacks some. Raises `RemoteFailed` if it did not say."""
    failure = None
    # A fork has what its own branches added, and may lack what its upstream has gained.
    for url in filter(None, (mirror.upstream_url, mirror.url)):
        try:
            with mirror.lfs.lock:
                _run(mirror, lease, url, "fetch", "origin", sha)
        except RemoteFailed as error:
            if not any(words in str(error) for words in _NOT_THERE):
                failure = error
        else:
            return True
    if failure:
        raise failure
    return False


def _run(mirror: "Mirror", lease: Lease, url: str, *args: str) -> None:
    settings = _settings(mirror) | {"remote.origin.url": url, "lfs.locksverify": "false"}
    mirror.git.lfs(lease, *args, env=mirror.remote_env | _as_variables(settings))


def _settings(mirror: "Mirror") -> dict[str, str]:
    given = mirror.default_branch_settings(".lfsconfig")
    return {
        "lfs.fetchinclude": "",
        "lfs.fetchexclude": "",
        "lfs.fetchrecentalways": "false",
        **{name: given[name] for name in _HEEDED if name in given},
    }


def _as_variables(settings: Mapping[str, str]) -> dict[str, str]:
    quoted = (f"{name}={value}".replace("'", "'\\''") for name, value in settings.items())
    return {"GIT_CONFIG_PARAMETERS": " ".join(f"'{it}'" for it in quoted)}
