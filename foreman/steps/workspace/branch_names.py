"""Choosing the name of a Task's branch."""

from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import Connection

from foreman.git.remote_refs import RemoteRefs
from foreman.model.dispatch import Branch
from foreman.model.recipe.naming import STACK_BASE, branch_name, has_task_number
from foreman.queue.record import branches
from foreman.steps.job import Job


def choose_branch(
    job: Job, template: str | None, names: Mapping[str, str], remote: RemoteRefs
) -> Branch:
    """The Task's branch as the remote has it. A name that someone else took is stepped around."""
    known = job.work.branch
    tip = remote.branches.get(known.name) if known else None
    if known and tip and (tip in known.ours or known.head_sha):
        return replace(known, head_sha=tip, shared=known.shared or tip not in known.ours)
    name = free_name(job, template, names, remote)
    if known is None:
        return Branch(name, remote.default_sha)
    ours = known.ours if known.name == name else frozenset()
    return replace(known, name=name, head_sha=None, ours=ours, shared=False)


def free_name(job: Job, template: str | None, names: Mapping[str, str], remote: RemoteRefs) -> str:
    """Two Tasks' titles or keys can give one name, and neither may have pushed yet."""
    wanted, work = branch_name(template, names), job.work
    # A stack's base is the Task's own, and no reason to step around its name.
    own = f"{work.branch.name}{STACK_BASE}" if work.branch else None
    remote = replace(
        remote,
        branches={name: sha for name, sha in remote.branches.items() if name != own},
        others=remote.others - {own},
    )
    if has_task_number(template):
        return remote.free_name(wanted)

    def reserve(connection: Connection) -> str:
        name = remote.free_name(wanted, branches.names_of_others(connection, work))
        branches.reserve(connection, work, Branch(name, remote.default_sha))
        return name

    return job.record(reserve)
