"""`opsee initiative decompose`, `reconcile` and `checkpoint`."""

import pytest

from tests.support.fleet import plan
from tests.support.tracker_fixtures import file_task, queued


def changes(fleet, words, text):
    return {it["key"]: it["change"] for it in fleet.json(words, stdin=text)["tasks"]}


def test_decompose_adds_tasks_that_may_follow_those_already_there(board):
    file_task(board, "old")
    file_task(board, "older")
    text = plan("a", ("b", {"after": "a, old, OPS-2"}), ("c", {"ready": "no"}))
    file = board.scratch / "tasks.md"
    file.write_text("\ufeff" + text, newline="\r\n")

    assert "Dry run" in board.opsee("initiative decompose 1 --dry-run", file).stdout
    assert list(board.tasks(1)) == ["old", "older"]
    assert "added: OPS-4 [b]" in board.opsee("initiative decompose 1", file).stdout
    assert board.tasks(1)["b"]["after"] == ["OPS-1", "OPS-2", "OPS-3"]
    assert queued(board) == [3]
    assert board.json("initiative show 1")["title"] == "Shop"
    assert set(changes(board, "initiative decompose 1 -", text).values()) == {"unchanged"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (plan("new", "old"), "opsee initiative reconcile"),
        (plan(("new", {"after": "nothing-here"})), "stdin: line 4"),
        ("\r\n", "empty"),
    ],
    ids=["taken key", "unknown key", "empty"],
)
def test_decompose_files_all_or_none(board, text, said):
    file_task(board, "old")
    assert said in board.opsee("initiative decompose 1 -", stdin=text, expect=2).stderr
    assert list(board.tasks(1)) == ["old"]


@pytest.mark.parametrize("plan_format", ["markdown", "yaml", "json"])
def test_an_export_goes_back_in_unchanged_and_restarts_nothing(board, plan_format):
    text = plan("a", ("b", {"after": "a", "priority": "high"}), ("c", {"ready": "no"}))
    board.opsee("initiative decompose 1 -", stdin=text)
    board.opsee("foreman cancel 1")
    before = board.tasks(1)
    exported = board.opsee("initiative export 1 --format", plan_format).stdout

    for command in ("decompose", "reconcile"):
        found = changes(board, f"initiative {command} 1 - --format {plan_format}", exported)
        assert found == dict.fromkeys("abc", "unchanged")
    assert board.tasks(1) == before


def test_reconcile_rewrites_adds_and_sends_what_is_left_out_to_the_inbox(board):
    board.opsee("initiative decompose 1 -", stdin=plan("a", "b", "stopped", "merged"))
    board.opsee("foreman cancel 3")
    board.opsee("task done 4")
    text = plan("a", "stopped", "new", title="Shop\nAnother idea.", verification="Look.")
    wanted = {"a": "rewritten", "stopped": "reopened", "new": "added", "b": "dropped"}

    assert changes(board, "initiative reconcile 1 - --dry-run", text) == wanted | {"merged": "kept"}
    assert "b" in board.tasks(1)
    assert "core idea is not stored" in board.opsee("initiative reconcile 1 -", stdin=text).stdout
    assert list(board.tasks(1)) == ["a", "stopped", "merged", "new"]
    assert (list(board.tasks(2)), queued(board)) == (["b"], [1, 3, 5])


def test_reconcile_refuses_to_leave_out_what_another_task_comes_after(board):
    board.opsee("initiative decompose 1 -", stdin=plan("a", ("b", {"after": "a"})))
    refused = board.opsee("initiative reconcile 1 -", stdin=plan(("b", {"after": "a"})), expect=2)
    assert "which is left out" in refused.stderr


def test_a_checkpoint_is_a_memory_entry_with_the_summary_and_the_states(board):
    board.opsee("initiative decompose 1 -", stdin=plan("a", "b", "c"))
    board.opsee("task done 2")
    board.opsee("initiative checkpoint 1")
    board.opsee("initiative checkpoint 1 --file -", stdin="\ufeffAsk legal.\r\n## Memory\r\n")

    bare, worded = board.json("initiative memory 1 --kind context")
    assert bare["body"].endswith("- todo: OPS-1, OPS-3\n- done: OPS-2")
    assert "\nAsk legal.\n## Memory\n\nStatus: active" in worded["body"]
    context = board.opsee("initiative show 1 --context").stdout
    assert ("Ask legal." in context, context.count("\n## Memory")) == (True, 1)
    assert "no Initiative 9" in board.opsee("initiative checkpoint 9", expect=2).stderr
