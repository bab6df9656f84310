"""Making a Workspace fit to run the repository's code."""

import secrets
import shlex
import socket
from collections.abc import Set
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from string import Template

from foreman.checks.red_base import fixes_base
from foreman.git.workspace.workspace import Workspace
from foreman.guard.background import in_background
from foreman.guard.program import now
from foreman.guard.running import Captured
from foreman.model.dispatch import Attempt
from foreman.model.ending import Ending, Successor
from foreman.model.fleet.host import SandboxLevel
from foreman.model.fleet.network import Destination
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import INSTALL, SETUP, Recipe
from foreman.model.secrets.known import in_variables
from foreman.steps.job import EndsHere, Job
from foreman.steps.sandbox import site_of
from foreman.steps.scripts import shell_argv
from foreman.steps.workspace import host_files, teardown
from foreman.steps.workspace.install import install
from foreman.steps.workspace.ports import reserved_port

# The shell stays, since its guard would otherwise end any server that the setup left running.
_SETUP = "{} </dev/null; echo $? >&0; exec sleep 2147483647"


def make_ready(job: Job, workspace: Workspace, recipe: Recipe) -> None:
    """For an agent or an app."""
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
    require_labels(job, recipe.needs)
    narrow_network(job, recipe)
    job.enter_workspace()
    teardown.settle_abandoned(job.host)
    host_files.supply(job.host, workspace)
    job.variables |= _variables(job, workspace, recipe)
    job.add_secrets(in_variables(job.variables, "the Run Recipe"))


def narrow_network(job: Job, recipe: Recipe) -> None:
    if recipe.network is not None:
        require_labels(job, {SandboxLevel.BUBBLEWRAP.label})
        job.sandbox.network.narrow(map(Destination.parse, recipe.network))


def refuse_if_confined(job: Job, workspace: Workspace, installed: Captured | None) -> None:
    """No agent can mend an install that lacks something which only the host can lend."""
    if installed and installed.exit_code and job.refusals and not fixes_base(job.work.labels):
        workspace.outdate_install()
        raise EndsHere(setup_failed(job, installed, INSTALL))


def set_up(job: Job, workspace: Workspace, recipe: Recipe) -> Captured | None:
    """On leaving the Workspace, the teardown runs, and then what the setup left running ends."""
    servers = job.in_workspace.enter_context(ExitStack())
    if script := recipe.teardown:
        name = job.variables["FOREMAN_WORKSPACE_ID"]
        command = job.unconfined(workspace, shell_argv(script, keep_going=True))
        note = teardown.owe(job.host, job.claim.token, name, command, recipe.network)
        job.in_workspace.callback(_tear_down, job, workspace, script, note)
    if not (script := recipe.setup):
        return None
    result = job.git_in(workspace).aside(partial(_run_setup, job, workspace, script, servers))
    if result.exit_code:
        job.look_into(workspace, script, result)
    _record(job, "setup", script, result)
    return result


def require_labels(job: Job, needs: Set[str]) -> None:
    """Only a host that has read the recipe can know, so the first to try passes the work on."""
    if lacking := sorted(needs - job.host.labels):
        reason = f"host {job.host.name} lacks {', '.join(lacking)}, which the Run Recipe requires"
        elsewhere = Successor(needs=job.work.needs | needs)
        raise EndsHere(Ending(Outcome.WRONG_HOST, reason, elsewhere))


def _variables(job: Job, workspace: Workspace, recipe: Recipe) -> dict[str, str]:
    own = {
        "FOREMAN_WORKSPACE": str(workspace.tree),
        # Fit to name a database, a container or a compose project.
        "FOREMAN_WORKSPACE_ID": f"{job.task.lower().replace('-', '_')}_{secrets.token_hex(4)}",
    }
    for name in ("FOREMAN_PORT", *recipe.ports):
        own[name] = str(port := job.in_workspace.enter_context(reserved_port()))
        # Docker would put a container's port on the host's loopback, and not on the sandbox's.
        job.in_workspace.enter_context(
            job.sandbox.network.lending([Destination("localhost", port)])
        )
    known = job.environment(None) | own
    job.note_withheld(" ".join(recipe.env.values()))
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


def setup_failed(job: Job, result: Captured, what: str = SETUP) -> Ending:
    ended = "timed out" if result.timed_out else f"exited {result.exit_code}"
    output = "\n".join(filter(None, (result.stdout_tail, result.stderr_tail)))
    said = f" Its output ended: {output[-500:]}" if output else ""
    cause = f"the Run Recipe's {what} {ended} on host {job.host.name}, so no turn was spent."
    remedy = "Mend it, try it with `opsee foreman check`, and retry the Task."
    remedy = " ".join((*map(str, job.refusals[-3:]), remedy))
    return Ending(Outcome.SETUP_FAILED, f"{cause} {remedy}{said}", remedy=remedy)


def _tear_down(job: Job, workspace: Workspace, script: str, note: Path) -> None:
    settle = partial(teardown.settle, job.sandbox, site_of(workspace), note, job.secrets)
    result = job.git_in(workspace).aside(settle)
    _record(job, "teardown", script, result)


def _record(job: Job, kind: str, command: str, result: Captured) -> None:
    job.note(lambda c: job.event(c, kind, command=command, host=job.host.name, **asdict(result)))
