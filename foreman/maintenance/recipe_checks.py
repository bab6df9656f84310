"""`opsee foreman check`: a Run Recipe tried on each host, step by step, with no agent.

Each host gets an internal Task, in an Initiative that the repository keeps for them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

from sqlalchemy import Connection, select

from foreman.db.tables import events
from foreman.errors import BadInput
from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.fleet.host import Host
from foreman.model.fleet.refusal import Refusal
from foreman.model.plans.plan import PlannedTask
from foreman.model.recipe.recipe import read_recipe
from foreman.model.repository import RepositoryUrl
from foreman.model.task import Contract, Kind, Priority, TaskState
from foreman.queue import lifecycle, runs, tasks
from foreman.text import one_line
from foreman.tracker import initiatives, projects, submit

_TITLE = "Rehearsals of the Run Recipe"
_COMMANDS = ("install", "setup", "teardown")


CheckResult = Literal["passed", "failed", "skipped", "warning"]


@dataclass(frozen=True)
class Tried:
    step: str
    outcome: CheckResult
    detail: str
    duration_ms: int | None = None
    output: str = ""


@dataclass(frozen=True)
class Report:
    host: str
    over: bool
    steps: Sequence[Tried]


def start(
    connection: Connection,
    repository: RepositoryUrl,
    hosts: Sequence[Host],
    brief: DispatchBrief,
) -> list[int]:
    """The internal Tasks' ids."""
    run_id = submit.find_initiative(connection, repository, _TITLE) or initiatives.create(
        connection, projects.of_repository(connection, repository.identity), _TITLE, "", repository
    )
    runs.lock(connection, run_id)
    # Every check shares this Initiative, so it keeps no checkout of its own.
    initiatives.change(connection, run_id, git_dir=None)
    task_ids = []
    for host in hosts:
        internal = PlannedTask(f"check-{uuid4().hex}", host.name, Contract(), Priority.CRITICAL)
        task_ids.append(tasks.create(connection, run_id, repository.url, internal, kind=Kind.CHECK))
        there = [f"host:{host.id}"]
        lifecycle.enqueue(
            connection, task_ids[-1], Step.CHECK, Stage.GATES, needs=there, brief=brief
        )
    return task_ids


def report(connection: Connection, task_id: int) -> Report:
    internal = tasks.get(connection, task_id)
    if internal.kind != Kind.CHECK:
        raise BadInput(f"{task_id} is not the ticket of a recipe check.")
    its = select(events).filter_by(run_id=internal.initiative_id, task_id=task_id)
    # By name, since a host that was restarted tries each step again.
    steps = {}
    for event in connection.execute(its.order_by(events.c.id)):
        if event.kind in _COMMANDS:
            steps[event.kind] = of_command(event.kind, event.data)
        elif event.kind == "refusal":
            refusal = Refusal(event.data["what"], event.data["setting"])
            steps[str(refusal)] = Tried(refusal.setting, "warning", str(refusal))
        elif event.kind == "rehearsal":
            steps[event.data["step"]] = Tried(**event.data)
    if internal.state == TaskState.BLOCKED:
        steps["host"] = Tried("host", "failed", internal.reason or "")
    over = internal.state in (TaskState.DONE, TaskState.BLOCKED)
    return Report(internal.title, over, list(steps.values()))


def of_command(step: str, ran: Mapping[str, Any]) -> Tried:
    """From a command and what was captured of it, as the Run Record holds them."""
    output = "\n".join(filter(None, (ran["stdout_tail"], ran["stderr_tail"])))
    detail = one_line(ran["command"])
    if not ran["exit_code"]:
        return Tried(step, "passed", detail, ran["duration_ms"], output)
    ended = "timed out" if ran["timed_out"] else f"exited {ran['exit_code']}"
    return Tried(step, "failed", f"{ended}: {detail}", ran["duration_ms"], output)


def once_merged(
    given: Mapping[str, bytes], there: Mapping[str, bytes], root_names: Collection[str]
) -> str | None:
    """How a recipe file in the other format, already on the branch, would change this one."""
    [name] = given
    others = {it: there[it] for it in there if it.endswith(".json") != name.endswith(".json")}
    try:
        alone, merged = (
            vars(read_recipe(files, root_names)) for files in (given, {**others, **given})
        )
    except BadInput as error:
        return f"once this is merged, the fleet also reads {error}"
    if not (keys := [key for key in alone if alone[key] != merged[key]]):
        return None
    return (
        f"once this is merged, {' and '.join(others)} decides {', '.join(keys)}, which this "
        "check does not show. Keep the recipe in one file."
    )


def outcome_of(steps: Sequence[Tried]) -> CheckResult:
    if any(tried.outcome == "failed" for tried in steps):
        return "failed"
    return "skipped" if steps and steps[-1].outcome == "skipped" else "passed"
