"""The Tasks of the morning review, each with all that is known of its latest commit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.checks import results
from foreman.checks.results import Results, TurnReport
from foreman.model.checks.finding import Severity, with_severity
from foreman.model.outcome import Outcome, meaning
from foreman.model.summary import TaskView
from foreman.model.task import TaskState
from foreman.queue import runs
from foreman.views import status, tasks
from foreman.views.checks_text import why_not_reviewed
from foreman.views.review_text import Group, ReviewedCriterion, ReviewedTask, group_for
from foreman.views.together import Together, Tried, by_base

_STOPPED = (TaskState.IN_REVIEW, TaskState.BLOCKED)

_BEGUN = text("""
    SELECT id FROM tasks WHERE initiative_id = :run AND state NOT IN ('todo', 'done', 'dropped')
    UNION SELECT task_id FROM dispatches WHERE run_id = :run AND state = 'queued'
""")

# A slice is reviewed with its feature run. Gates and a Verdict hold only for the commit that they
# judged, and so not for one that a person has pushed since.
_FACTS = text("""
    SELECT t.id, t.lands_on_id, t.boundaries, a.report->>'summary' AS summary,
           t.repository_id, t.repository_url, coalesce(t.base_branch, r.default_branch) AS base,
           EXISTS (SELECT FROM trials WHERE seen_tip <> tried_tip
                     AND (run_id, repository_id, base_branch)
                         = (t.initiative_id, t.repository_id, coalesce(t.base_branch, ''))
           ) AS base_moved,
           a.failed_gate IS NOT NULL AS failed_gate,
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
    JOIN repositories r ON r.id = t.repository_id LEFT JOIN branches b ON b.id = t.branch_id
    WHERE t.id = ANY(CAST(:ids AS bigint[])) AND t.kind = 'task' ORDER BY t.id
""")


def of_run(
    connection: Connection, run: runs.Run
) -> tuple[Mapping[Group, list[ReviewedTask]], list[Together]]:
    unmerged = _unmerged(connection, run)
    stopped = [it.id for it in unmerged.values() if it.stuck or it.state in _STOPPED]
    facts = connection.execute(_FACTS, {"ids": stopped}).all()
    checked = results.of_tasks(connection, stopped)
    reports = results.turn_reports_of(connection, stopped)
    groups: dict[Group, list[ReviewedTask]] = {group: [] for group in Group}
    tried = []
    for row in facts:
        view, found = unmerged[row.id], checked[row.id]
        if group := group_for(
            view, _failed_a_check(row, found), is_fix=row.lands_on_id is not None
        ):
            below = [unmerged[it].identifier for it in view.after if it in unmerged]
            groups[group].append(_reviewed(view, row, found, reports[row.id], below))
        if found.trial:
            where = row.repository_id, row.repository_url, row.base, row.base_moved
            tried.append(Tried(view.identifier, view.standing, found.trial, *where))
    together = by_base(tried)
    place = {task: n for n, task in enumerate(task for it in together for task in it.order)}
    groups[Group.READY].sort(key=lambda it: place.get(it.task, len(place)))
    return groups, together


def of_task(connection: Connection, view: TaskView) -> ReviewedTask | None:
    """None for a slice, and for a Task that has pushed nothing."""
    if not view.branch or not (row := connection.execute(_FACTS, {"ids": [view.id]}).first()):
        return None
    found = results.of_task(connection, view.id)
    return _reviewed(view, row, found, results.turn_reports(connection, view.id))


def _failed_a_check(row: Row[Any], found: Results) -> bool:
    """Also when the turn that was to mend it changed nothing, or there was no repair left."""
    blocking = with_severity(found.findings, Severity.BLOCKING)
    unmended = row.failed_gate and row.outcome == Outcome.HANDOFF_INCOMPLETE
    return bool(meaning(row.outcome).failed_check or unmended or blocking)


def _unmerged(connection: Connection, run: runs.Run) -> dict[int, TaskView]:
    begun = connection.scalars(_BEGUN, {"run": run.id}).all()
    unmerged = {
        # A halt is said once, and not for each Task that it holds.
        view.id: replace(view, stuck=False) if run.halts else view
        for view in tasks.list_tasks(connection, run.id, only=begun)
    }
    for row in status.attached(connection):
        if row.id in unmerged:
            unmerged[row.id] = replace(unmerged[row.id], stuck=True)
    return unmerged


def _reviewed(
    view: TaskView,
    row: Row[Any],
    found: Results,
    reports: Sequence[TurnReport],
    below: Sequence[str] = (),
) -> ReviewedTask:
    evidence, review = found.evidence, found.review
    answer = review.answer if review else None
    return ReviewedTask(
        task=view.identifier,
        title=view.title,
        attempts=view.attempts,
        branch=view.branch,
        pull_request=view.pull_request,
        summary=row.summary,
        gates=row.gates,
        verdict=row.verdict,
        reason=view.reason,
        merge_after=below if view.standing else (),
        remedy=view.remedy_to_add,
        ready=view.ready,
        standing=view.standing,
        risk=view.risk,
        reviewer=review.account if review and answer else None,
        review_summary=answer.summary if answer else None,
        not_reviewed=why_not_reviewed(review),
        diff=view.diff,
        files=evidence.files if evidence else (),
        criteria=[ReviewedCriterion(**vars(it)) for it in answer.criteria] if answer else (),
        proof=evidence.proof if evidence else None,
        findings=view.findings,
        ci=found.ci.state,
        ci_failed=found.ci.failed,
        boundaries=row.boundaries or None,
        reports=reports,
        doubts=results.doubts_in(reports),
    )
