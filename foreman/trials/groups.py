"""A Run's Tasks that are tried together, because they go to one branch of one repository."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.checks.red_base import fixes_base
from foreman.checks.results import Results
from foreman.db.rows import typed
from foreman.db.tables import tasks, trial_results, trials
from foreman.model.checks.merge_order import in_merge_order

PASSED = "passed"

_GROUPS = text("""
    SELECT g.*, d.step,
           coalesce(g.seen_tip IS NOT NULL AND g.seen_tip IS DISTINCT FROM g.tried_tip
                    AND g.repeat_at <= now() OR g.retry_at <= now(), false) AS repeat_due,
           ARRAY(SELECT t.id FROM jsonb_each_text(g.answers) answer
                 JOIN tasks t ON t.id = CAST(answer.key AS bigint)
                 WHERE answer.value = :passed AND t.state <> 'done' AND NOT EXISTS (
                     SELECT FROM pull_requests WHERE task_id = t.id AND state = 'merged'
                 )) AS passed
    FROM trials g LEFT JOIN dispatches d ON d.task_id = g.task_id AND d.state <> 'ended'
    WHERE g.run_id = :run ORDER BY g.repository_id, g.base_branch
""")

_MEMBERS = text("""
    SELECT t.id, t.identifier, t.title, t.labels, t.repository_id, t.repository_url,
           coalesce(t.base_branch, '') AS base_branch, b.name AS branch, b.head_sha AS sha,
           ARRAY(SELECT blocker_id FROM blockers WHERE task_id = t.id ORDER BY 1) AS after,
           latest.id AS dispatch_id,
           EXISTS (SELECT FROM pull_requests WHERE task_id = t.id AND state = 'merged') AS merged,
           coalesce(extract(epoch FROM now() - latest.ended_at), 0)::float8 AS idle_seconds
    FROM tasks t JOIN branches b ON b.id = t.branch_id LEFT JOIN LATERAL (
        SELECT id, ended_at FROM dispatches WHERE task_id = t.id ORDER BY id DESC LIMIT 1
    ) latest ON true
    WHERE t.id = ANY(CAST(:tasks AS bigint[]))
""")

_NOTE_TIP = text("""
    INSERT INTO trials AS g (run_id, repository_id, base_branch, seen_tip)
    SELECT :run_id, :repository_id, :base_branch, :tip WHERE NOT EXISTS (
        SELECT FROM trials WHERE (run_id, repository_id, base_branch, seen_tip)
                                 = (:run_id, :repository_id, :base_branch, :tip)
    ) AND EXISTS (SELECT FROM runs WHERE id = :run_id)
    ON CONFLICT (run_id, repository_id, base_branch) DO UPDATE SET seen_tip = :tip
""")


@dataclass(frozen=True)
class GroupKey:
    run_id: int
    repository_id: int
    base_branch: str  # empty for the default branch


@dataclass(frozen=True)
class Group:
    """A row of `trials`, whose table says what each column is."""

    key: GroupKey
    task_id: int | None
    under_way: bool
    answers: Mapping[str, str]
    rounds: int
    seen_tip: str | None
    failures: int
    # Of its internal Task's Dispatch, if it has one.
    step: str | None
    repeat_due: bool
    # The unmerged Tasks that passed its latest trial.
    passed: Sequence[int]


@dataclass(frozen=True)
class Member:
    id: int
    identifier: str
    title: str
    group: GroupKey
    repository_url: str
    branch: str
    sha: str
    below: Sequence[int]  # the members that it is stacked on
    fixes_base: bool
    dispatch_id: int | None  # its latest
    idle_seconds: float
    results: Results


def of_run(connection: Connection, run_id: int) -> list[Group]:
    rows = connection.execute(_GROUPS, {"run": run_id, "passed": PASSED})
    return [typed(Group, row, key=typed(GroupKey, row)) for row in rows]


def get(connection: Connection, key: GroupKey) -> Group:
    return next(it for it in of_run(connection, key.run_id) if it.key == key)


def add(connection: Connection, key: GroupKey) -> Group:
    connection.execute(insert(trials).values(vars(key)).on_conflict_do_nothing())
    return get(connection, key)


def change(connection: Connection, key: GroupKey, **values: Any) -> None:
    connection.execute(update(trials).filter_by(**vars(key)).values(values))


def note_tip(connection: Connection, key: GroupKey, tip: str) -> None:
    connection.execute(_NOTE_TIP, {**vars(key), "tip": tip})


def start_rounds_again(connection: Connection, run_id: int) -> None:
    connection.execute(update(trials).filter_by(run_id=run_id).values(rounds=0))


def forget_results(connection: Connection, key: GroupKey) -> None:
    its = select(tasks.c.id).filter_by(initiative_id=key.run_id, repository_id=key.repository_id)
    its = its.where(func.coalesce(tasks.c.base_branch, "") == key.base_branch)
    connection.execute(delete(trial_results).where(trial_results.c.task_id.in_(its)))


def members(
    connection: Connection, run_id: int, in_review: Mapping[int, Results]
) -> dict[GroupKey, list[Member]]:
    """The Tasks that may be tried, in the order to merge them."""
    wanted = {it for it, its in in_review.items() if its.readiness and its.readiness.may_be_tried}
    rows = {row.id: row for row in connection.execute(_MEMBERS, {"tasks": list(wanted)})}

    def below(task_id: int) -> list[int]:
        """One that was merged into the branch below it is tried as a part of that."""
        direct = (it for it in rows[task_id].after if it in wanted)
        return [lower for it in direct for lower in (below(it) if rows[it].merged else [it])]

    found = {}
    for row in (it for it in rows.values() if not it.merged):
        found[row.id] = typed(
            Member,
            row,
            group=GroupKey(run_id, row.repository_id, row.base_branch),
            below=below(row.id),
            fixes_base=fixes_base(row.labels),
            results=in_review[row.id],
        )
    first = [it.id for it in found.values() if it.fixes_base]
    grouped: dict[GroupKey, list[Member]] = {}
    for task_id in in_merge_order({it.id: it.below for it in found.values()}, first):
        grouped.setdefault(found[task_id].group, []).append(found[task_id])
    return grouped
