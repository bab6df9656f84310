"""Tasks as people see them, each with the facts that say why it is where it is."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.checks import results
from foreman.checks.results import Results
from foreman.db.rows import quick_rows
from foreman.model.checks.ci import CiState
from foreman.model.checks.finding import Severity, with_severity
from foreman.model.checks.readiness import Standing
from foreman.model.dispatch import DispatchState, Step
from foreman.model.outcome import Outcome, meaning
from foreman.model.scheduling.wait_reasons import NO_BEAT, Wait, WaitsFor
from foreman.model.task import STATUS_LABELS, BlockedOn, Priority, TaskState, identifier
from foreman.model.task_view import Blocker, OpenDispatch, TaskView
from foreman.views.checks_text import caveats
from foreman.views.event_text import doing
from foreman.views.task.waits import Waits, wait_reasons_of

# Blockers are looked up and not joined: until a new plan's rows are analysed, a join reads every
# Task for each.
_TASKS = text("""
    SELECT t.id, t.initiative_id, t.key, t.title, t.state, t.priority, t.attempts, t.reason,
           t.project, t.pull_request, t.held, t.blocked_on, t.remedy, t.lands_on_id,
           t.labels, CASE WHEN b.head_sha IS NOT NULL THEN b.name END AS branch,
           d.state AS dispatch, d.route, d.stage, d.needs, d.step, d.attempt_id, d.defect,
           d.crashes, d.expires_at, d.brief->>'red_base' AS red_base,
           CASE WHEN d.state = 'running' THEN jsonb_build_object(
               'host', (SELECT name FROM hosts WHERE id = d.host_id),
               'account', (SELECT name FROM accounts WHERE id = d.account_id),
               'seconds', extract(epoch FROM clock_timestamp() - d.claimed_at),
               'lapsed', d.expires_at <= clock_timestamp()
           ) END AS at_work,
           ARRAY(SELECT blocker_id FROM blockers WHERE task_id = t.id ORDER BY 1) AS after,
           ARRAY(SELECT (SELECT state FROM tasks WHERE id = blocker_id) FROM blockers
                 WHERE task_id = t.id ORDER BY blocker_id) AS their_states,
           r.stack AND NOT EXISTS (
               SELECT FROM blockers WHERE task_id = t.id AND (
                   SELECT (repository_id, base_branch)
                          IS DISTINCT FROM (t.repository_id, t.base_branch)
                   FROM tasks WHERE id = blocker_id
               )
           ) AS stacks,
           CASE WHEN t.kind = 'slice' THEN (
               SELECT name FROM features WHERE id = t.initiative_id
           ) END AS feature_run,
           CASE WHEN t.attempts > 0 AND d.id IS NULL THEN (
               SELECT holder FROM seats WHERE task_id = t.id
           ) END AS attached_by,
           r.state = 'quiet' AS quiet, r.only_task_id,
           t.state IN ('in_review', 'running') AND EXISTS (
               SELECT FROM attempts LEFT JOIN skipped_gates skipped USING (task_id)
               WHERE task_id = t.id AND number = t.attempts AND own_gates = '{}'
                 AND jsonb_array_length(recipe->'gates') = coalesce(cardinality(skipped.names), 0)
           ) AS ungated
    FROM tasks t
    JOIN runs r ON r.id = t.initiative_id
    LEFT JOIN branches b ON b.id = t.branch_id
    LEFT JOIN dispatches d ON d.task_id = t.id AND d.state <> 'ended'
    WHERE (CAST(:runs AS bigint[]) IS NULL OR t.initiative_id = ANY(CAST(:runs AS bigint[])))
      AND (CAST(:only AS bigint[]) IS NULL OR t.id = ANY(CAST(:only AS bigint[])))
      AND t.kind IN ('task', 'slice') AND NOT (:unfinished AND t.state IN ('done', 'dropped'))
    ORDER BY t.id
""")

_BLOCKED = text("""
    SELECT t.id, a.failed_gate IS NOT NULL AS failed_gate, last.outcome,
           CASE WHEN last.outcome = 'blocked' THEN (
               SELECT report FROM turns WHERE dispatch_id = last.id AND report IS NOT NULL
               ORDER BY started_at DESC LIMIT 1
           ) END AS report,
           t.blocked_on = 'fixes' AND EXISTS (
               SELECT FROM tasks fix JOIN dispatches d ON d.task_id = fix.id AND d.state <> 'ended'
               WHERE fix.lands_on_id = t.id
           ) AS fixes_under_way
    FROM tasks t LEFT JOIN attempts a ON a.task_id = t.id AND a.number = t.attempts
    LEFT JOIN LATERAL (
        SELECT id, outcome FROM dispatches WHERE task_id = t.id AND state = 'ended'
        ORDER BY id DESC LIMIT 1
    ) last ON true
    WHERE t.id = ANY(CAST(:ids AS bigint[]))
""")


def list_tasks(
    connection: Connection,
    initiative_id: int | None,
    only: Sequence[int] | None = None,
    *,
    going_quiet: bool = False,
) -> list[TaskView]:
    runs = None if initiative_id is None else [initiative_id]
    return _read(connection, runs, only, unfinished=False, going_quiet=going_quiet)


def unfinished(connection: Connection, run_ids: Collection[int] | None = None) -> list[TaskView]:
    runs = None if run_ids is None else list(run_ids)
    return _read(connection, runs, None, unfinished=True, going_quiet=False)


def _read(
    connection: Connection,
    runs: list[int] | None,
    only: Sequence[int] | None,
    *,
    unfinished: bool,
    going_quiet: bool,
) -> list[TaskView]:
    # The plan that Postgres settles on for a repeated statement is quadratic in a large Run.
    connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_custom_plan")
    which = {"runs": runs, "only": None if only is None else list(only), "unfinished": unfinished}
    rows = quick_rows(connection.execute(_TASKS, which))
    waits = Waits(connection, {row.initiative_id for row in rows if row.dispatch == "queued"})
    pushed = [row.id for row in rows if row.branch or row.state == TaskState.IN_REVIEW]
    checked = results.of_tasks(connection, pushed)
    stopped = [row.id for row in rows if row.state == TaskState.BLOCKED]
    blocks = {it.id: it for it in connection.execute(_BLOCKED, {"ids": stopped})} if stopped else {}

    @cache
    def trial_wait(run_id: int) -> str | None:
        waits = wait_reasons_of(connection, run_id, Step.TRIAL).values()
        return next((f"The trial cannot start: {it.reason}" for it in waits), None)

    def view(row: Row[Any]) -> TaskView:
        it, found = _view(row, waits), checked.get(row.id)
        it = _with_results(it, found) if found else it
        if block := blocks.get(row.id):
            return _with_block(it, block)
        if it.standing != Standing.PENDING or not found:
            return it
        # Its Run would be active if any host could take the trial. CI's answer comes by itself.
        if going_quiet or (row.quiet and found.ci.state != CiState.PENDING):
            why = " ".join(filter(None, (it.reason, trial_wait(row.initiative_id))))
            return replace(it, reason=why, wait=Wait(why, WaitsFor.PERSON))
        return replace(it, wait=waits.of_a_trial) if found.trial is None else it

    return list(map(view, rows))


def _unqueued(row: Row[Any], blockers: Sequence[Blocker]) -> str | None:
    if row.state != TaskState.TODO or row.dispatch:
        return None
    if row.held:
        label = STATUS_LABELS[TaskState.TODO]
        to_run = f"opsee task label {identifier(row.id, row.project)} {label}"
        return row.reason or f"is not labelled {label}. To run it: {to_run}"
    if blockers:
        names = ", ".join(it.identifier for it in blockers)
        return f"waits for {names} to be {'in review' if row.stacks else 'done'}."
    if row.only_task_id not in (None, row.id):
        return "waits for a submit without --once or --task."
    return None


def _view(row: Row[Any], waits: Waits) -> TaskView:
    state, at_work = TaskState(row.state), row.at_work or {}
    unlabelled = state == TaskState.TODO and row.held
    status = [] if state not in STATUS_LABELS or unlabelled else [STATUS_LABELS[state]]
    blockers = [
        Blocker(identifier(blocker, row.project), TaskState(its))
        for blocker, its in zip(row.after, row.their_states, strict=True)
        if its != TaskState.DONE
    ]
    wait = waits.of(row) if row.dispatch == DispatchState.QUEUED else None
    if row.dispatch == DispatchState.SCHEDULED and row.red_base:
        wait = Wait(row.reason or "waits for a green base.", WaitsFor.FLEET)
    if row.dispatch and not waits.beat_alive and at_work.get("lapsed", True):
        wait = wait if wait and wait.needs_person else NO_BEAT
    return TaskView(
        id=row.id,
        initiative=row.initiative_id,
        key=row.key,
        title=row.title,
        state=state,
        priority=Priority(row.priority).name.lower(),
        attempts=row.attempts,
        branch=row.branch,
        reason=(wait and wait.lasting_reason) or _unqueued(row, blockers) or row.reason,
        labels=tuple(dict.fromkeys([*row.labels, *status])),
        after=tuple(row.after),
        blockers=blockers,
        dispatch=row.dispatch
        and OpenDispatch(
            row.dispatch,
            doing(row.step, row.stage, ungated=row.ungated),
            row.step == Step.ATTACH,
            expires_at=row.expires_at,
            **at_work,
        ),
        wait=wait,
        unstarted=unlabelled,
        attached_by=row.attached_by,
        ungated=row.ungated and state == TaskState.IN_REVIEW,
        project=row.project,
        pull_request=row.pull_request,
        blocked_on=row.blocked_on and BlockedOn(row.blocked_on),
        remedy=row.remedy,
        lands_on=row.lands_on_id and identifier(row.lands_on_id, row.project),
        feature_run=row.feature_run,
    )


def _with_results(view: TaskView, found: Results) -> TaskView:
    diff = found.evidence.size if found.evidence else None
    view = replace(view, risk=found.risk, diff=diff, findings=found.findings)
    if not (readiness := found.readiness):
        return view
    return replace(
        view,
        standing=readiness.standing,
        position=found.trial.position if found.trial else 0,
        reason=readiness.reason or view.reason,
        remedy=readiness.remedy,
        caveats=caveats(found.review, found.ci, doubted=found.doubted) if found.ready else (),
    )


def _with_block(view: TaskView, row: Row[Any]) -> TaskView:
    # Also when the turn that was to mend a check changed nothing, or there was no repair left.
    unmended = row.failed_gate and row.outcome == Outcome.HANDOFF_INCOMPLETE
    blocking = with_severity(view.findings, Severity.BLOCKING)
    questions: Sequence[str] = ()
    context = None
    if view.blocked_on == BlockedOn.ANSWER:
        asked = [str(it) for it in with_severity(view.findings, Severity.QUESTION)]
        if row.report:
            asked, context = row.report["blockers"], row.report["summary"]
        questions, context = (asked, context) if asked else ([context or view.reason or ""], None)
    return replace(
        view,
        failed_a_check=bool(meaning(row.outcome).failed_check or unmended or blocking),
        fixes_under_way=row.fixes_under_way,
        questions=questions,
        context=context,
    )
