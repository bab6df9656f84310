"""The plan fields `check` and `may_change`, and Verification sections that are commands."""

import json
from dataclasses import replace

import pytest

from foreman.errors import BadInput
from foreman.model.plans.commands import command_in
from foreman.model.plans.diff import Change, StoredTask, change_for
from foreman.model.plans.export import write_plan
from foreman.model.plans.own_checks import NEED_A_PERSON, newly_trusted
from foreman.model.plans.plan import Plan, PlannedTask
from foreman.model.plans.read import read_plan
from foreman.model.recipe.recipe import Gate, Recipe
from foreman.model.task import Contract, TaskState

CONTRACT = "### Goal\ng\n### Acceptance Criteria\na\n"
COMMANDS = [
    "pytest -q tests/test_x.py::test_a[1,2]",
    """grep -c "a, b: #1" x.txt | grep -qv '^0' # twice""",
    "[ -f a ] && [ -f b ]",
    "test `cat n` = 1",
    "ls **/*_test.go __init__.py",
    "! grep -r TODO src",
    '"$PYTHON" -m "a b"',
]
TASK = PlannedTask("a", "A", Contract(verification="`make one`"), check="x", may_change=("t",))


def markdown(fields, after=""):
    return read_plan(f"# P\n## A\n{fields}\n{CONTRACT}{after}".encode(), "markdown", "plan")


def yaml_task(fields):
    return read_plan(f"title: P\ntasks:\n- title: A\n  {fields}".encode(), "yaml", "plan").tasks[0]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "form",
    [
        "- check: {}",
        "check: {}",
        "* **Check:** `` {} ``",
        "- check: $ {}",
        "- check:\n  - {}",
        "- check:\n\n  ```sh\n  {}\n  ```",
    ],
)
def test_a_command_is_read_intact(form, command):
    [task] = markdown(form.format(command)).tasks
    assert (task.check, task.contract.notes) == (command, "")


@pytest.mark.parametrize(
    "field",
    [
        "- may_change: **/__tests__/*, app/[id]",
        "- may-change: `**/__tests__/*`, `app/[id]`",
        "- **May change:** `**/__tests__/*` and `app/[id]`",
        "May change: /**/__tests__/*, ./app/[id]/",
        "may_change:**/__tests__/*,app/[id],",
        "- may_change: `**/__tests__/*, app/[id]`",
        "- may_change: ['**/__tests__/*', \"app/[id]\"]",
        r"- may_change: \*\*/\_\_tests\_\_/\*, app/\[id]",
        "- may_change:\n  - **/__tests__/*\n  - `app/[id]`",
    ],
)
def test_globs_are_read_as_people_type_them(field):
    assert markdown(field).tasks[0].may_change == ("**/__tests__/*", "app/[id]")


def test_yaml_and_json_take_text_or_a_list():
    both = {"title": "A", "check": ["make a", "make b"], "may-change": "a, b/**"}
    document = json.dumps({"title": "P", "tasks": [both]})
    [task] = read_plan(document.encode(), "json", "plan").tasks
    assert (task.check, task.may_change) == ("make a\nmake b", ("a", "b/**"))
    assert yaml_task("may_change:\n  - t/**\n  - !t/core").may_change == ("t/**", "!t/core")
    assert yaml_task("check: ! grep -q TODO a").check == "! grep -q TODO a"
    with pytest.raises(BadInput, match=r"line 4: .* put it in quotes"):
        yaml_task("check: [ -f a ]")


@pytest.mark.parametrize(
    ("field", "problem"),
    [
        ("- may_change: ../x", 'bad glob ../x: "may_change" must be a path inside'),
        ("- may_change: *.{js,ts}", "has no {a,b} form"),
        ("- may_change: !tests/core", "only exclusions"),
        ("- check: `pytest` passes", "not only a shell command"),
        ("- check:\n  ```python\n  x()\n  ```", "not only a shell command"),
        ("- check: pytest \\\n  -q", "not a whole command"),
        ("- check: |\n    pytest", "not a whole command"),
        ("- check:\n  pytest", "on the same line"),
        ("- check: pytest\xa0-q", "no-break space"),
        ("- checks: pytest", 'Did you mean "check"?'),
    ],
)
def test_a_bad_field_is_refused_at_its_line(field, problem):
    with pytest.raises(BadInput, match="line 3: ") as caught:
        markdown(field)
    assert problem in str(caught.value)


def test_a_sentence_stays_text_and_a_misplaced_field_is_pointed_out():
    notes = "Check: that it still loads\nMay change: whatever is needed"
    [task] = markdown(notes).tasks
    assert (task.contract.notes, task.check, task.may_change) == (notes, "", ())
    assert markdown("- check: None\n- may_change: n/a") == markdown("")
    assert markdown("", "- Check: the total is right").doubts == ()
    for stray in ("- check: `pytest -q`", "- may_change: tests/**"):
        assert "has no effect" in markdown("", stray).doubts[0]


@pytest.mark.parametrize("plan_format", ["markdown", "yaml", "json"])
@pytest.mark.parametrize("command", [*COMMANDS, "for f in *; do\n  # each\n\n  ls $f\ndone"])
def test_an_export_reads_back_the_same(plan_format, command):
    task = replace(TASK, check=command, may_change=("**/a b_*", "[ab]", "!x"))
    plan = Plan("P", "", (task,))
    assert read_plan(write_plan(plan, plan_format).encode(), plan_format, "plan") == plan


@pytest.mark.parametrize("edit", [{"check": "y"}, {"may_change": ()}])
def test_a_blocked_task_is_ready_again_when_either_changes(edit):
    stored = StoredTask(1, TASK, TaskState.BLOCKED, started=True)
    assert change_for(replace(TASK, **edit), stored) == Change.REOPENED


def test_a_plan_vouches_only_for_what_is_stored_as_it_says_and_is_no_issues():
    stored = StoredTask(1, TASK, TaskState.RUNNING, started=True)
    kept = newly_trusted(replace(TASK, check="y"), stored, Change.KEPT, NEED_A_PERSON)
    assert kept == {"may_change", "verification"}
    mirrored = replace(stored, mirrored=True)
    assert newly_trusted(TASK, mirrored, Change.UNCHANGED, NEED_A_PERSON) == {"check", "may_change"}


def test_an_own_gate_takes_a_free_name_and_does_not_repeat_a_gate_that_always_runs():
    recipe = Recipe(gates=(Gate("check", "a"), Gate("task-check", "b", paths=["api"])))
    own = Gate("check", "b"), Gate("verification", "a")
    assert recipe.beside_its_gates(own) == [Gate("task-task-check", "b")]
    twice = Gate("check", "a"), Gate("verification", "a")
    assert Recipe().beside_its_gates(twice) == [Gate("check", "a")]


@pytest.mark.parametrize("form", ["{}", "- {}", "1. `{}`", "`{}`.", "$ {}", "```\n{}\n```"])
@pytest.mark.parametrize(
    "command",
    [
        *("pytest", "pytest -q", "npm test", "npm run smoke", "./check.sh", "make check"),
        *("go test ./...", "CI=1 cargo test -p shop", "python3 -m unittest", "test -f a.txt"),
        *("cd api && uv run pytest tests/test_a.py", "grep -q 'it is done.' a.txt", "ruff check ."),
    ],
)
def test_a_section_that_is_only_a_command(form, command):
    assert command_in(form.format(command)) == command


@pytest.mark.parametrize(
    ("section", "command"),
    [
        ("`grep cheapest stock.md`", "grep cheapest stock.md"),
        ("`.venv/bin/python3.12 smoke.py`", ".venv/bin/python3.12 smoke.py"),
        ("`shopctl selftest`", "shopctl selftest"),
        ("~~~Bash\n# both\nbuild\nsmoke\n~~~", "# both\nbuild\nsmoke"),
        ("- ```sh\n  make a\n  ```", "make a"),
        ("```console\n$ make \\\n  a\nok\n$ make b\n2 passed\n```", "make \\\n  a\nmake b"),
    ],
)
def test_what_is_marked_as_code_need_not_be_a_known_program(section, command):
    assert command_in(section) == command


@pytest.mark.parametrize(
    "section",
    [
        *("", "v", "Run the tests", "make sure it works", "test the login page", "test login"),
        *("test /login", "go to /cart", "go /home", "make coffee", "just check", "just test it"),
        *("pytest -q passes", "npm test succeeds", "python code compiles", "pytest -q.", "npm"),
        *("git history stays clean", "pytest, mypy", "npm test (all green)", "$ 5 is the price"),
        *("Run `pytest`", "`pytest` passes", "`pytest` and `mypy`", "pytest\nThen look."),
        *("`tests/test_x.py`", "`./docs/a.md`", "`./src/`", "`https://x.test/a`", "`parse_csv`"),
        *(
            "`total()`",
            "`GET /health`",
            "`total == 3`",
            "`add(1, 2)`",
            "`/cart /shop`",
            "`make sure it works`",
        ),
        *("```python\nimport shop\n```", '```\n{"ok": true}\n```', "```sh\n# nothing\n```"),
        *("```sh\na\n```\nThen:\n```sh\nb\n```", "```\nOpen the page\n```", "`a.py, b.py`"),
        *("`src/a.py src/b.py`", "`import shop`", "make it", "make user-friendly errors"),
    ],
)
def test_anything_else_is_never_run(section):
    assert command_in(section) is None


def test_backticks_are_no_part_of_a_value_in_json_and_globs_need_commas():
    def read(**fields):
        task = {"title": "A", "goal": "g", "acceptance": "a", **fields}
        return read_plan(json.dumps({"title": "P", "tasks": [task]}).encode(), "json", "p").tasks[0]

    task = read(check="`npm test`", may_change=["`test/b.js`", "my tests/*"])
    assert (task.check, task.may_change) == ("npm test", ("test/b.js", "my tests/*"))
    with pytest.raises(BadInput, match="Put commas between"):
        read(may_change="test/a.js test/b.js")
