"""Where each Dispatch may run, kept in step with the choices of its Task, Run and recipe."""

import json
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.model.scheduling.choice import Models
from foreman.model.scheduling.choices import Choices

# Of the Task `t`, with its Run and its repository: for a statement that has to read it anyway.
CHOICES = """(
    SELECT json_build_object(
        'labels', t.labels, 'run', run.models, 'recipe', repository.models,
        'has_account', run.account_id IS NOT NULL, 'own_role', t.role,
        'escalated_to', CASE WHEN t.escalated THEN t.escalation->'to' ELSE '[]' END
    ) FROM runs run, repositories repository
    WHERE run.id = t.initiative_id AND repository.id = t.repository_id
) AS choices"""

# One that is skipped is being reserved or claimed, and its host checks the Account again.
_UNCLAIMED = f"""
    SELECT d.id, d.step, d.route, {CHOICES}
    FROM dispatches d JOIN tasks t ON t.id = d.task_id
    WHERE d.state <> 'ended' AND d.state <> 'running' AND d.stage = 'turn' AND d.{{}} = :id
    FOR NO KEY UPDATE OF d SKIP LOCKED
"""

_REROUTE = text("""
    UPDATE dispatches d SET route = new.route
    FROM unnest(CAST(:ids AS bigint[]), CAST(:routes AS text[])) AS new(id, route)
    WHERE d.id = new.id
""")

_NOTE_RECIPE = text("""
    UPDATE repositories SET models = CAST(:models AS jsonb)
    WHERE id = :id AND models <> CAST(:models AS jsonb)
""")

_OF_TASK = text(f"SELECT {CHOICES} FROM tasks t WHERE t.id = :task")


def route_for(task: Row[Any], step: str) -> str:
    """From a row with CHOICES."""
    choices = Choices(**task.choices)
    return choices.route(choices.role(step))


def route_of_task(connection: Connection, task_id: int, step: str) -> str:
    return route_for(connection.execute(_OF_TASK, {"task": task_id}).one(), step)


def follow_run(connection: Connection, run_id: int) -> None:
    """After its terms have changed."""
    _reroute(connection, "run_id", run_id)


def follow_recipe(connection: Connection, repository_id: int, models: Models) -> None:
    """Only a host can read the recipe, so the first to see new choices keeps them for the rest."""
    given = {"id": repository_id, "models": json.dumps(models)}
    if connection.execute(_NOTE_RECIPE, given).rowcount:
        _reroute(connection, "repository_id", repository_id)


def _reroute(connection: Connection, column: str, its_id: int) -> None:
    rows = connection.execute(text(_UNCLAIMED.format(column)), {"id": its_id})
    if new := {it.id: route for it in rows if (route := route_for(it, it.step)) != it.route}:
        connection.execute(_REROUTE, {"ids": list(new), "routes": list(new.values())})
