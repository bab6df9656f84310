"""Gathers the morning review. It asks no code host: the watcher keeps the Tasks current."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sqlalchemy import Connection, text

from foreman.model.checks.merge_order import in_merge_order
from foreman.model.task import TaskState
from foreman.queue import breakers, runs
from foreman.text import rfc3339
from foreman.views import features, status, tasks
from foreman.views.event_text import describe
from foreman.views.review_text import (
    Group,
    InitiativeReview,
    ReviewedDefect,
    ReviewedEvent,
    ReviewedFeature,
    ReviewedLearning,
    ReviewedTask,
    group_for,
    halted,
)

_LATEST_EVENTS = 20
_STOPPED = (TaskState.IN_REVIEW, TaskState.BLOCKED)

_UNSETTLED = text("""
    SELECT initiative_id FROM tasks WHERE state IN ('in_review', 'blocked')
    UNION SELECT run_id FROM dispatches WHERE state = 'queued'
    UNION SELECT t.initiative_id FROM seats s JOIN tasks t ON t.id = s.task_id
""")

_BEGUN = text("""
    SELECT id FROM tasks WHERE initiative_id = :run AND state NOT IN ('todo', 'done', 'dropped')
    UNION SELECT task_id FROM dispatches WHERE run_id = :run AND state = 'queued'
""")

# A slice is reviewed with its feature run. Gates and a Verdict hold only for the commit that they
# judged, and so not for one that a person has pushed since.
_FACTS = text("""
    SELECT t.id, t.lands_on_id, a.report->>'summary' AS summary,
           CASE WHEN b.shared AND NOT EXISTS (
               SELECT FROM events WHERE task_id = t.id AND kind = 'gate'
                                    AND data->>'sha' = b.head_sha
           ) AND NOT EXISTS (SELECT FROM pushes WHERE branch_id = b.id AND new_sha = b.head_sha)
           THEN '[]' ELSE coalesce(jsonb_path_query_array(a.recipe, '$.gates[*].name'), '[]')
               - ARRAY(SELECT unnest(names) FROM skipped_gates WHERE task_id = a.task_id)
               || to_jsonb(coalesce(a.own_gates, '{}'))
           END AS gates,
           (SELECT outcome FROM dispatches WHERE task_id = t.id AND state = 'ended'
            ORDER BY id DESC LIMIT 1) AS outcome,
           (SELECT status FROM verdicts WHERE task_id = t.id AND sha = b.head_sha
            ORDER BY id DESC LIMIT 1) AS verdict
    FROM tasks t LEFT JOIN attempts a ON a.task_id = t.id AND a.number = t.attempts
    LEFT JOIN branches b ON b.id = t.branch_id
    WHERE t.id = ANY(CAST(:ids AS bigint[])) AND t.kind = 'task' ORDER BY t.id
""")

_DEFECTS = text("""
    SELECT d.id, t.identifier, t.title, d.title, d.steps, d.expected, d.observed,
           'defect-' || d.id || '.' || substr(d.screenshot_type, length('image/') + 1),
           fix.identifier, fix.state
    FROM defects d
    JOIN verdicts v ON v.id = d.verdict_id
    JOIN tasks t ON t.id = v.task_id
    LEFT JOIN tasks fix ON fix.id = d.fix_id
    WHERE t.initiative_id = :run AND (:whole OR t.state NOT IN ('done', 'dropped')) ORDER BY d.id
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
    groups = _groups(connection, run)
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
    )


def _groups(connection: Connection, run: runs.Run) -> Mapping[Group, list[ReviewedTask]]:
    begun = connection.scalars(_BEGUN, {"run": run.id}).all()
    unmerged = {
        # A halt is said once, and not for each Task that it holds.
        view.id: replace(view, stuck=False) if run.halts else view
        for view in tasks.list_tasks(connection, run.id, only=begun)
    }
    for row in status.attached(connection):
        if row.id in unmerged:
            unmerged[row.id] = replace(unmerged[row.id], stuck=True)
    stopped = [it.id for it in unmerged.values() if it.stuck or it.state in _STOPPED]
    facts = {row.id: row for row in connection.execute(_FACTS, {"ids": stopped})}
    grouped: dict[Group, list[int]] = defaultdict(list)
    for task_id, it in facts.items():
        if group := group_for(unmerged[task_id], it.outcome, is_fix=it.lands_on_id is not None):
            grouped[group].append(task_id)
    below = {it: [b for b in unmerged[it].after if b in unmerged] for it in grouped[Group.READY]}
    grouped[Group.READY] = in_merge_order(below)

    def reviewed(task_id: int) -> ReviewedTask:
        view, it = unmerged[task_id], facts[task_id]
        return ReviewedTask(
            task=view.identifier,
            title=view.title,
            attempts=view.attempts,
            branch=view.branch,
            pull_request=view.pull_request,
            summary=it.summary,
            gates=it.gates,
            verdict=it.verdict,
            reason=view.reason,
            merge_after=[unmerged[blocker].identifier for blocker in below.get(task_id, ())],
            remedy=view.remedy_to_add,
        )

    return {group: list(map(reviewed, grouped[group])) for group in Group}


def _events(connection: Connection, run_id: int, kind: str) -> list[ReviewedEvent]:
    rows = connection.execute(_EVENTS, {"run": run_id, "kind": kind}).all()
    return [
        ReviewedEvent(rfc3339(at), describe(data | {"kind": kind}) or kind)
        for at, data in reversed(rows)
    ]
