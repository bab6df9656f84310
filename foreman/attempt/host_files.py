"""Files that a host keeps for a repository, such as its `.env`, and lends to each Workspace."""

import shutil
from pathlib import Path

from foreman.attempt.site import Site
from foreman.git.errors import GitFailed
from foreman.git.workspace import Workspace
from foreman.model.repositories import parse_repository
from foreman.model.secrets import known

# A larger file is data, such as a database to test with.
_LARGEST_SETTINGS_BYTES = 256 * 1024


def directory_for(site: Site, url: str) -> Path:
    """`files/github.com/acme/shop` in the host's home, in whatever letter case it was made."""
    directory = site.directory.parents[1] / "files"
    for part in parse_repository(url).identity.replace("..", "").strip("/").split("/"):
        there = sorted(directory.iterdir()) if directory.is_dir() else []
        alike = (found for found in there if found.name.lower() == part.lower())
        directory = directory / part if directory / part in there else next(alike, directory / part)
    return directory


def names_in(directory: Path) -> list[str]:
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(str(file.relative_to(directory)) for file in files)


def secrets_for(site: Site, url: str) -> set[str]:
    directory = directory_for(site, url)
    files = (directory / name for name in names_in(directory))
    small = (file for file in files if file.stat().st_size <= _LARGEST_SETTINGS_BYTES)
    return {secret for file in small for secret in known.in_file(file.name, file.read_bytes())}


def supply(site: Site, workspace: Workspace) -> None:
    """Afresh each time, so that a changed password reaches a Workspace that is kept."""
    directory = directory_for(site, workspace.mirror.url)
    names = names_in(directory)
    workspace.keep_out(names)
    for name in names:
        copy = workspace.tree / name
        if not copy.parent.resolve().is_relative_to(workspace.tree.resolve()):
            raise GitFailed(f"the host supplies {name}, but that path leads out of the Workspace.")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy(directory / name, copy)
