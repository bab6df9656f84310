"""What becomes of a Task, for each way that its turn, its Hand-off and its Gates can go."""

import json

import pytest

from tests.flows.conftest import SECRETS
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.lfs import pointer
from tests.support.origin import git
from tests.support.waiting import until


def reporting(**report):
    return f"echo '{json.dumps(report)}' > \"$FOREMAN_REPORT\""


def test_the_gates_are_the_default_branchs_and_stop_at_their_cap(live, origin, tmp_path):
    lint = "test ! -e a.txt || { echo lint-says-no >&2; exit 4; }"
    gates = f"    lint: {lint}\n    typecheck: 'true'\n    test: touch litter"
    origin.commit({".opsee/config.yaml": f"foreman:\n  gates:\n{gates}\n"})
    live.agent(f"cat > {tmp_path}/prompt; echo 'foreman:' > .opsee/config.yaml; {DO_THE_WORK}")
    initiative, tasks = live.work_through(origin, plan("a"), expect=1)

    task = tasks["a"]
    assert (task["state"], task["attempts"], task["labels"]) == ("blocked", 1, ["foreman:blocked"])
    assert 'Gate "lint"' in task["reason"]
    assert origin.show(task["branch"], "a.txt").split() == ["implement", "gate", "gate"]
    assert "litter" not in origin.files(task["branch"])
    rounds = [(e["round"], e["gate"], e["exit_code"]) for e in live.events(initiative, "gate")]
    assert rounds == [(n, *result) for n in (1, 2, 3) for result in (("test", 0), ("lint", 4))]
    prompt = (tmp_path / "prompt").read_text()
    assert "> Do a." in prompt
    assert "> lint-says-no" in prompt


def test_a_gate_judges_the_commit_and_not_what_an_earlier_gate_made_of_it(live, origin):
    gates = {"test": "echo gate >> a.txt", "lint": "test ! -e a.txt || grep gate a.txt"}
    origin.commit({".opsee/config.json": json.dumps({"foreman": {"gates": gates}})})
    live.agent()
    initiative, tasks = live.work_through(origin, plan("a"))
    assert [e["passed"] for e in live.events(initiative, "gate")] == [True, False, True, True]
    assert origin.show(tasks["a"]["branch"], "a.txt").split() == ["implement", "gate"]


def test_a_retry_sees_a_default_branch_that_was_mended(live, origin):
    origin.gate("test ! -e a.txt")
    rebase = 'grep -q "Rebase onto it" && git rebase origin/trunk'
    live.agent(f"{rebase}; touch a.txt")
    initiative, tasks = live.work_through(origin, plan("a"), expect=1)
    assert "changed nothing" in tasks["a"]["reason"]
    origin.commit({"check.sh": "test -e a.txt"})
    origin.gate("sh check.sh")
    live.opsee("foreman retry", tasks["a"]["id"])
    assert "no Gates ran" not in live.wait(initiative)
    assert len(origin.log(tasks["a"]["branch"])) == 1


def test_a_workspace_is_installed_once_and_its_task_may_mend_the_install(live, origin, tmp_path):
    gate = "test -e deps && grep -q gate a.txt"
    recipe = {
        "commands": {"install": f"pwd >> {tmp_path}/installs; touch deps; test -e a.txt"},
        "foreman": {"gates": {"test": gate}},
    }
    origin.commit({".opsee/config.json": json.dumps(recipe)})
    live.agent()
    initiative, tasks = live.work_through(origin, plan(("a", {"labels": "foreman:fixes-base"})))
    assert (tmp_path / "installs").read_text().count("/ops-1/") == 1
    assert [event["exit_code"] for event in live.events(initiative, "install")] == [1, 0, 0, 0]
    assert "deps" not in origin.files(tasks["a"]["branch"])


def test_agents_gates_and_installs_get_no_secret_and_none_is_stored(live, origin, tmp_path):
    leak = SECRETS["OTHER_KEY"]
    recipe = {
        "commands": {"install": f"env > {tmp_path}/install"},
        "foreman": {"gates": {"test": f"env > {tmp_path}/gate; cat {tmp_path}/found"}},
    }
    (tmp_path / "found").write_text(leak)
    origin.commit({".opsee/config.json": json.dumps(recipe)})
    live.opsee("foreman account add --name other --vendor claude --key-env OTHER_KEY")
    live.agent(f"env > {tmp_path}/turn; cat {tmp_path}/found; {DO_THE_WORK}", "--env=GATEWAY=here")
    initiative, tasks = live.work_through(origin, plan("a"), "--account=agent")

    for who in ("install", "turn", "gate"):
        seen = (tmp_path / who).read_text()
        assert "KEPT=kept" in seen
        assert not [word for word in ("made-up", "OPSEE_", "postgresql:", "redis+") if word in seen]
        assert ("GATEWAY=here" in seen) == (who == "turn")
    turn = dict(line.split("=", 1) for line in (tmp_path / "turn").read_text().splitlines())
    about = [turn[f"FOREMAN_{name}"] for name in ("TASK", "TASK_KEY", "TURN", "ACCOUNT", "HOST")]
    assert about == [
        tasks["a"]["id"],
        "a",
        "implement",
        "agent",
        live.json("foreman status")["hosts"][0]["name"],
    ]
    assert live.events(initiative, "gate")[0]["stdout_tail"] == "[redacted]"
    for table in ("events", "attempts", "transcripts", "tasks", "accounts", "offers"):
        assert leak not in str(live.query(f"SELECT * FROM {table}"))


@pytest.mark.parametrize(
    ("script", "outcome", "said"),
    [
        (
            reporting(outcome="blocked", summary="s", blockers=["Which API?"]),
            "blocked",
            "Which API?",
        ),
        (reporting(outcome="failed", summary="No luck\\u0000"), "failed", "No luck"),
        ('touch a; echo "{" > "$FOREMAN_REPORT"', "invalid_report", "Invalid JSON"),
        ("touch a; echo Broke >&2; exit 3", "vendor_error", "exited 3. Broke"),
        ("git commit --allow-empty -m Nothing", "handoff_incomplete", "changed nothing"),
    ],
    ids=["blocked", "failed", "invalid", "error", "empty"],
)
def test_a_turn_that_did_not_deliver_pushes_nothing_and_says_why(
    live, origin, script, outcome, said
):
    live.agent(script)
    initiative = live.submit(origin, plan("a"))
    assert said in live.wait(initiative, expect=1)
    task = live.tasks(initiative)["a"]
    assert (task["state"], task["attempts"], task["branch"]) == ("blocked", 1, None)
    assert [event["outcome"] for event in live.events(initiative, "attempt")] == [outcome]
    assert list(origin.branches()) == ["trunk"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({".opsee/config.yaml": "foreman: ["}, ".opsee/config.yaml: line"),
        ({".gitattributes": "*.bin filter=lfs", "a.bin": pointer("lost")}, "does not have a.bin"),
        (None, "does not appear to be a git repository"),
    ],
    ids=["recipe", "lfs", "not a repository"],
)
def test_a_repository_that_cannot_work_costs_no_turn(live, origin, tmp_path, files, said):
    if files:
        origin.commit(files)
    else:
        (origin.bare / "HEAD").unlink()
    live.agent(f"touch {tmp_path}/ran")
    task = live.work_through(origin, plan("a"), expect=1)[1]["a"]
    assert (task["state"], task["attempts"], (tmp_path / "ran").exists()) == ("blocked", 0, False)
    assert said in task["reason"]


def test_a_task_without_its_contract_is_blocked_until_the_plan_is_mended(live, origin):
    live.agent()
    whole = plan("good", "vague")
    initiative, tasks = live.work_through(origin, whole.removesuffix("It is done.\n"), expect=1)
    assert [(t["state"], t["attempts"]) for t in tasks.values()] == [
        ("in_review", 1),
        ("blocked", 0),
    ]
    assert "missing Acceptance Criteria" in tasks["vague"]["reason"]
    again, tasks = live.work_through(origin, whole)
    assert (again, [task["attempts"] for task in tasks.values()]) == (initiative, [1, 1])


def test_a_turn_past_its_limit_is_retried_in_the_same_workspace_up_to_the_cap(
    live, origin, tmp_path
):
    live.agent(f"cat > {tmp_path}/prompt; {DO_THE_WORK}; [ -e {tmp_path}/mended ] || sleep 600")
    initiative, tasks = live.work_through(origin, plan("a"), "--turn-timeout=1s", expect=1)
    assert (tasks["a"]["attempts"], "retry cap" in tasks["a"]["reason"]) == (3, True)
    assert "An earlier attempt worked here" in (tmp_path / "prompt").read_text()
    (tmp_path / "mended").touch()
    live.opsee("foreman retry", tasks["a"]["id"])
    live.wait(initiative)
    assert origin.show(tasks["a"]["id"].lower(), "a.txt").split() == ["implement"] * 4


@pytest.mark.parametrize(("code", "state", "turns"), [(75, "paused", 1), (77, "quarantined", 2)])
def test_an_accounts_failure_moves_the_task_to_another(live, origin, code, state, turns):
    live.agent(f"exit {code}", name="spent")
    live.agent(name="spare")
    initiative, _ = live.work_through(origin, plan("a"), "--account=spent")
    assert [e["account"] for e in live.events(initiative, "dispatch")] == ["spent"] * turns + [
        "spare"
    ]
    assert [event["state"] for event in live.events(initiative, "account")] == [state]
    assert [account["state"] for account in live.json("foreman account list")] == [state, "active"]
    assert live.json("foreman account resume spent")["state"] == "active"


def test_a_pause_is_waited_out_but_not_for_one_dispatch(live, origin):
    live.agent("exit 75")
    initiative = live.submit(origin, plan("a"))
    until(
        lambda: "rate limited until" in (live.tasks(initiative)["a"]["reason"] or ""), "the pause"
    )
    live.opsee("foreman wait --timeout 1.5", initiative, expect=124)
    assert "is paused" in live.opsee("foreman run --once", initiative, expect=1).stderr


def test_a_branch_that_appears_during_the_turn_is_left_alone_and_the_work_is_kept(
    live, origin, tmp_path
):
    theirs = origin.commit({"theirs": "x"}, branch="spike")
    take = f'git -C {origin.url} branch "$(git branch --show-current)" spike'
    live.agent(f"[ -e a.txt ] || {take}; {DO_THE_WORK}")
    initiative, tasks = live.work_through(origin, plan("a"), expect=1)
    name = tasks["a"]["id"].lower()
    assert "did not push" in tasks["a"]["reason"]
    live.opsee("foreman retry", tasks["a"]["id"])
    live.wait(initiative)
    assert live.tasks(initiative)["a"]["branch"] == f"{name}-2"
    assert origin.show(f"{name}-2", "a.txt").split() == ["implement"] * 2
    assert origin.branches()[name] == theirs


def test_a_remote_that_is_down_delays_the_hand_off_and_costs_no_turn(live, origin):
    away = origin.bare.with_name("away")
    live.agent(f"mv {origin.url} {away}; {DO_THE_WORK}")
    initiative = live.submit(origin, plan("a"))
    until(lambda: "ls-remote failed" in str(live.events(initiative, "task")), "the delay")
    away.rename(origin.bare)
    live.wait(initiative)
    assert origin.show(live.tasks(initiative)["a"]["branch"], "a.txt") == "implement"


def test_tasks_run_by_priority_and_a_successor_starts_from_the_merged_work(live, origin, tmp_path):
    live.agent(f"echo $FOREMAN_TASK_KEY >> {tmp_path}/order; {DO_THE_WORK}", "--cap=1")
    tasks = [("low", {"priority": "low"}), "old", "young", ("top", {"priority": "critical"})]
    initiative, found = live.work_through(origin, plan(*tasks, ("next", {"after": "top"})))
    assert (tmp_path / "order").read_text().split() == ["top", "old", "young", "low"]
    assert found["next"]["state"] == "todo"

    git(origin.bare, "branch", "-f", "trunk", found["top"]["branch"])
    live.opsee("task done", found["top"]["id"])
    live.wait(initiative)
    assert {"top.txt", "next.txt"} <= origin.files(live.tasks(initiative)["next"]["branch"])
