"""What a Review means, when a finding goes back to the Worker, and what is ready."""

from dataclasses import replace
from datetime import timedelta

import pytest

from foreman.model.checks.ci import Ci, CiState
from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.checks.readiness import InReview, Standing, TrialResult, judge
from foreman.model.checks.review import Review, ReviewRound, ReviewStatus
from foreman.model.checks.revisions import after_evidence, after_review
from foreman.model.dispatch import NO_BRIEF, DispatchBrief, Step
from foreman.model.outcome import Outcome
from foreman.model.turn import MAX_ANSWER_ITEMS

SKIP = Finding(FindingKind.SKIPPED_TEST, Severity.BLOCKING, "skips a test", "test_a.py", 3)
UNMET = [{"criterion": "It is fast", "met": False, "evidence": "It is slow"}]


def review(approved=True, *severities, criteria=()):
    findings = [{"severity": it, "path": "a.py", "line": 1, "text": "Look."} for it in severities]
    answer = {"approved": approved, "risk": "low", "summary": "Read.", "findings": findings}
    return Review.model_validate(answer | {"criteria": criteria})


def round_of(answer):
    return ReviewRound("sha", "change", answer.status(), answer)


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (review(True, "minor"), "approved"),
        (review(True, "blocking"), "rejected"),
        (review(True, criteria=UNMET), "rejected"),
        (review(False), "rejected"),
        (review(False, "minor"), "rejected"),
        (review(True, "question"), "question"),
        (review(False, "blocking", "question"), "question"),
    ],
)
def test_a_review_that_contradicts_itself_is_no_approval(answer, status):
    assert answer.status() == status


def test_cutting_a_long_review_short_does_not_approve_it():
    met = [{**UNMET[0], "met": True}] * MAX_ANSWER_ITEMS
    for whole in review(True, *["minor"] * 60, "blocking"), review(True, criteria=met + UNMET):
        said = whole.model_dump()
        cut = {name: said[name][:MAX_ANSWER_ITEMS] for name in ("criteria", "findings")}
        assert Review.model_validate(said | cut).status() == "rejected"


def revisions_until_held(after):
    brief, count = NO_BRIEF, 0
    while (ending := after(brief)).successor:
        assert ending.successor.step == Step.REVISE
        brief, count = DispatchBrief.of(ending.successor.brief.stored()), count + 1
    return count, ending


def test_a_weakened_check_goes_back_once_and_is_then_held_with_its_files_named():
    count, held = revisions_until_held(lambda it: after_evidence("T", [SKIP], it, hands_off=False))
    assert (count, held.outcome, "test_a.py" in held.reason) == (1, Outcome.WEAKENED, True)
    assert after_evidence("T", [SKIP], NO_BRIEF, hands_off=True).successor is None
    shown = replace(SKIP, severity=Severity.MINOR)
    assert after_evidence("T", [shown], NO_BRIEF, hands_off=False) is None


def test_blocking_findings_go_back_twice():
    rounds = [round_of(review(False, "blocking"))]
    count, held = revisions_until_held(lambda it: after_review("T", rounds, it, hands_off=False))
    assert (count, held.outcome, "a.py:1" in held.reason) == (2, Outcome.REJECTED, True)


def test_no_answer_is_asked_for_once_more_and_then_held():
    silent = ReviewRound("sha", "change", ReviewStatus.NO_ANSWER, reason="it crashed")
    first, second = (after_review("T", [silent] * n, NO_BRIEF, hands_off=False) for n in (1, 2))
    assert (first.successor.step, second.successor, second.outcome) == (None, None, "no_review")


GOOD = InReview("OPS-2", True, (), Ci(CiState.PASSED), TrialResult("base", 0))


@pytest.mark.parametrize(
    ("changes", "standing", "tried"),
    [
        ({}, Standing.READY, True),
        ({"ci": Ci(CiState.ABSENT)}, Standing.READY, True),
        ({"ci": Ci(CiState.UNREADABLE)}, Standing.READY, True),
        ({"ci": Ci(CiState.RED_ON_BASE, ["lint"])}, Standing.READY, True),
        ({"ci": Ci(CiState.PENDING).after(timedelta(minutes=29))}, Standing.PENDING, True),
        ({"ci": Ci(CiState.PENDING).after(timedelta(minutes=30))}, Standing.READY, True),
        ({"ci": Ci(CiState.FAILED).after(timedelta(days=1))}, Standing.HELD, False),
        ({"findings": [SKIP]}, Standing.HELD, False),
        ({"checked": False}, Standing.HELD, False),
        ({"trial": None}, Standing.PENDING, True),
        ({"trial": TrialResult("base", 0, "it clashes with OPS-1.")}, Standing.HELD, True),
    ],
)
def test_a_task_is_ready_only_if_it_and_its_blocker_are(changes, standing, tried):
    own = judge(replace(GOOD, **changes), {})
    assert (own.standing, own.may_be_tried, own.reason is None) == (standing, tried, own.ready)
    above = judge(GOOD, {"OPS-1": own})
    assert (above.ready, above.may_be_tried) == (own.ready, tried)


def test_a_task_whose_blocker_is_not_in_review_waits_for_it_and_for_no_trial():
    behind = judge(replace(GOOD, trial=None), {"OPS-1": None})
    assert (behind.standing, behind.reason) == (Standing.BEHIND, "waits for OPS-1 to be ready.")
