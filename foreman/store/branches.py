"""The branches that the Foreman writes, and each push, recorded before it is made."""

from uuid import UUID

from sqlalchemy import Connection, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.model.dispatches import Assignment, Branch, Claim, Stage
from foreman.store import events, leases
from foreman.store.tables import branches, repositories, tasks


def note_workspace(
    connection: Connection, work: Assignment, host_id: UUID, branch: Branch, default_branch: str
) -> None:
    """Makes this host's Workspace the current one, and this Dispatch the branch's writer."""
    shas = {"base_sha": branch.base_sha, "head_sha": branch.head_sha}
    row = insert(branches).values(repository_id=work.repository_id, name=branch.name, **shas)
    upsert = row.on_conflict_do_update(index_elements=["repository_id", "name"], set_=shas)
    branch_id = connection.scalar(upsert.returning(branches.c.id))
    leases.change(connection, work.claim, branch_id=branch_id)
    this_task = update(tasks).where(tasks.c.id == work.claim.task_id)
    connection.execute(this_task.values(branch_id=branch_id, workspace_host_id=host_id))
    renamed = update(repositories).where(
        repositories.c.id == work.repository_id,
        repositories.c.default_branch.is_distinct_from(default_branch),
    )
    connection.execute(renamed.values(default_branch=default_branch))


def intend_push(connection: Connection, claim: Claim, expected: str | None, new: str) -> None:
    connection.execute(
        text("""
            INSERT INTO pushes (branch_id, dispatch_id, expected_sha, new_sha)
            SELECT branch_id, id, :expected, :new FROM dispatches WHERE id = :dispatch
        """),
        {"dispatch": claim.dispatch_id, "expected": expected, "new": new},
    )


def confirm_push(connection: Connection, claim: Claim, sha: str) -> None:
    name = connection.scalar(
        text("""
            UPDATE branches SET head_sha = :sha
            WHERE id = (SELECT branch_id FROM dispatches WHERE id = :dispatch) RETURNING name
        """),
        {"dispatch": claim.dispatch_id, "sha": sha},
    )
    events.record(connection, claim.run_id, "handoff", claim.task_id, branch=name, sha=sha)
    leases.advance(connection, claim, Stage.GATES)
