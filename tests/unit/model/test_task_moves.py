"""The table of a Task's moves, and the table of what each outcome means."""

import re
from itertools import product

import pytest

from foreman.model.dispatch import DispatchBrief, SentBack, Stage, Step
from foreman.model.ending import Ending, Successor, completed
from foreman.model.outcome import MEANINGS, Outcome
from foreman.model.stop import PendingControls, Stop, apply_controls
from foreman.model.task import (
    MOVES,
    RESUMES_BY_ITSELF,
    Block,
    BlockedOn,
    Kind,
    TaskState,
    may_move,
    status_of,
)
from foreman.model.turn import FailureKind
from tests.support.tools import ROOT

ALLOWED = {
    "todo": "todo running blocked done dropped",
    "running": "todo running in_review blocked done dropped",
    "in_review": "running in_review blocked done dropped",
    "blocked": "todo running in_review blocked done dropped",
    "done": "",
    "dropped": "",
}


@pytest.mark.parametrize("old", TaskState)
def test_a_task_of_a_plan_makes_only_these_moves(old):
    assert [new for new in TaskState if may_move(Kind.TASK, old, new)] == ALLOWED[old].split()


@pytest.mark.parametrize("kind", [kind for kind in Kind if kind != Kind.TASK])
def test_the_foremans_own_tasks_differ_only_in_being_given_more_work(kind):
    pairs = list(product(TaskState, TaskState))
    extra = {new for old, new in pairs if may_move(kind, old, new) != may_move(Kind.TASK, old, new)}
    assert extra == {"todo", "running"}
    assert may_move(kind, TaskState.DONE, TaskState.TODO)


def test_the_diagram_in_the_manual_is_the_table():
    drawn = re.findall(r"^ +(\w+) --> (\w+)", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert set(drawn) == {(old, new) for old in MOVES for new in MOVES[old] if old != new}


def test_the_manual_explains_all_that_a_task_can_be_blocked_on():
    manual = (ROOT / "docs/runs.md").read_text()
    assert [it for it in BlockedOn if f"| `{it}` |" not in manual] == []


def test_every_outcome_has_a_meaning_and_every_failed_turn_an_outcome():
    assert set(MEANINGS) == set(Outcome) >= set(FailureKind)


def test_neither_a_wait_nor_a_persons_doing_is_a_failure():
    excused = (*RESUMES_BY_ITSELF, BlockedOn.ANSWER, BlockedOn.CANCELLED, BlockedOn.PULL_REQUEST)
    found = {outcome: it.failure for outcome, it in MEANINGS.items() if it.blocked_on in excused}
    waits = ("red_base", "defects", "blocked", "review_question")
    assert found == dict.fromkeys((*waits, "stopped", "closed"), False)


@pytest.mark.parametrize(
    ("on", "advice"),
    [
        (BlockedOn.PERSON, "To try again: opsee foreman retry {task}"),
        (BlockedOn.ANSWER, 'To answer: opsee foreman retry {task} -m "your answer"'),
        (BlockedOn.BASE, None),
        (BlockedOn.FIXES, None),
    ],
)
def test_the_remedy_does_not_depend_on_what_the_reason_says(on, advice):
    assert Block(on, "the Worker said to run opsee task done OPS-1").advice == advice


@pytest.mark.parametrize("ending", [completed(), Ending(Outcome.CONFLICT, successor=Successor())])
def test_a_drop_takes_the_place_of_any_ending(ending):
    pending = PendingControls(Stop.DROP, "no", has_guidance=True)
    recorded = apply_controls(ending, Step.IMPLEMENT, Stage.GATES, pending)
    assert (recorded.task_state(attempt_open=True), recorded.successor) == ("dropped", None)


def test_an_initiative_whose_tasks_were_all_dropped_is_not_done():
    assert status_of({"dropped": 2}) == "dropped"
    assert status_of({"dropped": 2, "done": 1}) == "done"


def test_a_brief_is_stored_without_its_defaults_and_read_without_keys_that_nothing_uses():
    brief = DispatchBrief(cause="ci", refusal=SentBack("secret", ["a"], ["secret"], []))
    assert set(brief.stored()) == {"cause", "refusal"}
    assert DispatchBrief.of(brief.stored() | {"role": "builder", "stopped": None}) == brief
