"""What a person or a driver does to a feature run."""

import re
from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

from sqlalchemy import Connection

from foreman.errors import BadInput, ForemanError
from foreman.features import orchestrator, orders, preconditions, records, requests, steering
from foreman.features.export import debug_snapshot
from foreman.features.state import Feature, FeatureHalt, Mode, Steer
from foreman.fleet import accounts, hosts
from foreman.model.fleet.account import check_name
from foreman.model.remedies import INSTRUCTIONS
from foreman.model.repository import RepositoryUrl
from foreman.model.task import FEATURE_BRANCH, TaskState
from foreman.queue import controls, runs
from foreman.queue import steering as channel
from foreman.text import clip, one_line
from foreman.tracker import initiatives, projects

_NAME_WORDS = 5


def name_for(connection: Connection, given: str, source: str) -> str:
    """`given` if there is one, or else a free name made from the first words of `source`."""
    records.lock_names(connection)
    taken = {name.lower() for name in records.names(connection)}
    if given:
        check_name(given, "a feature run")
        if given.lower() in taken:
            raise BadInput(f'There is a feature run "{given}" already. Choose another --run-id.')
        return given
    stem = "-".join(re.findall("[a-z0-9]+", source.lower())[:_NAME_WORDS])[:40].strip("-")
    return _free(stem or "run", taken)


def _free(stem: str, taken: Collection[str]) -> str:
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def child_name(connection: Connection, given: str, parent: str) -> str:
    stem = re.sub(r"-continuation(-\d+)?$", "", parent.lower())[:45]
    records.lock_names(connection)
    free = _free(f"{stem}-continuation", {name.lower() for name in records.names(connection)})
    return name_for(connection, given or free, "")


def start(
    connection: Connection, feature: Feature, repository: RepositoryUrl, trace: Mapping[str, str]
) -> int:
    created = _snapshot(connection, "created")
    feature.debug_snapshot = {"created_with": created, "last_resumed_with": None, "resume_count": 0}
    requests.set_aside(connection, feature)
    project = projects.of_repository(connection, repository.identity)
    about = feature.request.partition("\n")[0] if feature.source else feature.request
    title = clip(one_line(f"Feature {feature.name}: {about}"), 120)
    run_id = initiatives.create(connection, project, title, feature.request, repository)
    parent = feature.continuation["parent"]["run_id"] if feature.continuation else None
    state = feature.model_dump(mode="json")
    records.add(connection, run_id, feature.name, state=state, continues=parent)
    runs.remember(connection, run_id, trace.get("TRACEPARENT"))
    with orchestrator.changing(connection, run_id, trace=trace) as stored:
        stored.files = feature.files
    return run_id


def steer(connection: Connection, run_id: int, text: str, by: str) -> Steer:
    with orchestrator.changing(connection, run_id) as feature:
        _require_running(feature)
        keeper = records.tasks_of(connection, run_id)[FEATURE_BRANCH].id
        channel.add(connection, keeper, text, by)
        queued = steering.queue(feature, channel.unreceived(connection, keeper)[-1].id, text)
        feature.tell("steer", f"{by} sent steering.")
    return queued


def cancel(connection: Connection, run_id: int, by: str) -> dict[str, Any]:
    """Stops its work and decides nothing: `resume` goes on from the same place."""
    with orchestrator.changing(connection, run_id) as feature:
        refusal = (
            "it is already cancelled"
            if feature.halt and feature.halt.cause == "cancelled"
            else None
        )
        if feature.status != "running":
            refusal = f"it has ended as {feature.status}"
        stopped = bool(feature.orders) and not refusal
        if not refusal:
            feature.halt = FeatureHalt(cause="cancelled", reason=f"{by} cancelled it.")
            feature.tell("cancelled", feature.halt.reason)
            orders.recall(connection, run_id, feature, f"{by} cancelled its feature run.")
    return {
        "ok": not refusal,
        "run_id": feature.name,
        "status": "failed-closed" if refusal else "cancelled",
        "signaled": stopped,
        "updated": not refusal,
        "reason": refusal,
    }


def check_resumable(connection: Connection, run_id: int, *, even_at_work: bool) -> Feature:
    _, feature = orchestrator.read(connection, run_id)
    _require_running(feature)
    if problems := preconditions.damage(feature):
        raise ForemanError(f'"{feature.name}" cannot be trusted: {"; ".join(problems)}.')
    if feature.orders and not (feature.halt or even_at_work):
        # Lifting a Breaker grants a new budget, which `factory resume` must not do in passing.
        if halts := runs.get(connection, run_id).halts:
            how = f"To go on: opsee foreman resume {run_id}"
            raise ForemanError(f'"{feature.name}" waits because {halts[0].cause} {how}')
        how = f"Follow it with: opsee factory watch {feature.name}"
        raise ForemanError(f'"{feature.name}" is at work, so there is nothing to resume. {how}')
    return feature


def resume(
    connection: Connection, run_id: int, trace: Mapping[str, str], mode: Mode | None
) -> None:
    with orchestrator.changing(connection, run_id, trace=trace) as feature:
        _require_running(feature)
        feature.halt, feature.mode = None, mode or feature.mode
        feature.debug_snapshot["last_resumed_with"] = _snapshot(connection, "resumed")
        feature.debug_snapshot["resume_count"] += 1
        feature.tell("resumed", "It is resumed.")
        runs.remember(connection, run_id, trace.get("TRACEPARENT"))


def recover(connection: Connection, run_id: int, reason: str) -> None:
    """Ends a run that nothing is moving. It is no way past live work, or past an Approval."""
    with orchestrator.changing(connection, run_id) as feature:
        _require_running(feature)
        gate = feature.pending_approval
        if gate and not feature.changed(feature.approvals[gate].shown):
            how = f"opsee factory answer {feature.name} {gate} stop"
            raise ForemanError(f"It awaits the {gate} Approval. To end it there: {how}")
        live = records.dispatches_of(connection, [it.task_id for it in feature.orders.values()])
        if not feature.halt and any(it.state == "running" and not it.lapsed for it in live):
            raise ForemanError(f"It is at work. Stop it first: opsee factory cancel {feature.name}")
        feature.finish("needs-human", reason or "A person ended it, since nothing was moving it.")


def clean_up(connection: Connection, run_id: int, *, force: bool, dry_run: bool) -> dict[str, Any]:
    """Forgets the run. Its Tasks are closed, so that retention collects their Workspaces."""
    runs.lock(connection, run_id)
    _, feature = orchestrator.read(connection, run_id)
    if feature.status == "running" and not force:
        raise ForemanError(f'"{feature.name}" has not ended. To drop it anyway, add --force.')
    found = records.tasks_of(connection, run_id)
    if feature.is_proposed:
        del found[FEATURE_BRANCH]  # it has the pull request, and is done when that is merged
    over = (TaskState.DONE, TaskState.IN_REVIEW)
    unfinished = [task for task in found.values() if task.state not in over]
    if not dry_run:
        for task in unfinished:
            controls.mark_done(connection, task.id, merged=True)
        records.remove(connection, run_id)
        requests.release(connection, feature)
    branches = [each.branch for each in feature.slices.values() if each.branch]
    if feature.branch and not feature.is_proposed:
        branches.append(feature.branch)
    return {
        "run_id": feature.name,
        "dry_run": dry_run,
        "files": sorted(feature.files),
        "tasks": [task.identifier for task in unfinished],
        "branches": branches,
    }


def _require_running(feature: Feature) -> None:
    if feature.status != "running":
        hint = ""
        if feature.status in ("blocked", "partial"):
            hint = f" Start a child with: opsee factory continue {feature.name}"
        elif task := feature.ending.get("task"):
            hint = f" To change its pull request: opsee foreman steer {task} {INSTRUCTIONS}"
        raise ForemanError(f'"{feature.name}" has ended as {feature.status}.{hint}')


def _snapshot(connection: Connection, event: str) -> dict[str, Any]:
    known = [status.account for status in accounts.statuses(connection)]
    return debug_snapshot.collect(event, known, hosts.present(connection))
