"""The Tasks of the morning review, each with all that is known of its latest commit."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, text

from foreman.checks import results
from foreman.checks.results import Results, TurnReport
from foreman.model.checks.merge_order import stacks_of
from foreman.model.situation import Section, Situation, situation_of
from foreman.model.task_view import TaskView
from foreman.views.checks_text import why_not_reviewed
from foreman.views.morning.review_text import ListedTask, ReviewedCriterion, ReviewedTask
from foreman.views.morning.together import Together, Tried, by_base

_IN_FULL = (Section.READY, Section.HELD, Section.BLOCKED, Section.NOT_READY)

# Gates and a Verdict hold only for the commit that they judged, and so not for one that a person
# has pushed since.
_FACTS = text("""
    SELECT t.id, t.boundaries, a.report->>'summary' AS summary,
           t.repository_id, t.repository_url, coalesce(t.base_branch, r.default_branch) AS base,
           EXISTS (SELECT FROM trials WHERE seen_tip <> tried_tip
                     AND (run_id, repository_id, base_branch)
                         = (t.initiative_id, t.repository_id, coalesce(t.base_branch, ''))
           ) AS base_moved,
           CASE WHEN b.shared AND NOT EXISTS (
               SELECT FROM events WHERE task_id = t.id AND kind = 'gate'
                                    AND data->>'sha' = b.head_sha
           ) AND NOT EXISTS (SELECT FROM pushes WHERE branch_id = b.id AND new_sha = b.head_sha)
           THEN '[]' ELSE coalesce(jsonb_path_query_array(a.recipe, '$.gates[*].name'), '[]')
               - ARRAY(SELECT unnest(names) FROM skipped_gates WHERE task_id = a.task_id)
               || to_jsonb(coalesce(a.own_gates, '{}'))
           END AS gates,
           (SELECT status FROM verdicts WHERE task_id = t.id AND sha = b.head_sha
            ORDER BY id DESC LIMIT 1) AS verdict
    FROM tasks t LEFT JOIN attempts a ON a.task_id = t.id AND a.number = t.attempts
    JOIN repositories r ON r.id = t.repository_id LEFT JOIN branches b ON b.id = t.branch_id
    WHERE t.id = ANY(CAST(:ids AS bigint[]))
""")


class Sorted(NamedTuple):
    """One Initiative's unfinished Tasks."""

    in_full: Mapping[Section, list[ReviewedTask]]
    in_brief: Mapping[Section, list[ListedTask]]
    together: Sequence[Together]


def by_run(connection: Connection, views: Sequence[TaskView]) -> Mapping[int, Sorted]:
    """In the same few queries, however many Initiatives there are."""
    situations = {view.id: situation_of(view) for view in views}
    ids = [task_id for task_id, it in situations.items() if it.section in _IN_FULL]
    facts = {row.id: row for row in connection.execute(_FACTS, {"ids": ids})}
    checked, reports = results.of_tasks(connection, ids), results.turn_reports_of(connection, ids)
    found: dict[int, Sorted] = defaultdict(lambda: Sorted(defaultdict(list), defaultdict(list), ()))
    tried: dict[int, list[Tried]] = defaultdict(list)
    for view in views:
        it, its = situations[view.id], found[view.initiative]
        if (row := facts.get(view.id)) is None:
            listed = ListedTask(view.identifier, view.title, it.reason, it.remedy)
            its.in_brief[it.section].append(listed)
            continue
        its.in_full[it.section].append(_reviewed(view, it, row, checked[view.id], reports[view.id]))
        if trial := checked[view.id].trial:
            where = row.repository_id, row.repository_url, row.base, row.base_moved
            tried[view.initiative].append(Tried(view.identifier, view.standing, trial, *where))
    for run_id, those in tried.items():
        together, ready = by_base(those), found[run_id].in_full[Section.READY]
        ready[:] = _in_order(ready, together)
        found[run_id] = found[run_id]._replace(together=together)
    return found


def of_task(connection: Connection, view: TaskView) -> ReviewedTask | None:
    """None for a slice, and for a Task that has pushed nothing."""
    if not view.branch or view.feature_run:
        return None
    row = connection.execute(_FACTS, {"ids": [view.id]}).one()
    found, reports = results.of_task(connection, view.id), results.turn_reports(connection, view.id)
    return _reviewed(view, situation_of(view), row, found, reports)


def _in_order(ready: Sequence[ReviewedTask], together: Sequence[Together]) -> list[ReviewedTask]:
    place = {task: n for n, task in enumerate(task for it in together for task in it.order)}
    ordered = sorted(ready, key=lambda it: place.get(it.task, len(place)))
    stacks = stacks_of({it.task: it.merge_after for it in ordered})
    return [replace(it, stack=stacks.get(it.task)) for it in ordered]


def _reviewed(
    view: TaskView,
    situation: Situation,
    row: Row[Any],
    found: Results,
    reports: Sequence[TurnReport],
) -> ReviewedTask:
    evidence, review = found.evidence, found.review
    answer, is_ready = review.answer if review else None, situation.section == Section.READY
    # A later turn says only what it mended.
    first_turns = [it for it in reports if (it.task, it.step) == (view.identifier, "implement")]
    return ReviewedTask(
        task=view.identifier,
        title=view.title,
        attempts=view.attempts,
        branch=view.branch,
        pull_request=view.pull_request,
        summary=view.context or (first_turns[-1].summary if first_turns else row.summary),
        gates=row.gates,
        verdict=row.verdict,
        reason=view.reason if is_ready else situation.reason,
        merge_after=[it.identifier for it in view.blockers] if view.standing else (),
        remedy=None if is_ready else situation.remedy,
        questions=situation.questions,
        context=view.context,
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
