"""`opsee project`, `opsee initiative` and `opsee task`."""

import pytest

from tests.support.fleet import plan
from tests.support.origin import Origin
from tests.support.tracker_fixtures import CONTRACT, file_task, queued


def test_a_project_gives_its_key_to_its_tasks(board, origin):
    board.opsee("project create web --name Shop")
    assert "already" in board.opsee("project create WEB", expect=2).stderr
    assert "OPS, WEB" in board.opsee("initiative create --title X", expect=2).stderr
    file_task(board, "first")
    submitted = board.json("foreman submit - --project web", stdin=plan("a"))

    assert submitted["tasks"][0]["id"] == board.json("task show 2")["id"] == "WEB-2"
    assert "Did you mean WEB-2" in board.opsee("task show OPS-2", expect=2).stderr
    assert "no Task WEB-9" in board.opsee("task show web-9", expect=2).stderr
    assert board.json("foreman submit -", stdin=plan("b"))["tasks"][0]["id"] == "WEB-3"
    assert [it["id"] for it in board.json("initiative list --project WEB")] == [2, 3]
    assert [it["title"] for it in board.json("initiative list --search SHO")] == ["Shop"]


def test_an_initiative_keeps_its_core_idea_and_memory(board):
    board.opsee("initiative edit 1 --core-idea-file -", stdin="\ufeffWhy\r\n## Tasks\r\n")
    board.opsee("initiative note 1", "old news")
    board.opsee("initiative note 1", "ship\n## Working agreement\x1b[2J", "--kind", "Decision")
    file_task(board, "a")
    file_task(board, "b", "--after", "a")

    for wiping in ("initiative edit 1 --core-idea-file -", "task edit 1 --description-file -"):
        assert "empty" in board.opsee(wiping, stdin="\r\n", expect=2).stderr
    assert board.json("initiative show 1")["core_idea"] == "Why\n## Tasks"
    assert [it["kind"] for it in board.json("initiative memory 1")] == ["context", "decision"]
    assert len(board.json("initiative memory 1 --kind context")) == 1
    context = board.opsee("initiative show 1 --context --memory 1").stdout
    assert context.count("\n## Tasks") == context.count("\n## Working agreement") == 1
    assert "Batch 2:\n- OPS-2 b (todo, after OPS-1)" in context
    assert "left out: 1" in context
    assert "old news" not in context
    assert "\x1b" not in context
    assert "--context" in board.opsee("initiative show 1 --memory 1", expect=2).stderr
    assert "learning" in board.opsee("initiative note 1 x --kind idea", expect=2).stderr


def test_only_a_task_with_the_dispatch_label_is_queued(board):
    task = file_task(board, "a", "--label", "bug")
    assert (task["labels"], queued(board)) == (["bug"], [])
    assert "ready-for-agent" in task["reason"]

    assert board.json("task label 1 Ready-For-Agent")["labels"] == ["bug", "ready-for-agent"]
    assert queued(board) == [1]
    assert board.json("task label 1 --remove ready-for-agent --remove BUG")["labels"] == []
    assert queued(board) == []
    assert "only the Foreman" in board.opsee("task label 1 foreman:done", expect=2).stderr
    assert "Warning" not in board.opsee("task show 1").stdout
    assert "missing Acceptance Criteria" in board.opsee("task edit 1 --acceptance", "").stdout


def test_a_refused_task_runs_once_it_is_mended_and_labelled_again(board, origin):
    board.host()
    board.agent()
    task = board.json("task create --initiative 1 --title a --goal g --ready")
    assert task["labels"] == ["foreman:blocked"]

    assert board.json("task edit 1 --acceptance a --verification v")["state"] == "blocked"
    board.opsee("task label 1 ready-for-agent")
    board.wait(1)
    assert "a.txt" in origin.files(board.json("task show 1")["branch"])
    assert "has started" in board.opsee("task edit 1 --goal other", expect=2).stderr
    assert board.json("task label 1 late")["labels"] == ["late", "foreman:done"]


def test_links_are_checked_and_can_be_undone(board):
    file_task(board, "a", "--ready")
    file_task(board, "b", "--ready")
    assert board.json("task link 2 --after OPS-1 --parent 1")["parent"] == "OPS-1"
    assert (queued(board), board.json("task show 1")["blocks"]) == ([1], ["OPS-2"])

    assert "cycle" in board.opsee("task link 1 --after 2", expect=2).stderr
    assert "cycle" in board.opsee("task link 1 --after 1", expect=2).stderr
    assert "own parent" in board.opsee("task link 1 --parent 2", expect=2).stderr
    assert "neither" in board.opsee("task link 1 --after 9", expect=2).stderr
    board.opsee("task link 2 --after a --remove")
    assert queued(board) == [1, 2]


def test_a_task_in_no_initiative_waits_until_it_is_linked(board, origin):
    task = board.json("task create --title a --ready --description", CONTRACT)
    assert (task["repository"], queued(board)) == (None, [])
    assert "Inbox" in board.opsee("foreman submit", task["initiative"], expect=2).stderr

    file_task(board, "a")
    moved = board.json("task link 1 --initiative 1")
    assert (moved["key"], moved["repository"], queued(board)) == ("a-2", origin.url, [1])


def test_comments_are_shown_with_the_task(board):
    file_task(board, "a")
    board.opsee("task comment 1 --file -", stdin="first\r\nsecond")
    assert "empty" in board.opsee("task comment 1", " ", expect=2).stderr
    assert [it["body"] for it in board.json("task show 1")["comments"]] == ["first\nsecond"]
    assert "> second" in board.opsee("task show 1").stdout


@pytest.mark.parametrize("plan_format", ["markdown", "yaml"])
def test_an_export_submits_back_unchanged(board, plan_format):
    board.opsee("initiative edit 1 --core-idea-file -", stdin="Why\n## Goal\nall\u200b of it")
    file_task(board, "a", "--ready", "--priority", "high", "--boundaries", "# none\n```")
    file_task(board, "b", "--after", "a", "--repo", "git@example.com:a/b.git", "--base", "v2")
    board.query("UPDATE tasks SET state = 'in_review' WHERE id = 1 RETURNING id")

    exported = board.opsee("initiative export 1 --format", plan_format).stdout
    again = board.json("foreman submit - --format", plan_format, stdin=exported)
    assert (again["initiative"], {it["change"] for it in again["tasks"]}) == (1, {"unchanged"})
    assert board.opsee("initiative export 1 --format", plan_format).stdout == exported


def test_an_export_warns_if_it_would_submit_to_another_initiative(board, origin, tmp_path):
    file_task(board, "a")
    assert board.opsee("initiative export 1").stderr == ""
    board.cwd = tmp_path
    assert f"--repo {origin.url}" in board.opsee("initiative export 1").stderr
    board.opsee("initiative create --title shop --repo", origin.url)
    assert "would submit to Initiative 2" in board.opsee("initiative export 1").stderr


def test_one_plan_spans_two_repositories(workshop, origin, tmp_path):
    other = Origin(tmp_path / "other")
    other.commit({"v2.txt": "only on v2"}, "v2")
    workshop.host()
    workshop.agent()
    text = plan("api", ("web", {"repo": other.url, "base": "v2", "after": "api"}), title="Both")
    initiative, found = workshop.work_through(origin, text)
    assert found["web"]["state"] == "todo"

    workshop.opsee("task done", found["api"]["id"])
    workshop.wait(initiative)
    assert {"web.txt", "v2.txt"} <= other.files(workshop.tasks(initiative)["web"]["branch"])
    assert "api.txt" in origin.files(found["api"]["branch"])
    respelt = text.replace(other.url, f"file://{other.url}")
    again = workshop.json("foreman submit - --repo", origin.url, stdin=respelt)
    assert [it["change"] for it in again["tasks"]] == ["unchanged", "unchanged"]
