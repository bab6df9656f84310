"""Gathers the morning review. It asks no code host: the watcher keeps the Tasks current."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from sqlalchemy import Connection, TextClause, text

from foreman.model.situation import Section
from foreman.model.task_view import TaskView
from foreman.queue import breakers, runs
from foreman.text import rfc3339
from foreman.views import faults, features, status
from foreman.views.event_text import describe
from foreman.views.morning import reviewed_tasks
from foreman.views.morning.review_text import (
    InitiativeReview,
    Morning,
    ReviewedDefect,
    ReviewedEvent,
    ReviewedFeature,
    ReviewedLearning,
    halted,
)
from foreman.views.task import tasks

Item = TypeVar("Item")

_LATEST_EVENTS = 20
_RUNS = "ANY(CAST(:runs AS bigint[]))"

_TITLES = text(f"SELECT id, title FROM initiatives WHERE id = {_RUNS} ORDER BY id")

# A feature run files none, so nothing here would show that one of its Defects has been mended.
# One that was found again after its fix is listed once, as it was last found.
_DEFECTS = text(f"""
    SELECT * FROM (
        SELECT DISTINCT ON (t.id, lower(d.title))
               t.initiative_id, d.id, t.identifier, t.title, d.title, d.steps, d.expected,
               d.observed,
               'defect-' || d.id || '.' || substr(d.screenshot_type, length('image/') + 1),
               fix.identifier AS fix, fix.state, EXISTS (
                   SELECT FROM verdicts WHERE task_id = t.id AND id > v.id AND status = 'passed'
               ) AS fixed
        FROM defects d
        JOIN verdicts v ON v.id = d.verdict_id
        JOIN tasks t ON t.id = v.task_id
        LEFT JOIN tasks fix ON fix.id = d.fix_id
        WHERE t.initiative_id = {_RUNS} AND (:whole OR t.state NOT IN ('done', 'dropped'))
        ORDER BY t.id, lower(d.title), d.id DESC
    ) latest WHERE fix IS NOT NULL OR NOT fixed ORDER BY id
""")

_EVENTS = text(f"""
    SELECT run_id, at, data FROM (
        SELECT id, run_id, at, data, row_number() OVER (PARTITION BY run_id ORDER BY id DESC) nth
        FROM events WHERE run_id = {_RUNS} AND kind = :kind AND kind IN ('account', 'breaker')
    ) numbered WHERE nth <= {_LATEST_EVENTS} ORDER BY id
""")

_LEARNINGS = text(f"""
    SELECT m.initiative_id, t.identifier, m.body
    FROM memories m LEFT JOIN tasks t ON t.id = m.task_id
    WHERE m.initiative_id = {_RUNS} AND m.kind = 'learning' ORDER BY m.id
""")

_PROPOSED_LEARNINGS = text("""
    SELECT t.initiative_id, t.pull_request, b.name
    FROM tasks t JOIN branches b ON b.id = t.branch_id
    WHERE t.kind = 'learnings' AND t.state = 'in_review' ORDER BY t.id
""")


def morning(connection: Connection, run_id: int | None = None) -> Morning:
    """Of one Initiative, or of all that are not finished."""
    only = None if run_id is None else [runs.get(connection, run_id).id]
    found = list(_reviews(connection, only))
    return Morning(
        initiatives=[it for it in found if only or it.outstanding],
        moving=[it for it in found if not (only or it.outstanding)],
        faults=faults.now(connection),
    )


def live_tasks(connection: Connection, run_ids: Collection[int] | None) -> list[TaskView]:
    """The unfinished ones, but for the slices that a feature run left when it ended."""
    views = tasks.unfinished(connection, run_ids)
    if not any(it.feature_run for it in views):
        return views
    going_on = {it.run_id for it in features.outstanding(connection)}
    return [it for it in views if not it.feature_run or it.feature_run in going_on]


def _reviews(connection: Connection, only: Sequence[int] | None) -> Iterator[InitiativeReview]:
    """With `only`, the Defects of Tasks that are finished are there too."""
    sorted_tasks = reviewed_tasks.by_run(connection, live_tasks(connection, only))
    halts = breakers.halted_runs(connection)
    featured = {
        it.initiative: ReviewedFeature(
            it.run_id, it.status, it.attention, it.remedy, it.pull_request
        )
        for it in features.outstanding(connection)
    }
    proposed = {run: rest for run, *rest in connection.execute(_PROPOSED_LEARNINGS)}
    run_ids = list(only or {*sorted_tasks, *halts, *featured, *proposed})

    def each(query: TextClause, make: Callable[..., Item], **more: object) -> dict[int, list[Item]]:
        found = defaultdict(list)
        for run, *columns in connection.execute(query, {"runs": run_ids, **more}):
            found[run].append(make(*columns))
        return found

    def events(kind: str) -> dict[int, list[ReviewedEvent]]:
        return each(
            _EVENTS,
            lambda at, data: ReviewedEvent(rfc3339(at), describe(data | {"kind": kind}) or kind),
            kind=kind,
        )

    defects, learnings = (
        each(_DEFECTS, ReviewedDefect, whole=bool(only)),
        each(_LEARNINGS, ReviewedLearning),
    )
    tripped, changed = events("breaker"), events("account")
    counts = status.counts_of(connection, run_ids)
    for run, title in connection.execute(_TITLES, {"runs": run_ids}).all():
        in_full, in_brief, together = sorted_tasks[run]
        pull_request, branch = proposed.get(run, (None, None))
        yield InitiativeReview(
            initiative=run,
            title=title,
            counts=counts[run],
            halt=halted(halts.get(run, ())),
            ready=in_full[Section.READY],
            held=in_full[Section.HELD],
            blocked=in_full[Section.BLOCKED],
            not_ready=in_full[Section.NOT_READY],
            stalled=in_brief[Section.STALLED],
            unstarted=in_brief[Section.UNSTARTED],
            running=in_brief[Section.RUNNING],
            waiting=in_brief[Section.WAITING],
            defects=defects[run],
            breakers=tripped[run],
            accounts=changed[run],
            learnings=learnings[run],
            learnings_pull_request=pull_request,
            learnings_branch=branch,
            feature=featured.get(run),
            together=together,
        )
