"""All that is known of Tasks' latest commits, and so whether each Task is ready."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.checks.reviews import stored_round
from foreman.model.checks.ci import Ci, CiState
from foreman.model.checks.evidence import Evidence
from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.checks.readiness import (
    InReview,
    Readiness,
    TrialResult,
    judge,
    judge_fix,
    judge_merged,
)
from foreman.model.checks.review import ReviewRound
from foreman.model.task import FEATURE_BRANCH, TaskState

# The Tasks whose turns made the branch of the Task `t`: itself, its fixes and its merged slices,
# with those of any feature run whose unmerged work it continues.
_AUTHORS = f"""(
    SELECT t.id, t.identifier
    UNION ALL SELECT id, identifier FROM tasks WHERE lands_on_id = t.id
    UNION ALL SELECT id, identifier FROM tasks
    WHERE t.key = '{FEATURE_BRANCH}' AND kind = 'slice' AND state = 'done'
      AND initiative_id = ANY(ARRAY(
        WITH RECURSIVE lineage(id) AS (
            SELECT t.initiative_id
            UNION SELECT parent.id FROM lineage JOIN features child USING (id)
            JOIN features parent ON parent.name = child.continues
            WHERE child.state->'continuation'->'parent'->>'merged' = 'false'
        ) SELECT id FROM lineage
    ))
) author"""

# With all that they come after, since a Task is no readier than its blockers. A Task with no
# evidence at all went to review before any was kept.
_RESULTS = text(f"""
    WITH RECURSIVE wanted(id) AS (
        SELECT unnest(CAST(:tasks AS bigint[]))
        UNION SELECT lower.id FROM wanted JOIN tasks t USING (id), LATERAL (
            SELECT blocker_id AS id FROM blockers WHERE task_id = t.id UNION SELECT t.lands_on_id
        ) lower WHERE t.state = 'in_review' AND lower.id IS NOT NULL
    )
    SELECT t.id, t.identifier, t.state, t.kind, t.lands_on_id, t.left_out, b.head_sha,
           e.facts AS evidence, CASE WHEN t.left_out IS NOT NULL THEN (
               SELECT name FROM features WHERE id = t.initiative_id
           ) END AS feature_run,
           ARRAY(SELECT blocker_id FROM blockers WHERE task_id = t.id ORDER BY 1) AS after,
           e.facts IS NOT NULL OR NOT EXISTS (SELECT FROM evidence WHERE task_id = t.id) AS checked,
           (SELECT to_jsonb(r) FROM reviews r WHERE task_id = t.id AND change = e.facts->>'change'
            ORDER BY id DESC LIMIT 1) AS review,
           p.number IS NOT NULL AND p.state = 'open' AS has_ci,
           p.state IS NOT DISTINCT FROM 'merged' AS merged,
           CASE WHEN p.ci_sha = b.head_sha THEN p.ci END AS ci, p.ci_failed,
           clock_timestamp() - CASE WHEN p.ci_sha = b.head_sha THEN p.ci_since
                                    ELSE p.changed_at END AS ci_waited,
           t.state = 'in_review' AND EXISTS (
               SELECT FROM {_AUTHORS}
               JOIN dispatches d ON d.task_id = author.id JOIN turns u ON u.dispatch_id = d.id
               WHERE u.report @? '$.doubts[*] ? (@ like_regex "[^ ]")'
           ) AS doubted,
           trial.task_id IS NOT NULL AS tried,
           trial.base_sha, trial.position, trial.problem, trial.remedy
    FROM wanted JOIN tasks t USING (id)
    LEFT JOIN branches b ON b.id = t.branch_id
    LEFT JOIN evidence e ON e.task_id = t.id AND e.sha = b.head_sha
    LEFT JOIN pull_requests p ON p.task_id = t.id
    LEFT JOIN trial_results trial ON trial.task_id = t.id AND trial.sha = b.head_sha
""")

_TURN_REPORTS = text(f"""
    SELECT t.id, author.identifier, d.step, u.report FROM tasks t, LATERAL {_AUTHORS}
    JOIN dispatches d ON d.task_id = author.id JOIN turns u ON u.dispatch_id = d.id
    WHERE t.id = ANY(CAST(:tasks AS bigint[])) AND u.report IS NOT NULL
    ORDER BY u.started_at
""")


@dataclass(frozen=True)
class Results:
    """Of a Task's latest commit. What was not checked is None."""

    sha: str | None
    evidence: Evidence | None
    review: ReviewRound | None
    ci: Ci
    trial: TrialResult | None
    # None unless the Task is in review.
    readiness: Readiness | None
    # Whether it is in review, and its Worker has reported a doubt.
    doubted: bool = False

    @property
    def ready(self) -> bool:
        return self.readiness is not None and self.readiness.ready

    @property
    def risk(self) -> str | None:
        return self.review.answer.risk if self.review and self.review.answer else None

    @property
    def findings(self) -> list[Finding]:
        """Those that block come first, and the minor ones last."""
        found = _own_findings(self.evidence, self.review)
        if self.ci.state == CiState.FAILED:
            found.append(Finding(FindingKind.CI, Severity.BLOCKING, f"CI {self.ci}"))
        if self.trial and self.trial.problem:
            found.append(Finding(FindingKind.CLASH, Severity.BLOCKING, self.trial.problem))
        order = [Severity.BLOCKING, Severity.QUESTION, Severity.MINOR]
        return sorted(found, key=lambda finding: order.index(finding.severity))


@dataclass(frozen=True)
class TurnReport:
    """What a Worker said at the end of one turn. `task` may be a Defect's fix or a slice."""

    task: str
    step: str
    outcome: str
    summary: str
    decisions: Sequence[str]
    blockers: Sequence[str]
    # Each in the Completion Report's own shape.
    evidence: Sequence[Mapping[str, str]] = ()
    commands: Sequence[Mapping[str, str]] = ()
    doubts: Sequence[str] = ()


def of_tasks(connection: Connection, task_ids: Collection[int]) -> dict[int, Results]:
    """The result has their blockers too."""
    return _judged(_read(connection, task_ids))


def of_task(connection: Connection, task_id: int) -> Results:
    return of_tasks(connection, [task_id])[task_id]


def in_review(connection: Connection, run_id: int) -> dict[int, Results]:
    those = "SELECT id FROM tasks WHERE initiative_id = :run AND state = 'in_review'"
    task_ids = connection.scalars(text(f"{those} AND kind = 'task'"), {"run": run_id}).all()
    rows = _read(connection, task_ids)
    found = _judged(rows)
    # One may have left review since the first statement.
    still = {row.id for row in rows.values() if row.state == TaskState.IN_REVIEW}
    return {task_id: found[task_id] for task_id in sorted(still.intersection(task_ids))}


def turn_reports(connection: Connection, task_id: int) -> list[TurnReport]:
    """Of every turn that worked on the Task's branch, oldest first."""
    return turn_reports_of(connection, [task_id])[task_id]


def turn_reports_of(
    connection: Connection, task_ids: Collection[int]
) -> dict[int, list[TurnReport]]:
    found: dict[int, list[TurnReport]] = {task_id: [] for task_id in task_ids}
    for owner, task, step, it in connection.execute(_TURN_REPORTS, {"tasks": list(task_ids)}):
        said = it["outcome"], it["summary"], it["decisions"], it["blockers"]
        optional = (it.get(name, ()) for name in ("evidence", "commands", "doubts"))
        found[owner].append(TurnReport(task, step, *said, *optional))
    return found


def _read(connection: Connection, task_ids: Collection[int]) -> dict[int, Row[Any]]:
    if not task_ids:
        return {}
    return {row.id: row for row in connection.execute(_RESULTS, {"tasks": list(task_ids)})}


def _judged(rows: dict[int, Row[Any]]) -> dict[int, Results]:
    below = {row.id: _waits_for(row) for row in rows.values()}
    found: dict[int, Results] = {}
    for task_id in TopologicalSorter(below).static_order():
        unmerged = (it for it in below[task_id] if rows[it].state != TaskState.DONE)
        lower = {rows[it].identifier: found[it].readiness for it in unmerged}
        found[task_id] = _results(rows[task_id], lower)
    return found


def doubts_in(reports: Iterable[TurnReport]) -> list[str]:
    """Of every turn: one that only fixed a Gate has not settled what the one before it doubted."""
    said = (doubt.strip() for report in reports for doubt in report.doubts)
    return list(dict.fromkeys(filter(None, said)))


def _waits_for(row: Row[Any]) -> list[int]:
    if row.state != TaskState.IN_REVIEW:
        return []
    return [row.lands_on_id] if row.lands_on_id else row.after


def _results(row: Row[Any], lower: dict[str, Readiness | None]) -> Results:
    evidence = row.evidence and Evidence.of(row.evidence)
    review = row.review and stored_round(row.review)
    ci = Ci(CiState.ABSENT)
    if row.has_ci:
        unread = CiState.PENDING if row.state == TaskState.IN_REVIEW else CiState.NOT_READ
        ci = Ci(CiState(row.ci), row.ci_failed) if row.ci else Ci(unread)
        ci = ci.after(row.ci_waited)
    trial = TrialResult(row.base_sha, row.position, row.problem, row.remedy) if row.tried else None
    readiness = None
    if (row.state, row.kind) == (TaskState.IN_REVIEW, "task"):
        if row.lands_on_id and lower:
            [(owner, its)] = lower.items()
            readiness = judge_fix(owner, its)
        elif row.merged and not row.left_out:
            readiness = judge_merged(lower)
        elif not row.lands_on_id:
            findings = _own_findings(evidence, review)
            partial = row.left_out, row.feature_run
            facts = InReview(row.identifier, row.checked, findings, ci, trial, *partial)
            readiness = judge(facts, lower)
    return Results(row.head_sha, evidence, review, ci, trial, readiness, row.doubted)


def _own_findings(evidence: Evidence | None, review: ReviewRound | None) -> list[Finding]:
    return [*(evidence.findings if evidence else ()), *(review.findings if review else ())]
