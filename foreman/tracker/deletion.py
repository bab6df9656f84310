"""Deleting an Initiative, which never loses work or leaves anything running.

Of each Task that a host has worked on, an empty internal Task stays in the project's Inbox. It
keeps the cost ledger whole, and so the Accounts' daily ceilings, and it lets retention judge and
collect the Workspaces, which a host never does for a Task that it cannot find.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, func, select, text, update

from foreman.db import cascade, outbox, tables
from foreman.db.tables import dispatches, tasks, turns
from foreman.errors import BadInput
from foreman.model.task import FINISHED, Contract, Kind
from foreman.queue import lifecycle, runs
from foreman.tracker import initiatives

_MOST_NAMED = 3

_IN_USE = text("""
    WITH t AS (SELECT * FROM tasks WHERE initiative_id = :run)
    SELECT ARRAY(SELECT name FROM features WHERE id = :run),
           ARRAY(SELECT name FROM mirrors WHERE initiative_id = :run ORDER BY id),
           ARRAY(SELECT identifier FROM t JOIN dispatches d ON d.task_id = t.id
                 WHERE d.state = 'running' OR d.state <> 'ended' AND t.kind NOT IN ('task', 'trial')
                 ORDER BY t.id),
           ARRAY(SELECT identifier FROM t
                 WHERE state <> ALL(:finished) AND kind NOT IN ('planning', 'check')
                   AND (attempts > 0 OR branch_id IS NOT NULL OR workspace_host_id IS NOT NULL
                        OR id IN (SELECT task_id FROM seats))
                 ORDER BY id),
           ARRAY(SELECT identifier FROM t JOIN pull_requests p ON p.task_id = t.id
                 WHERE p.state = 'open' AND p.number IS NOT NULL ORDER BY t.id),
           ARRAY(SELECT identifier FROM t JOIN checkpoints c ON c.task_id = t.id ORDER BY t.id)
""")


@dataclass(frozen=True)
class InUse:
    """What stands in the way of deleting an Initiative, by name or by Task."""

    feature_runs: Sequence[str]
    issue_syncs: Sequence[str]
    running: Sequence[str]
    unfinished: Sequence[str]
    open_pull_requests: Sequence[str]
    unpushed: Sequence[str]


def check(connection: Connection, initiative_id: int, *, leave_pull_requests: bool) -> None:
    """Locks the Run, so that the answer holds until the commit."""
    runs.lock(connection, initiative_id)
    if initiatives.get(connection, initiative_id).inbox:
        raise BadInput(f"Initiative {initiative_id} is a project's Inbox, which cannot be deleted.")
    found = connection.execute(_IN_USE, {"run": initiative_id, "finished": list(FINISHED)}).one()
    if reasons := list(refusals(InUse(*found), leave_pull_requests=leave_pull_requests)):
        raise BadInput("\n- ".join([f"Initiative {initiative_id} was not deleted.", *reasons]))


def refusals(it: InUse, *, leave_pull_requests: bool) -> Iterator[str]:
    """Each with its remedy. A Task is named once, for what has to be done about it first."""
    for name in it.feature_runs:
        yield f"It is a feature run. End that with: opsee factory cleanup {name}"
    for name in it.issue_syncs:
        yield f"It syncs issues. Stop that with: opsee tracker remove {name}"
    by_task = {
        "Running: {}. Wait, or run: opsee foreman cancel {}": it.running,
        "Started and not finished: {}. Finish each, or run: opsee task drop {}": it.unfinished,
        # The pull request of a finished Task is no longer watched, so it may be closed by now.
        "Pull request last seen open: {}. Merge or close each, and add --leave-pull-requests.": (
            () if leave_pull_requests else it.open_pull_requests
        ),
        "Unpushed work: {}. Move it to its host with: opsee foreman gc --older-than 0": it.unpushed,
    }
    named: set[str] = set()
    for sentence, found in by_task.items():
        if rest := [task for task in found if task not in named]:
            more = f" and {len(rest) - _MOST_NAMED:,} more" if len(rest) > _MOST_NAMED else ""
            yield sentence.format(", ".join(rest[:_MOST_NAMED]) + more, rest[0])
            named.update(rest)


def delete(connection: Connection, initiative_id: int) -> None:
    """After `check`, in the same transaction."""
    _keep_the_ledger(connection, initiative_id)
    outbox.withdraw_notifications(connection, initiative_id)
    cascade.delete(connection, tables.initiatives, tables.initiatives.c.id == initiative_id)


def _keep_the_ledger(connection: Connection, initiative_id: int) -> None:
    claimed = dispatches.c.claimed_at.is_not(None)
    worked_on = (tasks.c.initiative_id == initiative_id) & tasks.c.id.in_(
        select(dispatches.c.task_id).where(claimed).correlate(None)
    )
    # Not only of those Tasks: one that had a Triage here may since have moved elsewhere.
    its_dispatches = (dispatches.c.run_id == initiative_id) & claimed
    kept = connection.scalars(select(tasks.c.id).where(worked_on)).all()
    if not (kept or connection.scalar(select(func.count()).where(its_dispatches))):
        return
    inbox = initiatives.inbox(connection, initiatives.get(connection, initiative_id).project)
    runs.lock(connection, inbox)
    # Any that is unfinished never started, or was a check or a planning session.
    lifecycle.drop(connection, initiative_id, dict.fromkeys(kept, "its Initiative was deleted."))

    its_turns = turns.c.run_id == initiative_id
    cascade.delete_dependants(connection, turns, its_turns)
    cascade.delete_dependants(connection, tasks, worked_on, but=[dispatches])
    connection.execute(update(turns).where(its_turns).values(run_id=inbox))
    connection.execute(update(dispatches).where(its_dispatches).values(run_id=inbox, brief={}))
    texts = dict.fromkeys((*vars(Contract()), "check_command"), "")
    facts = dict.fromkeys(("reason", "drafted_verification", "pull_request", "issue_url"))
    connection.execute(
        update(tasks)
        .where(worked_on)
        .values(
            initiative_id=inbox,
            kind=Kind.DELETED,
            key=func.concat("foreman:deleted:", tasks.c.id),
            title=f"Deleted with Initiative {initiative_id}",
            labels=[],
            may_change=[],
            escalation=None,
            escalated=False,
            **texts,
            **facts,
        )
    )
