"""Files that a host keeps for a repository, such as its `.env`, and lends to each Workspace."""

import os
import stat
from pathlib import Path

from foreman.git.errors import GitFailed
from foreman.git.workspace.workspace import Workspace
from foreman.model.repository import parse_repository
from foreman.model.secrets import known
from foreman.model.secrets.dotenv import is_dotenv
from foreman.steps.host_context import HostContext


def directory_for(host: HostContext, url: str) -> Path:
    """`files/github.com/acme/shop` in the host's home, in whatever letter case it was made."""
    directory = host.directory.parents[1] / "files"
    for part in parse_repository(url).identity.replace("..", "").strip("/").split("/"):
        there = sorted(directory.iterdir()) if directory.is_dir() else []
        alike = (found for found in there if found.name.lower() == part.lower())
        directory = directory / part if directory / part in there else next(alike, directory / part)
    return directory


def names_in(directory: Path) -> list[str]:
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(str(file.relative_to(directory)) for file in files)


def versions(host: HostContext, url: str) -> dict[str, int]:
    directory = directory_for(host, url)
    return {name: (directory / name).stat().st_ctime_ns for name in names_in(directory)}


def secrets_for(host: HostContext, url: str) -> known.Secrets:
    directory, found = directory_for(host, url), known.Secrets()
    for name in names_in(directory):
        if (directory / name).stat().st_size <= known.LARGEST_FILE_BYTES:
            content = (directory / name).read_bytes()
            found |= known.in_file(name, content)
            # A `.env` is read in full, so one with only placeholders may be copied.
            found |= {} if is_dotenv(name) else known.as_a_whole(name, content)
    return found


def supply(host: HostContext, workspace: Workspace) -> None:
    """Afresh each time, so that a changed password reaches a Workspace that is kept."""
    directory = directory_for(host, workspace.mirror.url)
    names = names_in(directory)
    workspace.keep_out(names)
    for name in names:
        source = directory / name
        # A link within the tree is followed here, and `write` then follows none.
        parent = os.path.realpath((workspace.tree / name).parent)
        place = os.path.relpath(Path(parent, source.name), workspace.tree.resolve())
        try:
            with source.open("rb") as content:
                workspace.files.write(place, content, stat.S_IMODE(source.stat().st_mode))
        except NotADirectoryError:
            said = f"the host supplies {name}, but that path leads out of the Workspace."
            raise GitFailed(said) from None
