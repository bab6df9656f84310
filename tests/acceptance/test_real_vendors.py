"""The main job, through the installed `opsee` and the real, pinned vendor CLIs."""

import pytest

from tests.support.fleet import plan
from tests.support.servers.model_server import ModelServer
from tests.support.tools import link_vendor
from tests.support.waiting import until

KEY = "made-up-key-0123"


def report(summary):
    return {"report": {"outcome": "done", "summary": summary}}


@pytest.fixture(params=["claude", "codex"])
def vendor(request):
    return request.param


@pytest.fixture
def model(fleet, vendor):
    link_vendor(fleet.scratch, vendor)
    fleet.env["WORK_KEY"] = KEY
    with ModelServer() as model:
        settings = [f"--env={name}={value}" for name, value in model.settings_for(vendor).items()]
        fleet.opsee(
            "foreman account add --name work --key-env WORK_KEY --no-reviews --vendor",
            vendor,
            *settings,
        )
        yield model


def test_it_edits_tests_and_commits_and_fixes_a_gate_in_the_same_session(
    fleet, origin, model, vendor
):
    origin.commit({"test.sh": '[ "$(sh add.sh 2 3)" = 5 ] && echo "test-$((6 * 7))-passed"\n'})
    no_todo = '! grep TODO add.sh || { echo "left-over $((7 * 8))"; exit 3; }'
    origin.gate(f"test -e add.sh || exit 0; sh test.sh && {{ {no_todo}; }}")
    before = origin.branches()["trunk"]
    model.script += [
        {"write": "add.sh", "content": "echo $(($1 + $2)) # TODO\n"},
        {"shell": "env; sh test.sh && git add -A && git commit -m 'Add numbers'"},
        report("Added add.sh"),
        {"shell": "sed -i 's/ # TODO//' add.sh && git commit -am 'Drop the TODO'"},
        report("Dropped the TODO"),
    ]
    fleet.cwd = origin.checkout
    (fleet.scratch / "plan.md").write_text(plan("adding"))

    done = fleet.opsee("foreman run", fleet.scratch / "plan.md")

    assert origin.log("ops-1") == ["Add numbers", "Drop the TODO"]
    assert origin.show("ops-1", "add.sh") == "echo $(($1 + $2))"
    assert origin.branches()["trunk"] == before
    assert "1 ready to review" in done.stdout
    assert fleet.processes() == []
    # The agent saw its test pass; the fix turn had both the first turn and the Gate's output.
    assert "test-42-passed" in model.requests[2]
    assert all(said in model.requests[3] for said in ("Do adding.", "Add numbers", "left-over 56"))
    assert model.keys == {KEY}

    task = fleet.tasks(1)["adding"]
    assert (task["state"], task["attempts"], task["branch"]) == ("in_review", 1, "ops-1")
    gates = fleet.events(1, "gate")
    assert [(gate["round"], gate["exit_code"]) for gate in gates] == [(1, 3), (2, 0)]
    assert gates[-1]["sha"] == origin.branches()["ops-1"]
    first, second = fleet.events(1, "spend")
    assert first["session"] == second["session"] is not None
    assert (first["output_tokens"], second["output_tokens"]) == (60, 40)
    assert (second["cost_usd"] is not None) == (vendor == "claude")
    transcript = "".join(body for (body,) in fleet.query("SELECT body FROM transcripts"))
    assert "test-42-passed" in transcript
    assert KEY not in transcript + str(fleet.events(1))


@pytest.mark.parametrize("session", ["kept", "deleted"])
def test_a_turn_stopped_by_down_goes_on_at_the_next_up(fleet, origin, model, session):
    model.script += [{"shell": "echo half > half.txt"}, {"hang": True}]
    fleet.opsee("foreman up --detach")
    initiative = fleet.submit(origin, plan("a"))
    until(lambda: len(model.requests) == 2, "the turn to be under way")
    fleet.opsee("foreman down")
    assert fleet.processes() == []
    if session == "deleted":
        for file in fleet.home.glob("hosts/*/workspaces/*/sessions/**/*.jsonl"):
            file.unlink()

    model.script.append(report("Finished"))
    fleet.opsee("foreman up --detach")
    fleet.wait(initiative)

    assert origin.show("ops-1", "half.txt") == "half"
    assert ("echo half" in model.requests[2]) == (session == "kept")
    assert (len(model.requests), fleet.tasks(initiative)["a"]["attempts"]) == (3, 1)


@pytest.mark.parametrize("vendor", ["claude", "codex", "opencode"])
def test_it_reviews_another_accounts_change_in_a_clean_checkout(fleet, origin, model, vendor):
    fleet.agent("echo written-by-$FOREMAN_ACCOUNT > a.txt", "--cap", "9")
    fleet.opsee("foreman account set work --reviews")
    finding = {"severity": "minor", "path": "a.txt", "line": 1, "text": "Terse."}
    criterion = {"criterion": "It is done.", "met": True, "evidence": "a.txt"}
    review = {"approved": True, "risk": "high", "summary": "Read it."}
    model.script += [
        {"shell": "tr a-z A-Z < a.txt"},
        {"report": review | {"criteria": [criterion], "findings": [finding]}},
    ]
    fleet.opsee("foreman up --detach")
    _, tasks = fleet.work_through(origin, plan("a"))

    assert all(said in model.requests[0] for said in ("Do a.", "+written-by-agent", "adds no test"))
    assert "WRITTEN-BY-AGENT" in model.requests[1]
    assert (tasks["a"]["ready"], tasks["a"]["risk"]) == (True, "high")
    assert tasks["a"]["findings"] == [{"kind": "review", **finding}]
    assert [it["vendor"] for it in fleet.events(1, "review")] == [vendor]
