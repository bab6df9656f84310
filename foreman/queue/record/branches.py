"""The branches that the Foreman writes, and each push, recorded before it is made."""

from uuid import UUID

from sqlalchemy import Connection, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import branches, dispatches, pushes, tasks
from foreman.errors import Interrupted
from foreman.model.dispatch import Assignment, Branch, Claim, Stage
from foreman.model.recipe.naming import STACK_BASE
from foreman.model.stop import Stop
from foreman.queue import leases
from foreman.queue.record import checkpoints, events

_NOTE_WORKSPACE = text("""
    WITH writer AS (
        UPDATE dispatches SET branch_id = :branch WHERE id = :dispatch
    ), task AS (
        UPDATE tasks SET branch_id = :branch, workspace_host_id = :host WHERE id = :task
        RETURNING repository_id
    )
    UPDATE repositories SET default_branch = :default
    WHERE id = (SELECT repository_id FROM task) AND default_branch IS DISTINCT FROM :default
""")

_UNDER_A_PERSON = text("""
    SELECT EXISTS (
        SELECT FROM branches lower JOIN tasks owner ON owner.branch_id = lower.id
        JOIN blockers ON blocker_id = owner.id
        JOIN pull_requests p ON p.task_id = blockers.task_id
        WHERE lower.repository_id = :repository AND lower.name = :name
          AND p.taken_over AND p.state = 'open'
    )
""")

# Even of a branch that is long merged and deleted, since its pushes are kept under its name.
_NAMES_OF_OTHERS = text("""
    SELECT name FROM branches b WHERE repository_id = :repository AND (
        id IN (SELECT branch_id FROM tasks WHERE repository_id = :repository AND id <> :task)
        OR id IN (SELECT branch_id FROM dispatches WHERE state <> 'ended' AND task_id <> :task)
        OR EXISTS (SELECT FROM pushes p JOIN dispatches d ON d.id = p.dispatch_id
                   WHERE p.branch_id = b.id AND d.task_id <> :task)
    )
""")

# Deleting a branch closes the pull requests that target it.
_SPENT_BASES = text("""
    SELECT base.name, ARRAY(SELECT new_sha FROM pushes WHERE branch_id = base.id) AS ours
    FROM branches base
    JOIN branches own ON own.repository_id = base.repository_id
                     AND own.name = left(base.name, -length(:suffix))
    WHERE base.repository_id = :repository AND NOT base.retired
      AND right(base.name, length(:suffix)) = :suffix
      AND (SELECT bool_and(state IN ('done', 'dropped')) AND bool_or(state = 'done')
           FROM tasks WHERE repository_id = :repository AND branch_id = own.id)
      AND NOT EXISTS (
          SELECT FROM tasks t LEFT JOIN branches its ON its.id = t.branch_id
          LEFT JOIN pull_requests p ON p.task_id = t.id
          WHERE t.repository_id = :repository AND (
              its.id = base.id OR p.state = 'open' AND p.base = base.name
              OR t.state NOT IN ('done', 'dropped') AND base.name IN (its.target, t.base_branch)
          )
      )
""")


def names_of_others(connection: Connection, work: Assignment) -> set[str]:
    """Takes a lock, so that one of the rest can be reserved."""
    key = func.hashtext(f"branches {work.repository_id}")
    connection.execute(select(func.pg_advisory_xact_lock(key)))
    ids = {"repository": work.repository_id, "task": work.claim.task_id}
    own = {work.branch.name, work.branch.name + STACK_BASE} if work.branch else set()
    return set(connection.scalars(_NAMES_OF_OTHERS, ids)) - own


def reserve(connection: Connection, work: Assignment, branch: Branch) -> None:
    """Makes this Dispatch its writer, before there is a Workspace to note."""
    key = {"repository_id": work.repository_id, "name": branch.name}
    row = insert(branches).values(base_sha=branch.base_sha, **key)
    upsert = row.on_conflict_do_update(index_elements=list(key), set_=key)
    branch_id = connection.scalar(upsert.returning(branches.c.id))
    this = update(dispatches).where(dispatches.c.id == work.claim.dispatch_id)
    connection.execute(this.values(branch_id=branch_id))


def spent_bases(connection: Connection, repository_id: int) -> dict[str, list[str]]:
    """The `-base` branches that nothing stands on any more, each with what was pushed to it."""
    rows = connection.execute(_SPENT_BASES, {"repository": repository_id, "suffix": STACK_BASE})
    return {row.name: row.ours for row in rows}


def retire(connection: Connection, repository_id: int, name: str) -> None:
    this = (branches.c.repository_id == repository_id) & (branches.c.name == name)
    connection.execute(update(branches).where(this).values(retired=True))


def save(connection: Connection, repository_id: int, branch: Branch) -> int:
    facts = {name: value for name, value in vars(branch).items() if name not in ("name", "ours")}
    row = insert(branches).values(repository_id=repository_id, name=branch.name, **facts)
    upsert = row.on_conflict_do_update(index_elements=["repository_id", "name"], set_=facts)
    branch_id: int = connection.execute(upsert.returning(branches.c.id)).scalar_one()
    return branch_id


def pushed_to(connection: Connection, repository_id: int, name: str) -> frozenset[str]:
    """Every commit that the Foreman has set out to push to a branch."""
    this = (branches.c.repository_id == repository_id) & (branches.c.name == name)
    return frozenset(connection.scalars(select(pushes.c.new_sha).join(branches).where(this)))


def may_rewrite(connection: Connection, repository_id: int, name: str) -> bool:
    """Not if a person has ever pushed to it, or has taken over a branch that is stacked on it."""
    this = (branches.c.repository_id == repository_id) & (branches.c.name == name)
    found = set(connection.scalars(select(pushes.c.expected_sha).join(branches).where(this)))
    if found - {None} - pushed_to(connection, repository_id, name):
        return False
    return not connection.scalar(_UNDER_A_PERSON, {"repository": repository_id, "name": name})


def note_workspace(
    connection: Connection,
    work: Assignment,
    host_id: UUID | None,
    branch: Branch,
    default_branch: str,
) -> None:
    """Makes this host's Workspace the current one, and this Dispatch the branch's writer."""
    branch_id = save(connection, work.repository_id, branch)
    ids = {"dispatch": work.claim.dispatch_id, "task": work.claim.task_id, "branch": branch_id}
    connection.execute(_NOTE_WORKSPACE, {**ids, "host": host_id, "default": default_branch})


def intend_push(
    connection: Connection,
    claim: Claim,
    expected: str | None,
    new: str,
    branch_id: int | None = None,
) -> None:
    """To the Dispatch's own branch, unless another is named."""
    this = select(dispatches).where(dispatches.c.id == claim.dispatch_id)
    dispatch = connection.execute(this).one()
    # The host may not have heard yet, and a push cannot be taken back.
    if dispatch.stop in (Stop.CANCEL, Stop.DONE, Stop.DROP):
        raise Interrupted("it was stopped before its push")
    connection.execute(
        insert(pushes).values(
            branch_id=branch_id or dispatch.branch_id,
            dispatch_id=dispatch.id,
            expected_sha=expected,
            new_sha=new,
        )
    )


def confirm_push(connection: Connection, claim: Claim, sha: str, *, shared: bool = False) -> None:
    checkpoints.forget(connection, claim.task_id)
    name = connection.scalar(
        text("""
            UPDATE branches SET head_sha = :sha, shared = shared OR :shared
            WHERE id = (SELECT branch_id FROM dispatches WHERE id = :dispatch) RETURNING name
        """),
        {"dispatch": claim.dispatch_id, "sha": sha, "shared": shared},
    )
    events.record(connection, claim.run_id, "handoff", claim.task_id, branch=name, sha=sha)
    leases.advance(connection, claim, Stage.GATES)


def note_their_push(connection: Connection, task_id: int, sha: str) -> None:
    """A person has pushed to the Task's branch, so its history may only grow from now on."""
    its = select(tasks.c.branch_id).where(tasks.c.id == task_id).scalar_subquery()
    connection.execute(
        update(branches).where(branches.c.id == its).values(head_sha=sha, shared=True)
    )
