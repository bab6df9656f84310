"""The three Approvals. Each is bound to the hash of what was shown."""

from foreman.errors import BadInput, ForemanError
from foreman.features import pieces, scope, slice_rules
from foreman.features.answers import SlicePlan
from foreman.features.state import (
    BRIEF,
    DESIGN,
    PLAN,
    PLANNING,
    PR_BODY,
    SLICES,
    STORY,
    TEST_REPORT,
    VALIDATION_REPORT,
    Action,
    Approval,
    Feature,
    Slice,
    Source,
    now,
)
from foreman.rendering import render
from foreman.text import clip, one_line, suggest

# What each one shows of those that the run has, its main artifact first.
SHOWS = {
    "story": (STORY,),
    "brief": (BRIEF, DESIGN, PLAN, SLICES),
    "pre_pr": (PR_BODY, VALIDATION_REPORT, TEST_REPORT),
}
ANSWERS = ("approve", "changes", "stop")


def question_ref(name: str) -> str:
    return f"gates/{name}.question.md"


def obtained(feature: Feature, name: str) -> bool:
    """Asks for the Approval, if it has not been asked of the work as it now stands."""
    approval = feature.approvals.get(name)
    if approval is None or approval.status == "changes_requested":
        _ask(feature, name)
    if feature.mode == "autonomous" and feature.pending_approval == name:
        _decide_alone(feature, name)
    return feature.approvals[name].status == "approved"


def _ask(feature: Feature, name: str) -> None:
    if name == "pre_pr":
        feature.files[PR_BODY] = render("factory/pr-body", feature=feature, scope=scope.of(feature))
    questions = feature.open_questions.get(name, [])
    shows = [ref for ref in SHOWS[name] if ref != DESIGN or feature.needs_design]
    asked = {"name": name, "shows": shows, "questions": questions, "scope": scope.of(feature)}
    feature.files[question_ref(name)] = render("factory/question", feature=feature, **asked)
    shown = feature.hashes(question_ref(name), *shows)
    feature.approvals[name] = Approval(shown=shown, created_at=now())
    if feature.mode != "autonomous":
        how = f"Read it with: opsee factory show {feature.name} {name}"
        feature.tell("approval", f"The {name} Approval awaits an answer. {how}", for_a_person=True)


def _decide_alone(feature: Feature, name: str) -> None:
    if questions := feature.open_questions.get(name):
        asked = clip(one_line(" ".join(questions)), 1000)
        feature.finish("needs-human", f"The {name} leaves questions for a person: {asked}")
    else:
        answer(feature, name, "approve", source="autonomous")


def answer(
    feature: Feature,
    name: str,
    word: str,
    *,
    source: Source,
    note: str = "",
    by: str | None = None,
    seen: str | None = None,
) -> None:
    """`seen` is the hash of what its sender was shown, if they say."""
    approval = _pending(feature, name, word)
    if changed := feature.changed(approval.shown):
        raise ForemanError(
            f"{', '.join(changed)} changed after the {name} Approval was asked for, so no answer "
            f"is taken. See: opsee factory validate {feature.name}"
        )
    if seen and seen != approval.hash:
        raise ForemanError(
            f"The {name} Approval no longer shows what you read, so the answer is not taken. "
            f"Read it again: opsee factory show {feature.name} {name}"
        )
    approval.answer, approval.answered_at = word, now()
    approval.source, approval.answered_by, approval.note = source, by, note or None
    feature.tell("answer", f"The {name} Approval was answered {word} ({source}).")
    if word == "approve":
        approval.status = "approved"
        _take_effect(feature, name)
    elif word == "changes":
        approval.status = "changes_requested"
        _reopen(feature, name, note or "A person asked for changes, and did not say which.")
    else:
        approval.status = "stopped"
        feature.finish("blocked", f"It was stopped at the {name} Approval.")


def _pending(feature: Feature, name: str, word: str) -> Approval:
    if name not in SHOWS:
        raise BadInput(f'"{name}" is not an Approval. {suggest(name, SHOWS)}')
    if word not in ANSWERS:
        raise BadInput(f'"{word}" is not an answer. {suggest(word, ANSWERS)}')
    if name != (pending := feature.pending_approval):
        instead = f"It awaits {pending}." if pending else f"It is {feature.status}."
        if feature.status == "running" and not pending:
            instead = f"To wait for the next: opsee factory watch {feature.name} --until-approval"
        raise BadInput(f'"{feature.name}" does not await the {name} Approval. {instead}')
    return feature.approvals[name]


def _take_effect(feature: Feature, name: str) -> None:
    if name == "story":
        pieces.accept(feature, feature.step(Action.STORY))
    elif name == "brief":
        planned = SlicePlan.model_validate_json(feature.files[SLICES]).slices
        wave = slice_rules.waves(planned)
        feature.slices = {it.id: Slice(id=it.id, plan=it, wave=wave[it.id]) for it in planned}


def _reopen(feature: Feature, name: str, note: str) -> None:
    if name == "story":
        pieces.ask_for_changes(feature.step(Action.STORY), note)
        # A continuation's inherited brief was written for the story as it was.
        for role in PLANNING:
            feature.steps.pop(role, None)
    elif name == "brief":
        for role in (Action.DESIGN, Action.SPECIFY, Action.DECOMPOSE):
            if role in feature.steps:
                pieces.ask_for_changes(feature.steps[role], note)
    else:
        pieces.add_remedy(feature, [note])
