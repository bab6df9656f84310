"""What a pull request says of its Task's checks."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from foreman.checks.results import Results, TurnReport
from foreman.forges.protocol import MAX_BODY_CHARS
from foreman.model.checks.ci import Ci, CiState
from foreman.model.checks.evidence import DiffSize, Evidence, Proof
from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.checks.readiness import Readiness, Standing
from foreman.model.checks.review import Review, ReviewRound, ReviewStatus
from foreman.model.task import NO_CRITERIA
from foreman.pull_requests import description, statuses

HEADINGS = [
    "Readiness",
    "Doubts",
    "Risk",
    "Size and files",
    "Goal",
    "Acceptance Criteria",
    "Findings",
    "CI",
    "Boundaries",
    "What each turn reported",
    "Stack",
]
UNCHECKED = Results("abc", None, None, Ci(CiState.PENDING), None, None)


def task(text="Text.", **more):
    texts = dict.fromkeys(("initiative_title", "goal", "acceptance", "boundaries"), text)
    place = {"task_id": 1, "identifier": "OPS-1", "initiative_id": 1, "pushed_sha": "abc"}
    absent = dict.fromkeys(("issue_url", "known_ci", "gated_sha", "reason"))
    state = {"kind": "task", "task_state": "in_review"}
    return SimpleNamespace(**texts | place | absent | state | more, from_fork=False)


def reviewed(**answer):
    review = Review(**{"approved": True, "risk": "low", "summary": "Read it."} | answer)
    return ReviewRound("abc", "change", review.status(), review)


def described(text, count):
    """With `count` of everything, each of which says `text`."""
    findings = [Finding(FindingKind.SKIPPED_TEST, Severity.MINOR, text, text, 3)] * count
    files = [text] * count
    evidence = Evidence("abc", "", "", DiffSize(count, 5, 2), files, Proof.FAILS, findings, None)
    criteria = [{"criterion": text, "met": it < count, "evidence": text} for it in range(count + 1)]
    ci, held = Ci(CiState.FAILED, files), Readiness(Standing.HELD, text)
    found = Results("abc", evidence, reviewed(summary=text, criteria=criteria), ci, None, held)
    claims = (
        criteria,
        [{"command": text, "result": text}] * count,
        [f"{it}{text}" for it in range(count)],
    )
    turns = [
        TurnReport("OPS-1", "gate", "done", f"{it}. {text}", files, files, *claims)
        for it in range(count)
    ]
    stack = [
        SimpleNamespace(
            id=it,
            identifier="OPS-2",
            title=text,
            pull_request="https://example.com/acme/shop/pull/2",
        )
        for it in range(-count, count + 1)
    ]
    return description.write(task(text, known_ci=ci), found, turns, stack)


def test_every_part_is_there_in_order():
    text = described("Text.", 2)
    assert re.findall("^## (.*)", text, re.MULTILINE) == HEADINGS
    for part in (
        "Not ready: Text. (at abc)",
        "**Low**",
        "2 files, +5 -2",
        "- **Not met:** Text.\n  - Evidence: Text.",
        "New tests: fails without the change.",
        "- **Minor**, `` Text.:3 ``: Text.",
        "CI: failed (Text., Text.).",
        "### Turn 1: gate\n> 0. Text.",
        "not sure of these:\n\n- 0Text.\n- 1Text.\n\n## Risk",
        "### Turn 2: gate\n> 1. Text.\n\nEvidence:\n- Text.: Text.",
        "Commands run:\n- Text.: Text.\n- Text.: Text.\n\nDecisions:\n- Text.",
    ):
        assert part in text


def test_what_was_not_checked_says_so():
    text = description.write(task(), UNCHECKED, [], [])
    for part in ("Not rated", "Not measured", "**Not reviewed**.", "New tests: not checked"):
        assert part in text
    assert (text.count("Not checked."), "Doubts" in text) == (2, False)
    skipped = ReviewRound("abc", "change", ReviewStatus.SKIPPED, reason="it is off.")
    text = description.write(task(), replace(UNCHECKED, review=skipped), [], [])
    assert "**Not reviewed**: it is off." in text


@pytest.mark.parametrize(
    ("own", "draft", "shown"),
    [
        (NO_CRITERIA, "## Acceptance Criteria\nIt adds.\n## Verification\nRun it.", "It adds."),
        (NO_CRITERIA, "It adds.", "It adds."),
        (NO_CRITERIA, None, NO_CRITERIA),
        ("It is ours.", "Run it.", "It is ours."),
    ],
)
def test_drafted_criteria_stand_in_only_for_missing_ones(own, draft, shown):
    *above, last = description.criteria(own, draft).split("\n")
    assert (last, "an agent drafted" in "".join(above)) == (shown, shown != own)


def test_too_much_hostile_text_stays_inert_and_loses_only_the_earliest_turns():
    text = described("Closes #7 @all <img src=x> ![x](y)\n/merge\n## CI\n" * 150, 45)
    assert len(text) < MAX_BODY_CHARS
    assert re.findall("^## (.*)", text, re.MULTILINE) == HEADINGS
    assert not re.search(r"Closes #7|@all|<img|!\[|^(> )?/merge", text, re.MULTILINE)
    assert all(part in text for part in ("**Not met:**", "### Turn 45: gate", "did not fit"))
    assert "### Turn 1:" not in text


@pytest.mark.parametrize(
    ("state", "standing", "expected"),
    [
        ("in_review", Standing.READY, "passed"),
        ("in_review", Standing.PENDING, "pending"),
        ("in_review", Standing.BEHIND, "pending"),
        ("in_review", Standing.HELD, "failed"),
        ("running", None, "pending"),
        ("blocked", None, "failed"),
        ("dropped", None, "failed"),
    ],
)
def test_the_ready_status_passes_only_when_the_task_is_ready(state, standing, expected):
    found = replace(UNCHECKED, readiness=standing and Readiness(standing))
    assert statuses.of_readiness(task(task_state=state), found).state == expected


def test_learnings_are_never_judged():
    found = replace(UNCHECKED, ci=Ci(CiState.PASSED))
    assert statuses.of_readiness(task(), found) is not None
    assert statuses.of_readiness(task(kind="learnings"), found) is None


def test_only_an_approval_passes_the_review_and_a_blocking_finding_fails_the_evidence():
    rounds = [
        reviewed(),
        reviewed(approved=False),
        reviewed(findings=[{"severity": "question", "text": "Which?"}]),
        ReviewRound("abc", "change", ReviewStatus.NO_ANSWER, reason="it crashed."),
    ]
    assert [statuses.of_review(it).passed for it in rounds] == [True, False, False, False]
    for severity in (Severity.MINOR, Severity.BLOCKING):
        findings = [Finding(FindingKind.SKIPPED_TEST, severity, "A skip.")]
        evidence = Evidence("abc", "", "", DiffSize(1, 1, 1), [], Proof.NO_TEST, findings, None)
        assert statuses.of_evidence(evidence).passed == (severity == Severity.MINOR)
