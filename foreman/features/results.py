"""What a Dispatch can report, and what each report does to its feature run."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import BaseModel

from foreman.features import drafts, pieces, scope, steering
from foreman.features.answers import PASSING, Judgement, SteeringCheck, Validation
from foreman.features.state import (
    ACCEPTANCE_TESTS,
    PANEL,
    TEST_REPORT,
    VALIDATION_REPORT,
    Action,
    Feature,
    FeatureHalt,
    Order,
    Phase,
    Piece,
    Slice,
)
from foreman.model.checks.evidence import Evidence
from foreman.model.checks.finding import Severity, with_severity
from foreman.model.dispatch import GateResult
from foreman.rendering import render
from foreman.text import clip, tail

# A review that cannot be used is asked for once more.
_MAX_DISCARDED = 2
_MAX_LISTED_FILES = 500
# Each of these that fails gets a remedy of its own. The panel's two share one.
_ON_EACH_HEAD = (Action.TEST, Action.VERIFY)


@dataclass(frozen=True)
class Opened:
    base_ref: str
    base_commit: str
    branch: str
    head: str


@dataclass(frozen=True)
class Observed:
    """What the Foreman itself saw at one commit. `summary` and `doubts` are an agent's word."""

    head: str
    commands: Sequence[GateResult] = ()
    branch: str | None = None
    files: Sequence[str] = ()
    strays: Sequence[str] = ()
    # Gathered only once the commands have passed.
    evidence: Evidence | None = None
    summary: str | None = None
    doubts: Sequence[str] = ()
    # Of an integration test: why no Verifier is to follow it.
    browser_skipped: str | None = None


@dataclass(frozen=True)
class Unverified:
    """By the time that the Verifier was to start, the recipe no longer asked for one."""

    reason: str


@dataclass(frozen=True)
class Merged:
    commit: str


@dataclass(frozen=True)
class Published:
    task: str
    url: str | None = None
    number: int | None = None
    repository: str | None = None
    draft: bool | None = None


@dataclass(frozen=True)
class Failed:
    """The agent's failure, which costs an attempt. With `final`, another would not help."""

    reason: str
    final: bool = False


# A `Halt` is nobody's verdict on the work, so it costs nothing. Any other model is an answer.
Result = Opened | Observed | Unverified | Merged | Published | Failed | FeatureHalt | BaseModel


def take(feature: Feature, order: Order, result: Result) -> None:
    del feature.orders[order.subject]
    if feature.status != "running" or (order.recalled and isinstance(result, FeatureHalt)):
        return
    match result:
        case FeatureHalt():
            _halt(feature, result)
        case Failed():
            _fail(feature, order, result)
        case Opened():
            feature.base_ref, feature.base_commit = result.base_ref, result.base_commit
            feature.branch, feature.head = result.branch, result.head
            feature.tell("opened", f"The feature branch is {result.branch}.")
        case Observed():
            _observe(feature, feature.piece(order.subject), result)
        case Unverified():
            _skip_browser(feature, result.reason)
        case Merged():
            _merge(feature, feature.slices[order.subject], result.commit)
        case Published():
            _complete(feature, result)
        case SteeringCheck():
            steering.acknowledge(feature, conflict=result.conflict)
        case Validation():
            _judge(feature, order, result.excusing(scope.of(feature).unmet))
        case Judgement():
            _judge(feature, order, result)
        case _:
            drafts.take(feature, feature.step(order.subject), result)


def _halt(feature: Feature, halt: FeatureHalt) -> None:
    feature.halt = feature.halt or halt
    remedy = f"Then run: opsee factory resume {feature.name}"
    feature.tell("halted", f"{halt.reason} {remedy}", for_a_person=halt.cause != "cancelled")


def _fail(feature: Feature, order: Order, failure: Failed) -> None:
    if order.action == Action.CHECK_STEERING:
        _halt(
            feature,
            FeatureHalt(cause="failed", reason=f"Steering was not checked: {failure.reason}"),
        )
        return
    if order.action == Action.PUBLISH:
        feature.finish("blocked", failure.reason)
        return
    piece = feature.piece(order.subject)
    if failure.final:
        pieces.block(feature, piece, f"cannot go on: {failure.reason}")
    elif order.action in (Action.REVIEW, Action.VERIFY, *PANEL):
        piece.discarded += 1
        feature.tell("discarded", f"A review of {piece.id} was discarded: {failure.reason}")
        if piece.discarded >= _MAX_DISCARDED:
            pieces.block(feature, piece, f"had no usable review in two tries: {failure.reason}")
    else:
        pieces.send_back(feature, piece, [*piece.required_fixes, failure.reason])


def _file_name(piece: Piece) -> str:
    """Each attempt at code keeps its evidence and review. A document has only its latest."""
    numbered = piece.attempts > 1 if isinstance(piece, Slice) else piece.id in _ON_EACH_HEAD
    return f"{piece.id}.attempt-{piece.attempts}.json" if numbered else f"{piece.id}.json"


def _observe(feature: Feature, piece: Piece, seen: Observed) -> None:
    faults = [
        f"{ran.describe()}. Its output ends:\n{tail(ran.stdout_tail + ran.stderr_tail)}"
        for ran in seen.commands
        if not ran.passed
    ]
    if seen.strays:
        outside = clip(", ".join(seen.strays), 2000)
        faults.append(f"It changes files outside its paths. Undo the changes to: {outside}")
    weakened = with_severity(seen.evidence.findings if seen.evidence else (), Severity.BLOCKING)
    faults += (f"A check was weakened. Put it back, and make it pass. {it}" for it in weakened)
    if isinstance(piece, Slice) and seen.head in piece.rejected_heads:
        # Or one commit could be shown to reviewer after reviewer, until one let it through.
        faults += ["A reviewer has rejected this very commit.", *piece.unconfirmed_fixes]
    else:
        piece.head, piece.verdict, piece.review_ref = seen.head, None, None
    evidence = _evidence(piece, seen, passed=not faults)
    piece.evidence_ref = feature.write_json(f"evidence/{_file_name(piece)}", evidence)
    if isinstance(piece, Slice):
        piece.branch, piece.summary, piece.doubts = seen.branch, seen.summary, list(seen.doubts)
    else:
        _skip_browser(feature, seen.browser_skipped)
        piece.artifact_ref, written = TEST_REPORT, feature.slices.get(ACCEPTANCE_TESTS)
        feature.files[TEST_REPORT] = render("factory/test-report", evidence=evidence, tests=written)
    if faults:
        _reject(feature, piece, faults)
    else:
        piece.phase = Phase.MERGE if isinstance(piece, Slice) and not piece.plan else Phase.REVIEW
        feature.tell("green", f"{piece.id} passed its checks at {seen.head[:10]}.")


def _skip_browser(feature: Feature, reason: str | None) -> None:
    feature.browser_skipped = reason
    if reason:
        feature.steps.pop(Action.VERIFY, None)


def _evidence(piece: Piece, seen: Observed, *, passed: bool) -> dict[str, Any]:
    commands = [
        {"command": ran.command, "status": "pass" if ran.passed else "fail"}
        | {name: getattr(ran, name) for name in ("exit_code", "stdout_tail", "stderr_tail")}
        for ran in seen.commands
    ]
    return {
        "subject": piece.id,
        "attempt": piece.attempts,
        "status": "pass" if passed else "fail",
        "review_ready": passed,
        "head": seen.head,
        "commands": commands,
        "files_changed": seen.files[:_MAX_LISTED_FILES],
        "files_outside_paths": seen.strays[:_MAX_LISTED_FILES],
        "new_tests": seen.evidence and seen.evidence.proof,
        "findings": [*map(asdict, seen.evidence.findings)] if seen.evidence else [],
    }


def _reject(feature: Feature, piece: Piece, fixes: Sequence[str]) -> None:
    pieces.send_back(feature, piece, fixes)
    if piece.id in _ON_EACH_HEAD and piece.phase == Phase.DUE:
        # A green run that its reviewer rejects lacks tests, and not code.
        pieces.add_remedy(feature, fixes, only_tests=piece.verdict == "REJECT")


def _judge(feature: Feature, order: Order, judgement: Judgement) -> None:
    piece = feature.piece(order.subject)
    subject = feature.branch if order.action in PANEL else piece.id
    review = {"subject": subject, "attempt": piece.attempts, "head": order.head}
    review |= judgement.model_dump(mode="json")
    piece.head, piece.verdict, piece.discarded = order.head, judgement.verdict, 0
    piece.summary = judgement.summary
    piece.review_ref = feature.write_json(f"reviews/{_file_name(piece)}", review)
    if order.action == Action.VALIDATE:
        piece.artifact_ref = VALIDATION_REPORT
        feature.files[VALIDATION_REPORT] = render("factory/validation-report", review=review)
    if judgement.verdict not in PASSING:
        piece.unconfirmed_fixes = judgement.required_fixes or [judgement.summary]
        piece.rejected_heads += filter(None, [order.head])
        _reject(feature, piece, piece.unconfirmed_fixes)
        return
    piece.unconfirmed_fixes = []
    feature.tell("reviewed", f"{piece.id}: {judgement.verdict}.")
    if isinstance(piece, Slice):
        piece.phase = Phase.MERGE
    else:
        pieces.accept(feature, piece)


def _merge(feature: Feature, merged: Slice, commit: str) -> None:
    feature.head = merged.merge_commit = commit
    pieces.accept(feature, merged)
    feature.tell("merged", f"{merged.id} is merged into {feature.branch}.")


def _complete(feature: Feature, pull: Published) -> None:
    where = f"The pull request is {pull.url}" if pull.url else f"{feature.branch} is pushed."
    lacking = scope.of(feature).lacking
    feature.finish(
        "partial" if lacking else "completed",
        lacking and f"It is partial: {lacking} {where}",
        summary=f"Only part of it was built. {where}" if lacking else where,
        task=pull.task,
        pr_url=pull.url,
        pr_number=pull.number,
        repository=pull.repository,
        draft=pull.draft,
    )
