"""Running Gates in a checkout of one commit that no agent has touched."""

import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache
from uuid import UUID

from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace.workspace import Workspace
from foreman.guard.running import Captured
from foreman.model.dispatch import GateResult
from foreman.model.recipe.recipe import INSTALL, SETUP, Gate, Recipe
from foreman.steps.job import Job
from foreman.steps.workspace import setup
from foreman.steps.workspace.checkout import clean_checkout
from foreman.steps.workspace.install import install


class GateCheckout:
    """Made, installed and set up when its first Gate runs."""

    def __init__(
        self,
        job: Job,
        remote: RemoteRefs,
        recipe: Recipe,
        sha: str,
        purpose: str,
        branch: str | None = None,
    ) -> None:
        self._job, self._remote, self._recipe = job, remote, for_gates(recipe)
        self._sha, self._purpose, self._branch = sha, purpose, branch
        self._workspace: Workspace | None = None

    def run(self, gate: Gate) -> GateResult:
        """The Gate's result, or that of an install or a setup that failed before it. A failure
        ends the checkout, so that no later run passes on what this one left."""
        if failed := self.prepare():
            return failed
        assert self._workspace
        result = run_gate(self._job, self._workspace, gate, self._sha)
        if result.passed:
            self._job.host.passed_gates.add(_key(self._job, gate))
        else:
            self._workspace = None
        return result

    def prepare(self) -> GateResult | None:
        """The result of the install or the setup, if one failed."""
        if self._workspace:
            return None
        job, recipe = self._job, self._recipe
        workspace = clean_checkout(job, self._remote, self._sha, self._purpose, self._branch)
        setup.enter(job, workspace, recipe)
        if (ran := install(job, workspace, recipe)) and ran.exit_code:
            return _result(workspace, Gate(INSTALL, recipe.install or ""), self._sha, ran)
        if (ran := setup.set_up(job, workspace, recipe)) and ran.exit_code:
            return _result(workspace, Gate(SETUP, recipe.setup or ""), self._sha, ran)
        self._workspace = workspace
        job.host.passed_gates.add(_key(job, None))
        return None


def has_passed_here(job: Job, gate: Gate | None) -> bool:
    """Until it has, this host may lack a tool, and another host's pass proves no change guilty.

    With no `gate`, it is about the install and the setup.
    """
    return _key(job, gate) in job.host.passed_gates


def _key(job: Job, gate: Gate | None) -> tuple[int, str | None]:
    return job.work.repository_id, f"{gate.directory}: {gate.command}" if gate else None


def for_gates(recipe: Recipe) -> Recipe:
    """Without `CI`, many test runners watch for changes and never end."""
    return replace(recipe, env={"CI": "true", **recipe.env})


def run_gate(job: Job, workspace: Workspace, gate: Gate, sha: str) -> GateResult:
    """The wait for room does not count toward the Gate's timeout."""
    script = gate.command
    if gate.directory != ".":
        # In the shell, so that a directory which is missing fails the Gate and says so.
        script = f"cd ./{shlex.quote(gate.directory)} || exit; {script}"
    with _room(job):
        captured = job.shell(workspace, script, timeout=gate.timeout)
    # The next Gate must judge the commit, and not what a `--fix` made of it.
    git = job.git_in(workspace)
    git.undo_edits(git.status())
    return _result(workspace, gate, sha, captured)


def _result(workspace: Workspace, gate: Gate, sha: str, captured: Captured) -> GateResult:
    cwd = str(workspace.tree / gate.directory)
    return GateResult(gate.name, gate.command, cwd, sha, **asdict(captured))


@contextmanager
def _room(job: Job) -> Iterator[None]:
    places = _places(job.host.id, job.host.settings.gates_at_once)
    while not places.acquire(timeout=1):
        job.lease.check()
    try:
        yield
    finally:
        places.release()


@cache
def _places(host: UUID, limit: int) -> threading.Semaphore:
    return threading.Semaphore(limit or 2**31)
