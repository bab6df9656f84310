"""Turning a plan into an Initiative, or into changes to the one it made before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, func, select, text

from foreman.errors import BadInput
from foreman.model.plans.diff import Change, change_for, respelt, with_stored_names
from foreman.model.plans.finished import settled
from foreman.model.plans.own_checks import NEED_A_PERSON, newly_trusted
from foreman.model.plans.plan import Plan, PlannedTask
from foreman.model.repository import RepositoryUrl
from foreman.model.task import TaskState
from foreman.queue import blockers, controls, dispatches, lifecycle, runs, tasks
from foreman.tracker import initiatives, projects


@dataclass(frozen=True)
class PlanChange:
    """What a plan does to one Task. A new Task has no id in a dry run."""

    task: PlannedTask
    change: Change
    id: int | None
    state: TaskState = TaskState.TODO
    trusted: frozenset[str] = frozenset()  # the fields that count from now on, as a person's


@dataclass(frozen=True)
class RunOptions:
    once: bool = False
    only_task_id: int | None = None


def find_initiative(
    connection: Connection, repository: RepositoryUrl, title: str, keys: Sequence[str] = ()
) -> int | None:
    """Also takes a lock, so that one plan submitted twice at once makes one Initiative."""
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(repository.identity))))
    found = initiatives.holding(connection, repository.identity, keys) if keys else None
    return found or initiatives.titled(connection, repository.identity, title)


def compare(connection: Connection, initiative_id: int | None, plan: Plan) -> list[PlanChange]:
    stored = tasks.by_key(connection, initiative_id) if initiative_id else {}
    home = initiatives.get(connection, initiative_id).repository_url if initiative_id else None
    outcomes = []
    planned, finished = settled(plan, stored)
    for task in with_stored_names(planned, stored):
        old = stored.get(task.key)
        new = respelt(task, old, home)
        state = old.state if old else TaskState.TODO
        change = change_for(new, old)
        trusted = newly_trusted(new, old, change, NEED_A_PERSON)
        outcomes.append(PlanChange(new, change, old.id if old else None, state, trusted))
    for key, change in finished.items():
        outcomes.append(PlanChange(stored[key].planned, change, stored[key].id, stored[key].state))
    return outcomes


def store_plan(
    connection: Connection,
    initiative_id: int | None,
    repository: RepositoryUrl,
    plan: Plan,
    project: str | None = None,
) -> tuple[int, list[PlanChange]]:
    """A new Initiative with no `project` joins that of its repository's newest."""
    if initiative_id:
        runs.lock(connection, initiative_id)
        current = initiatives.get(connection, initiative_id).project
        if project and projects.named(connection, project).key != current:
            raise BadInput(
                f"This plan is Initiative {initiative_id}, in project {current}. "
                "To make another in a different project, add --new."
            )
        initiatives.set_repository(connection, initiative_id, repository)
        initiatives.change(connection, initiative_id, title=plan.title, idea=plan.idea)
    else:
        key = projects.named(connection, project).key if project else None
        key = key or projects.of_repository(connection, repository.identity)
        initiative_id = initiatives.create(connection, key, plan.title, plan.idea, repository)
    for url in dict.fromkeys([*(task.repo for task in plan.tasks if task.repo), repository.url]):
        tasks.respell_repository(connection, initiative_id, url)
    outcomes = compare(connection, initiative_id, plan)
    known = {outcome.task.key: outcome.id for outcome in outcomes if outcome.id}
    if plan.finished:
        known |= {key: it.id for key, it in tasks.by_key(connection, initiative_id).items()}
    return initiative_id, write(connection, initiative_id, repository.url, outcomes, known)


def write(
    connection: Connection,
    initiative_id: int,
    url: str,
    outcomes: Sequence[PlanChange],
    known: Mapping[str, int],
) -> list[PlanChange]:
    """Carries out the changes in a locked Run. `known` has the stored Tasks' ids by key."""
    new = [outcome.task for outcome in outcomes if outcome.change == Change.ADDED]
    edited = [o.task for o in outcomes if o.change in (Change.REWRITTEN, Change.REOPENED)]
    ids = {**known, **tasks.add(connection, initiative_id, url, new)}
    dispatches.withdraw(connection, [ids[task.key] for task in edited])
    tasks.rewrite(connection, initiative_id, url, edited)
    tasks.trust(connection, {ids[o.task.key]: o.trusted for o in outcomes})
    after = {ids[task.key]: [ids[key] for key in task.after] for task in (*new, *edited)}
    blockers.replace(connection, after)
    reopened = [ids[o.task.key] for o in outcomes if o.change == Change.REOPENED]
    lifecycle.reopen(connection, initiative_id, dict.fromkeys(reopened))
    for outcome in outcomes:
        if outcome.change == Change.DONE:
            # As after a merge, a Triage that is under way is stopped.
            controls.mark_done(connection, ids[outcome.task.key], "its plan", merged=True)
        elif outcome.change == Change.ABANDONED:
            controls.drop(connection, ids[outcome.task.key], who="its plan")
    return [replace(o, id=ids[o.task.key]) for o in outcomes]


def open_run(connection: Connection, run_id: int, options: RunOptions) -> None:
    if initiatives.get(connection, run_id).inbox:
        raise BadInput(
            f"Initiative {run_id} is a project's Inbox, which never runs. Move a Task out of it "
            "with: opsee task link TASK --initiative N"
        )
    runs.lock(connection, run_id)
    runs.confine(connection, run_id, None)
    runs.wake(connection, run_id)
    lifecycle.admit(connection, run_id)
    if options.once or options.only_task_id is not None:
        _keep_one(connection, run_id, options.only_task_id)


def _keep_one(connection: Connection, run_id: int, wanted: int | None) -> None:
    ready = connection.scalars(
        text("""
            SELECT t.id FROM tasks t JOIN dispatches d ON d.task_id = t.id AND d.state <> 'ended'
            WHERE t.initiative_id = :run AND t.state = 'todo' AND t.kind <> 'trial'
            ORDER BY d.route LIKE 'nowhere:%', t.priority DESC, t.id
        """),
        {"run": run_id},
    ).all()
    if wanted is not None and wanted not in ready:
        raise BadInput(
            f"That Task is not Ready in Initiative {run_id}. "
            f"See why with: opsee task list --initiative {run_id}"
        )
    if ready:
        chosen = wanted or ready[0]
        runs.confine(connection, run_id, chosen)
        dispatches.withdraw(connection, [task_id for task_id in ready if task_id != chosen])
