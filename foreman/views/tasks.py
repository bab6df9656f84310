"""Tasks as people see them, each with the reason it is where it is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, text

from foreman.checks import results
from foreman.checks.results import Results
from foreman.fleet import accounts, hosts
from foreman.model.checks.ci import CiState
from foreman.model.checks.readiness import Standing
from foreman.model.dispatch import Stage, Step
from foreman.model.fleet.host import read_needs
from foreman.model.scheduling.schedule import Waiting
from foreman.model.scheduling.wait_reasons import explain
from foreman.model.summary import TaskView
from foreman.model.task import STATUS_LABELS, BlockedOn, Priority, TaskState, identifier
from foreman.queue import run_load
from foreman.views.checks_text import caveats

# Blockers are looked up and not joined: until a new plan's rows are analysed, a join reads every
# Task for each.
_TASKS = text("""
    SELECT t.id, t.initiative_id, t.key, t.title, t.state, t.priority, t.attempts, t.reason,
           t.project, t.pull_request, t.held, t.blocked_on, t.remedy,
           t.labels, CASE WHEN b.head_sha IS NOT NULL THEN b.name END AS branch,
           d.route, d.stage, d.needs, d.step, d.attempt_id, d.defect, d.crashes,
           ARRAY(SELECT blocker_id FROM blockers WHERE task_id = t.id ORDER BY 1) AS after,
           CASE WHEN t.state = 'todo' AND d.id IS NULL THEN ARRAY(
               SELECT blocker_id FROM blockers WHERE task_id = t.id
               AND (SELECT state FROM tasks WHERE id = blocker_id) <> 'done' ORDER BY 1
           ) END AS pending,
           r.stack AND NOT EXISTS (
               SELECT FROM blockers WHERE task_id = t.id AND (
                   SELECT (repository_id, base_branch)
                          IS DISTINCT FROM (t.repository_id, t.base_branch)
                   FROM tasks WHERE id = blocker_id
               )
           ) AS stacks,
           r.state = 'quiet' AS quiet, r.only_task_id, t.state = 'in_review' AND EXISTS (
               SELECT FROM attempts LEFT JOIN skipped_gates skipped USING (task_id)
               WHERE task_id = t.id AND number = t.attempts AND own_gates = '{}'
                 AND jsonb_array_length(recipe->'gates') = coalesce(cardinality(skipped.names), 0)
           ) AS ungated
    FROM tasks t
    JOIN runs r ON r.id = t.initiative_id
    LEFT JOIN branches b ON b.id = t.branch_id
    LEFT JOIN dispatches d ON d.task_id = t.id AND d.state = 'queued'
    WHERE (t.initiative_id = :initiative OR CAST(:initiative AS bigint) IS NULL)
      AND (CAST(:only AS bigint[]) IS NULL OR t.id = ANY(CAST(:only AS bigint[])))
      AND t.kind IN ('task', 'slice')
    ORDER BY t.id
""")

_QUEUED = text("""
    SELECT task_id, run_id AS initiative_id, route, stage, needs, step, attempt_id, defect, crashes
    FROM dispatches WHERE run_id = :run AND state = 'queued' ORDER BY task_id
""")


def list_tasks(
    connection: Connection, initiative_id: int | None, only: Sequence[int] | None = None
) -> list[TaskView]:
    # The plan that Postgres settles on for a repeated statement is quadratic in a large Run.
    connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_custom_plan")
    which = {"initiative": initiative_id, "only": None if only is None else list(only)}
    rows = connection.execute(_TASKS, which).all()
    fleet = accounts.statuses(connection), hosts.present(connection)
    runs = run_load.read(connection, {row.initiative_id for row in rows if row.route is not None})

    @cache
    def wait(waiting: Waiting) -> tuple[str | None, bool]:
        return explain(waiting, runs[waiting.run_id], *fleet)

    @cache
    def trial_wait(run_id: int) -> str | None:
        waits = wait_reasons_of(connection, run_id, Step.TRIAL).values()
        return next((f"The trial cannot start: {it.reason}" for it in waits), None)

    pushed = [row.id for row in rows if row.branch or row.state == TaskState.IN_REVIEW]
    checked = results.of_tasks(connection, pushed)

    def view(row: Row[Any]) -> TaskView:
        reason, stuck = wait(_lane(row)) if row.route is not None else (_unqueued(row), False)
        plain, found = _view(row, reason, stuck), checked.get(row.id)
        checks = _with_results(plain, found) if found else plain
        # Its Run would be active if any host could take the trial. CI's answer comes by itself.
        is_pending = row.quiet and checks.standing == Standing.PENDING
        if is_pending and found and found.ci.state != CiState.PENDING:
            why = " ".join(filter(None, (checks.reason, trial_wait(row.initiative_id))))
            return replace(checks, stuck=True, reason=why)
        return checks

    return list(map(view, rows))


class WaitReason(NamedTuple):
    reason: str
    needs_person: bool
    # The cause is a pause of its Run, or a Breaker.
    halted: bool


def wait_reasons_of(
    connection: Connection, run_id: int, step: Step | None = None
) -> dict[int, WaitReason]:
    """By Task, internal Tasks included: why a queued Dispatch of this Run cannot start."""
    if not (rows := connection.execute(_QUEUED, {"run": run_id}).all()):
        return {}
    fleet = accounts.statuses(connection), hosts.present(connection)
    run, found = run_load.read(connection, {run_id})[run_id], {}
    for row in rows:
        reason, needs_person = explain(waiting := _lane(row), run, *fleet)
        if reason and step in (None, row.step):
            found[row.task_id] = WaitReason(
                reason, needs_person, bool(run.halts) and run.holds(waiting)
            )
    return found


def _lane(row: Row[Any]) -> Waiting:
    """Without what tells one Dispatch from the next, so that each lane is explained once."""
    return Waiting(
        id=0,
        run_id=row.initiative_id,
        task_id=0,
        priority=0,
        route=row.route,
        needs_slot=row.stage == Stage.TURN,
        step=Step(row.step),
        needs=read_needs(row.needs),
        crashes=row.crashes,
        in_attempt=row.attempt_id is not None,
        defect=row.defect,
    )


def _unqueued(row: Row[Any]) -> str | None:
    if row.state != TaskState.TODO:
        return None
    if row.held:
        label = STATUS_LABELS[TaskState.TODO]
        to_run = f"opsee task label {identifier(row.id, row.project)} {label}"
        return row.reason or f"is not labelled {label}. To run it: {to_run}"
    if row.pending:
        names = ", ".join(identifier(blocker, row.project) for blocker in row.pending)
        return f"waits for {names} to be {'in review' if row.stacks else 'done'}."
    if row.only_task_id not in (None, row.id):
        return "waits for a submit without --once or --task."
    return None


def _view(row: Row[Any], reason: str | None, stuck: bool) -> TaskView:
    state = TaskState(row.state)
    status = (
        []
        if state not in STATUS_LABELS or (state == TaskState.TODO and row.held)
        else [STATUS_LABELS[state]]
    )
    return TaskView(
        id=row.id,
        initiative=row.initiative_id,
        key=row.key,
        title=row.title,
        state=state,
        priority=Priority(row.priority).name.lower(),
        attempts=row.attempts,
        branch=row.branch,
        reason=reason or row.reason,
        labels=tuple(dict.fromkeys([*row.labels, *status])),
        after=tuple(row.after),
        stuck=stuck,
        ungated=row.ungated,
        project=row.project,
        pull_request=row.pull_request,
        blocked_on=row.blocked_on and BlockedOn(row.blocked_on),
        remedy=row.remedy,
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
