"""A feature run's Dispatch on its host: finding its order, and reporting back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from foreman.features import orchestrator, orders, records
from foreman.features.results import Published, Result
from foreman.features.state import Action, Feature, FeatureHalt, Order
from foreman.features.steps import prompts
from foreman.git.remote_refs import RemoteRefs
from foreman.model import ending as endings
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.model.task import TaskState
from foreman.prompts.compose import accepted_learnings
from foreman.steps.job import EndsHere, Job
from foreman.text import storable


class BranchLost(Exception):
    """The feature branch is not as the run left it."""


@dataclass(frozen=True)
class OrderContext:
    job: Job
    feature: Feature
    order: Order

    def list_remote(self) -> RemoteRefs:
        return self.job.mirror.update(self.job.lease)

    def fetch(self, remote: RemoteRefs, branch: str | None, sha: str | None) -> str:
        """Brings `sha` to the mirror from a branch that must still hold it. Returns its tip."""
        assert branch, "a branch is recorded with its first commit"
        assert sha
        mirror, tip = self.job.mirror, remote.branches.get(branch)
        if tip:
            mirror.fetch(self.job.lease, branch, tip)
        if not (tip and mirror.has(sha) and mirror.contains(tip, sha)):
            raise BranchLost(f'The branch "{branch}" should hold {sha}, and no longer does.')
        return tip

    def changed_files(self, since: str, sha: str) -> list[str]:
        """Both ends of a move are listed."""
        options = ("-r", "-z", "--name-only", "--no-renames")
        listing = self.job.mirror.run("diff-tree", *options, since, sha)
        return [storable(name) for name in listing.split("\0") if name]

    def prompt(self, default_sha: str, commands: Sequence[str] = ()) -> str:
        ids = [steer.id for steer in self.feature.steering]
        texts = self.job.read(lambda connection: records.steering_texts(connection, ids))
        mirror, parts = self.job.mirror, prompts.parts_of(self.feature, self.order)
        role = "\n\n".join(mirror.prompts(default_sha).text_for(part).strip() for part in parts)
        path = mirror.recipe(default_sha).learnings_file
        learnings = accepted_learnings(mirror, default_sha, path)
        return prompts.compose(self.feature, self.order, role, texts, commands, learnings)


def stop_if(ending: Ending | None) -> None:
    if ending:
        raise EndsHere(ending)


def serve(job: Job, perform: Callable[[OrderContext], Result]) -> Ending:
    """The result commits with the settlement, so it counts once however often this runs."""
    run_id, task_id = job.claim.run_id, job.claim.task_id
    row = job.read(lambda connection: records.find(connection, run_id))
    feature = Feature(**row.state, files=row.files) if row else None
    if not (row and feature and (order := feature.order_of(task_id))):
        reason = "only its feature run starts it. See: opsee factory list"
        return endings.blocked(Outcome.NOT_ORDERED, reason)
    about = {"FOREMAN_FEATURE": feature.name, "FOREMAN_SUBJECT": order.subject}
    about["FOREMAN_ROLE"] = feature.role_of(order)
    job.variables = row.trace | job.variables | about
    result: Result | None = None

    def report(connection: Connection, ending: Ending) -> None:
        reported = Outcome.COMPLETED if isinstance(result, Published) else Outcome.REPORTED
        found = (task_id, result) if result and ending.outcome == reported else None
        orchestrator.advance(connection, run_id, found)

    job.on_settled.append(report)
    try:
        result = perform(OrderContext(job, feature, order))
    except BranchLost as lost:
        result = FeatureHalt(cause="branch", reason=str(lost))
    if order.action == Action.BUILD:
        return Ending(Outcome.REPORTED, orders.waiting(feature), state=TaskState.TODO)
    # The Task that holds the pull request is done when a person merges it.
    return endings.completed() if isinstance(result, Published) else Ending(Outcome.REPORTED)
