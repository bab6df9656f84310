"""A Task, or the issue that it mirrors, as a feature run's request.

The Task is kept from its own Worker while the run builds it, and is done when that is merged.
"""

from sqlalchemy import Connection, text

from foreman.errors import BadInput
from foreman.features.state import Feature, Request
from foreman.model.plans.own_checks import own_gates
from foreman.model.scheduling.pins import is_unreadable, route_of, says_who_serves, why_stuck
from foreman.model.task import FINISHED, Block, BlockedOn, Kind, TaskRow, TaskState
from foreman.queue import lifecycle, tasks
from foreman.queue.record import comments
from foreman.rendering import render
from foreman.text import clip, one_line
from foreman.tracker import context, initiatives

# An issue that was dropped and labelled again has had several Tasks.
_OF_ISSUE = text("""
    SELECT DISTINCT ON (issue_key, issue_url) id FROM tasks
    WHERE kind = 'task' AND issue_key IS NOT NULL AND (
        :written IN (lower(issue_key), lower(issue_url), lower(identifier))
        OR :written = substring(issue_key FROM '#[0-9]+$')
    ) ORDER BY issue_key, issue_url, id DESC
""")
_UNMERGED_BLOCKERS = text("""
    SELECT identifier FROM blockers JOIN tasks ON id = blocker_id
    WHERE task_id = :task AND state <> 'done' ORDER BY id
""")
_BEING_BUILT = text("""
    SELECT name FROM features
    WHERE state->>'status' = 'running' AND state->'source'->>'task_id' = :task
    UNION ALL SELECT identifier FROM tasks
    WHERE CAST(request_id AS text) = :task AND state NOT IN ('done', 'dropped')
""")


def find(connection: Connection, written: str) -> TaskRow:
    """By its id, or by its issue's key, number or address."""
    spelt = written.lower().rstrip("/")
    found = [tasks.get(connection, it) for it in connection.scalars(_OF_ISSUE, {"written": spelt})]
    if len(found) > 1:
        which = " or ".join(f"{it.identifier} ({it.issue_key})" for it in found[:5])
        raise BadInput(f'"{written}" could be {which}. Give --task the number of one.')
    if not found and {"#", "/"} & set(written):
        raise BadInput(f'No Task mirrors the issue "{clip(written, 200)}". See: opsee tracker list')
    return tasks.lock(connection, (found[0] if found else tasks.named(connection, written)).id)


def repository_of(task: TaskRow) -> str:
    if task.repository_url == initiatives.NOWHERE:
        raise BadInput(f"{task.identifier} has no repository yet. Name one with --repo URL.")
    return task.repository_url


def take(connection: Connection, feature: Feature, task: TaskRow) -> None:
    """Puts the Task before whatever else the request says."""
    if refusal := _refusal(connection, task):
        raise BadInput(f"{task.identifier} {refusal}")
    ours = (comments.FOREMAN, context.WORKER)
    said = (it for it in reversed(comments.on(connection, task.id)) if it.author not in ours)
    notes = context.bounded(context.Note(it.body, it.author, it.by_agent) for it in said)
    own = own_gates(task.check_command, task.contract.verification, task.trusted_fields)
    checks = [gate.command for gate in own]
    told = {"task": task, "checks": checks, "comments": notes, "more": feature.request}
    feature.request = render("factory/request", **told).strip()
    feature.base_ref = feature.base_ref or task.base_branch
    feature.external_ref = task.issue_key or task.identifier
    feature.may_change = list(task.may_change) if "may_change" in task.trusted_fields else []
    feature.source = Request(
        task_id=task.id,
        task=task.identifier,
        issue_url=task.issue_url,
        pins=[label for label in task.labels if says_who_serves(label)],
        checks=checks,
    )


def _refusal(connection: Connection, task: TaskRow) -> str | None:
    if task.kind != Kind.TASK or task.lands_on_id:
        return "is part of other work, so it cannot be a request."
    if task.state in FINISHED or task.state == TaskState.IN_REVIEW:
        return f"is {task.state}. Only a Task that is to do or blocked can be a request."
    if task.title == task.issue_key and not any(vars(task.contract).values()):
        return f"has none of its issue's text yet. See: opsee foreman why {task.identifier}"
    # The run copies its labels, so to mend one afterwards would not free it.
    if is_unreadable(route := route_of(task.labels)):
        return f"cannot start: {why_stuck(route, None, [])}"
    if earlier := connection.scalars(_UNMERGED_BLOCKERS, {"task": task.id}).all():
        return f"comes after {', '.join(earlier)}, which must be done first."
    return None


def unfinished(connection: Connection, feature: Feature) -> int | None:
    """The Task that the run was started from, unless that is finished or has gone since."""
    task_id = feature.source.task_id if feature.source else None
    return task_id if task_id and tasks.unfinished_among(connection, [task_id]) else None


def set_aside(connection: Connection, feature: Feature) -> None:
    """As its run starts, or a child of that run."""
    if not (task_id := unfinished(connection, feature)):
        return
    task = tasks.lock(connection, task_id)
    if task.state in (TaskState.RUNNING, TaskState.IN_REVIEW):
        stop = f" Stop it first: opsee foreman cancel {task.identifier}"
        how = stop if task.state == TaskState.RUNNING else ""
        raise BadInput(f"{task.identifier} is {task.state}, so it would be built twice.{how}")
    if other := connection.scalar(_BEING_BUILT, {"task": str(task.id)}):
        raise BadInput(f"{task.identifier} is being built already, by {other}.")
    block = Block.saying(
        BlockedOn.FEATURE_RUN,
        f"it is the request of feature run {feature.name}, and is done when that is merged.",
        f"See: opsee factory status {feature.name}",
    )
    lifecycle.block(connection, task.initiative_id, {task.id: block})


def release(connection: Connection, feature: Feature) -> None:
    """Once its run is forgotten, so that the Task does not go on waiting for it."""
    if not (task_id := unfinished(connection, feature)):
        return
    task = tasks.lock(connection, task_id)
    is_wanted = connection.scalar(_BEING_BUILT, {"task": str(task.id)})
    if task.blocked_on == BlockedOn.FEATURE_RUN and not is_wanted:
        block = Block.saying(
            BlockedOn.FEATURE_RUN,
            f"feature run {feature.name} did not finish it, and has been cleaned up.",
            f"To give it to a Worker: opsee foreman retry {task.identifier}",
        )
        lifecycle.block(connection, task.initiative_id, {task.id: block})


def report(connection: Connection, feature: Feature) -> None:
    """Tells the Task, and so its issue, how the run has ended."""
    if task_id := unfinished(connection, feature):
        how = one_line(feature.ending["reason"] or feature.ending["summary"])
        said = f"Feature run {feature.name} has ended as {feature.status}. {how}"
        comments.add(connection, task_id, said)
