"""The documents that a run's writers hand in."""

from pydantic import BaseModel

from foreman.features import pieces, slice_rules
from foreman.features.answers import Brief, Design, Research, SlicePlan, Story
from foreman.features.state import (
    BRIEF,
    DESIGN,
    PLAN,
    RESEARCH,
    SLICES,
    STORY,
    Feature,
    Phase,
    Piece,
)
from foreman.rendering import render


def take(feature: Feature, step: Piece, answer: BaseModel) -> None:
    step.phase, step.head = Phase.REVIEW, feature.head
    step.verdict = step.review_ref = None
    match answer:
        case Story():
            feature.title, feature.open_questions["story"] = answer.title, answer.open_questions
            feature.verification, feature.needs_design = answer.verification, answer.needs_design
            numbered = enumerate(answer.acceptance_criteria, start=1)
            feature.criteria = {f"AC{number}": text for number, text in numbered}
            _write(feature, step, STORY, render("factory/story", feature=feature, story=answer))
        case Research():
            _write(feature, step, RESEARCH, f"{answer.research_map}\n")
            pieces.accept(feature, step)
        case Design():
            _write(feature, step, DESIGN, f"{answer.design_brief}\n")
            pieces.accept(feature, step)
        case Brief():
            feature.test_command, feature.test_paths = answer.test_command, answer.test_paths
            feature.open_questions["brief"] = answer.open_questions
            _write(feature, step, BRIEF, render("factory/brief", brief=answer))
        case SlicePlan():
            step.artifact_ref = feature.write_json(SLICES, answer.model_dump())
            if faults := slice_rules.faults(answer.slices, feature.criteria):
                pieces.send_back(feature, step, faults)
                return
            wave = slice_rules.waves(answer.slices)
            feature.files[PLAN] = render("factory/plan", slices=answer.slices, wave=wave)


def _write(feature: Feature, step: Piece, ref: str, text: str) -> None:
    step.artifact_ref, feature.files[ref] = ref, text
    feature.tell("written", f"{step.id} wrote {ref}.")
