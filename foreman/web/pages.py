"""What each page shows, a function to a template."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, TypeVar

from sqlalchemy import Connection

from foreman.checks import diffs, results, verdicts
from foreman.errors import BadInput
from foreman.fleet import accounts
from foreman.model.situation import Section
from foreman.model.task import TaskState
from foreman.queue import runs, tasks
from foreman.views import faults, status
from foreman.views import features as feature_views
from foreman.views import fleet as fleet_views
from foreman.views import initiatives as progress
from foreman.views.event_text import describe
from foreman.views.morning import review as reviews
from foreman.views.morning import reviewed_tasks
from foreman.views.morning.review_text import LISTS, MOST_IN_FULL
from foreman.views.task import history, neighbours, transcripts, why
from foreman.views.task import tasks as task_views
from foreman.views.usage import cost
from foreman.views.usage import timeline as activity
from foreman.web import graph
from foreman.web import timeline as layout
from foreman.web.diff import lay_out as lay_out_diff

Asked = Mapping[str, str]
Values = dict[str, object]
Default = TypeVar("Default", int, None)

PAGE = 50
MOST_NODES = 120
_REVIEWS = 20
_MOST_TO_REVIEW = 100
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
    now = fleet_views.now(connection)
    unfinished = progress.unfinished(connection)
    return {
        "fleet": now,
        "faults": [*now.faults, *faults.of_accounts_and_hosts(now.accounts, now.hosts)],
        "sections": {it: unfinished[it] for it in Section},
        "spent": cost.total(connection, within=timedelta(days=1)).as_data(),
        "initiatives": progress.newest(connection, 6),
        "night": _night(connection, None, _TURNS_AT_A_GLANCE),
    }


def timeline(connection: Connection, asked: Asked) -> Values:
    hours = number(asked, "hours", None)
    return {"hours": hours, "night": _night(connection, hours, _MOST_TURNS)}


def initiatives(connection: Connection, asked: Asked) -> Values:
    at = max(1, number(asked, "page", 1))
    found = progress.newest(connection, PAGE + 1, (at - 1) * PAGE)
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
        "counts": status.counts_of(connection, [run.id])[run.id],
        "sections": progress.sections_of(connection, [run.id])[run.id],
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
    view = next(iter(task_views.list_tasks(connection, row.initiative_id, only=[row.id])), None)
    turns = transcripts.turns_of(connection, row.id)
    chosen = [turn for turn in turns if str(turn.id) == asked.get("turn")] or turns
    events = history.latest_events(connection, row.initiative_id, row.id)
    gates = [event for event in reversed(events) if event["kind"] == "gate"]
    rounds = verdicts.on_branch_of(connection, row.id)
    diff, found = diffs.of(connection, row.id), results.of_task(connection, row.id)
    restacked = diff and found.review and found.review.sha != diff.sha
    return {
        "task": row,
        "view": view,
        "run": runs.get(connection, row.initiative_id),
        "why": view and why.explain(connection, view),
        "neighbours": neighbours.of(connection, row.id),
        "reviewed": view and reviewed_tasks.of_task(connection, view),
        "diff": diff,
        "files": diff and lay_out_diff(diff.patch, found.findings, at_lines=not restacked),
        "turns": turns,
        "turn": chosen[-1] if chosen else None,
        "attempts": history.attempts(connection, row.id),
        "gates": gates,
        "failing": gates[-1] if gates and not gates[-1]["passed"] else None,
        "rounds": [it for it in rounds if it.task_id == row.id],
        "record": _worded(events),
    }


def review(connection: Connection, asked: Asked) -> Values:
    morning = reviews.morning(connection, number(asked, "initiative", None))
    listed = [*morning.initiatives, *morning.moving]
    by_section = {name: [it for run in listed for it in getattr(run, name)] for name in LISTS}
    stopped = {name: by_section[name] for name in ("held", "blocked")}
    silent = {name: [it for it in those if not it.questions] for name, those in stopped.items()}
    return {
        "morning": morning,
        "runs": listed,
        "sections": {name: len(those) for name, those in by_section.items()},
        "questions": [it for those in stopped.values() for it in those if it.questions],
        "tasks": by_section | silent,
        "in_full": len(by_section["ready"]) + len(silent["held"]) <= MOST_IN_FULL,
        "most": _MOST_TO_REVIEW,
        "most_runs": _REVIEWS,
        "few": 5,
    }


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
    idle, halts = activity.idle_since(connection, start), activity.halts(connection)
    rescues = activity.rescues_since(connection, start)
    if turns and not hours:
        others = [*(it.ended_at for it in halts), *(it.at for it in rescues)]
        others += [end] if faults.has_work_waiting(connection) else []
        start, end = layout.fitted(turns, start, end, others)
    caps = {account.name: account.cap for account in accounts.registered(connection)}
    return layout.lay_out(caps, turns, start, end, idle, halts, rescues)


def _worded(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [event | {"words": words} for event in events if (words := describe(event))]
