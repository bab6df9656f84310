"""What of a Workspace its commands may see."""

from pathlib import Path

from foreman.git.workspace.workspace import Workspace
from foreman.sandbox.files import Files
from foreman.sandbox.sandbox import Site


def site_of(workspace: Workspace) -> Site:
    mirror = workspace.mirror
    readable = Path(workspace.env["GIT_CONFIG_GLOBAL"]), mirror.path / "objects", mirror.lfs.objects
    writable = workspace.tree, workspace.clone
    return Site(workspace.path, Files([*readable, *mirror.git.agent_files], writable))
