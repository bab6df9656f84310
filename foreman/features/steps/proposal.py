"""What the Task of a proposed feature starts with: the checks that its run made, as its own."""

from sqlalchemy import Connection

from foreman.checks import evidence, gate_results, reviews
from foreman.features import scope
from foreman.features.answers import SecurityReview, Validation
from foreman.features.state import Action, Feature
from foreman.features.steps.order import OrderContext
from foreman.git.remote_refs import RemoteRefs
from foreman.model.checks.review import Criterion, Review, ReviewRound, ReviewStatus
from foreman.pull_requests import records as pull_requests
from foreman.queue.record import attempts
from foreman.steps.workspace.prepare import current_attempt


def record_checks(context: OrderContext, remote: RemoteRefs) -> None:
    job, sha, task_id = context.job, context.feature.head, context.job.claim.task_id
    assert sha, "the branch is opened first"
    attempt, review = current_attempt(job, job.work.attempt, remote), as_review(context.feature)
    shared = [gate.name for gate in attempt.recipe.gates]

    def record(connection: Connection) -> None:
        if attempts.open_number(connection, task_id) is None:
            attempts.open_next(connection, job.claim, attempt)
        ran = evidence.gates_passed(connection, task_id, sha)
        gate_results.note_skipped(connection, task_id, [it for it in shared if it not in ran])
        attempts.change_open(connection, task_id, own_gates=[it for it in ran if it not in shared])
        # There is none if an earlier release made the integration test.
        if found := evidence.at(connection, task_id, sha):
            approved = ReviewRound(sha, found.change, ReviewStatus.APPROVED, review)
            reviews.record(connection, job.claim, approved)
            pull_requests.change(connection, task_id, gated_sha=sha)

    job.record(record)


def as_review(feature: Feature) -> Review:
    """Both members of the panel have passed it."""
    validated, secured = (
        feature.files[feature.steps[role].review_ref or ""]
        for role in (Action.VALIDATE, Action.SECURE)
    )
    validation = Validation.model_validate_json(validated)
    security, unmet = SecurityReview.model_validate_json(secured), scope.of(feature).unmet
    return Review(
        approved=True,
        risk=validation.risk,
        summary=f"{validation.summary}\n\nSecurity: {security.summary}",
        criteria=[
            Criterion(
                criterion=feature.criteria.get(it.criterion, it.criterion),
                met=it.met,
                evidence=f"{it.code} (test: {it.test})",
            )
            for it in validation.criteria
            if it.criterion.upper() not in unmet
        ],
        findings=[*validation.findings, *security.findings],
    )
