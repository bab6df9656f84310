"""A Dispatch's way to its repository's code host."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from foreman.errors import ForemanError
from foreman.fleet import code_hosts
from foreman.forges import push_refusals, wording
from foreman.forges.client import connect, require_access
from foreman.forges.errors import NoAccess, NotAFork, NoToken, RateLimited, Refused, ServerDown
from foreman.forges.escape import inert
from foreman.forges.opening import open_once
from foreman.forges.protocol import MAX_BODY_CHARS, Forge
from foreman.forges.tokens import git_credentials, token_for
from foreman.git.errors import GitFailed, PushRejected, RemoteFailed
from foreman.git.mirror import Mirror
from foreman.guard.lease import Lease
from foreman.model import ending as endings
from foreman.model.ending import Ending, Successor
from foreman.model.forge import Location, PullRequest
from foreman.model.outcome import Outcome
from foreman.pull_requests import ci, polling
from foreman.pull_requests import records as pull_requests
from foreman.pull_requests.polling import WatchMethod
from foreman.steps.host_context import HostContext
from foreman.steps.job import EndsHere, Job
from foreman.text import clip


def location_of(job: Job) -> Location | None:
    return job.read(lambda connection: code_hosts.location_of(connection, job.work.repository_url))


def forge_of(job: Job) -> Forge | None:
    """None for a plain remote."""
    location = location_of(job)
    return connect(location, job.host.environ, job.host.database) if location else None


def authorise(
    host: HostContext,
    mirror: Mirror,
    location: Location,
    on_token: Callable[[str], None] = lambda _: None,
) -> None:
    """Gives the mirror's fetches and pushes the token, as it is at each. Raises `NoToken`."""

    def credentials() -> dict[str, str]:
        try:
            token = token_for(location, host.environ, host.database)
        except (NoToken, ServerDown) as error:
            raise RemoteFailed(str(error)) from None
        on_token(token)
        return git_credentials(location.server, token, host.environ)

    with suppress(ServerDown):  # which git's first command then meets, and waits out
        on_token(token_for(location, host.environ, host.database))
    mirror.get_credentials = credentials


def require_write_access(
    host: HostContext, mirror: Mirror, location: Location, lease: Lease
) -> None:
    """Raises `ServerDown`, `RemoteFailed`, `NoToken`, `NoAccess` or `PushRejected`."""
    require_access(location, connect(location, host.environ, host.database))
    mirror.require_push_access(lease)


def access_problem(host: HostContext, mirror: Mirror, lease: Lease) -> str | None:
    """Why this host could not push and open a pull request there just now."""
    with host.database.transaction() as connection:
        location = code_hosts.location_of(connection, mirror.url)
    try:
        if location:
            require_write_access(host, mirror, location, lease)
    except (ServerDown, NoToken, NoAccess, PushRejected) as error:
        return str(error)
    except GitFailed:
        pass  # the caller's own fetch says more
    return None


def rejected(job: Job, error: PushRejected) -> Ending:
    if push_refusals.is_queued(str(error)):
        # It will be merged, or leave the queue.
        reason = "its pull request is in a merge queue, so nothing can be pushed to it."
        failures = job.work.remote_failures
        return endings.remote_unreachable(reason, outage=True, remote_failures=failures)
    retry = f"Once that is mended, `opsee foreman retry {job.task}` pushes with no new turn."
    remedy = " ".join(filter(None, (push_refusals.advice(str(error)), retry)))
    return endings.blocked(Outcome.PUSH_REJECTED, str(error), remedy)


@contextmanager
def needed(job: Job) -> Iterator[None]:
    """For what the Dispatch cannot go on without. It waits out an outage, at no cost in retries."""
    try:
        yield
    except RateLimited as limit:
        later = Successor(delay_seconds=limit.seconds)
        raise EndsHere(Ending(Outcome.UNREACHABLE, str(limit), later)) from None
    except ServerDown as error:
        ending = endings.remote_unreachable(
            str(error), outage=True, remote_failures=job.work.remote_failures
        )
        raise EndsHere(ending) from None
    except NoToken as error:
        raise EndsHere(no_access(job, error)) from None
    except Refused as refusal:
        reason = f"the pull request was refused: {refusal}."
        raise EndsHere(endings.blocked(Outcome.FORGE_REFUSED, reason)) from None


def no_access(job: Job, error: ForemanError) -> Ending:
    if isinstance(error, NotAFork):
        return endings.blocked(Outcome.NO_ACCESS, f"{error} Then retry the Task.")
    then = "Once that is mended, restart that host and retry the Task."
    return endings.blocked(Outcome.NO_ACCESS, f"on host {job.host.name}, {error} {then}")


def start_watching(connection: Connection, job: Job, *, hosted: bool) -> None:
    work, soon = job.work, job.host.settings.watch_seconds
    for means in (WatchMethod.API, WatchMethod.GIT) if hosted else (WatchMethod.GIT,):
        polling.start(connection, work.repository_id, means, work.repository_url, soon)


def read_ci(job: Job, forge: Forge, task_id: int) -> None:
    """So that a repository with no CI need not wait for the watcher. Raises `ServerDown`."""
    row = job.read(lambda connection: pull_requests.get(connection, task_id))
    reading = ci.read(forge, row).unconfirmed()
    job.record(lambda connection: ci.note(connection, row, reading))


def propose_branch(
    job: Job, head: str, base: str, title: str, body: str, *, draft: bool
) -> PullRequest | None:
    """Opens the one pull request of an internal Task's own branch. None on a plain remote.

    Safe to repeat: the description is brought up to date, and a draft stays one. Its merge is
    watched for, and it is not repaired while its Task is internal.
    """
    pull = None
    with needed(job):
        if forge := forge_of(job):
            text = clip(inert(body[:MAX_BODY_CHARS]), MAX_BODY_CHARS)
            pull = open_once(forge, head, base, title, text, draft=draft)
            if (described := wording.description(text, pull.body)) != pull.body:
                forge.describe(pull.number, described)

    def note(connection: Connection) -> None:
        start_watching(connection, job, hosted=pull is not None)
        if pull:
            pull_requests.keep(connection, job.claim.task_id, taken_over=True)
            pull_requests.note_opened(connection, job.claim.task_id, pull)

    job.record(note)
    return pull
