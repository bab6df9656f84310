"""One sentence to one pull request: two hosts, a real Gitea, the real opencode, and setbacks."""

import json

import pytest

from tests.flows.features.conftest import Studio
from tests.support.features.cast import planned, rejection, writing
from tests.support.fleet import Fleet
from tests.support.servers.model_server import ModelServer
from tests.support.tools import link_vendor
from tests.support.waiting import until

SLICES = [planned("a"), planned("b"), planned("c", "a"), planned("d", "a", "b")]
# opencode spends nearly half of each start on its built-in list of models, and this test starts it
# 22 times. The tests of the vendor itself keep that list.
MODEL = {
    "id": "claude-sonnet-4-5",
    "name": "Scripted",
    "release_date": "2025-09-29",
    **dict.fromkeys(("attachment", "reasoning", "tool_call", "temperature"), True),
    "cost": {"input": 3, "output": 15},
    "limit": {"context": 200_000, "output": 64_000},
}
PROVIDER = {"id": "anthropic", "name": "Anthropic", "env": [], "npm": "@ai-sdk/anthropic"}


@pytest.fixture
def fleet(tmp_path, gitea):
    secrets = {"FORGE_TOKEN": gitea.token, "MODEL_KEY": "made-up-key-0123"}
    with Fleet(tmp_path, OPSEE_LEASE_SECONDS="8", **secrets) as fleet:
        fleet.opsee("foreman up --detach --no-worker")
        fleet.opsee(
            "foreman forge add --kind gitea --token-env FORGE_TOKEN --url", gitea.server.url
        )
        yield fleet


@pytest.fixture
def studio(fleet, gitea):
    studio = Studio(fleet, gitea)
    link_vendor(fleet.scratch, "opencode")
    models = fleet.scratch / "models.json"
    models.write_text(json.dumps({"anthropic": PROVIDER | {"models": {MODEL["id"]: MODEL}}}))
    with ModelServer() as model:
        model.answer = studio.cast.answer
        settings = [f"--env={k}={v}" for k, v in model.settings_for("opencode").items()]
        settings.append(f"--env=OPENCODE_MODELS_PATH={models}")
        account = "--name open --vendor opencode --key-env MODEL_KEY --cap 4"
        fleet.opsee(f"foreman account add {account} --model anthropic/claude-sonnet-4-5", *settings)
        yield studio


@pytest.mark.timeout(900)  # every role is a turn of a real CLI
def test_four_slices_in_two_waves_become_one_pull_request(studio, fleet, gitea):
    gitea.gate("test -e README.md")
    hosts = {name: fleet.host(name) for name in ("north", "south")}
    stuck = fleet.scratch / "stuck"
    script = {
        "work-decomposer": [{"report": {"slices": SLICES}}],
        "work-reviewer/a": [rejection("Greet in Welsh too.")],
        "builder/b": [{"shell": f"touch {stuck}; sleep 600"}],
        "builder/c": [{"shell": writing("c", "broken")}],
        "builder/remedy-1": [{"shell": "echo mended > src/c/code"}],
    }
    studio.start("--headless", script=script)

    def answer(gate, *words):
        fleet.opsee("factory watch greet --until-approval --timeout 300")
        assert fleet.json("foreman status")["accounts"][0]["used"] == 0, "an Approval holds no Slot"
        fleet.opsee("factory answer greet", gate, *words)

    answer("story", "changes", "-m", "Only by day.")
    answer("story", "approve")
    answer("brief", "approve")
    until(stuck.exists, "slice b to be under way", seconds=120)
    lost = next(it["host"] for it in studio.status()["work"] if it["subject"] == "b")
    hosts[lost].kill()
    fleet.opsee("factory watch greet --until-approval --timeout 300")
    assert gitea.pulls() == []
    answer("pre_pr", "approve")
    fleet.opsee("factory watch greet --timeout 60")

    run, [pull] = studio.status(), gitea.pulls()
    result = run["terminal_result"]
    assert (result["status"], result["pr_number"], result["draft"]) == ("completed", 1, True)
    assert (pull["html_url"], pull["head"]["sha"]) == (run["pr_url"], run["head"])
    assert (pull["title"], "**PASS**" in pull["body"]) == ("WIP: Greet people", True)
    code = {name: gitea.show(run["branch"], f"src/{name}/code").split() for name in "abcd"}
    assert code == {"a": ["fine", "fine"], "b": ["fine"], "c": ["mended"], "d": ["fine"]}
    slices = [(it["id"], it["wave"], it["status"], it["attempts"]) for it in run["slices"]]
    assert slices == [
        ("a", 1, "merged", 2),
        ("b", 1, "merged", 1),
        ("c", 2, "merged", 1),
        ("d", 2, "merged", 1),
    ]
    tested = [json.loads(studio.file(f"evidence/test-verifier.attempt-{n}.json")) for n in (1, 2)]
    assert [evidence["status"] for evidence in tested] == ["fail", "pass"]
    assert "> - Only by day." in studio.cast.prompts("story-writer")[1]
    assert "> - Greet in Welsh too." in studio.cast.prompts("builder/a")[1]
    assert {gate["approval_source"] for gate in run["gates"].values()} == {"external-driver"}
    dispatches = fleet.events(run["initiative"], "dispatch")
    first, second = (it["host"] for it in dispatches if it["task"] == run["slices"][1]["task"])
    assert (first, {first, second}) == (lost, {"north", "south"}), "the other host finished b"
    assert run["pr_url"] in fleet.opsee("foreman review").stdout
    spent = fleet.json("factory cost-report greet")["by_agent"]["story-writer"]
    assert (spent["status"], spent["total_tokens"]) == ("available", 260)
    assert set(run["cost_attribution"]["by_slice"]) == {each["id"] for each in run["slices"]}
