"""Keeping an install that has just been watched, if a copy would do for another Workspace."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from uuid import uuid4

from foreman.git.workspace.workspace import Workspace
from foreman.installs.cache import KeptInstall, package_caches_in
from foreman.installs.inputs import Inputs, inputs_of, may_name_files
from foreman.installs.relocation import Survey, environment_in, survey
from foreman.installs.watch import Watch, in_tree
from foreman.model.recipe.recipe import Recipe
from foreman.steps.job import Job

_MOST_PATHS = 2000
_MOST_TEXT_BYTES = 1 << 20
_MEGABYTE = 1_000_000
# To read any other part of the repository is to depend on the commit itself.
_GIT_SETTINGS = re.compile(r"clone\.git/(HEAD|config|(info|hooks)/.*|worktrees/tree/(HEAD|\w+dir))")
# The Foreman's own git writes this, as it undoes an install's edits to tracked files.
_INDEX = "clone.git/worktrees/tree/index"


def keep(job: Job, workspace: Workspace, recipe: Recipe, watch: Watch, key: str) -> str | None:
    """Returns why no other Workspace will get a copy. Raises `OSError`."""
    assert workspace.fresh
    root, settings = workspace.path, job.host.settings
    workspace_id = job.variables["FOREMAN_WORKSPACE_ID"]
    made, gone = watch.changes()
    made = [path for path in made if path != _INDEX]
    found = survey(root, made, workspace_id)
    if found.size_bytes > shutil.disk_usage(root).free - settings.min_free_disk_mb * _MEGABYTE:
        return "the disk has no room for it"

    inputs = _inputs(workspace, recipe.install or "", watch, found.to_rewrite)
    most_bytes = settings.install_cache_megabytes * _MEGABYTE
    obstacle = (
        _doubt(job, watch, made, gone) or _own_variable(job, recipe, inputs) or found.obstacle
    )
    if found.size_bytes > most_bytes:
        obstacle = "it is larger than install_cache_megabytes"
    if obstacle:
        made = package_caches_in(root)
        found = survey(root, made, workspace_id)
    if found.size_bytes > most_bytes:
        made, found = [], Survey()
    kept = KeptInstall(
        name=uuid4().hex,
        repository=job.mirror.path.stem,
        key=key,
        sha=workspace.fresh.sha,
        in_ci=bool(job.variables.get("CI")),
        made_at=time.time(),
        size_bytes=found.size_bytes,
        inputs=inputs,
        workspace=root.name,
        paths=made,
        to_rewrite=found.to_rewrite,
        obstacle=obstacle,
    )
    job.host.installs.keep(kept, root, most_bytes)
    return obstacle


def _inputs(workspace: Workspace, command: str, watch: Watch, rewritten: Sequence[str]) -> Inputs:
    read = in_tree(watch.read) - {".git", *workspace.supplied}
    texts = {
        path: os.fsdecode(workspace.files.read(path, _MOST_TEXT_BYTES) or b"")
        for path in read
        if may_name_files(path)
    }
    places = in_tree(watch.directories), read, in_tree(watch.listed)
    maps_modules = any(re.search(r"editable\w*\.py$", path) for path in rewritten)
    return inputs_of(command, texts, *places, maps_modules=maps_modules)


def _doubt(job: Job, watch: Watch, made: Sequence[str], gone: Sequence[str]) -> str | None:
    if not watch.is_complete:
        return "the system could not report all the files that it read"
    touched = (*watch.read, *made)
    if any(it.startswith("clone.git/") and not _GIT_SETTINGS.fullmatch(it) for it in touched):
        return "it uses git, and so may depend on the commit"
    if gone or len(made) > _MOST_PATHS:
        return f"it deleted {gone[0]}" if gone else f"it wrote in over {_MOST_PATHS:,} places"
    if shared := environment_in(job.host.confinement.lent_to_write, watch.began):
        return f"it changed the Python environment in {shared}"
    return None


def _own_variable(job: Job, recipe: Recipe, inputs: Inputs) -> str | None:
    own = {"FOREMAN_WORKSPACE_ID", "FOREMAN_PORT", *recipe.ports}
    derived = {name for name, text in recipe.env.items() if own & set(re.findall(r"\w+", text))}
    # A tool may find a directory by a variable that no script names.
    paths = {name for name in derived if job.variables[name].startswith("/")}
    used = sorted(paths | (own | derived) & inputs.words)
    return f"it may use {used[0]}, which differs in each Workspace" if used else None
