"""An agent's own repository and its worktree, as gitrepository-layout(5) describes them.

A Slot waits for these, and `git clone` and `git worktree add` would start eight processes.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from foreman.git.config import config_file
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.model.repository import parse_repository


def write_shared_clone(
    path: Path,
    mirror: Mirror,
    remote: RemoteRefs,
    branches: Mapping[str, str],
    tags: Mapping[str, str],
) -> None:
    """A bare repository that borrows the mirror's objects, with the default branch and these."""
    settings = [
        ("core.repositoryformatversion", "0"),
        ("core.bare", "true"),
        ("remote.origin.url", parse_repository(mirror.source_url).url),
        ("remote.origin.pushurl", "the-foreman-pushes://"),
        ("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"),
    ]
    default, tip = remote.default_branch, remote.default_sha
    lines = {
        "HEAD": f"ref: refs/heads/{default}",
        "objects/info/alternates": str(mirror.path / "objects"),
        f"refs/remotes/origin/{default}": tip,
        **{f"refs/heads/{name}": sha for name, sha in {default: tip, **branches}.items()},
    }
    if tags:
        lines["packed-refs"] = "\n".join(f"{sha} {name}" for name, sha in tags.items())
    _write(path, lines)
    for directory in ("hooks", "info"):  # which tools expect of any clone
        (path / directory).mkdir()
    (path / "config").write_bytes(config_file(settings))


def write_worktree(tree: Path, git_dir: Path, branch: str) -> None:
    """With no files yet. `git_dir` is in the `worktrees` directory of its repository."""
    links = {"commondir": "../..", "gitdir": str(tree / ".git")}
    _write(git_dir, {"HEAD": f"ref: refs/heads/{branch}", **links})
    _write(tree, {".git": f"gitdir: {git_dir}"})


def _write(directory: Path, lines: Mapping[str, str]) -> None:
    for name, line in lines.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(os.fsencode(f"{line}\n"))
