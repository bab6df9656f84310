"""A round with the Verifier: the pushed commit, started afresh and tried in a browser."""

import re
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection

from foreman.checks import verdicts
from foreman.errors import Interrupted
from foreman.git.errors import GitFailed
from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace.workspace import Workspace
from foreman.guard.background import Background
from foreman.guard.program import now
from foreman.model.checks.verdict import INSTALL_BROWSER, RoundResult, RoundStatus, Verdict
from foreman.model.dispatch import Stage
from foreman.model.ending import Ending
from foreman.model.turn import TurnResult
from foreman.prompts import compose
from foreman.queue import leases
from foreman.steps import host_faults
from foreman.steps.agent import after_failure, ask, request_for
from foreman.steps.change import pull_request
from foreman.steps.change.verification import after_round
from foreman.steps.job import EndsHere, Job
from foreman.steps.verify import browser, screenshots
from foreman.steps.verify.app import App, AppFailed, start_app
from foreman.steps.workspace.checkout import clean_checkout
from foreman.steps.workspace.default_branch import heed_default_branch
from foreman.steps.workspace.ports import reserved_port
from foreman.steps.workspace.setup import make_ready, recipe_for
from foreman.text import clip
from foreman.untrusted import scratch_directory
from foreman.vendors.protocol import McpServer, TurnRequest

MAX_AGENTIC_TURNS = 60
_CLOUD_CREDENTIALS = re.compile(r"(AWS|GOOGLE|AZURE)_")


def verify(job: Job) -> Ending:
    hold_round(job)
    assert job.work.attempt
    ending = after_round(job, job.work.attempt.recipe)
    pull_request.publish(job, ending)
    return ending


def hold_round(job: Job) -> None:
    """Unless this Dispatch has recorded one already."""
    if job.work.stage == Stage.TURN:
        _Round(job).run()


class _Round:
    def __init__(self, job: Job) -> None:
        attempt, branch = job.work.attempt, job.work.branch
        assert attempt, "a round follows the Gates of an attempt"
        assert branch
        assert branch.head_sha
        self._job, self._attempt = job, attempt
        self._branch, self._sha = branch.name, branch.head_sha
        # Not the checkout: the Verifier judges the app, and never sees its code.
        self._directory = job.cleanup.enter_context(scratch_directory("opsee-verifier-"))
        self._started = now()
        self._running: tuple[App, Background] | None = None

    def run(self) -> None:
        """Returns once a round is recorded. A turn that is worth repeating ends the Dispatch."""
        job, recipe = self._job, self._attempt.recipe
        try:
            app = App.on_port(
                recipe, job.cleanup.enter_context(reserved_port()), job.sandbox.network
            )
            remote = job.mirror.update(job.lease, self._branch)
            process = self._start(app, self._check_out(remote))
            job.await_slot()
            servers = self._servers(app)
        except AppFailed as error:
            job.check_disk()
            finding = self._no_verdict(str(error))
            if elsewhere := job.record(lambda c: host_faults.try_another(c, job, finding.summary)):
                raise EndsHere(elsewhere) from error
            job.record(lambda connection: self._record(connection, finding))
            return

        def on_end(connection: Connection, result: TurnResult) -> None:
            if result.failure and after_failure(job, result.failure).successor:
                return
            finding = self._judge(result, app, process)
            with suppress(Interrupted):  # then it was the host that stopped the app
                job.lease.check()
                self._record(connection, finding)

        prompt = compose.for_verifier(job.mirror, remote.default_sha, job.work, app.url)
        result = ask(job, self._request(prompt, app, servers), on_end)
        job.lease.check()
        if result.failure and (ending := after_failure(job, result.failure)).successor:
            raise EndsHere(ending)
        job.host.ask_for_tick()

    def _servers(self, app: App) -> list[McpServer]:
        host, account = self._job.host, self._job.work.account
        if not (chromium := browser.find_browser(host.settings, host.environ)):
            raise AppFailed(f"host {host.name} has lost its browser. {INSTALL_BROWSER}")
        if program := browser.find_playwright_mcp(host.settings, host.environ):
            # A page may call an API that listens on another of the Workspace's ports.
            names = "FOREMAN_PORT", *self._attempt.recipe.ports
            origins = app.origins(self._job.variables[name] for name in names)
            confined = self._job.sandbox.is_on
            return [
                browser.playwright_server(
                    program, chromium, origins, self._directory, confined=confined
                )
            ]
        if account and account.vendor == "command":
            return []  # a program may have its own way to drive a browser
        missing = f"host {host.name} does not have {browser.PLAYWRIGHT_MCP}."
        raise AppFailed(f"{missing} {browser.INSTALL_PLAYWRIGHT_MCP}")

    def _check_out(self, remote: RemoteRefs) -> Workspace:
        job = self._job
        if self._branch not in remote.branches:
            raise GitFailed(f'"{self._branch}" is gone from the remote, so it cannot be verified.')
        job.relies_on(remote, self._branch)
        heed_default_branch(job, remote)
        job.mirror.fetch(job.lease, self._branch, self._sha)
        workspace = clean_checkout(job, remote, self._sha, "verify")
        make_ready(job, workspace, recipe_for(job, self._attempt, self._sha))
        return workspace

    def _start(self, app: App, workspace: Workspace) -> Background:
        job = self._job
        process = start_app(job, workspace, app)
        self._running = app, process
        app.wait_until_ready(process, job.lease, job.host.settings.app_ready_seconds)
        return process

    def _request(self, prompt: str, app: App, servers: list[McpServer]) -> TurnRequest:
        job, work = self._job, self._job.work
        request = request_for(job, prompt, self._directory)
        job.record(lambda connection: self._announce(connection, request))
        most = min(work.limits.max_turns or MAX_AGENTIC_TURNS, MAX_AGENTIC_TURNS)
        env = {name: v for name, v in request.env.items() if not _CLOUD_CREDENTIALS.match(name)}
        return replace(
            request,
            env=env | {"PWD": str(self._directory)},
            about={**request.about, "FOREMAN_APP_URL": app.url},
            limits=replace(work.limits, max_turns=most),
            answer=Verdict,
            mcp_servers=servers,
            restricted=True,
        )

    def _announce(self, connection: Connection, request: TurnRequest) -> None:
        job = self._job
        job.event(
            connection,
            "dispatch",
            dispatch=job.claim.dispatch_id,
            step=job.work.step,
            attempt=self._attempt.number,
            account=request.account.name,
            vendor=request.account.vendor,
            host=job.host.name,
            workspace=str(self._directory),
            branch=self._branch,
            sha=self._sha,
            recipe_sha=self._attempt.recipe_sha,
            resumed=False,
        )

    def _judge(self, result: TurnResult, app: App, process: Background) -> RoundResult:
        if failure := result.failure:
            said = f"the Verifier's turn failed ({failure.kind}): {clip(failure.message, 1000)}"
            return RoundResult(RoundStatus.NO_VERDICT, said)
        verdict = Verdict.model_validate(result.answer)
        try:
            # An app that a click brought down has a Defect, but it cannot have passed.
            if not app.is_served_by(process) and verdict.passed:
                raise AppFailed("the app stopped while it was being verified.")
        except AppFailed as error:
            return self._no_verdict(str(error))
        shown = [(d, screenshots.take_out(self._directory, d.screenshot)) for d in verdict.defects]
        status = RoundStatus.PASSED if verdict.passed else RoundStatus.DEFECTS
        image = screenshots.take_out(self._directory, verdict.screenshot)
        return RoundResult(status, verdict.summary, shown, screenshot=image)

    def _no_verdict(self, reason: str) -> RoundResult:
        if self._running and (output := self._running[1].output_tail(self._job.secrets)):
            reason += f" Its output ended: {output[-500:]}"
        return RoundResult(RoundStatus.NO_VERDICT, reason)

    def _record(self, connection: Connection, finding: RoundResult) -> None:
        job = self._job
        finding = replace(finding, duration_ms=round((now() - self._started) * 1000))
        if self._running:
            app, process = self._running
            output = process.output_tail(job.secrets)
            facts = {"command": app.script, "url": app.url, "output_tail": output}
            finding = replace(finding, app=facts)
        verdicts.record(connection, job.claim, self._attempt.number, self._sha, finding)
        leases.advance(connection, job.claim, Stage.HANDOFF)
