"""The recipe's install: a copy of one that the host has kept if that is the same, or else a run."""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256

import structlog

from foreman.git import history
from foreman.git.workspace.workspace import Workspace
from foreman.guard.program import now
from foreman.guard.running import Captured
from foreman.installs.cache import KeptInstall
from foreman.installs.watch import Watch, in_tree
from foreman.model.recipe.recipe import Recipe
from foreman.model.task import Kind
from foreman.steps.job import Job
from foreman.steps.sandbox import site_of
from foreman.steps.workspace.keep_install import keep

log = structlog.get_logger()

# What a registry serves for a range of versions changes, and nothing here can see that.
_TRUSTED_SECONDS = 24 * 3600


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

    def alone(self, obstacle: str | None = None) -> Captured:
        return self._recorded(self._job.git_in(self._workspace).aside(self._run), obstacle)

    def shared(self) -> Captured | None:
        job, fresh = self._job, self._workspace.fresh
        assert fresh
        key = self._key()
        job.sandbox.prepare(site_of(self._workspace))
        kept = self._find(key, fresh.sha)
        # Only the default branch's code may write what other Tasks will use.
        may_keep = not kept and job.mirror.contains(fresh.default_sha, fresh.sha)
        for _ in range(2):  # the one that it waits for may be stopped
            if may_keep and not kept:
                with self._cache.making(key) as is_first:
                    if is_first and not self._find(key, fresh.sha):
                        return self._run_and_keep(key)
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
            if not kept.inputs.are_changed_by(changes, in_tree(kept.paths)):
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
        ours = (it for it in self._cache.all() if it.repository == self._repository)
        if kept := next(ours, None):
            with suppress(OSError):
                self._cache.copy_package_caches(kept, self._workspace.path)

    def _run(self) -> Captured:
        return self._job.shell(self._workspace, self._command, installs=True)

    def _run_and_keep(self, key: str) -> Captured:
        watch = Watch(self._workspace.path)
        self._warm_package_caches()

        def watched() -> Captured:
            with watch.reading():
                return self._run()

        result, obstacle = self._job.git_in(self._workspace).aside(watched), None
        if result.exit_code == 0:
            try:
                obstacle = keep(self._job, self._workspace, self._recipe, watch, key)
            except OSError as error:
                obstacle = f"it could not be kept: {error}"
        return self._recorded(result, obstacle)

    def _recorded(self, result: Captured, obstacle: str | None = None) -> Captured:
        job = self._job
        facts = {"command": self._command, "host": job.host.name, "not_shared": obstacle}
        job.note(lambda connection: job.event(connection, "install", **facts, **asdict(result)))
        return result
