"""Making a Workspace fit to run the repository's code."""

import secrets
import shlex
import socket
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from string import Template

from foreman.attempt import host_files, teardowns
from foreman.attempt.background import in_background
from foreman.attempt.job import EndsHere, Job
from foreman.attempt.ports import reserved_port
from foreman.git.workspace import Workspace
from foreman.guard.program import now
from foreman.guard.running import Captured
from foreman.model import endings
from foreman.model.endings import Ending, Successor
from foreman.model.recipe import Recipe

# The shell stays, since its guard would otherwise end any server that the setup left running.
_SETUP = "/bin/sh -c {} </dev/null; echo $? >&0; exec sleep 2147483647"


def make_ready(job: Job, workspace: Workspace, recipe: Recipe, *, install: bool = True) -> None:
    """Before any turn or Gate. Within an attempt, even a failed install is not repeated."""
    _require_labels(job, recipe)
    first_time = job.variables.get("FOREMAN_WORKSPACE") != str(workspace.tree)
    if first_time:
        teardowns.settle_abandoned(job.site)
        host_files.supply(job.site, workspace)
        job.variables |= _variables(job, workspace, recipe)
    if install:
        workspace.install(recipe.install, partial(_install, job, workspace))
    if first_time:
        _set_up(job, workspace, recipe)


def _require_labels(job: Job, recipe: Recipe) -> None:
    """Only a host that has read the recipe can know, so the first to try passes the work on."""
    if lacking := sorted(set(recipe.requires) - job.site.labels):
        reason = f"host {job.site.name} lacks {', '.join(lacking)}, which the Run Recipe requires"
        elsewhere = Successor(needs=job.work.needs | set(recipe.requires))
        raise EndsHere(Ending("wrong_host", reason, elsewhere))


def _variables(job: Job, workspace: Workspace, recipe: Recipe) -> dict[str, str]:
    own = {
        "FOREMAN_WORKSPACE": str(workspace.tree),
        # Fit to name a database, a container or a compose project.
        "FOREMAN_WORKSPACE_ID": f"{job.task.lower().replace('-', '_')}_{secrets.token_hex(4)}",
    }
    for name in ("FOREMAN_PORT", *recipe.ports):
        own[name] = str(job.cleanup.enter_context(reserved_port()))
    known = job.environment(None) | own
    return {name: Template(text).safe_substitute(known) for name, text in recipe.env.items()} | own


def _install(job: Job, workspace: Workspace, command: str) -> bool:
    """A failed install is recorded but not fatal: the Task may be the one that mends it."""
    result = job.shell(workspace, command)
    _record(job, "install", command, result)
    return result.exit_code == 0


def _set_up(job: Job, workspace: Workspace, recipe: Recipe) -> None:
    """Both end with the Dispatch: first the teardown, then whatever the setup left running."""
    servers = job.cleanup.enter_context(ExitStack())
    if script := recipe.teardown:
        name = job.variables["FOREMAN_WORKSPACE_ID"]
        note = teardowns.owe(job.site, job.claim.token, name, job.command(workspace, script))
        job.cleanup.callback(_tear_down, job, workspace, script, note)
    if script := recipe.setup:
        result = workspace.aside(partial(_run_setup, job, workspace, script, servers))
        _record(job, "setup", script, result)
        if result.exit_code:
            raise EndsHere(_setup_failed(job, result))


def _run_setup(job: Job, workspace: Workspace, script: str, servers: ExitStack) -> Captured:
    command = job.command(workspace, _SETUP.format(shlex.quote(script)))
    started, status = now(), None
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = servers.enter_context(in_background(command, job.lease, theirs.fileno()))
        ours.settimeout(job.site.settings.gate_timeout_seconds)
        with suppress(TimeoutError):
            status = ours.recv(16)
    job.lease.check()
    code, elapsed_ms = int(status or -1), round((now() - started) * 1000)
    return Captured(code, process.output_tail(job.secrets), "", elapsed_ms, status is None)


def _setup_failed(job: Job, result: Captured) -> Ending:
    ended = "timed out" if result.timed_out else f"exited {result.exit_code}"
    said = f" Its output ended: {result.stdout_tail[-500:]}" if result.stdout_tail else ""
    reason = (
        f"the Run Recipe's setup {ended} on host {job.site.name}, so no turn was spent. Mend it, "
        f"try it with `opsee foreman check`, and retry the Task.{said}"
    )
    return endings.blocked("setup_failed", reason)


def _tear_down(job: Job, workspace: Workspace, script: str, note: Path) -> None:
    result = workspace.aside(partial(teardowns.settle, job.site, note, job.secrets))
    _record(job, "teardown", script, result)


def _record(job: Job, kind: str, command: str, result: Captured) -> None:
    job.record(lambda c: job.event(c, kind, command=command, host=job.site.name, **asdict(result)))
