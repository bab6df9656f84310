"""Plans that are written out, and descriptions that are read on their own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreman.errors import BadInput
from foreman.model.plans.export import write_plan
from foreman.model.plans.markdown import read_contract
from foreman.model.plans.plan import Plan, PlannedTask, trim
from foreman.model.plans.read import read_plan
from foreman.model.task import Contract, Priority

AWKWARD = (
    *("", "plain", "## Goal", "# Title", "Goal: x", "**Boundaries**", "- key: x", "after: a"),
    *("```", "````verbatim", "~~~", "<!--", "-->", "---", "===", "    indented", "#tag", "é 日本"),
    *("null", "a\u2028b", "a\x85b", "\x1b[31m", "\ttab", "'", ": #"),
    *("Priority: high", "Depends on: no", "### Dependencies"),
)
texts = st.lists(st.sampled_from(AWKWARD), max_size=4).map(lambda lines: trim("\n".join(lines)))
CONTRACT = "### Goal\ng\n### Acceptance Criteria\na\n"


def read(text, plan_format="markdown"):
    return read_plan(text.encode(), plan_format, "plan")


@pytest.mark.parametrize("plan_format", ["markdown", "yaml", "json"])
@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(idea=texts, first=st.tuples(*[texts] * 5), second=st.tuples(*[texts] * 5))
def test_an_exported_plan_reads_back_the_same(plan_format, idea, first, second):
    elsewhere = ("git@example.com:acme/web.git", "release/2")
    tasks = (
        PlannedTask("a", "Notes", Contract(*first)),
        PlannedTask(
            "no", "B", Contract(*second), Priority.LOW, ("x y",), frozenset("a"), *elsewhere, False
        ),
    )
    plan = Plan("A plan", idea.strip(), tasks)
    assert read(write_plan(plan, plan_format), plan_format) == plan


def test_an_ordinary_plan_is_exported_with_no_fences():
    plan = read(f"# P\nWhy.\n## Background\nMore.\n## A\n{CONTRACT}#### Detail\nd\n")
    assert "```" not in write_plan(plan, "markdown")


def test_a_title_that_markdown_would_change_is_refused_with_the_remedy():
    plan = Plan("P", "", (PlannedTask("a", "Fix this:", Contract(goal="g")),))
    with pytest.raises(BadInput, match="--format yaml"):
        write_plan(plan, "markdown")


@pytest.mark.parametrize(
    ("plan_format", "text"),
    [
        ("markdown", f"# P\n## A\n- Repo: <https://u:pw@x.test/a>\nbase: `v2`\n{CONTRACT}"),
        ("yaml", "title: P\ntasks: [{title: A, repo: 'https://x.test/a', base: v2}]"),
        ("json", '{"title":"P","tasks":[{"title":"A","repo":"https://x.test/a","base":"v2"}]}'),
    ],
)
def test_a_task_names_its_repository_and_base(plan_format, text):
    [task] = read(text, plan_format).tasks
    assert (task.repo, task.base) == ("https://x.test/a", "v2")


@pytest.mark.parametrize("field", ["repo: ../x", "base: a..b", "base: --force", "ready: soon"])
def test_a_bad_place_is_refused_at_its_line(field):
    with pytest.raises(BadInput, match="line 3"):
        read(f"# P\n## A\n- {field}\n{CONTRACT}")


def test_everyday_words_stay_text():
    notes = "Repro: click twice\nReady: when the tests pass"
    plan = read(f"# P\n## Background\n- repo: the old one\n## A\n{notes}\n{CONTRACT}")
    assert [(task.contract.notes, task.ready) for task in plan.tasks] == [(notes, True)]


def test_a_description_is_split_into_its_sections():
    description = (
        "Seen on Monday.\n<!-- hidden -->\n## goal:\nFix it.\n### Detail\nd\n## Logs\nl\n"
        "**Acceptance Criteria**\n- works\n## Verification\n\n_No response_\n"
    )
    assert read_contract(description) == Contract(
        "Seen on Monday.\n\n## Logs\nl", "Fix it.\n\n### Detail\nd", "- works"
    )


def test_an_open_fence_in_a_description_is_named_by_its_line():
    with pytest.raises(BadInput, match="line 2: this code fence"):
        read_contract("## Goal\n```\nx")
