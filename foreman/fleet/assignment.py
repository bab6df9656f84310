"""Everything that a host needs to know about the Dispatch it has claimed."""

import json
from typing import Any

from sqlalchemy import Connection, Row, select, text

from foreman.db.rows import typed
from foreman.db.tables import attempts
from foreman.fleet import accounts
from foreman.model.dispatch import (
    Assignment,
    Attempt,
    Branch,
    Claim,
    DispatchBrief,
    Escalation,
    GateResult,
    Stage,
    Step,
)
from foreman.model.plans.own_checks import own_gates
from foreman.model.recipe.recipe import stored_recipe
from foreman.model.scheduling.choices import Choices
from foreman.model.task import Contract, Kind, TaskRow
from foreman.model.turn import Limits, VendorSession
from foreman.queue import stacks
from foreman.queue.record import turns
from foreman.queue.routes import CHOICES

_ASSIGNMENT = f"""
    SELECT t.*, {CHOICES}, d.step, d.stage, d.setbacks, d.crashes, d.attempt_id, d.account_id,
           d.needs, d.brief,
           i.title AS initiative_title, i.idea, r.max_turns, r.stall_timeout_ms, r.turn_timeout_ms,
           CASE WHEN i.repository_id = t.repository_id THEN i.git_dir END AS git_dir,
           repo.default_branch, b.name AS branch, b.base_sha, b.head_sha, b.target, b.stands_on,
           b.shared, owner.id AS owner_id, owner.base_branch AS owners_base,
           owner.check_command AS owners_check, owner.verification AS owners_verification,
           owner.may_change AS owners_may_change, owner.trusted_fields AS trusted,
           EXISTS (SELECT FROM blockers JOIN tasks blocker ON blocker.id = blocker_id
                   WHERE task_id = owner.id AND blocker.repository_id = t.repository_id
                     AND blocker.state = 'done') AS has_merged_blockers,
           (SELECT jsonb_object_agg(lower.id, its.head_sha)
            FROM tasks lower JOIN branches its ON its.id = lower.branch_id
            WHERE lower.id IN (SELECT CAST(jsonb_object_keys(b.stands_on) AS bigint))
              AND lower.state = 'done' AND cardinality(lower.merges) = 0) AS done_by_hand,
           EXISTS (SELECT FROM pull_requests WHERE task_id = t.id AND taken_over) AS taken_over,
           (SELECT title FROM repairs WHERE task_id = owner.id AND cause = 'clash'
            ORDER BY id DESC LIMIT 1) AS clash,
           ARRAY(SELECT new_sha FROM pushes WHERE branch_id = b.id) AS ours
    FROM {{}} d
    JOIN tasks t ON t.id = d.task_id
    JOIN tasks owner ON owner.id = coalesce(t.lands_on_id, t.id)
    JOIN runs r ON r.id = d.run_id
    JOIN initiatives i ON i.id = r.id
    JOIN repositories repo ON repo.id = t.repository_id
    LEFT JOIN branches b ON b.id = owner.branch_id
"""
_CLAIMED = text(_ASSIGNMENT.format("dispatches") + "WHERE d.id = :dispatch")
_SUPPOSED = text(
    _ASSIGNMENT.format("jsonb_populate_record(CAST(NULL AS dispatches), CAST(:dispatch AS jsonb))")
)


def read(connection: Connection, claim: Claim) -> Assignment:
    row = connection.execute(_CLAIMED, {"dispatch": claim.dispatch_id}).one()
    return _assignment(connection, claim, row)


def supposing(connection: Connection, task: TaskRow, step: Step) -> Assignment:
    """As it would be if this step were queued now, outside any attempt."""
    dispatch = {"task_id": task.id, "run_id": task.initiative_id, "step": step, "stage": Stage.TURN}
    dispatch |= {"setbacks": 0, "crashes": 0, "needs": "", "brief": {}}
    row = connection.execute(_SUPPOSED, {"dispatch": json.dumps(dispatch)}).one()
    return _assignment(connection, Claim(0, 0, task.initiative_id, task.id), row)


def _assignment(connection: Connection, claim: Claim, row: Row[Any]) -> Assignment:
    account = accounts.by_id(connection, row.account_id) if row.account_id else None
    limits = typed(Limits, row)
    return Assignment(
        claim=claim,
        step=Step(row.step),
        stage=Stage(row.stage),
        remote_failures=row.setbacks,
        crashes=row.crashes,
        key=row.key,
        title=row.title,
        contract=typed(Contract, row),
        initiative_title=row.initiative_title,
        idea=row.idea,
        repository_id=row.repository_id,
        repository_url=row.repository_url,
        repository_reached=row.default_branch is not None,
        attempts_made=row.attempts,
        retries_spent=row.retries_spent,
        workspace_host_id=row.workspace_host_id,
        branch=_branch(row) if row.branch else None,
        attempt=_attempt(connection, row.attempt_id) if row.attempt_id else None,
        account=account,
        limits=limits.over(account.limits) if account else limits,
        key_variables=accounts.key_variables(connection),
        identifier=row.identifier,
        kind=Kind(row.kind),
        labels=tuple(row.labels),
        needs=frozenset(filter(None, row.needs.split(","))),
        brief=DispatchBrief.of(row.brief),
        base_branch=row.owners_base,
        lands_on_id=row.lands_on_id,
        git_dir=row.git_dir,
        clash=row.clash,
        has_issue=row.issue_key is not None,
        drafted_verification=row.drafted_verification,
        lower_branches=stacks.lower_branches(connection, row.owner_id),
        has_merged_blockers=row.has_merged_blockers,
        done_by_hand=row.done_by_hand or {},
        taken_over=row.taken_over,
        own_gates=own_gates(row.owners_check, row.owners_verification, row.trusted),
        may_change=tuple(row.owners_may_change) if "may_change" in row.trusted else (),
        choices=Choices(**row.choices),
        escalation=Escalation.of(row.escalation) if row.escalated else None,
    )


def _branch(row: Row[Any]) -> Branch:
    return Branch(
        row.branch,
        row.base_sha,
        row.head_sha,
        frozenset(row.ours),
        row.target,
        row.stands_on,
        row.shared,
    )


def _attempt(connection: Connection, attempt_id: int) -> Attempt:
    row = connection.execute(select(attempts).where(attempts.c.id == attempt_id)).one()
    session = None
    if row.session_id:
        session = VendorSession(
            row.session_id, turns.used_by(connection, attempt_id, row.session_id)
        )
    return Attempt(
        number=row.number,
        recipe=stored_recipe(row.recipe),
        recipe_sha=row.recipe_sha,
        host_id=row.host_id,
        account_id=row.account_id,
        session=session,
        gate_round=row.gate_round,
        failed_gate=GateResult(**row.failed_gate) if row.failed_gate else None,
        summary=row.report["summary"] if row.report else "",
        was_interrupted=turns.last_outcome(connection, attempt_id) == "interrupted",
    )
