"""The recipe's install: a copy of one that the host has kept if that is the same, or else a run."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from uuid import uuid4

import structlog

from foreman.git import history
from foreman.git.workspace.workspace import Workspace
from foreman.guard.program import now
from foreman.guard.running import Captured
from foreman.installs.cache import KeptInstall, package_caches_in
from foreman.installs.inputs import Inputs, inputs_of, may_name_files
from foreman.installs.relocation import environment_in, survey
from foreman.installs.watch import Watch
from foreman.model.recipe.recipe import Recipe
from foreman.model.task import Kind
from foreman.steps.job import Job
from foreman.steps.sandbox import site_of

log = structlog.get_logger()

# What a registry serves for a range of versions changes, and nothing here can see that.
_TRUSTED_SECONDS = 24 * 3600
_MOST_PATHS = 2000
_MOST_TEXT_BYTES = 1 << 20
_MEGABYTE = 1_000_000
# To read any other part of the repository is to depend on the commit itself.
_GIT_SETTINGS = re.compile(r"clone\.git/(HEAD|config|(info|hooks)/.*|worktrees/tree/(HEAD|\w+dir))")


def install(
    job: Job, workspace: Workspace, recipe: Recipe, *, even_if_it_failed: bool = True
) -> Captured | None:
    """None if nothing was run. A failure is not fatal: the Task may be what mends it."""
    command = recipe.install
    if not (command and workspace.needs_install(command, even_if_it_failed=even_if_it_failed)):
        return None
    run = _Install(job, workspace, recipe, command)
    result = run.shared() if _may_share(job, workspace) else run.alone()
    workspace.note_install(command, succeeded=not (result and result.exit_code))
    return result


def _may_share(job: Job, workspace: Workspace) -> bool:
    """With no sandbox, there is no knowing where an install wrote."""
    is_asked_for = job.work.brief.recheck or job.work.kind == Kind.CHECK
    is_on = job.sandbox.is_on and job.host.settings.install_cache_megabytes > 0
    return is_on and workspace.fresh is not None and not is_asked_for


class _Install:
    def __init__(self, job: Job, workspace: Workspace, recipe: Recipe, command: str) -> None:
        self._job, self._workspace, self._recipe, self._command = job, workspace, recipe, command
        self._cache, self._repository = job.host.installs, job.mirror.path.stem
        self._in_ci = bool(job.variables.get("CI"))
        self._began = time.time()

    def alone(self, obstacle: str | None = None) -> Captured:
        return self._recorded(self._job.git_in(self._workspace).aside(self._run), obstacle)

    def shared(self) -> Captured | None:
        job, fresh = self._job, self._workspace.fresh
        assert fresh
        key = self._key()
        job.sandbox.make_home(site_of(self._workspace))
        kept = self._find(key, fresh.sha)
        # Only the default branch's code may write what other Tasks will use.
        may_keep = not kept and job.mirror.contains(fresh.default_sha, fresh.sha)
        for _ in range(2):  # the one that it waits for may be stopped
            if may_keep and not kept:
                with self._cache.making(key) as is_first:
                    if is_first and not self._find(key, fresh.sha):
                        return self._run_and_keep(key, fresh.sha)
            if not kept:
                self._cache.wait_for(key, job.lease)
                kept = self._find(key, fresh.sha)
        if kept and not kept.obstacle and self._copy(kept):
            return None
        self._warm_package_caches()
        return self.alone(kept.obstacle if kept else None)

    def _key(self) -> str:
        job, workspace = self._job, self._workspace
        inherited = {k: v for k, v in job.environment(None).items() if k not in job.variables}
        env = {k: v for k, v in self._recipe.env.items() if k != "CI"}
        supplied = {
            name: sha256(workspace.files.read(name) or b"").hexdigest()
            for name in workspace.supplied
        }
        of_the_host = inherited, supplied, job.host.confinement.fingerprint()
        facts = self._repository, self._command, env, self._recipe.network, of_the_host
        return sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    def _find(self, key: str, sha: str) -> KeptInstall | None:
        mirror = self._job.mirror
        for kept in self._cache.all():
            if kept.key != key or time.time() - kept.made_at > _TRUSTED_SECONDS:
                continue
            # Under CI, some packages leave out their git hooks.
            minds_ci = kept.in_ci or not kept.inputs.words.isdisjoint(("CI", "is-ci"))
            if (kept.in_ci != self._in_ci and minds_ci) or not mirror.has(kept.sha):
                continue
            changes = history.differences(mirror, kept.sha, sha) if kept.sha != sha else ()
            if not kept.inputs.are_changed_by(changes, _in_tree(kept.paths)):
                return kept
        return None

    def _copy(self, kept: KeptInstall) -> bool:
        job, began = self._job, now()
        try:
            self._cache.copy_to(kept, self._workspace.path)
        except OSError as error:
            log.warning("install.not_copied", reason=str(error))
            job.check_disk(str(error))
            self._cache.remove(kept)
            return False
        facts = {"sha": kept.sha, "duration_ms": round((now() - began) * 1000)}
        job.note(lambda c: job.event(c, "install_copied", host=job.host.name, **facts))
        return True

    def _warm_package_caches(self) -> None:
        if kept := next(
            (it for it in self._cache.all() if it.repository == self._repository), None
        ):
            with suppress(OSError):
                self._cache.copy_package_caches(kept, self._workspace.path)

    def _run(self) -> Captured:
        return self._job.shell(self._workspace, self._command, installs=True)

    def _run_and_keep(self, key: str, sha: str) -> Captured:
        watch = Watch(self._workspace.path)
        self._warm_package_caches()

        def watched() -> Captured:
            with watch.reading():
                return self._run()

        result, obstacle = self._job.git_in(self._workspace).aside(watched), None
        if result.exit_code == 0:
            try:
                obstacle = self._keep(key, sha, watch)
            except OSError as error:
                obstacle = f"it could not be kept: {error}"
        return self._recorded(result, obstacle)

    def _keep(self, key: str, sha: str, watch: Watch) -> str | None:
        """Returns why no other Workspace will get a copy."""
        job, root = self._job, self._workspace.path
        made, gone = watch.changes()
        # The Foreman's own git has undone any edit to a tracked file, and so written the index.
        made = [it for it in made if it != "clone.git/worktrees/tree/index"]
        found = survey(root, made, job.variables["FOREMAN_WORKSPACE_ID"])
        inputs = self._inputs(watch, found.to_rewrite)
        settings = job.host.settings
        most_bytes = settings.install_cache_megabytes * _MEGABYTE
        spare_bytes = shutil.disk_usage(root).free - settings.min_free_disk_mb * _MEGABYTE
        if found.size_bytes > spare_bytes:
            return "the disk has no room for it"
        obstacle = self._obstacle(watch, inputs, made, gone) or found.obstacle
        if found.size_bytes > most_bytes:
            obstacle = "it is larger than install_cache_megabytes"
        if obstacle:
            made = package_caches_in(root)
            found = survey(root, made, job.variables["FOREMAN_WORKSPACE_ID"])
        if found.size_bytes > most_bytes:
            made, found.size_bytes = [], 0
        facts = key, sha, self._in_ci, time.time(), found.size_bytes, inputs
        written = root.name, made, found.to_rewrite, obstacle
        self._cache.keep(
            KeptInstall(uuid4().hex, self._repository, *facts, *written), root, most_bytes
        )
        return obstacle

    def _inputs(self, watch: Watch, rewritten: list[str]) -> Inputs:
        workspace = self._workspace
        read = _in_tree(watch.read) - {".git", *workspace.supplied}
        texts = {
            path: os.fsdecode(workspace.files.read(path, _MOST_TEXT_BYTES) or b"")
            for path in read
            if may_name_files(path)
        }
        places = _in_tree(watch.directories), read, _in_tree(watch.listed)
        maps_modules = any(re.search(r"editable\w*\.py$", path) for path in rewritten)
        return inputs_of(self._command, texts, *places, maps_modules=maps_modules)

    def _obstacle(
        self, watch: Watch, inputs: Inputs, made: list[str], gone: list[str]
    ) -> str | None:
        if not watch.is_complete:
            return "the system could not report all the files that it read"
        touched = (*watch.read, *made)
        if any(it.startswith("clone.git/") and not _GIT_SETTINGS.fullmatch(it) for it in touched):
            return "it uses git, and so may depend on the commit"
        if gone or len(made) > _MOST_PATHS:
            return f"it deleted {gone[0]}" if gone else f"it wrote in over {_MOST_PATHS:,} places"
        if shared := environment_in(self._job.host.confinement.lent_to_write, self._began):
            return f"it changed the Python environment in {shared}"
        own = {"FOREMAN_WORKSPACE_ID", "FOREMAN_PORT", *self._recipe.ports}
        derived = {k: v for k, v in self._recipe.env.items() if own & set(re.findall(r"\w+", v))}
        # A tool may find a directory by a variable that no script names.
        paths = {name for name in derived if self._job.variables[name].startswith("/")}
        if used := sorted(paths | (own | derived.keys()) & inputs.words):
            return f"it may use {used[0]}, which differs in each Workspace"
        return None

    def _recorded(self, result: Captured, obstacle: str | None = None) -> Captured:
        job = self._job
        facts = {"command": self._command, "host": job.host.name, "not_shared": obstacle}
        job.note(lambda connection: job.event(connection, "install", **facts, **asdict(result)))
        return result


def _in_tree(paths: Iterable[str]) -> set[str]:
    """From the repository's root."""
    return {it.partition("/")[2] or "." for it in paths if it.partition("/")[0] == "tree"}
