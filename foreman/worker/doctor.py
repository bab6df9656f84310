"""A host checks itself: its programs, its Accounts, its browser and its way to each repository."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from foreman.errors import ForemanError, LeaseLost
from foreman.fleet import accounts, code_hosts, repositories
from foreman.forges.errors import NoToken
from foreman.git.mirror import Mirror
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Command, LaunchFailed, run_captured
from foreman.maintenance import doctor
from foreman.maintenance.findings import Finding, failed, ok, warning
from foreman.model.fleet.host import SandboxLevel
from foreman.model.forge import Location
from foreman.model.secrets.environment import secret_values
from foreman.model.secrets.redaction import redact
from foreman.sandbox.confinement import Confinement
from foreman.sandbox.levels import why_unavailable
from foreman.steps import code_host
from foreman.steps.host_context import HostContext
from foreman.steps.verify.browser import INSTALL_PLAYWRIGHT_MCP, find_browser, find_playwright_mcp
from foreman.text import clip, one_line, storable

CHECK_SECONDS = 20
_AT_ONCE = 4
_PACKAGES = {
    "claude": "@anthropic-ai/claude-code",
    "codex": "@openai/codex",
    "opencode": "opencode-ai",
}


def diagnose(host: HostContext, repositories: Sequence[str]) -> list[Finding]:
    with host.database.transaction() as connection:
        offers = doctor.offered_by(connection, host.id)
        secrets = secret_values(host.environ, accounts.key_variables(connection))
    vendors = dict.fromkeys((it.vendor, it.path) for it in offers if it.vendor in _PACKAGES)
    checks: list[Callable[[], Iterator[Finding]]] = [
        partial(_git, host),
        *(partial(_vendor, host, *vendor) for vendor in vendors),
        partial(_browser, host),
        *(partial(_repository, host, url) for url in repositories),
    ]
    findings = [ok("opsee", version("opsee-foreman")), _sandbox(host.confinement)]
    for offer in offers:
        if offer.problem:
            findings.append(failed(f"Account {offer.name}", "cannot run here", offer.problem))
        elif offer.quarantine:
            again = f"Sign in again, then run: opsee foreman account resume {offer.name}"
            findings.append(failed(f"Account {offer.name}", offer.quarantine, again))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        findings += (it for found in pool.map(lambda check: list(check()), checks) for it in found)
    return [
        replace(it, detail=clip(storable(one_line(redact(it.detail, secrets))), 500))
        for it in findings
    ]


def _sandbox(confinement: Confinement) -> Finding:
    level = confinement.level
    if level == SandboxLevel.UNAVAILABLE:
        return failed("sandbox", "unavailable", f"It takes no work: {why_unavailable(confinement)}")
    if level == SandboxLevel.OFF:
        return warning("sandbox", level.meaning, "Take out `sandbox = false` or --no-sandbox.")
    return ok("sandbox", "; ".join((level.meaning, *confinement.problems)))


def _git(host: HostContext) -> Iterator[Finding]:
    yield _program(host, "git", "git", "Install git, and start the host again.")


def _vendor(host: HostContext, vendor: str, path: str | None) -> Iterator[Finding]:
    install = f"npm install --global {_PACKAGES[vendor]}, and start the host with it on PATH."
    yield _program(host, vendor, vendor, install, path)


def _browser(host: HostContext) -> Iterator[Finding]:
    install = "Install Chromium, or name it in OPSEE_BROWSER, and start the host again."
    if not (browser := find_browser(host.settings, host.environ)):
        yield warning("browser", "none was found, so this host verifies no web app", install)
        return
    yield _program(host, "browser", browser, install)
    if server := find_playwright_mcp(host.settings, host.environ):
        yield ok("Playwright MCP", " ".join(server))
    else:
        yield warning("Playwright MCP", "was not found", INSTALL_PLAYWRIGHT_MCP)


def _program(
    host: HostContext, check: str, program: str, fix: str, path: str | None = None
) -> Finding:
    """In a scratch home, so that no vendor's CLI touches a login."""
    with tempfile.TemporaryDirectory(prefix="opsee-doctor-") as scratch:
        env = {"PATH": path or host.environ.get("PATH", ""), "HOME": scratch}
        command = Command([program, "--version"], Path(scratch), env)
        try:
            ran = run_captured(command, Lease(now() + 2 * CHECK_SECONDS), CHECK_SECONDS)
        except LaunchFailed as error:
            return failed(check, str(error), fix)
    if ran.exit_code:
        ended = "did not answer" if ran.timed_out else f"exited {ran.exit_code}"
        return failed(check, f"`{program} --version` {ended}. {ran.stderr_tail}", fix)
    return ok(check, ran.stdout_tail.partition("\n")[0] or program)


def _repository(host: HostContext, url: str) -> Iterator[Finding]:
    with host.database.transaction() as connection:
        location = code_hosts.location_of(connection, url)
        known = repositories.find(connection, url)
    reach = "Check the URL, and this host's git credentials and network."
    with tempfile.TemporaryDirectory(prefix="opsee-doctor-") as scratch:
        try:
            mirror = Mirror(host.git, Path(scratch), url).through(url, known)
            if location:
                yield _code_host(host, mirror, location)
            remote = mirror.list_remote(Lease(now() + CHECK_SECONDS), "opsee-doctor")
        except LeaseLost:
            yield failed("repository", f"{url} did not answer in {CHECK_SECONDS}s", reach)
        except ForemanError as error:
            yield failed("repository", f"{url}: {error}", reach)
        else:
            yield ok("repository", f"{url}, whose default branch is {remote.default_branch}")


def _code_host(host: HostContext, mirror: Mirror, location: Location) -> Finding:
    with suppress(NoToken):  # which is then the problem that is found
        code_host.authorise(host, mirror, location)
    if problem := code_host.access_problem(host, mirror, Lease(now() + CHECK_SECONDS)):
        variable = location.server.token_variables[0]
        renew = f"Export a token that may write to it as {variable}, and start the host again."
        return failed("code host", problem, renew)
    return ok("code host", f"{location.fork or location.path} on {location.server.name}")
