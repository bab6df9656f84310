"""The interface that scripts rely on: shapes, streams and exit codes."""

import json
import re

import pytest

from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import until


def test_the_json_shapes(live, origin):
    live.agent()
    live.cwd = origin.checkout
    task = {"key": "lexer", "title": "Lex", "labels": ["parser"], "goal": "G", "acceptance": ["A"]}
    document = json.dumps({"title": "Shapes", "tasks": [task | {"verification": "V"}]})
    submitted = live.json("foreman submit - --format json --wait", stdin=document)
    initiative, [listed] = submitted["initiative"], submitted["tasks"]
    assert (type(initiative), listed["key"]) == (int, "lexer")
    assert live.tasks(initiative)["lexer"] == {
        "id": listed["id"],
        "key": "lexer",
        "title": "Lex",
        "state": "in_review",
        "attempts": 1,
        "branch": listed["id"].lower(),
        "pull_request": None,
        "reason": None,
        "blocked_on": None,
        "remedy": None,
        "labels": ["parser", "foreman:done"],
        "initiative": initiative,
        "priority": "medium",
        "after": [],
        "ready": True,
        "standing": "ready",
        "risk": None,
        "diff": {"files": 1, "added": 1, "removed": 0},
        "findings": [],
        "caveats": ["It was not reviewed: no Account reviews.", "CI: none reported."],
        "stalled": False,
    }
    events = live.events(initiative)
    kinds = ["task", "dispatch", "spend", "handoff", "evidence", "attempt", "task", "summary"]
    assert [event["kind"] for event in events] == kinds
    assert [event["task"] for event in events] == [listed["id"]] * 7 + [None]
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", event["at"]) for event in events)
    assert events[2]["cost_usd"] is None
    [account] = live.json("foreman status")["accounts"]
    expected = {"name": "agent", "vendor": "command", "cap": 2, "used": 0, "state": "active"}
    assert account.items() >= expected.items()


def test_once_and_task_dispatch_one_task_and_a_plain_run_the_rest(live, origin, tmp_path):
    live.agent()
    (tmp_path / "plan.md").write_text(
        plan("a", ("b", {"priority": "high"}), "c", ("d", {"after": "a"}))
    )
    initiative = live.json("foreman run --once --repo", origin.url, tmp_path / "plan.md")[
        "initiative"
    ]

    def reviewable():
        return [key for key, task in live.tasks(initiative).items() if task["state"] == "in_review"]

    tasks = live.tasks(initiative)
    assert reviewable() == ["b"]
    assert (
        "not Ready"
        in live.opsee("foreman run", initiative, "--task", tasks["d"]["id"], expect=2).stderr
    )
    live.opsee("foreman run", initiative, "--task", tasks["c"]["id"].removeprefix("OPS-"))
    assert reviewable() == ["b", "c"]
    assert "1 waiting, 1 not started" in live.wait(initiative)
    assert "no Gates ran" in live.opsee("foreman run", initiative).stdout
    assert reviewable() == ["a", "b", "c"]


def test_events_can_be_followed_and_an_account_added_later_wakes_the_run(live, origin):
    initiative = live.submit(origin, plan("a"))
    assert "there is no Account" in live.wait(initiative, expect=1)
    follower = live.start("foreman events --follow", initiative)
    live.agent()
    live.wait(initiative)
    expected = live.opsee("foreman events", initiative).stdout
    until(lambda: follower.output.read_text() == expected, "the follower to catch up")
    follower.kill()


def test_a_bad_plan_and_a_dry_run_store_nothing(live, origin, tmp_path):
    before = live.query("SELECT count(*) FROM initiatives")
    file = tmp_path / "PLAN.YML"
    file.write_text("title: T\ntasks:\n- title: Fine\n- title: Odd\n  priority: asap\n")
    refused = live.opsee("foreman submit --json --repo", origin.url, file, expect=2)
    assert (refused.stdout, 'PLAN.YML: line 5: Task "Odd"' in refused.stderr) == ("", True)
    assert "20 MB" in live.opsee("foreman submit /dev/zero --repo", origin.url, expect=2).stderr
    dry = live.json("foreman submit - --dry-run --repo", origin.url, stdin=plan("a"))
    assert (dry["initiative"], dry["tasks"][0]["id"], dry["tasks"][0]["key"]) == (None, None, "a")
    assert live.query("SELECT count(*) FROM initiatives") == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("foreman wait 99999", "no Initiative 99999"),
        ("foreman events 99999", "no Initiative 99999"),
        ("task list --initiative 0", "no Initiative 0"),
        ("task done OPS-99999", "no Task OPS-99999"),
        ("foreman retry twelve", "not a Task id"),
        ("foreman retry \udcff", "not UTF-8"),
        ("foreman submit missing.md", "Cannot read the plan"),
        ("foreman submit -", "--repo URL"),
        ("foreman submit - --repo ext::sh", "The repository must be"),
        ("foreman account set nobody --cap 2", 'No Account is named "nobody"'),
        ("foreman account add --vendor claude --key-env K --cap 0x10", "not a whole number"),
        ("foreman account add --vendor claude --key-env K --stall-timeout 600", "milliseconds"),
        ("foreman account add --vendor claude --config-dir /nowhere", "not a directory"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(live, words, said):
    assert said in live.opsee(words, expect=2).stderr


def test_accounts_are_added_changed_and_removed(live, tmp_path):
    (tmp_path / "login").mkdir()
    (tmp_path / "alias").symlink_to("login")
    add = "foreman account add --vendor claude --name"
    live.opsee(add, "work", "--config-dir", tmp_path / "login", "--env=A=1", "--max-turns=40")
    assert "already exists" in live.opsee(add, "WORK", "--key-env=KEY", expect=2).stderr
    assert (
        "double its cap"
        in live.opsee(add, "twin", "--config-dir", tmp_path / "alias", expect=2).stderr
    )
    changed = live.json("foreman account set work --cap 4 --stall-timeout 10m --env A= --env B=2=3")
    assert (changed["cap"], changed["env"]) == (4, {"B": "2=3"})
    assert changed["limits"] == {
        "max_turns": 40,
        "stall_timeout_ms": 600_000,
        "turn_timeout_ms": None,
    }
    assert "UNSET_KEY is not set" in live.opsee(add, "keyless", "--key-env=UNSET_KEY").stdout
    live.opsee("foreman account remove work")
    assert [account["name"] for account in live.json("foreman account list")] == ["keyless"]


def test_hostile_text_stays_text(live, origin, tmp_path):
    title = f"\x1b[2J\u202e$(touch {tmp_path}/sprung) '; DROP TABLE tasks; -- %s :x"
    live.agent(DO_THE_WORK)
    document = {
        "title": title,
        "tasks": [{"key": "k", "title": title, "goal": "\0", "acceptance": "A"}],
    }
    done = live.opsee(
        "foreman submit - --wait --format json --repo", origin.url, stdin=json.dumps(document)
    )
    shown = done.stdout + live.opsee("task list").stdout
    assert not {"\x1b", "\u202e"} & set(shown)
    task = live.json("task list")[-1]
    assert task["title"] == title
    assert origin.log(task["branch"]) == [f"{task['id']}: {title[5:]}"]
    assert not (tmp_path / "sprung").exists()
