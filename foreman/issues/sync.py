"""One round of issue sync: the updates go out, and the issues that changed come in."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from foreman.db.database import allow_slow_client
from foreman.errors import ForemanError
from foreman.issues import records
from foreman.issues.apply import apply
from foreman.issues.clients.connect import connect
from foreman.issues.clients.protocol import IssueTracker, understanding_replies, unless_refused
from foreman.issues.config import Issue
from foreman.issues.rules import SeenIssue
from foreman.issues.write_back import deliver_all, note_readiness
from foreman.model.task import TaskState
from foreman.plane import ControlPlane
from foreman.text import storable

_CLOCK_SKEW = timedelta(minutes=2)
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


def sync_due(plane: ControlPlane) -> None:
    with plane.database.transaction() as connection:
        due = records.due(connection)
    if due:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda row: _round(plane, row), due))


def _round(plane: ControlPlane, row: records.DueSync) -> None:
    sync, problem = row.sync, None
    with plane.database.transaction() as connection:
        began = records.begin_sync(connection, sync) if row.sync_due else None
        note_readiness(connection, sync.id)
    try:
        tracker = connect(sync, plane.environ, plane.database)
        if row.problem:
            with understanding_replies():
                next(iter(tracker.labelled()), None)
            with plane.database.transaction() as connection:
                records.hasten_write_backs(connection, sync.id)
        deliver_all(plane.database, tracker)
        if began:
            _take_in(plane, tracker, row.synced_at, began)
    except ForemanError as error:
        problem = storable(str(error))
    if began:
        with plane.database.transaction() as connection:
            records.end_sync(connection, sync.id, began, problem)


def _take_in(
    plane: ControlPlane, tracker: IssueTracker, synced_at: datetime | None, began: datetime
) -> None:
    with plane.database.transaction() as connection:
        links = records.links(connection, tracker.sync.id)
    seen: list[SeenIssue] = []
    try:
        with understanding_replies():
            for each in seen_issues(tracker, listing(tracker, synced_at), links):
                seen.append(each)
    finally:  # what was read before a rate limit need not be read again
        if seen:
            with plane.database.transaction() as connection:
                allow_slow_client(connection)
                apply(connection, tracker.sync, seen, began)
            plane.ask_for_tick()


def listing(tracker: IssueTracker, synced_at: datetime | None) -> dict[str, Issue]:
    """The labelled issues, and those that may have changed since the last sync."""
    issues = list(tracker.labelled())
    if synced_at:
        since = synced_at - _CLOCK_SKEW
        # Rounded, so that the request stays the same for a while and its ETag serves.
        issues += tracker.changed(since.replace(minute=since.minute // 5 * 5, second=0))
    return {issue.id: issue for issue in issues}


def seen_issues(
    tracker: IssueTracker, listed: Mapping[str, Issue], links: Mapping[str, records.LinkRow]
) -> Iterator[SeenIssue]:
    """Those that a host is waiting for come first, and the new ones last, oldest first."""
    new = [
        issue
        for issue in listed.values()
        if issue.id not in links and issue.open and issue.wears(tracker.sync.label)
    ]
    moved = {issue.key for issue in (*new, *(it for it in listed.values() if not it.open))}
    may_write = cache(tracker.may_write)
    for link in sorted(links.values(), key=lambda link: link.look_at is None):
        issue = listed.get(link.issue_id)
        changed = issue is not None and issue.fingerprint != link.fingerprint
        if link.state != TaskState.DONE and (link.stale or changed or moved & set(link.waits_for)):
            issue = issue or unless_refused(partial(tracker.issue, link.issue_id), 404, 410)
            # A transferred issue redirects to one with another number.
            here = issue if issue and issue.id == link.issue_id else _deleted(link)
            yield _sight(tracker, here, may_write)
    for issue in sorted(new, key=lambda issue: (issue.created_at, len(issue.key), issue.key)):
        yield _sight(tracker, issue, may_write)


def _sight(tracker: IssueTracker, issue: Issue, may_write: Callable[[str], bool]) -> SeenIssue:
    if not issue.open:
        return SeenIssue(issue)
    # The text was read before its history, so the history has every edit that led to it.
    history, remarks = tracker.history(issue), tracker.remarks(issue.id)
    names = {issue.author, history.labelled.by, *(it.by for it in history.edits)}
    names |= {remark.by for remark in remarks}
    writers = {name for name in names if name and may_write(name)}
    return SeenIssue(issue, history, tracker.blockers(issue), remarks, writers)


def _deleted(link: records.LinkRow) -> Issue:
    return Issue(link.issue_id, link.issue_key, "", "", "", (), False, "", _LONG_AGO, _LONG_AGO)
