"""What each page shows, a function to a template."""

import re
from collections.abc import Mapping
from datetime import timedelta
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Connection

from foreman.checks import verdicts
from foreman.errors import BadInput
from foreman.fleet import accounts
from foreman.model.task import LISTED_KINDS, TaskState
from foreman.queue import runs, tasks
from foreman.views import cost, history, reviewed_tasks, status, transcripts, why
from foreman.views import features as feature_views
from foreman.views import fleet as fleet_views
from foreman.views import review as reviews
from foreman.views import tasks as task_views
from foreman.views import timeline as activity
from foreman.views.event_text import describe
from foreman.views.why import explain
from foreman.web import graph
from foreman.web import timeline as layout

Asked = Mapping[str, str]
Values = dict[str, object]
Default = TypeVar("Default", int, None)

PAGE = 50
MOST_NODES = 120
_REVIEWS = 20
_TURNS_AT_A_GLANCE = 300
_MOST_TURNS = 20_000
_NIGHT_HOURS = 12
_MOST_HOURS = 24 * 30


def number(asked: Asked, name: str, default: Default) -> int | Default:
    if not asked.get(name):
        return default
    if not re.fullmatch(r"[0-9]{1,9}", asked[name]):
        raise BadInput(f'"{asked[name]}" is not a number that "{name}" can be.')
    return int(asked[name])


def fleet(connection: Connection, asked: Asked) -> Values:
    return {
        "fleet": fleet_views.now(connection),
        "counts": status.counts(connection),
        "spent": cost.total(connection, within=timedelta(days=1)).as_data(),
        "initiatives": status.initiatives(connection, 6),
        "night": _night(connection, None, _TURNS_AT_A_GLANCE),
    }


def timeline(connection: Connection, asked: Asked) -> Values:
    hours = number(asked, "hours", None)
    return {"hours": hours, "night": _night(connection, hours, _MOST_TURNS)}


def initiatives(connection: Connection, asked: Asked) -> Values:
    at = max(1, number(asked, "page", 1))
    found = status.initiatives(connection, PAGE + 1, (at - 1) * PAGE)
    return {"initiatives": found[:PAGE], "page": at, "more": len(found) > PAGE}


def initiative(connection: Connection, asked: Asked) -> Values:
    run = runs.get(connection, number(asked, "initiative", 0))
    at = max(1, number(asked, "page", 1))
    state = next((state for state in TaskState if state == asked.get("state")), None)
    listed = history.task_ids(connection, run.id, state, PAGE + 1, (at - 1) * PAGE)
    drawn = history.liveliest(connection, run.id, MOST_NODES)
    views = {it.id: it for it in task_views.list_tasks(connection, run.id, only=[*listed, *drawn])}
    nodes = {task_id: views[task_id] for task_id in sorted(drawn)}
    links = [(blocker, it.id) for it in nodes.values() for blocker in it.after if blocker in nodes]
    return {
        "run": run,
        "feature": next(
            (it for it in feature_views.outstanding(connection) if it.initiative == run.id), None
        ),
        "counts": status.counts(connection, run.id),
        "spent": cost.total(connection, run.id).as_data(),
        "nodes": nodes,
        "graph": graph.lay_out(list(nodes), links),
        "tasks": [views[task_id] for task_id in listed[:PAGE]],
        "state": state,
        "page": at,
        "more": len(listed) > PAGE,
        "record": _worded(history.latest_events(connection, run.id))[:30],
    }


def task(connection: Connection, asked: Asked) -> Values:
    row = tasks.named(connection, asked["task"], internal=True)
    situation = why.of(connection, row) if row.kind in LISTED_KINDS else None
    turns = transcripts.turns_of(connection, row.id)
    chosen = [turn for turn in turns if str(turn.id) == asked.get("turn")] or turns
    events = history.latest_events(connection, row.initiative_id, row.id)
    rounds = verdicts.on_branch_of(connection, row.id)
    return {
        "task": row,
        "run": runs.get(connection, row.initiative_id),
        "branch": situation.task.branch if situation else None,
        "why": explain(situation) if situation else None,
        "reviewed": reviewed_tasks.of_task(connection, situation.task) if situation else None,
        "turns": turns,
        "turn": chosen[-1] if chosen else None,
        "attempts": history.attempts(connection, row.id),
        "gates": [event for event in reversed(events) if event["kind"] == "gate"],
        "rounds": [it for it in rounds if it.task_id == row.id],
        "record": _worded(events),
    }


def review(connection: Connection, asked: Asked) -> Values:
    run_id, at = number(asked, "initiative", None), max(1, number(asked, "page", 1))
    found = reviews.outstanding(connection) if run_id is None else [reviews.of(connection, run_id)]
    listed = list(islice(found, (at - 1) * _REVIEWS, at * _REVIEWS + 1))
    return {"reviews": listed[:_REVIEWS], "most": PAGE, "page": at, "more": len(listed) > _REVIEWS}


def spend(connection: Connection, asked: Asked) -> Values:
    hours = number(asked, "hours", None)
    within = timedelta(hours=min(hours, _MOST_HOURS)) if hours else None
    report = cost.report(connection, within=within, dearest=10)
    return {
        "hours": hours,
        "totals": report.totals.as_data(),
        "groups": {name: [it.as_data() for it in group] for name, group in report.groups.items()},
    }


def _night(connection: Connection, hours: int | None, most: int) -> layout.Timeline:
    """With no `hours`, as much of the last twelve as anything happened in."""
    end = activity.now(connection)
    start = end - timedelta(hours=min(hours or _NIGHT_HOURS, _MOST_HOURS))
    turns, start = activity.turns_since(connection, start, most)
    pauses = activity.pauses(connection)
    if turns and not hours:
        start, end = layout.fitted(turns, pauses, start, end)
    caps = {account.name: account.cap for account in accounts.registered(connection)}
    return layout.lay_out(caps, turns, pauses, start, end)


def _worded(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [event | {"words": words} for event in events if (words := describe(event))]
