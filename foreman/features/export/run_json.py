"""A feature run as `run.json`, version 1, and the run directory around it."""

from collections.abc import Mapping
from typing import Any

from foreman.features import steering
from foreman.features.approvals import SHOWS, question_ref
from foreman.features.state import (
    ACCEPTANCE_TESTS,
    BRIEF,
    DESIGN,
    PR_BODY,
    SLICES,
    STORY,
    TEST_REPORT,
    VALIDATION_REPORT,
    Action,
    Approval,
    Feature,
    Phase,
    Piece,
    Slice,
    Steer,
)

_ARTIFACTS = {
    "story": STORY,
    "design_brief": DESIGN,
    "technical_brief": BRIEF,
    "test_report": TEST_REPORT,
    "validation_report": VALIDATION_REPORT,
    "pr_body": PR_BODY,
}
_WORKTREES = ".opencode/worktrees"
_STEP_STATUS = {Phase.DUE: "rejected", Phase.ACCEPTED: "accepted", Phase.BLOCKED: "blocked"}
_SLICE_STATUS = {
    Phase.REVIEW: "review",
    Phase.MERGE: "review",
    Phase.ACCEPTED: "merged",
    Phase.BLOCKED: "blocked",
}
_AS_STORED = {
    *("external_ref", "base_ref", "base_commit", "branch", "mode", "status", "title"),
    *("max_parallel_slices", "max_retries", "review_tier", "pr_mode", "debug_snapshot"),
}


def manifest(feature: Feature) -> dict[str, Any]:
    """All but the times and the costs, which the store keeps. Its `worktree` is null: a Workspace
    is on whichever host has the work."""
    run = {"schema_version": 1, "run_id": feature.name, **feature.model_dump(include=_AS_STORED)}
    if feature.continuation:
        run["continuation"] = _continuation(feature, feature.continuation)
    tests = feature.slices.get(ACCEPTANCE_TESTS)
    return run | {
        "worktree": None,
        "head": feature.head,
        "gates": {name: _gate(name, it) for name, it in feature.approvals.items()},
        "steps": [
            _unless_over(feature, _step(step)) for step in feature.steps.values() if step.attempts
        ],
        "slices": [_unless_over(feature, _slice(each)) for each in feature.planned],
        "acceptance_tests": tests and _unless_over(feature, _slice(tests)),
        "remedies": [_unless_over(feature, _slice(it)) for it in feature.remedies],
        "verifier": _verdict(feature, Action.VERIFY),
        "validator": _verdict(feature, Action.VALIDATE),
        "security_review": _verdict(feature, Action.SECURE),
        "steering": steering_state(feature),
        "pr_url": feature.ending.get("pr_url"),
        "terminal_result": terminal_result(feature),
    }


def _continuation(feature: Feature, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The format demands each `worktree`, and a target even before its branch is opened."""
    parent = stored["parent"]
    branch = feature.branch or f"feature-{feature.name}"
    target = {
        "run_id": feature.name,
        "branch": branch,
        "base_ref": feature.base_ref,
        "base_commit": feature.base_commit or parent["commit"],
        "worktree": f"{_WORKTREES}/{branch}",
    }
    parent = parent | {"worktree": f"{_WORKTREES}/{parent['branch']}"}
    return {**stored, "parent": parent, "target": target}


def directory(feature: Feature, messages: Mapping[int, str]) -> dict[str, str]:
    """Every file but `run.json`. `messages` has the text of each steering message."""
    files = dict(feature.files)
    for steer in feature.steering:
        files[steering.ref(steer)] = steering.file(steer.id, steer.created_at, messages[steer.id])
    return files


def terminal_result(feature: Feature) -> dict[str, Any] | None:
    if feature.status == "running":
        return None
    return {
        "status": feature.status,
        "run_id": feature.name,
        **dict.fromkeys(("pr_url", "pr_number", "repository", "draft")),
        "summary": f"The run ended as {feature.status}.",
        "artifacts": {name: ref for name, ref in _ARTIFACTS.items() if ref in feature.files},
    } | feature.ending


def pointer(steer: Steer) -> dict[str, Any]:
    return steer.model_dump() | {"id": str(steer.id), "ref": steering.ref(steer)}


def steering_state(feature: Feature) -> dict[str, Any]:
    unchecked = [pointer(steer) for steer in feature.unchecked_steering]
    return {
        "schema_version": 1,
        "generation": len(feature.steering),
        "pending": next((it for it in unchecked if not it["consumed_at"]), None),
        "uncheckpointed": next((it for it in unchecked if it["consumed_at"]), None),
        "history": [pointer(steer) | _last_event(steer) for steer in feature.steering],
    }


def resume_payload(feature: Feature) -> dict[str, Any]:
    run = {"schema_version": 1, "run_id": feature.name}
    state = steering_state(feature)
    pointers = {name: state[name] for name in ("pending", "uncheckpointed")}
    # No command consumes steering here: the run does it itself.
    fixed = {"kind": "operator-steering-pointer", "consume": None, "raw_message_included": False}
    return {"resume": run | {"kind": "existing-run-resume"}, "steering": run | pointers | fixed}


def _last_event(steer: Steer) -> dict[str, str]:
    if not steer.consumed_at:
        return {"event": "queued"}
    return {"event": "consumed", "source_ref": steering.pending_ref(steer)}


def _gate(name: str, approval: Approval) -> dict[str, Any]:
    question, artifact = question_ref(name), SHOWS[name][0]
    return {
        "status": approval.status,
        "artifact": artifact,
        "question_ref": question,
        "shows": list(approval.shown),
        "hash": approval.hash,
        "pending_snapshot": {
            "question_ref": question,
            "question_hash": approval.shown[question],
            "artifact_ref": artifact,
            "artifact_hash": approval.shown[artifact],
            "created_at": approval.created_at,
        },
        "answered_at": approval.answered_at,
        "answer": approval.answer,
        "approval_source": approval.source,
        "answered_by": approval.answered_by,
        "decision_note": approval.note,
    }


def _unless_over(feature: Feature, piece: dict[str, Any]) -> dict[str, Any]:
    """Nothing is still under way in a run that has ended."""
    cut_short = feature.status != "running" and piece["status"] in ("running", "review")
    return piece | {"status": "blocked"} if cut_short else piece


def _step(step: Piece) -> dict[str, Any]:
    shown: dict[str, Any] = {"agent": step.id, "status": _STEP_STATUS.get(step.phase, "running")}
    shown |= step.model_dump(include={"attempts", "verdict", "review_ref", "evidence_ref"})
    # The schema's artifacts are those under `artifacts/`, which the slice plan is not.
    shown["artifact_ref"] = artifact = None if step.artifact_ref == SLICES else step.artifact_ref
    bound: dict[str, str] = {}
    for kind, ref in (("artifact", artifact), ("review", step.review_ref)):
        if ref and ref in step.acceptance:
            bound |= {f"{kind}_ref": ref, f"{kind}_hash": step.acceptance[ref]}
    if "artifact_ref" in bound:
        shown["acceptance"] = bound
    if step.inherited_from and step.review_ref:
        shown["inherited_acceptance"] = {
            "from_run_id": step.inherited_from,
            "parent_spec_review_ref": step.review_ref,
            "artifact_hash": bound["artifact_hash"],
            "review_hash": bound["review_hash"],
        }
    return shown


def _slice(each: Slice) -> dict[str, Any]:
    kept = {"id", "wave", "task", "branch", "attempts", "evidence_ref", "review_ref"}
    return each.model_dump(include=kept | {"merge_commit", "blocked_reason"}) | {
        "agent": each.role,
        "stack": each.plan.stack if each.plan else None,
        "depends_on": each.plan.depends_on if each.plan else [],
        "status": _SLICE_STATUS.get(each.phase, "running" if each.attempts else "pending"),
        "worktree": None,
    }


def _verdict(feature: Feature, role: Action) -> dict[str, Any] | None:
    member = feature.steps.get(role)
    if not (member and member.verdict):
        return None
    verdict = member.model_dump(include={"verdict", "review_ref", "head", "summary"})
    return verdict | {"report": member.artifact_ref} if member.artifact_ref else verdict
