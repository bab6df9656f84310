"""The Task's draft pull request."""

import time
from contextlib import suppress
from dataclasses import replace

import structlog
from sqlalchemy import Connection

from foreman.checks import results
from foreman.errors import Unavailable
from foreman.fleet import repositories
from foreman.forges.errors import NoAccess, NoToken, Paced, RateLimited, Refused, ServerDown
from foreman.forges.opening import open_once
from foreman.forges.protocol import Forge
from foreman.git.errors import GitFailed, PushRejected
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending
from foreman.model.forge import Location, PullRequest, PullState
from foreman.model.outcome import Outcome
from foreman.model.recipe.naming import names_of, pull_request_title
from foreman.model.repository import ssh_host
from foreman.model.secrets.environment import secret_values
from foreman.model.task import Kind
from foreman.pull_requests import ci, merges, repairs
from foreman.pull_requests import records as pull_requests
from foreman.pull_requests.description import describe
from foreman.pull_requests.publish import Publication, says_ready
from foreman.pull_requests.repair_causes import Cause
from foreman.pull_requests.rows import Hold, PullRequestRow
from foreman.steps import code_host
from foreman.steps.job import EndsHere, Job

log = structlog.get_logger()

# How long a Task's last words wait for a code host, before they are left to the watcher.
PATIENCE_SECONDS = 60.0


def authorise_git(job: Job) -> None:
    """Gives the Foreman's own fetches and pushes the code host's token."""

    def keep_secret(token: str) -> None:
        """One from a CLI's login or an App is in no variable, and so is not yet among them."""
        named = {"code host token": token}
        job.add_secrets(secret_values(named, named))

    if location := code_host.location_of(job) or _behind_an_alias(job):
        try:
            code_host.authorise(job.host, job.mirror, location, keep_secret)
        except NoToken as error:
            if job.work.kind != Kind.CHECK:  # which proposes nothing, and has its own report
                raise EndsHere(code_host.no_access(job, error)) from None


def _behind_an_alias(job: Job) -> Location | None:
    """For a repository that no checkout has told of, such as one that a plan names."""
    url = job.work.repository_url
    if not (ssh_host(url) and (hostname := job.mirror.git.ssh_hostname(url))):
        return None
    if hostname != job.read(lambda connection: repositories.find(connection, url)).ssh_hostname:
        job.record(lambda c: repositories.change(c, url, ssh_hostname=hostname))
    return code_host.location_of(job)


def check_access(job: Job) -> None:
    """Ends the Dispatch before a turn is spent if its pull request could not be opened."""
    if job.work.stage == Stage.TURN and (location := code_host.location_of(job)):
        try:
            code_host.require_write_access(job.host, job.mirror, location, job.lease)
        except Unavailable as error:  # it may well be back by the end of the turn
            log.warning("code_host.unavailable", reason=str(error))
            # The server is one that the fleet knows, so git's silence is no mistyped URL either.
            job.work = replace(job.work, repository_reached=True)
        except (NoToken, NoAccess, PushRejected) as error:
            raise EndsHere(code_host.no_access(job, error)) from None
        except GitFailed as error:  # which the first fetch judges
            log.warning("remote.unavailable", reason=str(error))


def take_back_ready(job: Job) -> None:
    """The Task is being worked on again, and the watcher writes nothing while that lasts."""
    if job.work.branch is None:
        return
    _await_the_watcher(job)
    row = job.read(lambda connection: pull_requests.find(connection, job.work.owner_id))
    if row and row.number and says_ready(row):
        with suppress(NoToken, Refused, ServerDown):  # it is said again after the push
            if forge := code_host.forge_of(job):
                Publication(forge, forge.get(row.number), row.task_id, job.read, job.record).run()


def retarget(job: Job) -> None:
    """Before a push. CI starts on a push, for the target that the pull request has just then."""
    row = job.read(lambda connection: pull_requests.find(connection, job.work.owner_id))
    if not (row and row.number) or row.target == row.wanted_target:
        return
    with code_host.needed(job), suppress(Refused):  # `publish` tries again, and reports it
        if (forge := code_host.forge_of(job)) and (
            pull := forge.get(row.number)
        ).state == PullState.OPEN:
            Publication(forge, pull, row.task_id, job.read, job.record).retarget()


def publish(job: Job, ending: Ending | None = None) -> None:
    """Makes the pull request say what the Run Record does. Safe to repeat.

    Call it after a push, and again with the `ending` of the Gates, the Verifier or the
    Reviewer.
    """
    if job.work.kind != Kind.TASK:
        return
    with code_host.needed(job):
        forge = code_host.forge_of(job)
    job.record(lambda connection: _note_news(connection, job, ending, hosted=forge is not None))
    if forge is None:
        return
    row = job.read(lambda connection: pull_requests.get(connection, job.work.owner_id))
    if row.number is None or (ending is None and row.hold):
        with code_host.needed(job):
            pull = _open(job, forge, row)
        _update(job, forge, pull, ending)
    else:
        _update(job, forge, row.number, ending)


def _note_news(connection: Connection, job: Job, ending: Ending | None, *, hosted: bool) -> None:
    work, task_id = job.work, job.work.owner_id
    code_host.start_watching(connection, job, hosted=hosted)
    if not hosted:
        return
    pull_requests.note_news(connection, task_id)
    sha = pull_requests.get(connection, task_id).pushed_sha
    repaired = ending is None and work.step == Step.REPAIR and work.lands_on_id is None
    if repaired and (report := pull_requests.latest_report(connection, task_id)):
        repairs.note_summary(connection, task_id, report["summary"])
    ran_gates = work.step not in (Step.VERIFY, Step.REVIEW) and work.brief.cause != Cause.QUESTION
    if ending and ran_gates:
        pull_requests.change(connection, task_id, gated_sha=sha)
    if ending and ending.successor is None:
        repairs.conclude(connection, task_id, sha, ending.reason)


def _open(job: Job, forge: Forge, row: PullRequestRow) -> PullRequest:
    """A person who retries a Task whose pull request was closed gets the same one back."""
    pull = None
    if row.number and row.hold == Hold.CLOSED:
        with suppress(Refused):  # if a branch has been deleted or rewritten since
            forge.reopen(row.number)
            pull = forge.get(row.number)
    if pull is None or pull.state != PullState.OPEN:
        text = job.read(
            lambda connection: describe(connection, row, results.of_task(connection, row.task_id))
        )
        pull = open_once(forge, row.branch, row.wanted_target, _title(row), text)
    opened = pull
    job.record(lambda connection: pull_requests.note_opened(connection, row.task_id, opened))
    return opened


def _title(row: PullRequestRow) -> str:
    title = pull_request_title(row.title_template, names_of(row.identifier, row.key, row.title))
    # Linear links a pull request to an issue by the key in its title.
    unlinked = row.issue_key and "#" not in row.issue_key and row.issue_key not in title
    return f"{row.issue_key}: {title}" if unlinked else title


def _update(job: Job, forge: Forge, pull: PullRequest | int, ending: Ending | None) -> None:
    """Whatever cannot be said now is said by a later Dispatch, or by the watcher."""
    last = ending is not None and ending.successor is None
    deadline = time.monotonic() + (PATIENCE_SECONDS if last else 0)
    for_review = ending is not None and ending.outcome == Outcome.COMPLETED
    _await_the_watcher(job)
    while True:
        try:
            pull = forge.get(pull) if isinstance(pull, int) else pull
            if ending is None and pull.state != PullState.OPEN:
                pull = _after_a_person_acted(job, forge, pull)
            if for_review:
                code_host.read_ci(job, forge, job.work.owner_id)
            return Publication(forge, pull, job.work.owner_id, job.read, job.record).run()
        except (ServerDown, Refused) as error:
            log.warning("pull_request.postponed", reason=str(error))
            resume = time.monotonic() + (error.seconds if isinstance(error, RateLimited) else 2)
            if isinstance(error, Refused) or resume > deadline:
                if for_review and not isinstance(error, Paced):
                    job.record(
                        lambda c: ci.note(c, pull_requests.get(c, job.work.owner_id), ci.UNREADABLE)
                    )
                return None
        while time.monotonic() < resume:
            job.lease.check()
            time.sleep(0.2)


def _await_the_watcher(job: Job) -> None:
    while job.read(lambda connection: pull_requests.is_write_locked(connection, job.work.owner_id)):
        time.sleep(0.2)


def _after_a_person_acted(job: Job, forge: Forge, pull: PullRequest) -> PullRequest:
    """It was merged or closed while this Dispatch worked on it."""
    task_id = job.work.owner_id
    row = job.read(lambda connection: pull_requests.get(connection, task_id))
    if pull.state == PullState.CLOSED and pull.base == row.target != row.wanted_target:
        # Not by a person after all: the branch below it was merged and deleted.
        with code_host.needed(job):
            return _open(job, forge, row)
    job.record(lambda connection: pull_requests.note_changed(connection, row, pull))
    if pull.state == PullState.MERGED:
        raise EndsHere(Ending(Outcome.MERGED))
    job.record(lambda connection: pull_requests.change(connection, task_id, hold=Hold.CLOSED))
    block = merges.closed(row.identifier, pull.url)
    raise EndsHere(Ending(Outcome.CLOSED, block.reason, remedy=block.remedy))
