import unicodedata
from types import SimpleNamespace

from cli.output import table
from foreman.git.prompt_files import PromptFiles
from foreman.model.dispatch import NO_BRIEF, Attempt, Branch, Escalation, GateResult
from foreman.model.recipe.recipe import Gate, Recipe
from foreman.model.summary import summarise
from foreman.model.task import Contract, TaskState
from foreman.model.task_view import TaskView
from foreman.model.turn import Usage
from foreman.prompts.compose import Start
from foreman.queue.record.turns import Spend
from foreman.queue.steering import Guidance
from foreman.rendering import render
from foreman.text import printable, tail
from foreman.tracker.context import Context, Note

HOSTILE = "x\n## EVIL\r# EVIL\u2028EVIL\x85```\x1b[2J\u202e{{ 7*7 }}"


def test_outside_text_cannot_start_a_line_of_a_prompt():
    contract = Contract(*[HOSTILE] * 5)
    texts = dict.fromkeys(("title", "initiative_title", "idea", "drafted_verification"), HOSTILE)
    work = SimpleNamespace(
        **texts,
        contract=contract,
        brief=NO_BRIEF,
        lower_branches=(),
        attempts_made=1,
        own_gates=(Gate("check", f"{HOSTILE}!"),),
        may_change=(HOSTILE,),
    )
    attempt = Attempt(1, Recipe(gates=(Gate(HOSTILE, HOSTILE),)), "abc")
    notes = [Note(HOSTILE, HOSTILE, by_agent=True)]
    gate = GateResult(HOSTILE, HOSTILE, HOSTILE, "abc", 1, 1, HOSTILE, HOSTILE)
    prompt = render(
        "turn",
        work=work,
        task="OPS-1",
        start=Start(Branch("ops-1", "abc"), attempt, False, False, conflicts=(HOSTILE,)),
        role=PromptFiles().text_for,
        escalation=Escalation((), "abc", "rejected", HOSTILE, None, gate, [HOSTILE]),
        context=Context(notes[0], notes, notes, notes, notes, HOSTILE),
        accepted_learnings=HOSTILE,
        failed_gate=gate,
        left_out=[HOSTILE],
        repair={"cause": "review", "text": HOSTILE},
        revise={"revised": ["rejected"], "findings": [HOSTILE]},
        refusal={"fault": "commit", "details": [HOSTILE]},
        guidance=[Guidance(1, HOSTILE, HOSTILE)],
        resumed=False,
    )
    tainted = [line for line in prompt.splitlines() if "EVIL" in line]
    assert len(tainted) > 20
    assert all(line.startswith(("> ", "  - ", "The work on OPS-1", "From x")) for line in tainted)
    assert "49" not in prompt


def test_outside_text_cannot_start_a_line_of_a_summary():
    task = TaskView(1, 1, "k", HOSTILE, TaskState.BLOCKED, "low", 1, None, HOSTILE, (), ())
    run, spend = SimpleNamespace(id=1, title=HOSTILE, halts=()), Spend(2, 1, Usage(cost_usd=0.5))
    text = render("summary", run=run, summary=summarise([task], None), spend=spend, unseen=())
    assert [line[:7] for line in text.splitlines() if "EVIL" in line] == ["Run sum", "- OPS-1"]
    assert "2 turns, $0.50 for the 1 that reported a cost." in text


def test_a_table_has_no_control_characters_and_lines_up(capsys):
    table(("A", "B"), [("計画", 0), ("abcd", None), ("e", HOSTILE)])
    lines = capsys.readouterr().out.split("\n")
    assert lines[:3] == ["A     B", "計画  0", "abcd  -"]
    assert len(lines) == 5
    assert not [c for c in lines[3] if unicodedata.category(c) in ("Cc", "Cf")]


def test_a_tail_is_bounded_in_lines_and_in_bytes():
    assert tail("\n".join(map(str, range(100)))).split() == [str(n) for n in range(60, 100)]
    assert tail("é" * 20_000 + "\0") == "é" * 8190 + "\ufffd"


def test_an_escape_sequence_is_dropped_whole():
    link = "\x1b]8;;https://x.example\x1b\\E501\x1b]8;;\x1b\\"
    assert printable(f"\x1b]0;title\x07\x1b[31m{link}\x1b(B\x1b[m too long") == "E501 too long"
