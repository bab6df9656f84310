"""Repairing a clash: the later Task is stacked on the earlier, and its Worker hears the failure."""

from collections.abc import Sequence

from sqlalchemy import Connection, text

from foreman.model.checks.culprits import Clash
from foreman.pull_requests import records as pull_requests
from foreman.pull_requests import repairs
from foreman.pull_requests.repair_causes import Cause, RepairNeed
from foreman.queue import blockers, dispatches, tasks
from foreman.text import clip, one_line, printable
from foreman.trials import groups
from foreman.trials.groups import Group, Member

MOST_ROUNDS = 3

_WAS_CANCELLED = text("""
    SELECT EXISTS (
        SELECT FROM events e JOIN runs r ON r.id = e.run_id
        WHERE r.id = :run AND e.kind = 'control' AND e.task_id IS NULL AND r.state = 'active'
          AND e.data->>'action' = 'cancel' AND e.at > coalesce(r.summarised_at, '-infinity')
    )
""")

_OTHERS_TO_COME = text("""
    SELECT EXISTS (
        SELECT FROM dispatches d JOIN tasks t ON t.id = d.task_id
        WHERE d.run_id = :run_id AND d.state IN ('scheduled', 'queued', 'reserved', 'running')
          AND t.kind = 'task' AND t.id <> ALL(CAST(:members AS bigint[]))
          AND (t.repository_id, coalesce(t.base_branch, '')) = (:repository_id, :base_branch)
    )
""")


def need_of(
    clash: Clash, later: Member, earlier: Member | None, base: str, base_sha: str
) -> RepairNeed:
    if earlier:
        other, about = earlier.identifier, f'{earlier.identifier}, "{one_line(earlier.title)}"'
    else:
        other, about = base, f'the base branch "{base}" at {base_sha[:10]}'
    said = f"Together with {about}, {clash.failure.summary}.\n\n{clash.failure.output}"
    # The same commit may clash again, once a person has asked for another round.
    subject = f"{later.sha}:{later.dispatch_id}"
    if not (earlier or later.below or clash.failure.gate):
        # As the watcher of a code host would have it, whichever of the two finds it first.
        return RepairNeed(Cause.CONFLICT, subject, f"the conflict with {base}", printable(said))
    return RepairNeed(Cause.CLASH, subject, f"the clash with {other}", printable(said.strip()))


def problem_of(clash: Clash, earlier: Member | None, base: str) -> str:
    other = earlier.identifier if earlier else base
    return f"it clashes with {other}: together, {clip(one_line(clash.failure.summary), 700)}."


def may_start_round(connection: Connection, group: Group) -> bool:
    """A Run that was cancelled is still tried, but spends nothing more."""
    cancelled = connection.scalar(_WAS_CANCELLED, {"run": group.key.run_id})
    return group.rounds < MOST_ROUNDS and not cancelled


def count_round(connection: Connection, group: Group, members: Sequence[int]) -> None:
    """A trial in the middle of the night does not use up those at its end."""
    if not connection.scalar(_OTHERS_TO_COME, {**vars(group.key), "members": list(members)}):
        groups.change(connection, group.key, rounds=group.rounds + 1)


def repair(
    connection: Connection, later: Member, earlier: Member | None, need: RepairNeed, cap: int
) -> bool:
    """False, with nothing changed, if it may have no repair."""
    task = tasks.get(connection, later.id)
    if _is_a_persons(connection, later) or repairs.left(connection, task.id, cap) <= 0:
        return False
    if dispatches.is_busy(connection, task.id, task.branch_id):
        return False
    if earlier and not blockers.add_for_clash(connection, later.id, earlier.id):
        return False
    repairs.conclude_without_pull_request(connection, task.initiative_id)
    return repairs.enqueue(connection, task.id, later.sha, need, cap)


def remedy(connection: Connection, member: Member, cap: int) -> str:
    grant = f"opsee foreman repair {member.identifier} --grant 1"
    if _is_a_persons(connection, member):
        return f"Push a fix, or hand its branch back with: {grant}"
    if repairs.left(connection, member.id, cap) <= 0:
        return f"It is at its cap of repairs. Push a fix, or allow another with: {grant}"
    return f"Push a fix, or have it tested and repaired again with: {recheck(member)}"


def recheck(member: Member) -> str:
    return f"opsee foreman recheck {member.identifier}"


def _is_a_persons(connection: Connection, member: Member) -> bool:
    pull = pull_requests.find(connection, member.id)
    return pull is not None and pull.taken_over
