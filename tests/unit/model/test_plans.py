import json
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreman.errors import BadInput
from foreman.model.plans.diff import Change, StoredTask, change_for, with_stored_names
from foreman.model.plans.plan import MAX_BYTES, MAX_TASKS, Plan, PlannedTask
from foreman.model.plans.read import read_plan
from foreman.model.task import Contract, Priority, TaskState

MARKDOWN = """\
# Tidy the parser
It has grown.

## Split the lexer out
- key: lexer
- priority: high
- labels: foreman:vendor:codex, parser

### Goal
A lexer module.

### Acceptance Criteria
- It lexes.
- Returns: tokens

### Verification
Run the tests.

### Boundaries
No new dependency.

## Report columns in errors
- after: lexer

### Goal
Columns.

### Acceptance Criteria
They are right.
"""
YAML = """\
title: Tidy the parser
idea: It has grown.
tasks:
  - key: lexer
    title: Split the lexer out
    priority: high
    labels: [foreman:vendor:codex, parser]
    goal: A lexer module.
    acceptance:
      - It lexes.
      - Returns: tokens
    verification: Run the tests.
    boundaries: No new dependency.
  - title: Report columns in errors
    after: lexer
    goal: Columns.
    acceptance: They are right.
"""
SECOND = 'Task "Report columns in errors"'
EXPECTED = Plan(
    "Tidy the parser",
    "It has grown.",
    (
        PlannedTask(
            "lexer",
            "Split the lexer out",
            Contract(
                goal="A lexer module.",
                acceptance="- It lexes.\n- Returns: tokens",
                verification="Run the tests.",
                boundaries="No new dependency.",
            ),
            Priority.HIGH,
            ("foreman:vendor:codex", "parser"),
        ),
        PlannedTask(
            "report-columns-in-errors",
            "Report columns in errors",
            Contract(goal="Columns.", acceptance="They are right."),
            after=frozenset({"lexer"}),
        ),
    ),
)


def read(text, plan_format="markdown"):
    return read_plan(text.encode(), plan_format, "plan")


def refusal(text, plan_format="markdown"):
    with pytest.raises(BadInput) as caught:
        read(text, plan_format)
    return str(caught.value)


def lines(pattern, replacement, text=MARKDOWN):
    return re.sub(pattern, replacement, text, flags=re.MULTILINE)


AS_PEOPLE_WRITE_IT = {
    "clean": MARKDOWN,
    "crlf": MARKDOWN.replace("\n", "\r\n"),
    "cr": MARKDOWN.replace("\n", "\r"),
    "bom": "\ufeff" + MARKDOWN,
    "no last newline": MARKDOWN.rstrip(),
    "trailing spaces": MARKDOWN.replace("\n", "  \n"),
    "text above the title": "Draft, do not share\n\n" + MARKDOWN,
    "heading above the title": "### Exported from the wiki\n" + MARKDOWN,
    "front matter": "---\nauthor: us\n# not a title\n---\n" + MARKDOWN,
    "comment": "<!--\n# not a title\n-->\n" + MARKDOWN,
    "all one deeper": lines("^#", "##"),
    "sections much deeper": lines("^### ", "##### "),
    "sections level with Tasks": lines("^### ", "## "),
    "all one level": lines("^#+ ", "# "),
    "Tasks level with the title": lines("^##", "#"),
    "Tasks at different levels": MARKDOWN.replace("## Report", "### Report"),
    "upper case": lines("^(### .*|- key.*|- priority.*|- after.*)$", lambda m: m[0].upper()),
    "lower case": lines("^### .*$", lambda m: m[0].lower()),
    "colons": lines("^(#.*)$", r"\1:"),
    "closing hashes": lines("^(#+)( .*)$", r"\1\2 \1"),
    "no space after hashes": lines("^(#+) ", r"\1"),
    "indented headings": lines("^#", "  #"),
    "bold headings": lines("^(#+) (.*)$", r"\1 **\2**"),
    "bold labels": lines("^### (.*)$", r"**\1:**"),
    "bold labels inline": lines(r"^### (.*)\n(?!-)", r"**\1:** ").replace("### ", ""),
    "underlined": lines("^## (.*)$", r"\1\n---", lines("^# (.*)$", r"\1\n===")),
    "rules between Tasks": lines("^## ", "---\n\n## "),
    "blank lines before fields": lines("^(## .*)$", r"\1\n\n\n"),
    "emoji and numbers": lines("^### ", "### 1. 🎯 "),
    "bulleted labels": lines("^### (.*)$", r"- **\1:**"),
    "after nothing": MARKDOWN.replace("- key", "- after: none\n- key"),
    "star bullets": lines("^- (key|priority|labels|after)", r"* \1"),
    "bold fields": lines("^- (key|priority|labels|after):", r"- **\1:**"),
    "bare fields": lines("^- (key|priority|labels|after)", r"\1"),
    "code values": lines("^- (key|after): (.*)", r"- \1: `\2`"),
    "listed values": MARKDOWN.replace("after: lexer", "after:\n  - lexer"),
}
AS_PEOPLE_WRITE_IT["bold labels inline"] = AS_PEOPLE_WRITE_IT["bold labels inline"].replace(
    "Acceptance Criteria\n", "Acceptance Criteria:\n"
)


@pytest.mark.parametrize("variant", AS_PEOPLE_WRITE_IT)
def test_markdown_reads_the_same_however_it_was_typed(variant):
    assert read(AS_PEOPLE_WRITE_IT[variant]) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML.replace("\n", "\r\n"),
        f"# a comment\n\n---\n{YAML}---\n",
        YAML.replace("acceptance:", "Acceptance Criteria:").replace("title:", "Title:"),
    ],
)
def test_yaml_gives_the_same_plan(text):
    assert read(text, "yaml") == EXPECTED


def test_json_gives_the_same_plan():
    first = {"key": "lexer", "title": "Split the lexer out", "priority": "HIGH"}
    first |= {"labels": "foreman:vendor:codex, parser", "after": None}
    first |= vars(EXPECTED.tasks[0].contract)
    second = {"title": "Report columns in errors", "after": ["lexer"]}
    second |= {"goal": "Columns.", "acceptance": "They are right."}
    document = {"title": "Tidy the parser", "idea": "It has grown.", "tasks": [first, second]}
    assert read("\ufeff" + json.dumps(document, indent="\t"), "json") == EXPECTED


@pytest.mark.parametrize("fence", ["```", "~~~", "````"])
def test_headings_and_fields_inside_a_fence_are_text(fence):
    block = f"{fence}sh\n# comment\n## Not a Task\n- bogus: 1\n### Goal\n``\n{fence}"
    tasks = read(MARKDOWN.replace("A lexer module.", block)).tasks
    assert [task.contract.goal for task in tasks] == [block, "Columns."]


@pytest.mark.parametrize(
    "goal",
    [
        "1. Run:\n   ```sh\n# not indented\n   ```",
        "<details>\n```sh\n# comment\n```\n</details>",
        "```\nclosed far in\n    ```",
    ],
)
def test_a_fence_that_commonmark_would_read_otherwise_hides_no_task(goal):
    tasks = read(MARKDOWN.replace("A lexer module.", goal)).tasks
    assert [task.contract.goal for task in tasks] == [goal, "Columns."]


def test_other_headings_inside_a_task_stay_with_it():
    text = MARKDOWN.replace("A lexer module.", "A lexer module.\n\n#### Hints\nSee lex.py")
    text = text.replace("parser\n\n### Goal", "parser\n\n### Context\nIt is old.\n### Goal")
    contract = read(text).tasks[0].contract
    assert contract.goal == "A lexer module.\n\n#### Hints\nSee lex.py"
    assert contract.notes == "### Context\nIt is old."


def test_explanatory_and_grouping_headings_join_the_idea():
    text = lines("^##", "###").replace("### Split", "## Background\nOld.\n## Phase 1\n### Split")
    found = read(text)
    assert found.tasks == EXPECTED.tasks
    assert "## Background\nOld." in found.idea


def test_a_phase_at_the_level_of_earlier_tasks_does_not_swallow_its_own():
    head, last = MARKDOWN.split("## Report")
    phased = f"{head}## Phase 2\n### Report{last.replace('###', '####')}"
    assert read(phased).tasks == EXPECTED.tasks
    bare = read(phased.replace("- after: lexer", ""))
    assert [task.key for task in bare.tasks] == ["lexer", "report-columns-in-errors"]


def test_a_title_with_a_contract_is_a_plan_of_one_task():
    found = read("# Fix it\n## Goal\nG\n## Acceptance Criteria\nA\n")
    assert found == Plan("Fix it", "", (PlannedTask("fix-it", "Fix it", Contract("", "G", "A")),))


@pytest.mark.parametrize(
    ("ending", "doubt"),
    [
        ("# Do this too\nSomehow.", '"Do this too" on line 30 has no Goal'),
        ("After: the caret is under the token.", None),
    ],
)
def test_what_may_have_been_meant_otherwise_is_pointed_out(ending, doubt):
    doubts = read(MARKDOWN.replace("- after: lexer", "") + ending).doubts
    assert [doubt in found for found in doubts] == ([True] if doubt else [])


UNORDERED = MARKDOWN.replace("- after: lexer", "")


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{UNORDERED}{ending}\n**Priority**: Low (it can wait)"
            for ending in (
                "- after: lexer",
                "Depends on: `lexer`",
                "**Blocked by:** Split the lexer out.",
                "Depends on lexer",
                "This task depends on lexer.",
                "1. Requires:lexer",
                "Be exact. Depends\xa0on: lexer",
                "Be exact (depends on lexer) in all.",
                "**Priority:** low priority | **Depends on:** lexer",
                "### Dependencies\n\n- lexer\n",
            )
        ),
        UNORDERED.replace("in errors", "in errors (after: lexer) [priority: low]"),
        UNORDERED.replace("in errors", "in errors (low priority) - after: lexer"),
        UNORDERED.replace("in errors", "in errors\nDepends on: LEXER\n### Priority\nlow"),
        YAML.replace("    after: lexer\n", "") + '    notes: "Depends on: lexer\\nPriority: low"',
    ],
)
def test_a_dependency_or_priority_in_the_wrong_place_is_read(text):
    found = read(text, "yaml" if text.startswith("title") else "markdown")
    assert (found.tasks[1].after, found.tasks[1].priority) == ({"lexer"}, Priority.LOW)
    assert found.doubts == ()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{UNORDERED}Depends on: lexr", f'{SECOND} has "Depends on: lexr" in its text'),
        (f"{UNORDERED}- after: lexer, the release", 'as the field "after"'),
        (f"{UNORDERED}Blocked by: the lexer being merged", 'as the field "after"'),
        (f"{UNORDERED}Depends on: Task 1", 'as the field "after"'),
        (f"{UNORDERED}Depends on: db-schema", 'as the field "after"'),
        (f"{UNORDERED}Blocked by: Build the database", 'as the field "after"'),
        (f"{UNORDERED}After: tokenizer", 'as the field "after"'),
        (f"{UNORDERED}Dependencies: #1", 'as the field "after"'),
        (f"{UNORDERED}Depends on lexer and tokenizer", 'as the field "after"'),
        (f"{UNORDERED}### Dependencies\n- lexer\n\n- tokenizer", 'as the field "after"'),
        (f"{UNORDERED}**Blocks:** lexer", 'Give each Task that waits for it the field "after"'),
        (f"{UNORDERED}Priority: P1", "Use low, medium, high or critical"),
        (f"{UNORDERED}Priority: 1", "Use low, medium, high or critical"),
        (f"{UNORDERED}Priority: hihg", "Use low, medium, high or critical"),
        (MARKDOWN.replace("No new dependency.", "Priority: low"), 'has the priority "high", and'),
        (f"{UNORDERED}## Dependencies\n- Columns need lexer", "belongs to no Task"),
        (MARKDOWN.replace("It has grown.", "Priority: high"), "belongs to no Task"),
    ],
    ids=lambda value: value[-25:],
)
def test_one_whose_meaning_is_not_plain_is_refused(text, said):
    assert said in refusal(text)


@pytest.mark.parametrize(
    "ending",
    [
        "After lexer errors, it goes on.",
        "Dependencies: none new",
        "Dependencies: requests, httpx",
        "Depends on: nothing else",
        "Requires: a fast lexer",
        "This depends on the weather.",
        "Blocks: 512 bytes each",
        "Before: slow\nAfter: fast",
        "A ticket (priority: high) is red.",
        "Priority: high scores come first",
        "```yaml\npriority: low\nafter: lexer\n```",
    ],
)
def test_a_sentence_or_code_that_only_looks_like_one_stays_text(ending):
    task = read(UNORDERED + ending).tasks[1]
    assert (task.after, task.priority) == (set(), Priority.MEDIUM)


def test_titles_and_keys_match_however_their_accents_are_encoded():
    text = "# Café\n## Résumé\n### Goal\nCafé\n## B\n- after: résumé\n### Goal\nG"
    composed, apart = read(text), read(unicodedata.normalize("NFD", text))
    assert [(it.key, it.title) for it in apart.tasks] == [("résumé", "Résumé"), ("b", "B")]
    assert read(text.replace("Résumé", "Re\u0301sume\u0301")) == composed

    for key in ("re-sume", "re\u0301sume\u0301"):
        old = PlannedTask(key, "Re\u0301sume\u0301", apart.tasks[0].contract)
        stored = {key: StoredTask(1, old, TaskState.TODO, False)}
        first, second = with_stored_names(composed.tasks, stored)
        assert (first, second.after) == (old, {key})


def test_a_task_with_no_contract_is_kept_so_that_it_can_be_refused_by_name():
    last = read(MARKDOWN + "\n## Make it nicer\nSomehow.\n").tasks[-1]
    assert last.key == "make-it-nicer"
    assert "missing Goal and Acceptance Criteria" in last.contract.refusal().reason


def test_json_scalars_stay_as_typed():
    found = read('{"title": 1.10, "tasks": [{"key": 1e3, "title": true, "ready": false}]}', "json")
    [task] = found.tasks
    assert (found.title, task.key, task.title, task.ready) == ("1.10", "1e3", "true", False)


def test_yaml_scalars_stay_as_typed():
    text = "title: 1.10\ntasks:\n- {key: no, title: 010}\n- {key: 2, title: 計画, after: [no]}"
    found = read(text, "yaml")
    assert (found.title, found.tasks[0].key, found.tasks[0].title) == ("1.10", "no", "010")
    assert found.tasks[1].after == {"no"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "- after: lexer",
            "- key: LEXER",
            f'line 23: {SECOND} has the duplicate key "lexer", first used on line 5',
        ),
        (
            "- after: lexer",
            "- after: lexr",
            f'line 23: {SECOND} comes after the unknown key "lexr". Did you mean "lexer"?',
        ),
        (
            "- after: lexer",
            "- depends on: lexer",
            f'line 23: {SECOND} has the unknown field "depends_on"',
        ),
        (
            "priority: high",
            "priority: urgent",
            'line 6: Task "Split the lexer out" has the unknown priority "urgent"',
        ),
        (
            "priority: high",
            "after: report-columns-in-errors",
            'line 6: Task "Split the lexer out" is in a cycle: '
            "lexer after report-columns-in-errors after lexer",
        ),
        ("priority: high", "after: lexer", "is in a cycle: lexer after lexer"),
        ("priority: high", "key: other", 'line 6: Task "Split the lexer out" gives "key" twice'),
        ("### Boundaries", "### Goal", 'line 19: Task "Split the lexer out" has a second Goal'),
        ("- priority: high", "Priorty: high", 'unknown field "priorty". Did you mean "priority"?'),
        ("A lexer module.", "```", "line 10: this code fence is never closed"),
        ("# Tidy the parser\n", "", 'line 3: "Split the lexer out" has Acceptance Criteria'),
    ],
)
def test_a_bad_markdown_plan_names_the_task_and_the_line(old, new, expected):
    assert expected in refusal(MARKDOWN.replace(old, new))


@pytest.mark.parametrize(
    ("text", "plan_format", "expected"),
    [
        (
            YAML.replace("after:", "afer:"),
            "yaml",
            f'line 15: {SECOND} has the unknown field "afer"',
        ),
        (YAML.replace("after: lexer", "goal: x"), "yaml", 'line 16: "goal" is given twice'),
        (YAML.replace("idea:", "ideas:"), "yaml", 'line 2: the plan has the unknown field "ideas"'),
        (YAML.replace("Columns.", "a: b"), "yaml", "line 16: not valid YAML"),
        (YAML.replace("Columns.", "{a: b}"), "yaml", f'line 16: {SECOND} needs "goal" as text'),
        (f"{YAML}---\n{YAML}", "yaml", "a second YAML document"),
        (
            '{"title": "t", "tasks": [\n{"title": "A",\n"priority": 3}]}',
            "json",
            'tasks[0].priority: Task "A" has the unknown priority "3"',
        ),
        ('{"tasks": [{"title": "A"}, {"goal": "G"}]}', "json", "tasks[1]: this Task needs a"),
        ('{"tasks": [{"key": 1, "key": 2}]}', "json", 'tasks[0].key: "key" is given twice'),
        ("[]", "json", 'the top level: a plan must have a "title"'),
        ("[" * 900 + "]" * 900, "json", "nested too deeply"),
        ('{"title": "t",\n"tasks": [}', "json", "line 2: not valid JSON"),
        ('{"title": "t",\n}', "json", "comma"),
        ('// mine\n{"title": "t"}', "json", "no comments"),
        ('```json\n{"title": "t"}\n```', "json", "code fence"),
        ("title:\xa0t\nidea: i", "yaml", "Line 1 has a no-break space"),
        ("[" * 100_000, "json", "nested too deeply"),
        ("[" * 50 + "]" * 50, "yaml", "too deep"),
        ("- a", "yaml", 'must have a "title"'),
        ("title: t\ntasks: []", "yaml", "has no Tasks"),
        ("# Only a title", "markdown", "a title but no Tasks"),
        ("just words", "markdown", "has no title"),
        (" \n", "markdown", "is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_other_bad_plans_name_the_cause(text, plan_format, expected):
    assert expected in refusal(text, plan_format)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named_and_not_misread(encoding):
    with pytest.raises(BadInput, match="as UTF-8"):
        read_plan(MARKDOWN.replace("grown", "grówn").encode(encoding), "markdown", "plan")


def test_yaml_aliases_work_but_cannot_blow_up():
    shared = "title: t\ntasks:\n- &a {title: A, goal: G}\n- {<<: *a, title: B}"
    assert [task.contract.goal for task in read(shared, "yaml").tasks] == ["G", "G"]
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert "too large once expanded" in refusal(bomb, "yaml")


def test_the_limits_are_exact():
    chain = "# t\n## 0\n" + "".join(f"## {n}\n- after: {n - 1}\n" for n in range(1, MAX_TASKS))
    assert len(read(chain).tasks) == MAX_TASKS
    assert 'Task "extra" is past the limit of 20,000' in refusal(chain + "## extra\n")
    assert read(MARKDOWN.ljust(MAX_BYTES, "x")).title == EXPECTED.title
    assert "over the limit of 20 MB" in refusal(MARKDOWN.ljust(MAX_BYTES + 1, "x"))


@pytest.mark.parametrize(
    ("plan_format", "text"),
    [
        ("markdown", "# t\n" + "## a\n" * (MAX_TASKS + 5) + "```"),
        ("yaml", "title: t\ntasks:\n" + "- title: a\n" * (MAX_TASKS + 5000) + "]"),
        ("json", '{"tasks": [' + '{"title": "a"},' * (MAX_TASKS + 5) + '{"a": 1, "a": 2}]}'),
    ],
    ids=["markdown", "yaml", "json"],
)
def test_reading_stops_at_one_task_too_many_before_a_later_fault(plan_format, text):
    assert 'Task "a" is past the limit of 20,000' in refusal(text, plan_format)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from([*(MARKDOWN + YAML).splitlines(), "```", "---", "===", "#", "\0"])),
    st.sampled_from(["markdown", "yaml", "json"]),
)
def test_any_jumble_is_a_plan_or_a_refusal(jumble, plan_format):
    try:
        tasks = read("\n".join(jumble), plan_format).tasks
    except BadInput:
        return
    assert len({task.key for task in tasks}) == len(tasks) > 0


@pytest.mark.parametrize(
    ("state", "started", "edit", "expected"),
    [
        (TaskState.TODO, False, {}, Change.UNCHANGED),
        (TaskState.TODO, False, {"title": "New"}, Change.REWRITTEN),
        (TaskState.TODO, True, {"title": "New"}, Change.KEPT),
        (TaskState.BLOCKED, True, {}, Change.UNCHANGED),
        (TaskState.BLOCKED, True, {"contract": Contract(goal="New")}, Change.REOPENED),
        (TaskState.BLOCKED, True, {"priority": Priority.LOW}, Change.REWRITTEN),
        (TaskState.RUNNING, False, {"title": "New"}, Change.KEPT),
        (TaskState.IN_REVIEW, True, {"title": "New"}, Change.KEPT),
    ],
)
def test_what_submitting_again_changes(state, started, edit, expected):
    old = EXPECTED.tasks[0]
    assert (
        change_for(PlannedTask(**vars(old) | edit), StoredTask(1, old, state, started)) == expected
    )
