"""Gathers the morning review. It asks no code host: the watcher keeps the Tasks current."""

from collections.abc import Iterator

from sqlalchemy import Connection, text

from foreman.queue import breakers, runs
from foreman.text import rfc3339
from foreman.views import features, reviewed_tasks, status
from foreman.views.event_text import describe
from foreman.views.review_text import (
    Group,
    InitiativeReview,
    ReviewedDefect,
    ReviewedEvent,
    ReviewedFeature,
    ReviewedLearning,
    halted,
)

_LATEST_EVENTS = 20

_UNSETTLED = text("""
    SELECT initiative_id FROM tasks WHERE state IN ('in_review', 'blocked')
    UNION SELECT run_id FROM dispatches WHERE state = 'queued'
    UNION SELECT t.initiative_id FROM seats s JOIN tasks t ON t.id = s.task_id
""")

# A feature run files none, so nothing here would show that one of its Defects has been mended.
_DEFECTS = text("""
    SELECT d.id, t.identifier, t.title, d.title, d.steps, d.expected, d.observed,
           'defect-' || d.id || '.' || substr(d.screenshot_type, length('image/') + 1),
           fix.identifier, fix.state
    FROM defects d
    JOIN verdicts v ON v.id = d.verdict_id
    JOIN tasks t ON t.id = v.task_id
    LEFT JOIN tasks fix ON fix.id = d.fix_id
    WHERE t.initiative_id = :run AND (:whole OR t.state NOT IN ('done', 'dropped'))
      AND (fix.id IS NOT NULL OR NOT EXISTS (
          SELECT FROM verdicts WHERE task_id = t.id AND id > v.id AND status = 'passed'
      ))
    ORDER BY d.id
""")

_EVENTS = text(f"""
    SELECT at, data FROM events
    WHERE run_id = :run AND kind = :kind AND kind IN ('account', 'breaker')
    ORDER BY id DESC LIMIT {_LATEST_EVENTS}
""")

_LEARNINGS = text("""
    SELECT t.identifier, m.body FROM memories m LEFT JOIN tasks t ON t.id = m.task_id
    WHERE m.initiative_id = :run AND m.kind = 'learning' ORDER BY m.id
""")

_PROPOSED_LEARNINGS = text("""
    SELECT t.pull_request, b.name FROM tasks t JOIN branches b ON b.id = t.branch_id
    WHERE t.initiative_id = :run AND t.kind = 'learnings' AND t.state = 'in_review'
    ORDER BY t.id DESC LIMIT 1
""")


def outstanding(connection: Connection) -> Iterator[InitiativeReview]:
    """Each is read only when it is asked for."""
    featured = _features(connection)
    candidates = {*connection.scalars(_UNSETTLED), *breakers.halted_runs(connection), *featured}
    for run_id in sorted(candidates):
        review = _review(connection, run_id, featured.get(run_id), whole=False)
        if review.outstanding:
            yield review


def of(connection: Connection, run_id: int) -> InitiativeReview:
    return _review(connection, run_id, _features(connection).get(run_id), whole=True)


def _features(connection: Connection) -> dict[int, ReviewedFeature]:
    return {
        it.initiative: ReviewedFeature(
            it.run_id, it.status, it.attention, it.remedy, it.pull_request
        )
        for it in features.outstanding(connection)
    }


def _review(
    connection: Connection, run_id: int, feature: ReviewedFeature | None, *, whole: bool
) -> InitiativeReview:
    """Without `whole`, the Defects of Tasks that are finished are left out."""
    run, this = runs.get(connection, run_id), {"run": run_id}
    groups, together = reviewed_tasks.of_run(connection, run)
    defects = connection.execute(_DEFECTS, this | {"whole": whole})
    pull_request, branch = connection.execute(_PROPOSED_LEARNINGS, this).first() or (None, None)
    return InitiativeReview(
        initiative=run.id,
        title=run.title,
        counts=status.counts(connection, run_id),
        halt=halted(run.halts),
        ready=groups[Group.READY],
        held=groups[Group.HELD],
        blocked=groups[Group.BLOCKED],
        defects=[ReviewedDefect(*row) for row in defects],
        breakers=_events(connection, run_id, "breaker"),
        accounts=_events(connection, run_id, "account"),
        learnings=[ReviewedLearning(*row) for row in connection.execute(_LEARNINGS, this)],
        learnings_pull_request=pull_request,
        learnings_branch=branch,
        feature=feature,
        not_ready=groups[Group.NOT_READY],
        together=together,
    )


def _events(connection: Connection, run_id: int, kind: str) -> list[ReviewedEvent]:
    rows = connection.execute(_EVENTS, {"run": run_id, "kind": kind}).all()
    return [
        ReviewedEvent(rfc3339(at), describe(data | {"kind": kind}) or kind)
        for at, data in reversed(rows)
    ]
