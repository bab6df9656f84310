"""Reading a feature run. Nothing here takes a lock, mends anything or consumes anything."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from foreman.features import orchestrator, records
from foreman.features.export import costs, diagnostics, run_json
from foreman.features.records import FeatureRow, FeatureTurn, OpenDispatch
from foreman.features.state import ACCEPTANCE_TESTS, Action, Feature, Order, as_json
from foreman.model.dispatch import Step
from foreman.model.scheduling.wait_reasons import WaitsFor
from foreman.model.task import FEATURE_BRANCH, Kind
from foreman.text import rfc3339
from foreman.views.task.waits import wait_reasons_of

# The agent and the step of a turn on the feature branch, unless it is a repair's.
_ON_THE_BRANCH: dict[str, tuple[str, str]] = {
    Step.VERIFY: (Action.VERIFY, Action.VERIFY),
    Step.REVIEW: (Action.REVIEW, "post-pr-revalidation"),
}


def status(connection: Connection, run_id: int) -> dict[str, Any]:
    """`run.json` less each turn's cost entry, with the diagnostics and the work under way."""
    row, feature = orchestrator.read(connection, run_id)
    live = records.dispatches_of(connection, row.awaited)
    run = _run_json(connection, row, feature, live)
    del run["cost_attribution"]["entries"]
    by_task = {it.task_id: it for it in live}
    lapsed = {it.task_id: it.host for it in live if it.lapsed and it.host}
    waits = wait_reasons_of(connection, run_id)
    held_up = {task_id: it.reason for task_id, it in waits.items()}
    halted = feature.halt.reason if feature.halt else None
    if row.awaited and all(it in waits and waits[it].kind == WaitsFor.RESUME for it in row.awaited):
        halted = halted or held_up[row.awaited[0]]
    return run | {
        "initiative": run_id,
        "generation": row.generation,
        "request": feature.request,
        "pending_gate": feature.pending_approval,
        "halted": halted,
        "work": [_work(order, by_task.get(order.task_id)) for order in feature.orders.values()],
        "diagnostics": diagnostics.diagnose(feature, lapsed, held_up),
    }


def directory(connection: Connection, run_id: int) -> dict[str, str]:
    row, feature = orchestrator.read(connection, run_id)
    run = _run_json(connection, row, feature, records.dispatches_of(connection, row.awaited))
    texts = records.steering_texts(connection, [steer.id for steer in feature.steering])
    return {"run.json": as_json(run), **run_json.directory(feature, texts)}


def cost_report(connection: Connection, run_id: int) -> dict[str, Any]:
    row, feature = orchestrator.read(connection, run_id)
    return costs.report(row.name, _entries(connection, row, feature))


def _run_json(
    connection: Connection, row: FeatureRow, feature: Feature, live: Sequence[OpenDispatch]
) -> dict[str, Any]:
    beats = [it.held_at for it in live if it.state == "running"]
    created_at = rfc3339(row.created_at)
    return run_json.manifest(feature) | {
        "created_at": created_at,
        "updated_at": rfc3339(row.updated_at),
        "heartbeat_at": rfc3339(max(beats, default=row.updated_at)),
        "cost_attribution": costs.attribution(_entries(connection, row, feature), created_at),
    }


def _work(order: Order, dispatch: OpenDispatch | None) -> dict[str, Any]:
    """There is no Dispatch if it has only just ended, or if a person has the Task attached."""
    where = (dispatch.identifier, dispatch.state, dispatch.host) if dispatch else (None,) * 3
    facts = dict(zip(("task", "state", "host"), where, strict=True))
    return {"action": order.action, "subject": order.subject, **facts}


def _entries(connection: Connection, row: FeatureRow, feature: Feature) -> list[dict[str, Any]]:
    return [
        costs.entry(
            {
                "id": str(turn.id),
                "recorded_at": rfc3339(turn.ended_at),
                "run_id": row.name,
                **_attributed(turn, feature),
                "source": turn.vendor,
                "provider": turn.vendor,
                "model": turn.model,
                "input_tokens": turn.usage.input_tokens,
                "output_tokens": turn.usage.output_tokens,
                "total_tokens": turn.usage.total_tokens,
                "cache_creation_input_tokens": turn.usage.cache_write_tokens,
                "cache_read_input_tokens": turn.usage.cache_read_tokens,
                "cost_total": turn.usage.cost_usd,
            }
        )
        for turn in records.turns_of(connection, row.id)
    ]


def _attributed(turn: FeatureTurn, feature: Feature) -> dict[str, str]:
    """By its Task's key, which says whose turn it was and about what."""

    def on_slice(step: str, name: str) -> dict[str, str]:
        if feature.slices[name].plan:
            return {"step": step, "slice_id": name}
        return {"step": Action.TEST if name == ACCEPTANCE_TESTS else "remediation"}

    if turn.key == FEATURE_BRANCH:
        agent, step = _ON_THE_BRANCH.get(turn.step, (Action.BUILD, "post-pr-remediation"))
        return {"agent": agent, "step": step}
    if turn.kind == Kind.SLICE:
        return {"agent": feature.slices[turn.key].role, **on_slice("build", turn.key)}
    if turn.kind != Kind.FACTORY:  # a Task that someone added to its Initiative
        return {"agent": "worker"}
    _, agent, subject = turn.key.split("/")
    if subject in tuple(Action):
        return {"agent": agent, "step": subject}
    return {"agent": agent, **on_slice("slice-review", subject)}
