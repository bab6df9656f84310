"""What must hold before a pull request is opened, and what makes a stored run untrustworthy."""

import json
import re
from collections.abc import Iterator
from typing import Any

from foreman.features.answers import PASSING
from foreman.features.approvals import SHOWS
from foreman.features.state import PANEL, Action, Feature, Phase, Piece


def refuse(feature: Feature) -> bool:
    """Ends the run if it may not have a pull request."""
    if reasons := unmet(feature):
        feature.finish("blocked", f"No pull request was opened: {'; '.join(reasons)}.")
    return bool(reasons)


def unmet(feature: Feature) -> list[str]:
    """Read from the files themselves, and not only from what the run remembers of them."""
    found = [*_unanswered(feature), *_unmerged(feature), *_unjudged(feature)]
    return found + [problem for problem in damage(feature) if problem not in found]


def damage(feature: Feature) -> list[str]:
    """Each file that is referred to and gone, or that changed after it was shown or accepted."""
    pieces = [*feature.steps.values(), *feature.slices.values()]
    bound = [piece.acceptance for piece in pieces]
    bound += (it.shown for it in feature.approvals.values() if it.status != "changes_requested")
    refs = [ref for piece in pieces for ref in piece.refs if ref not in feature.files]
    refs += (ref for hashes in bound for ref in feature.changed(hashes))
    return [
        f"{ref} {'was changed' if ref in feature.files else 'is missing'}"
        for ref in dict.fromkeys(refs)
    ]


def is_canonical(url: str, number: int) -> bool:
    return bool(re.fullmatch(rf"https?://[^\s?#]+/(pulls?|merge_requests)/{number}", url))


def _unanswered(feature: Feature) -> Iterator[str]:
    if feature.unchecked_steering:
        yield "a steering message is unchecked"
    for name in SHOWS:
        if name not in feature.approvals or feature.approvals[name].status != "approved":
            yield f"the {name} Approval was not given"


def _unmerged(feature: Feature) -> Iterator[str]:
    for each in feature.slices.values():
        if each.phase not in (Phase.ACCEPTED, Phase.BLOCKED):
            yield f"slice {each.id} is neither merged nor blocked"
        elif each.phase == Phase.BLOCKED and not each.plan:
            yield f"{each.id} is blocked"
    if not any(each.merge_commit for each in feature.planned):
        yield "no slice is merged"


def _unjudged(feature: Feature) -> Iterator[str]:
    judges = (Action.TEST, *(() if feature.browser_skipped else (Action.VERIFY,)), *PANEL)
    steps = {role: feature.steps.get(role, Piece(id=role)) for role in judges}
    for role, step in steps.items():
        review = _document(feature, step.review_ref, "reviews/")
        if not review:
            yield f"{role} has no readable review"
        elif step.verdict not in PASSING or review.get("verdict") != step.verdict:
            yield f"{role} did not pass it"
        elif review.get("head") != feature.head:
            yield f"{role} judged another commit"
    evidence = _document(feature, steps[Action.TEST].evidence_ref, "evidence/")
    if (evidence.get("status"), evidence.get("head")) != ("pass", feature.head):
        yield "the tests have not passed on this commit"
    if not _content(feature, steps[Action.VALIDATE].artifact_ref, "artifacts/"):
        yield "there is no validation report"


def _content(feature: Feature, ref: str | None, directory: str) -> str:
    return feature.files.get(ref, "") if ref and ref.startswith(directory) else ""


def _document(feature: Feature, ref: str | None, directory: str) -> dict[str, Any]:
    try:
        document = json.loads(_content(feature, ref, directory))
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
