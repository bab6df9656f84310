"""Making a Workspace fit to run the repository's code."""

import secrets
import shlex
import socket
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from string import Template

from foreman.git.workspace.workspace import Workspace
from foreman.guard.background import in_background
from foreman.guard.program import now
from foreman.guard.running import Captured
from foreman.model.dispatch import Attempt
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import Recipe
from foreman.steps.job import EndsHere, Job
from foreman.steps.scripts import shell_argv
from foreman.steps.workspace import host_files, teardown
from foreman.steps.workspace.ports import reserved_port

# The shell stays, since its guard would otherwise end any server that the setup left running.
_SETUP = "{} </dev/null; echo $? >&0; exec sleep 2147483647"


def make_ready(job: Job, workspace: Workspace, recipe: Recipe) -> None:
    """For an agent or an app. A failed install is recorded but not fatal, since the Task may be
    the one that mends it."""
    enter(job, workspace, recipe)
    install(job, workspace, recipe)
    if (result := set_up(job, workspace, recipe)) and result.exit_code:
        raise EndsHere(setup_failed(job, result))


def recipe_for(job: Job, attempt: Attempt, sha: str) -> Recipe:
    """The attempt's. If it names no install, the commit's own lock file picks one."""
    if not job.mirror.has(attempt.recipe_sha):
        return attempt.recipe
    install = job.mirror.recipe(attempt.recipe_sha, to_install=sha).install
    return replace(attempt.recipe, install=install)


def enter(job: Job, workspace: Workspace, recipe: Recipe) -> None:
    """Gives it the host's files, and the Dispatch its variables."""
    _require_labels(job, recipe)
    job.enter_workspace()
    teardown.settle_abandoned(job.host)
    host_files.supply(job.host, workspace)
    job.variables |= _variables(job, workspace, recipe)


def install(
    job: Job, workspace: Workspace, recipe: Recipe, *, even_if_it_failed: bool = True
) -> Captured | None:
    """None if there was nothing to do."""
    command = recipe.install
    if not (command and workspace.needs_install(command, even_if_it_failed=even_if_it_failed)):
        return None
    result = job.git_in(workspace).aside(partial(job.shell, workspace, command))
    workspace.note_install(command, succeeded=result.exit_code == 0)
    _record(job, "install", command, result)
    return result


def set_up(job: Job, workspace: Workspace, recipe: Recipe) -> Captured | None:
    """On leaving the Workspace, the teardown runs, and then what the setup left running ends."""
    servers = job.in_workspace.enter_context(ExitStack())
    if script := recipe.teardown:
        name = job.variables["FOREMAN_WORKSPACE_ID"]
        command = job.command(workspace, shell_argv(script, keep_going=True))
        note = teardown.owe(job.host, job.claim.token, name, command)
        job.in_workspace.callback(_tear_down, job, workspace, script, note)
    if not (script := recipe.setup):
        return None
    result = job.git_in(workspace).aside(partial(_run_setup, job, workspace, script, servers))
    if result.exit_code:
        job.check_disk()
    _record(job, "setup", script, result)
    return result


def _require_labels(job: Job, recipe: Recipe) -> None:
    """Only a host that has read the recipe can know, so the first to try passes the work on."""
    if lacking := sorted(set(recipe.requires) - job.host.labels):
        reason = f"host {job.host.name} lacks {', '.join(lacking)}, which the Run Recipe requires"
        elsewhere = Successor(needs=job.work.needs | set(recipe.requires))
        raise EndsHere(Ending(Outcome.WRONG_HOST, reason, elsewhere))


def _variables(job: Job, workspace: Workspace, recipe: Recipe) -> dict[str, str]:
    own = {
        "FOREMAN_WORKSPACE": str(workspace.tree),
        # Fit to name a database, a container or a compose project.
        "FOREMAN_WORKSPACE_ID": f"{job.task.lower().replace('-', '_')}_{secrets.token_hex(4)}",
    }
    for name in ("FOREMAN_PORT", *recipe.ports):
        own[name] = str(job.in_workspace.enter_context(reserved_port()))
    known = job.environment(None) | own
    return {name: Template(text).safe_substitute(known) for name, text in recipe.env.items()} | own


def _run_setup(job: Job, workspace: Workspace, script: str, servers: ExitStack) -> Captured:
    command = job.command(
        workspace, ["/bin/sh", "-c", _SETUP.format(shlex.join(shell_argv(script)))]
    )
    started, status = now(), None
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            process = servers.enter_context(in_background(command, job.lease, theirs.fileno()))
        ours.settimeout(job.host.settings.gate_timeout_seconds)
        with suppress(TimeoutError):
            status = ours.recv(16)
    job.lease.check()
    code, elapsed_ms = int(status or -1), round((now() - started) * 1000)
    return Captured(code, process.output_tail(job.secrets), "", elapsed_ms, status is None)


def setup_failed(job: Job, result: Captured) -> Ending:
    ended = "timed out" if result.timed_out else f"exited {result.exit_code}"
    said = f" Its output ended: {result.stdout_tail[-500:]}" if result.stdout_tail else ""
    cause = f"the Run Recipe's setup {ended} on host {job.host.name}, so no turn was spent."
    remedy = "Mend it, try it with `opsee foreman check`, and retry the Task."
    return Ending(Outcome.SETUP_FAILED, f"{cause} {remedy}{said}", remedy=remedy)


def _tear_down(job: Job, workspace: Workspace, script: str, note: Path) -> None:
    result = job.git_in(workspace).aside(partial(teardown.settle, job.host, note, job.secrets))
    _record(job, "teardown", script, result)


def _record(job: Job, kind: str, command: str, result: Captured) -> None:
    job.record(lambda c: job.event(c, kind, command=command, host=job.host.name, **asdict(result)))
