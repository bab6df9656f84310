"""`opsee initiative delete`."""

import pytest
from click.testing import _NamedTextIOWrapper

from foreman.db.tables import metadata
from foreman.tracker.deletion import InUse, refusals
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.servers.receiver import Receiver
from tests.support.tracker_fixtures import file_task
from tests.support.waiting import until

DELETE = "initiative delete 1 --yes"


def refusal(fleet):
    return fleet.opsee(DELETE, expect=2).stderr


def everything(fleet):
    return str([fleet.query(f"SELECT * FROM {name}") for name in metadata.tables])


def test_work_that_has_not_started_goes_whole_and_other_initiatives_stay(board):
    board.opsee("initiative decompose 1 -", stdin=plan("a", ("b", {"after": "a"})))
    board.opsee("initiative note 1", "Remember this.")
    board.opsee("initiative create --title Other")
    board.opsee("task create --initiative 2 --title child --parent 1")

    assert "add --yes" in board.opsee("initiative delete 1", stdin="y\n", expect=2).stderr
    assert board.opsee(DELETE).stdout == 'Deleted Initiative 1 "Shop" and its 2 Tasks.\n'

    assert [it["title"] for it in board.json("initiative list")] == ["Other"]
    assert board.json("task show 3")["parent"] is None
    assert board.query("SELECT id FROM tasks") == [(3,)]
    for table in ("dispatches", "blockers", "memories"):
        assert board.query(f"SELECT * FROM {table}") == []
    assert "no Initiative 1" in refusal(board)


@pytest.mark.parametrize(("answer", "code", "left"), [("y", 0, 0), ("", 1, 1)])
def test_on_a_terminal_it_asks_first(board, monkeypatch, answer, code, left):
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True, raising=False)
    asked = board.opsee("initiative delete 1", stdin=f"{answer}\n", expect=code)
    assert 'Delete Initiative 1 "Shop"' in asked.stderr
    assert len(board.json("initiative list")) == left


def test_started_work_is_refused_until_finished_and_leaves_only_its_spend(live, origin):
    go = live.scratch / "go"
    live.agent(f"echo private-thought; until test -e {go}; do sleep 0.05; done; {DO_THE_WORK}")
    task = "a", {"check": "echo private-command", "may_change": "private-tests"}
    live.submit(origin, plan(task, title="private-title", verification="private-check"))
    until(lambda: live.query("SELECT id FROM turns"), "the turn")
    assert "Running: OPS-1. Wait, or run: opsee foreman cancel OPS-1" in refusal(live)
    go.touch()
    live.wait(1)
    assert "opsee task drop OPS-1" in refusal(live)
    live.opsee("task done 1")
    live.wait(1)
    live.query("UPDATE turns SET cost_usd = 3, total_tokens = 7 RETURNING id")
    live.opsee("foreman account set agent --reports cost --daily-cost 2")
    spent, [account] = live.json("foreman cost")["totals"], live.json("foreman account list")
    assert account["state"] == "paused"

    live.opsee(DELETE)

    assert "private-" not in everything(live)
    assert live.json("task list") == []
    assert live.json("foreman cost")["totals"] == spent
    assert live.json("foreman account list") == [account]
    assert "ops-1" in origin.branches()
    [collected] = live.json("foreman gc --older-than 0")["collected"]
    assert (collected["kind"], collected["task"]) == ("workspace", "OPS-1")
    assert "is a project's Inbox" in live.opsee("initiative delete 2 --yes", expect=2).stderr


def test_a_notification_that_is_still_undelivered_goes_with_its_initiative(workshop, origin):
    waiting = "SELECT payload->>'title' FROM outbox WHERE stream = '1' ORDER BY id"
    with Receiver() as target:
        target.is_down = True
        workshop.env["OPSEE_NOTIFY_URLS"] = f"json://{target.address}"
        workshop.host()
        workshop.agent()
        workshop.work_through(origin, plan("a", title="private-title"))
        workshop.work_through(origin, plan("b", title="Other"))
        until(lambda: len(workshop.query(waiting)) == 2, "both summaries")
        workshop.opsee("task done 1")
        workshop.wait(1)

        workshop.opsee(DELETE)

        assert workshop.query(waiting) == [("Initiative 2 has gone quiet: Other",)]


def test_a_workspace_with_unpushed_files_outlives_its_initiative(live, origin):
    live.agent()
    live.work_through(origin, plan("a"))
    [tree] = live.home.glob("hosts/*/workspaces/ops-1/tree")
    (tree / "draft.txt").write_text("by hand")
    live.opsee("task done 1")
    live.opsee(DELETE)
    assert live.json("foreman gc --older-than 0")["collected"] == []
    assert (tree / "draft.txt").exists()


def test_an_open_pull_request_and_a_checkpoint_each_stand_in_the_way(workshop, origin, github):
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    workshop.opsee("task done 1")
    tip = origin.branches()["ops-1"]
    workshop.query(
        "INSERT INTO checkpoints (task_id, base_sha, head_sha, tip_sha, bundle, whole) "
        f"VALUES (1, '{tip}', '{tip}', '{tip}', '', true) RETURNING task_id"
    )

    assert "add --leave-pull-requests" in refusal(workshop)
    anyway = f"{DELETE} --leave-pull-requests"
    assert "opsee foreman gc --older-than 0" in workshop.opsee(anyway, expect=2).stderr
    workshop.opsee("foreman gc --older-than 0")
    assert workshop.json(anyway)["id"] == 1
    assert workshop.query("SELECT * FROM pull_requests") == []


def test_an_issue_sync_stands_in_the_way(board):
    file_task(board, "a")
    board.query("""
        INSERT INTO mirrors (name, initiative_id, kind, url, source, token_env, label, dispatchers,
                             states, every_seconds, due_at)
        VALUES ('shop', 1, 'gitea', '', '', 'T', 'go', '{}', '{}', 10, now() + interval '1 day')
        RETURNING id
    """)
    assert "opsee tracker remove shop" in refusal(board)
    board.opsee("tracker remove shop")
    board.opsee(DELETE)


def test_a_feature_run_stands_in_the_way(workshop, origin):
    workshop.opsee("factory start --detached --run-id sso --repo", origin.url, "Add sign-on")
    assert "opsee factory cleanup sso" in refusal(workshop)
    workshop.opsee("factory cleanup sso --force")
    workshop.opsee(DELETE)
    assert workshop.query("SELECT id FROM tasks") == []


def test_a_refusal_names_each_task_once_and_only_a_few():
    busy = [f"OPS-{number}" for number in range(1, 6)]
    found = InUse([], [], busy, [*busy, "OPS-6"], ["OPS-6"], [])
    assert [it.partition(".")[0] for it in refusals(found, leave_pull_requests=False)] == [
        "Running: OPS-1, OPS-2, OPS-3 and 2 more",
        "Started and not finished: OPS-6",
    ]
