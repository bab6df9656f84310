"""`check` on one host: all that a Dispatch does with the Run Recipe, and no agent."""

from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from sqlalchemy import Connection

from foreman.errors import BadInput
from foreman.fleet import accounts, host_faults
from foreman.git import history
from foreman.git.config import DEFAULT_IDENTITY
from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.prompt_files import BadPromptFile
from foreman.git.workspace.workspace import Workspace
from foreman.guard.program import now
from foreman.guard.running import Captured
from foreman.maintenance.recipe_checks import Tried, of_command, once_merged, outcome_of, report
from foreman.model.checks.verdict import INSTALL_BROWSER
from foreman.model.ending import Ending
from foreman.model.fleet.host import BROWSER, GET_BUBBLEWRAP, SandboxLevel
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import Gate, Recipe, read_recipe
from foreman.model.scheduling.choice import unsuited
from foreman.model.secrets.dotenv import is_dotenv, saved_for_windows
from foreman.model.secrets.redaction import redact
from foreman.queue import routes
from foreman.steps import code_host
from foreman.steps.change.gates import changes_any
from foreman.steps.change.red_base import find_base_tip
from foreman.steps.job import EndsHere, Job
from foreman.steps.run_gate import for_gates, run_gate
from foreman.steps.verify import browser
from foreman.steps.verify.app import App, AppFailed, start_app
from foreman.steps.workspace import host_files
from foreman.steps.workspace.checkout import clean_checkout
from foreman.steps.workspace.commits import signing_key
from foreman.steps.workspace.ports import reserved_port
from foreman.steps.workspace.setup import make_ready
from foreman.text import plural


def check_recipe(job: Job) -> Ending:
    """What fails is a finding. The internal Task itself is done either way."""
    try:
        with suppress(EndsHere):  # a setup that failed, which is on the record
            _try_it_all(job)
    except (GitFailed, RemoteFailed, BadInput) as error:
        _note(job, Tried("repository", "failed", redact(str(error), job.secrets)))
    job.record(partial(_clear_if_passed, job))
    return Ending(Outcome.RECIPE_CHECKED)


def _clear_if_passed(job: Job, connection: Connection) -> None:
    if outcome_of(report(connection, job.claim.task_id).steps) == "passed":
        host_faults.clear(connection, [job.host.id], job.work.repository_id)


def _try_it_all(job: Job) -> None:
    remote, branch, sha = find_base_tip(job.mirror, job.lease, job.work.brief.branch)
    job.mirror.fetch(job.lease, remote.default_branch, remote.default_sha)
    job.mirror.fetch(job.lease, branch, sha)
    recipe = _recipe(job, sha)
    _note(job, Tried("checkout", "passed", f"{branch} at {sha[:10]}"))
    _check_prompts(job, sha)
    _check_models(job, recipe, is_in_force=sha == remote.default_sha and not job.work.brief.recipe)
    if lacking := sorted(set(recipe.requires) - job.host.labels):
        flags = " ".join(f"--label {label}" for label in lacking)
        _note(job, Tried("labels", "skipped", f"the recipe requires a host started with {flags}"))
        return
    level = job.host.confinement.level
    if recipe.needs - job.host.labels:
        said = f"{level}, but the recipe's network needs bubblewrap. {GET_BUBBLEWRAP}."
        _note(job, Tried("sandbox", "skipped", said))
        return
    _note(
        job, Tried("sandbox", "warning" if level == SandboxLevel.OFF else "passed", level.meaning)
    )
    if problem := code_host.access_problem(job.host, job.mirror, job.lease):
        _note(job, Tried("code host", "failed", redact(problem, job.secrets)))
    if (key := signing_key(job)) is not None:
        _note(job, _try_signing(job, key, sha))
    _note(job, _check_host_files(job))

    workspace = clean_checkout(job, remote, sha, "check")
    make_ready(job, workspace, for_gates(recipe))
    for gate in recipe.gates:
        _note(job, of_command(f"Gate {gate.name}", asdict(run_gate(job, workspace, gate, sha))))
        if unused := _patterns_that_match_nothing(job, gate, sha):
            said = f"{plural(len(unused), 'pattern')} matching no file: {', '.join(unused)}"
            _note(job, Tried(f"paths of {gate.name}", "warning", said))
    if not recipe.gates:
        _note(job, Tried("Gates", "warning", "there are none, so no change would be tested"))
    if recipe.verify == "browser" or (recipe.start and recipe.verify == "auto"):
        _note(job, _try_app(job, workspace, recipe))
        if missing := _missing_for_verifying(job):
            _note(job, Tried("browser", "warning", missing))


def _recipe(job: Job, sha: str) -> Recipe:
    there, root_names = job.mirror.recipe_files(sha)
    given = {name: text.encode() for name, text in (job.work.brief.recipe or {}).items()}
    if given and (difference := once_merged(given, there, root_names)):
        _note(job, Tried("recipe", "warning", difference))
    return read_recipe(given or there, root_names)


def _check_prompts(job: Job, sha: str) -> None:
    try:
        files = job.mirror.prompts(sha)
    except BadPromptFile as error:
        _note(job, Tried("prompts", "failed", str(error)))
        return
    said = [f"{role} is replaced" for role, text in files.replacing.items() if text]
    said += [f"{role} is added to" for role, text in files.appended.items() if text]
    if said:
        _note(job, Tried("prompts", "passed", ", ".join(said)))


def _check_models(job: Job, recipe: Recipe, *, is_in_force: bool) -> None:
    if is_in_force:  # Tasks that wait on a choice which nothing suits would never see it mended
        job.record(lambda c: routes.follow_recipe(c, job.work.repository_id, recipe.models))
    if problems := list(unsuited(recipe.models, job.read(accounts.registered))):
        _note(job, Tried("models", "warning", " ".join(problems)))


def _try_signing(job: Job, key: str, sha: str) -> Tried:
    """On a commit that no branch holds."""
    trial = history.Commit(f"{sha}^{{tree}}", (), "Check\n")
    try:
        signed = history.write(job.mirror, trial, key)
    except GitFailed as error:
        if key:
            return Tried("signing", "failed", f"it cannot sign, so it would push nothing. {error}")
        return Tried("signing", "warning", f"it cannot sign, so it would push unsigned. {error}")
    email = history.read(job.mirror, signed).stamps["GIT_AUTHOR_EMAIL"]
    if email == DEFAULT_IDENTITY["user.email"]:
        said = (
            f"it signs as {email}, which a code host cannot verify. Run `git config --global "
            "user.email` with the address of the key's owner, and start the host again."
        )
        return Tried("signing", "warning", said)
    return Tried("signing", "passed", f"as {email}")


def _check_host_files(job: Job) -> Tried:
    directory = host_files.directory_for(job.host, job.work.repository_url)
    names = host_files.names_in(directory)
    supplied = f"{', '.join(names) or 'none'}, from {directory}"
    for name in names:
        if is_dotenv(name) and saved_for_windows((directory / name).read_bytes()):
            said = f"{name} has Windows line ends or a BOM, which a shell would read as part of it"
            return Tried("host files", "warning", f"{supplied}. {said}")
    return Tried("host files", "passed", supplied)


def _patterns_that_match_nothing(job: Job, gate: Gate, sha: str) -> list[str]:
    nothing = job.mirror.run("hash-object", "-t", "tree", "--stdin")
    return [
        pattern
        for pattern in gate.paths
        if not changes_any(job.mirror, replace(gate, paths=[pattern]), nothing, sha)
    ]


def _try_app(job: Job, workspace: Workspace, recipe: Recipe) -> Tried:
    started, process = now(), None
    try:
        app = App.on_port(recipe, job.cleanup.enter_context(reserved_port()), job.sandbox.network)
        process = start_app(job, workspace, app)
        app.wait_until_ready(process, job.lease, job.host.settings.app_ready_seconds)
        tried = Tried("app", "passed", f"answered at {app.readiness_url}")
    except AppFailed as error:
        tried = Tried("app", "failed", str(error))
    output = process.output_tail(job.secrets) if process else ""
    if tried.outcome == "failed":
        job.look_into(workspace, recipe.start or "", Captured(1, output, "", 0, False))
    return replace(tried, duration_ms=round((now() - started) * 1000), output=output)


def _missing_for_verifying(job: Job) -> str | None:
    if BROWSER not in job.host.labels:
        return f"there is none, so this host will not verify. {INSTALL_BROWSER}"
    if not browser.find_playwright_mcp(job.host.settings, job.host.environ):
        return f"nothing here can drive it. {browser.INSTALL_PLAYWRIGHT_MCP}"
    return None


def _note(job: Job, tried: Tried) -> None:
    job.record(lambda connection: job.event(connection, "rehearsal", **asdict(tried)))
