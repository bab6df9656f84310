"""Plans that other tools wrote."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreman.errors import BadInput
from foreman.model.plans.diff import Change, StoredTask
from foreman.model.plans.finished import settled
from foreman.model.plans.imported.source import File, Source
from foreman.model.plans.plan import MAX_TASKS
from foreman.model.plans.read import read_plan
from foreman.model.task import TaskState

SAMPLES = Path(__file__).with_name("plan_samples")
BORROW, OVERDUE = "Borrow a packet", "List what is overdue"
# The format, the title, and each Task's key, title, priority and dependencies.
EXPECTED = {
    "spec-kit": ("spec-kit", "Seed Library Loans", [
        ("phase-1", "Setup", "medium", ""),
        ("phase-2", f"User Story 1 — {BORROW}", "high", "phase-1"),
        ("phase-3", f"User Story 2 — {OVERDUE}", "medium", "phase-1"),
        ("phase-4", "Polish", "medium", "phase-2 phase-3"),
    ]),
    "task-master": ("Task Master", "task-master (master)", [
        ("2", BORROW, "high", ""),
        ("3", OVERDUE, "low", "2"),
    ]),
    "kiro": ("Kiro", "kiro", [
        ("2", "Build the lending desk", "medium", ""),
        ("3", OVERDUE, "medium", "2"),
    ]),
    "beads": ("Beads", "Seed loans", [
        ("sl-a1.2", BORROW, "high", ""),
        ("sl-a1.3", OVERDUE, "low", "sl-a1.2"),
    ]),
    "ralph": ("Ralph", "seed-loans", [
        ("us-002", BORROW, "medium", ""),
        ("us-003", OVERDUE, "medium", "us-002"),
    ]),
    "openspec": ("OpenSpec", "openspec", [
        ("1", "Storage", "medium", ""),
        ("2", "Lending Desk", "medium", "1"),
        ("3", "Reports", "medium", "2"),
        ("4", "Verification", "medium", "3"),
    ]),
    "backlog-md": ("Backlog.md", "backlog-md", [
        ("task-2", BORROW, "high", ""),
        ("task-3", OVERDUE, "low", "task-2"),
    ]),
    "superpowers": ("step-by-step plan", "Seed Loans Implementation Plan", [
        ("task-1", BORROW, "medium", ""),
        ("task-2", OVERDUE, "medium", "task-1"),
    ]),
    "todo": ("checklist", "Seed library to-do", [
        ("let-a-member-borrow-a-packet", "Let a member borrow a packet", "high", ""),
        ("refuse-a-loan-from-an-empty-shelf", "Refuse a loan from an empty shelf", "high", ""),
        ("list-overdue-loans-oldest-first", "List overdue loans, oldest first", "low", ""),
    ]),
}  # fmt: skip
SAVED = {
    "crlf and a bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "lower case": str.lower,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no-break spaces": lambda text: re.sub(r"(?m)(?<=\w) (?=\w)|(?<=Priority:) ", "\xa0", text),
    "colour codes": lambda text: re.sub(r"(?m)^(#|- \[).*", "\x1b[1m\\g<0>\x1b[0m", text),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}


def sample(name, saved=str):
    def content(file):
        text = saved(file.read_text())
        return re.sub(r": (TRUE|FALSE)", lambda it: it[0].lower(), text).encode()

    files = sorted((SAMPLES / name).iterdir())
    if name == "backlog-md":
        source = Source(name, [File(it.name, content(it)) for it in files])
        return read_plan(b"", "folder", name, source=source)
    [file] = files
    plan_format = "markdown" if file.suffix == ".md" else "json"
    return read_plan(content(file), plan_format, name, source=Source(f"{name}/{file.name}"))


def summary(plan):
    rows = [
        (t.key, t.title, t.priority.name.lower(), " ".join(sorted(t.after))) for t in plan.tasks
    ]
    return plan.format, plan.title, rows


def read(text, **source):
    return read_plan(text.encode(), "markdown", "plan", source=Source(**source))


def order(plan):
    return {task.key: " ".join(sorted(task.after)) for task in plan.tasks}


def beads(*issues):
    def line(key, kind="task", status="open", **edges):
        links = [{"depends_on_id": to, "type": it.replace("_", "-")} for it, to in edges.items()]
        issue = {"id": key, "title": key, "issue_type": kind, "status": status}
        return json.dumps(issue | {"dependencies": links})

    return "\n".join(line(key, **more) for key, more in issues)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample_gives_its_tasks_and_all_can_run(name):
    plan = sample(name)
    assert summary(plan) == EXPECTED[name]
    assert plan.doubts == ()
    assert all(it.ready and not it.contract.refusal() for it in plan.tasks)
    assert "loans table" not in repr(plan.tasks), "it is finished in each of them"
    assert not any(it.check or it.contract.verification for it in plan.tasks)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_reads_the_same_however_it_was_saved(name, saved):
    assert repr(summary(sample(name, SAVED[saved]))).lower() == repr(EXPECTED[name]).lower()


@pytest.mark.parametrize(
    ("name", "index", "in_goal", "acceptance"),
    [
        ("spec-kit", 0, "T002", None),
        ("spec-kit", 1, "T004", "Borrow one packet, and the shelf count drops by one"),
        ("task-master", 0, "2.2 Write the loan\nInsert one row.", "The shelf count drops by one."),
        ("kiro", 0, "2.2 Try borrowing with random stock levels (optional)", None),
        ("beads", 0, "A member takes a packet home.", "The shelf count drops by one."),
        ("ralph", 1, OVERDUE, "- The oldest loan comes first."),
        ("openspec", 0, "1.2 Add a `Loan` record", None),
        ("backlog-md", 1, "A volunteer sees late loans.", "- [ ] #1 The oldest loan comes first."),
        ("superpowers", 0, "- Create: `seeds/desk.py`", None),
    ],
)
def test_the_contract_comes_from_the_formats_own_places(name, index, in_goal, acceptance):
    contract = sample(name).tasks[index].contract
    assert in_goal in contract.goal
    assert acceptance == (None if contract.lacks_criteria else contract.acceptance.split("\n")[0])


def test_text_outside_the_tasks_is_the_core_idea():
    assert "**Goal:** Members borrow packets" in sample("superpowers").idea
    assert sample("todo").idea == "## Notes\n- Volunteers use this on a phone"
    assert "Parallel" not in sample("spec-kit").idea


def test_a_ticked_step_takes_its_code_with_it():
    plan = sample("superpowers", lambda text: text.replace("[ ] **Step 1: Start", "[x] **Step 1:"))
    goal = plan.tasks[0].contract.goal
    assert ("shelf" in goal, "Step 2" in goal, "Files" in goal) == (False, True, True)


@pytest.mark.parametrize(
    "said",
    [
        "- **User Story 2 (P2)**: Can start after Setup (Phase 1) - Requires US1 as its base",
        "- **Phase 3 (US2)**: Depends on Phase 2 - needs loans",
        "| Story | Depends On | Beside |\n|---|---|---|\n| US2 | US1 | - |\n| US1 | - | US2 |",
    ],
)
def test_spec_kit_keeps_what_its_text_says_of_the_order(said):
    assert order(sample("spec-kit", lambda text: f"{text}\n{said}"))["phase-3"] == "phase-1 phase-2"


def test_a_spec_kit_phase_that_only_mentions_a_story_is_waited_for():
    plan = sample("spec-kit", lambda text: text.split("## Dep")[0].replace("Setup", "Setup (US1)"))
    assert order(plan) == order(sample("spec-kit"))


def test_spec_kit_keeps_an_items_dependency_on_another_phase():
    plan = sample("spec-kit", lambda text: text.replace("depends on T003", "depends on T005"))
    assert order(plan)["phase-2"] == "phase-1 phase-3"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- [ ] 1. A\n- [x] 2. B\n- [ ] 3. C", {"1": "", "3": "1"}),
        ("- [ ] 1. A\n- [x] 1.1 B\n- [ ] 2. C\n- [ ] 2.1 D\n- [ ] 3. E", {"2": "", "3": "2"}),
        ("- [x] 1. A\n- [ ] 1. A\n- [ ] 2. B\n- [ ] 2. C", {"2": "", "2~2": "2"}),
        ("## Step 1\n- [ ] a\n- [ ] b\n## Step 2\n- [ ] c", {"step-1": "", "step-2": "step-1"}),
        ("# P\n## Goals\nG\n## 1) A\n- [ ] a\n## Acceptance Criteria\n- [ ] b", {"1": ""}),
        ("## 1) A\n- [ ] a\nAcceptance: x\n## 2) B\n- [ ] b\nAcceptance: y", {"1": "", "2": "1"}),
        ("# P\n### Task I-1.2: A ✅\n**Step 1**\n### Task I-2: B\n", {"task-i-2": ""}),
        ("* [ ] A\n* [ ] B (depends on A)", {"a": "", "b-depends-on-a": "a"}),
        ("1. [ ] A\n2. [x] B\n3. [ ] C", {"a": "", "c": "a"}),
        ("1. [ ] A\n   Depends on: B\n2. [ ] B", {"a": "b", "b": ""}),
        ("**Phase 1**\n- [ ] A\n\n**Phase 2**\n- [ ] B", {"a": "", "b": "a"}),
        ("- [ ] T001 A\n- [ ] T002 B\n  Depends on: T001", {"t001-a": "", "t002-b": "t001-a"}),
        ("* [ ] Tint depends on theme", {"tint-depends-on-theme": ""}),
        ("- [ ] ~~A~~\n- [ ] B\n## Done\n- [ ] C\n## Legend\n- [ ] D", {"b": ""}),
        ("-[ ] A\n[ ] B\n• [ ] C\n\u200b- [ ] D", {"a": "", "b": "", "c": "", "d": ""}),
        ("# P\n- [ ] A\n  - after: B\n- [ ] B", {"a": "b", "b": ""}),
        ("- [ ] A\n- [ ] B (after A)", {"a": "", "b-after-a": "a"}),
        ("- [ ] 1.1 A\n- [ ] 1.2 B", {"1-1-a": "", "1-2-b": "1-1-a"}),
        ("1. [ ] A\n   Depends on: 2\n2. [ ] B\n3. [ ] C", {"a": "b", "b": "", "c": "a"}),
        ("- [ ] 1. A\n- [ ] 2. B (depends on 3)\n- [ ] 3. C", {"1": "", "2": "3", "3": "1"}),
        ("## Task 1\nDepends on: Task 2\n## Task 2\n- [ ] b", {"task-1": "task-2", "task-2": ""}),
        ("## 1) A (done)\n- [ ] a\n## ~~2) B~~\n- [ ] b\n## 3) C\n- [ ] c", {"3": ""}),
        ("- [ ] A\n\nAs in:\n```\n- [ ] B\n```", {"a": ""}),
    ],
)
def test_checklists_as_they_are_found(text, expected):
    assert order(read(text)) == expected


def test_a_label_on_a_line_of_its_own_says_what_a_heading_would():
    plan = read("**High priority**\n- [ ] A\n\nOthers:\n- [ ] B\n\nDone:\n- [ ] C")
    assert [(it.key, it.priority.name) for it in plan.tasks] == [("a", "HIGH"), ("b", "MEDIUM")]


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("## Task 1: A\n- [ ] a\n## Clean up\n- [ ] b", "Clean up"),
        ("## Phase 1\n- [ ] a\n## Phase 2\n- b", "Phase 2"),
        ("## To do\n- [ ] a\n## Notes\n- [ ] b", "Notes"),
    ],
)
def test_items_that_no_task_holds_are_pointed_out(text, heading):
    [doubt] = read(text).doubts
    assert f'under "{heading}" (line 3)' in doubt


def test_what_is_on_hold_or_waits_for_the_unknown_does_not_start():
    plan = read("- [ ] A\n- [ ] B\n  - Blocked by: legal\n## On hold\n- [ ] C")
    assert [task.ready for task in plan.tasks] == [True, False, False]
    assert ['"legal"' in plan.doubts[0], plan.doubts[1].endswith(": c.")] == [True, True]


@pytest.mark.parametrize("heading", ["## A", "## Task 1: A", "## Phase 1\n### A"])
def test_checkboxes_in_our_own_format_leave_it_ours(heading):
    plan = read(f"# P\n{heading}\n- [ ] a\n#### Goal\nG\n#### Acceptance Criteria\n- [x] T001")
    assert (plan.format, plan.tasks[0].contract.acceptance) == ("Foreman", "- [x] T001")


@pytest.mark.parametrize("bullet", ["", "- "])
def test_drawn_checkboxes_are_read_as_typed_ones(bullet):
    drawn = "".join(f"{bullet}{it}\n" for it in ("☐ Lend", "☑\ufe0f List", "☒ Count", "☐\tFine"))
    plan = read(f"# Loans\n{drawn}")
    assert [task.title for task in plan.tasks] == ["Lend", "Fine"]
    assert plan.tasks == read("# Loans\n- [ ] Lend\n- [x] List\n- [x] Count\n- [ ] Fine").tasks


def test_features_with_one_heading_are_not_one_initiative():
    paths = (".kiro/specs/loans/tasks.md", "web/.kiro/specs/loans/tasks.md", "docs/TODO.md", "")
    titles = [read("# Implementation Plan\n- [ ] 1. A", path=path).title for path in paths]
    assert titles == ["loans", "web/loans", "docs/TODO", "From: 1. A"]


def test_an_epic_passes_on_its_blockers_and_stands_for_its_children():
    text = beads(
        ("first", {"kind": "epic"}),
        ("a", {"parent_child": "first"}),
        ("second", {"kind": "epic", "blocks": "first"}),
        ("b", {"parent_child": "second", "related": "c"}),
        ("c", {"status": "deferred", "discovered_from": "a"}),
        ("d", {"status": "tombstone"}),
    )
    plan = read(text)
    assert order(plan) == {"a": "", "b": "a", "c": ""}
    assert [task.ready for task in plan.tasks] == [True, True, False]


def test_a_priority_may_be_a_number_and_an_unknown_one_is_pointed_out():
    tasks = [{"id": 1, "title": "A", "priority": 1.0}, {"id": 2, "title": "B", "priority": "soon"}]
    plan = read(json.dumps({"tasks": tasks}))
    assert [it.priority.name for it in plan.tasks] == ["HIGH", "MEDIUM"]
    assert plan.doubts == ('Task "2" has the unknown priority "soon", so it gets medium.',)


def test_a_subtask_orders_its_task_and_one_on_hold_is_pointed_out():
    def task(key, needs, status="pending"):
        part = {"id": 1, "title": "Part", "dependencies": needs, "status": status}
        return {"id": key, "title": "A", "subtasks": [part]}

    tasks = [task(1, ["2.1"]), task(2, []), task(3, ["4.1"]), task(4, ["3.1"])]
    plan = read(json.dumps({"tasks": [*tasks, task(5, [], "blocked")]}))
    assert order(plan) == {"1": "2", "2": "", "3": "", "4": "3", "5": ""}
    assert plan.doubts == ("Subtask 5.1 is on hold, so its Task leaves it out.",)


def test_a_list_of_tasks_that_pass_or_not_is_ralphs():
    tasks = [{"id": key, "title": key, "passes": key == "a"} for key in "abc"]
    plan = read(json.dumps({"tasks": tasks}))
    assert (plan.format, order(plan)) == ("Ralph", {"b": "", "c": "b"})


def test_task_master_is_read_at_its_current_tag_or_with_none():
    tags = {name: {"tasks": [{"id": 1, "title": name}]} for name in ("master", "Next")}
    plan = read(json.dumps(tags), tag="Next")
    assert (plan.title, plan.tasks[0].title) == ("Task Master (next)", "Next")
    assert "For one of master" in plan.doubts[0]
    assert read(json.dumps(tags)).tasks == read(json.dumps(tags["master"])).tasks


def test_a_spec_that_agents_cannot_find_is_copied_and_a_long_one_is_pointed_out():
    specs = [File("s/spec.md", pushed=True), File("s/design.md", b"One table.")]
    plan = read("- [ ] A", specs=specs)
    assert ("`s/spec.md`" in plan.idea, "One table." in plan.idea, plan.doubts) == (True, True, ())
    plan = read("- [ ] A", specs=[File("s/spec.md", b"x" * 30_000)])
    assert len(plan.idea) <= 20_000
    assert "only the start of s/spec.md" in plan.doubts[0]


def test_ticking_finishes_only_what_has_not_started_and_the_rest_is_still_waited_for():
    text = "- [ ] 1. A\n- [ ] 2. B\n- [ ] 3. C\n- [ ] 4. D"
    stored = {it.key: StoredTask(1, it, TaskState.TODO, it.key == "1") for it in read(text).tasks}
    [last], changes = settled(read(text.replace("[ ]", "[x]", 3).replace("B", "Other")), stored)
    assert changes == {"1": Change.TICKED, "2": Change.TICKED, "3": Change.DONE}
    assert last.after == {"2", "3"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Design\n## Goals\nSpeed\n## Next\n- Branch: main", "can be read are the Foreman's own"),
        ("# Ideas\n## One\n- Cause: x\n### Goal\nSpeed", "can be read are the Foreman's own"),
        ("# Read me\n## Install\nRun it.", "spec-kit, Kiro"),
        ('{"name": "shop", "version": "1"}', "Task Master, Beads"),
        ('{"master": {"tasks": []}, "next": {"tasks": []}}', "no tasks under any tag"),
        ('{"tasks": [{"id": "a", "title": "A", "after": "b"}]}', 'the unknown field "id"'),
        ("1. [ ] A\n   Depends on: 2\n2. [ ] B\n   Depends on: 1", "is in a cycle"),
        ('{"userStories": [{"id": "a"}]}', 'userStories[0]: this item needs its "title"'),
        (beads(("a", {}), ("b", {})) + "\n<<<<<<< HEAD", "line 3: not valid JSON"),
        (beads(("a", {"blocks": "b"}), ("b", {"blocks": "a"})), "is in a cycle"),
        ("".join(f"- [ ] {n}\n" for n in range(MAX_TASKS + 1)), "past the limit of 20,000"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_refused_for_its_real_cause(text, said):
    with pytest.raises(BadInput, match=re.escape(said)):
        read(text)


LINES = [line for file in sorted(SAMPLES.glob("*/*.md")) for line in file.read_text().splitlines()]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*LINES, "- [ ] 🎯", "## 🎯"]), min_size=3, max_size=25))
def test_any_jumble_is_a_plan_or_a_refusal(jumble):
    try:
        tasks = read("\n".join(jumble)).tasks
    except BadInput:
        return
    assert all(task.after <= {it.key for it in tasks} for task in tasks)
