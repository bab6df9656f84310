"""A child of a blocked or partial run. It reads its parent, and changes nothing there."""

import json
from typing import Any

from foreman.errors import BadInput, ForemanError
from foreman.features import scope
from foreman.features.export.run_json import manifest
from foreman.features.state import (
    BRIEF,
    PANEL,
    STORY,
    Action,
    Feature,
    Phase,
    Piece,
    as_json,
    digest,
    now,
)
from foreman.text import clip, suggest

_INHERITED = {
    *("request", "mode", "pr_mode", "max_parallel_slices", "max_retries", "review_tier"),
    *("external_ref", "base_ref", "source"),
}
# What the run keeps of the answers that it reuses.
_PLANNED = (
    *("title", "criteria", "verification", "needs_design"),
    *("test_command", "test_paths", "open_questions"),
)
_JUDGES = (Action.TEST, Action.VERIFY, *PANEL)
_REVIEW_KINDS: dict[str, str] = {Action.VALIDATE: "validator", Action.SECURE: "security_review"}


def child_of(
    parent: Feature,
    name: str,
    review_ref: str | None,
    summary: str,
    proposed: tuple[str, bool] | None = None,
) -> Feature:
    """`proposed` is where a partial parent's branch is now, and whether it has been merged."""
    if parent.status not in ("blocked", "partial"):
        raise BadInput(
            f'"{parent.name}" is {parent.status}. Only a blocked or partial run is continued.'
        )
    commit, merged = proposed or (parent.head, False)
    child = Feature(name=name, **parent.model_dump(include=_INHERITED))
    child.may_change = list(scope.of(parent).may_change)
    reuse = _reuse_planning(parent, child)
    child.inherited_fixes = _open_rejections(parent)
    child.inherited_blocks = _blocks(parent)
    child.inherited_doubts = [] if merged else parent.doubts
    child.continuation = {
        "schema_version": 1,
        "kind": "blocked-run-continuation",
        "created_at": now(),
        "operator_summary": summary or f"Continue from: {parent.ending['reason']}",
        "parent": {
            "run_id": parent.name,
            "status": "blocked",  # the only one that the format allows
            "ended_as": parent.status,
            "merged": merged,
            "run_ref": f".opencode/factory/{parent.name}/run.json",
            "run_hash": digest(as_json(manifest(parent))),
            "branch": parent.branch,
            "commit": commit,
        },
        "review": _review(parent, review_ref),
        "parent_artifacts": _listed(parent, "artifacts/"),
        "parent_evidence": _listed(parent, "evidence/", "evidence"),
        "parent_reviews": _listed(parent, "reviews/", "review"),
        "planning_reuse": reuse,
    }
    return child


def _blocks(parent: Feature) -> list[str]:
    pieces = (*parent.steps.values(), *parent.slices.values())
    blocks = [f"{it.id} {it.blocked_reason}" for it in pieces if it.blocked_reason]
    return [clip(it, 2000) for it in blocks or [parent.ending["reason"]]]


def _open_rejections(parent: Feature) -> dict[str, list[str]]:
    judges = (parent.steps[role] for role in _JUDGES if role in parent.steps)
    own = {it.id: it.unconfirmed_fixes for it in judges if parent.head in it.rejected_heads}
    return own | (parent.inherited_fixes if parent.is_as_inherited else {})


def _reuse_planning(parent: Feature, child: Feature) -> dict[str, Any]:
    """The brief is reused only if it, its review and its story are still what was accepted."""
    design = [Action.DESIGN] if parent.needs_design else []
    roles = (Action.STORY, Action.RESEARCH, *design, Action.SPECIFY)
    story, *_, brief = steps = [parent.steps.get(role, Piece(id=role)) for role in roles]
    intact = all(step.acceptance and not parent.changed(step.acceptance) for step in steps)
    if not (intact and brief.review_ref):
        # What its writers start from, and must have accepted afresh.
        child.files = {
            f"parent/{ref}": parent.files[ref] for ref in parent.files.keys() & {STORY, BRIEF}
        }
        return {"eligible": False}
    for field in _PLANNED:
        setattr(child, field, getattr(parent, field))
    for step in steps:
        child.steps[step.id] = step.model_copy(
            update={"inherited_from": parent.name, "failures": 0}
        )
        child.files |= {ref: parent.files[ref] for ref in step.refs}
    # An Approval is never inherited.
    child.steps[story.id] = Piece(id=story.id, phase=Phase.REVIEW, attempts=1, artifact_ref=STORY)
    return {
        "eligible": True,
        "spec_review_ref": brief.review_ref,
        "spec_review_hash": brief.acceptance[brief.review_ref],
        "spec_artifact_ref": BRIEF,
        "spec_artifact_hash": brief.acceptance[BRIEF],
        "child_spec_review_ref": brief.review_ref,
    }


def _review(parent: Feature, wanted: str | None) -> dict[str, Any] | None:
    """The review to carry on from: by default, that of whatever blocked the parent. The format
    demands one, so the parent's last stands in if no review did."""
    pieces = [*parent.steps.values(), *parent.slices.values()]
    reviewed = {piece.review_ref: piece for piece in pieces if piece.review_ref}
    if not wanted:
        blocking = (ref for ref, piece in reviewed.items() if piece.blocked_reason)
        intact = [ref for ref, it in reviewed.items() if it.acceptance]
        intact = [ref for ref in intact if not parent.changed(reviewed[ref].acceptance)]
        wanted = next(blocking, intact[-1] if intact else None)
    if not wanted:
        return None
    ref = wanted if "/" in wanted else f"reviews/{wanted}"
    if ref not in reviewed:
        hint = suggest(ref, reviewed) if reviewed else "It has none."
        raise BadInput(f'"{wanted}" is not a current review of "{parent.name}". {hint}')
    piece = reviewed[ref]
    try:
        review = json.loads(parent.files[ref])
        said = {key: review[key] for key in ("subject", "verdict", "summary", "required_fixes")}
    except (KeyError, TypeError, ValueError):
        raise ForemanError(f'{ref} of "{parent.name}" cannot be read.') from None
    kind = _REVIEW_KINDS.get(piece.id, "slice" if piece.id in parent.slices else "step")
    source = f"run.{kind}.review_ref"
    return {"kind": kind, "ref": ref, "hash": digest(parent.files[ref]), "source": source, **said}


def _listed(parent: Feature, directory: str, kind: str | None = None) -> list[dict[str, str]]:
    def kind_of(ref: str) -> str:
        return kind or ref.removeprefix(directory).removesuffix(".md").replace("-", "_")

    refs = [ref for ref in sorted(parent.files) if ref.startswith(directory)]
    return [
        {"kind": kind_of(ref), "ref": ref, "hash": h} for ref, h in parent.hashes(*refs).items()
    ]
