"""When a trial is due, and starting it. The caller holds the Run's lock."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, text, update

from foreman.checks import results
from foreman.checks.results import Results
from foreman.db.tables import dispatches, trial_task_ids
from foreman.model.checks.ci import CiState
from foreman.model.checks.readiness import Standing
from foreman.model.dispatch import Stage, Step
from foreman.model.plans.plan import PlannedTask
from foreman.model.task import Contract, Kind, Priority
from foreman.queue import lifecycle, runs, tasks
from foreman.trials import answers, groups
from foreman.trials.groups import Group, Member

# How long a Task waits for the rest of a busy Run, before it is tried with those that are there.
LONGEST_WAIT_SECONDS = 180

# Cheap, and it errs toward too many.
_MAY_BE_DUE = text("""
    SELECT DISTINCT t.initiative_id FROM tasks t JOIN branches b ON b.id = t.branch_id
    LEFT JOIN trial_results result ON result.task_id = t.id AND result.sha = b.head_sha
    LEFT JOIN pull_requests p ON p.task_id = t.id
    LEFT JOIN trials g ON (g.run_id, g.repository_id, g.base_branch)
                          = (t.initiative_id, t.repository_id, coalesce(t.base_branch, ''))
    WHERE t.state = 'in_review' AND t.kind = 'task' AND t.lands_on_id IS NULL
      AND p.state IS DISTINCT FROM 'merged' AND (
        result.task_id IS NULL OR p.ci = 'failed' OR g.under_way OR g.retry_at <= now()
        OR g.seen_tip IS DISTINCT FROM g.tried_tip AND g.repeat_at <= now()
    ) ORDER BY 1
""")


def keeps_run_active(connection: Connection, run_id: int) -> bool:
    """For a Run with nothing else to do. Starts the trials that are due, and says whether some
    answer is on its way."""
    _note_those_that_failed(connection, run_id)
    in_review = results.in_review(connection, run_id)
    started = stuck = False
    for group, members in _with_members(connection, run_id, in_review):
        if group.step == Step.TRIAL:
            stuck = True  # or the Run would have something to do
        elif _is_outdated(group, members):
            _start(connection, group, members, Step.TRIAL)
            started = True
    pending = [
        it
        for it in in_review.values()
        if it.readiness and it.readiness.standing == Standing.PENDING
    ]
    if started and not _has_dispatch(connection, run_id):
        return keeps_run_active(connection, run_id)  # each was answered on the spot
    return started or any(not stuck or it.ci.state == CiState.PENDING for it in pending)


def runs_to_look_at(connection: Connection) -> Sequence[int]:
    return connection.scalars(_MAY_BE_DUE).all()


def start_overdue(connection: Connection, run_id: int) -> bool:
    """What a Run's going quiet will not bring about, or not soon. True if there was any."""
    _note_those_that_failed(connection, run_id)
    in_review, any_due = results.in_review(connection, run_id), False
    for group, members in _with_members(connection, run_id, in_review):
        if group.step:
            continue
        if not _is_outdated(group, members):
            if not (group.repeat_due and members):
                continue
            _start(connection, group, members, Step.RETRIAL)
        elif runs.get(connection, run_id).quiet:
            runs.wake(connection, run_id)
        elif _has_waited(members):
            _start(connection, group, members, Step.TRIAL)
        else:
            continue
        any_due = True
    return any_due


def _with_members(
    connection: Connection, run_id: int, in_review: Mapping[int, Results]
) -> list[tuple[Group, Sequence[Member]]]:
    members = groups.members(connection, run_id, in_review) if in_review else {}
    known = {it.key: it for it in groups.of_run(connection, run_id)}
    return [(known.get(key) or groups.add(connection, key), its) for key, its in members.items()]


def _is_outdated(group: Group, members: Sequence[Member]) -> bool:
    return any(it.results.trial is None for it in members) or answers.lost_one(group, members)


def _has_waited(members: Sequence[Member]) -> bool:
    untried = (it for it in members if it.results.trial is None)
    return any(it.idle_seconds >= LONGEST_WAIT_SECONDS for it in untried)


def _has_dispatch(connection: Connection, run_id: int) -> bool:
    return any(it.step == Step.TRIAL for it in groups.of_run(connection, run_id))


def _note_those_that_failed(connection: Connection, run_id: int) -> None:
    for group in groups.of_run(connection, run_id):
        if group.under_way and not group.step:
            answers.note_failure(connection, group)


def _start(connection: Connection, group: Group, members: Sequence[Member], step: Step) -> None:
    if group.step:
        # The Run now waits for the repeat that is under way, which a trial follows if need be.
        its = update(dispatches).filter_by(task_id=group.task_id)
        connection.execute(its.where(dispatches.c.state != "ended").values(step=step))
    elif tip := _passed_alone_on(group, members):
        answers.note_passed_alone(connection, group, members[0], tip)
    else:
        task_id = group.task_id or _create(connection, group, members[0].repository_url)
        tasks.set_columns(connection, [task_id], repository_url=members[0].repository_url)
        groups.change(connection, group.key, task_id=task_id, under_way=True)
        lifecycle.enqueue(connection, task_id, step, Stage.GATES)


def _passed_alone_on(group: Group, members: Sequence[Member]) -> str | None:
    """The base's tip, if the only member passed its own Gates on it and no later one is known."""
    evidence = members[0].results.evidence
    if len(members) > 1 or group.task_id or evidence is None:
        return None
    return evidence.base_tip if group.seen_tip in (None, evidence.base_tip) else None


def _create(connection: Connection, group: Group, url: str) -> int:
    key = group.key
    name = f"foreman:trial:{key.repository_id}:{key.base_branch}"
    title = f"Testing the Tasks of Initiative {key.run_id} together"
    internal = PlannedTask(name, title, Contract(), Priority.HIGH, base=key.base_branch or None)
    columns = {"kind": Kind.TRIAL, "repository_id": key.repository_id}
    task_id = connection.scalar(trial_task_ids)
    return tasks.create(connection, key.run_id, url, internal, task_id, **columns)
