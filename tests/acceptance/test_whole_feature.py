"""One sentence to one ready pull request: two hosts, real Gitea, opencode and Chromium, and
setbacks."""

import json
import shlex
import shutil

import pytest

from tests.acceptance.test_verification import QUIET, ROUND
from tests.flows.features.conftest import Studio
from tests.support.features.cast import BRIEF, STORY, planned
from tests.support.fleet import Fleet
from tests.support.servers.model_server import ModelServer
from tests.support.servers.webapp import JOURNEY, commit_app, page
from tests.support.tools import link_vendor, pinned_cli, require, write_program
from tests.support.waiting import until

PAGE = planned("page", stack="frontend", paths=["index.html"], test_plan=["grep button index.html"])
EVERY_TEST = 'for test in tests/*.sh; do sh "$test" || exit; done'
# opencode spends nearly half of each start on its built-in list of models, and this test starts it
# 20 times. The tests of the vendor itself keep that list.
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
        fleet.env["OPSEE_WATCH_SECONDS"] = "1"
        fleet.env["PLAYWRIGHT_MCP_SANDBOX"] = "false"  # a network namespace leaves it none to make
        fleet.opsee("foreman up --detach --no-worker")
        fleet.opsee(
            "foreman forge add --kind gitea --token-env FORGE_TOKEN --url", gitea.server.url
        )
        yield fleet


@pytest.fixture
def studio(fleet, gitea):
    studio = Studio(fleet, gitea)
    link_vendor(fleet.scratch, "opencode")
    require(chromium := shutil.which("chromium"), "Chromium")
    (fleet.scratch / "bin" / "playwright-mcp").symlink_to(pinned_cli("playwright-mcp"))
    write_program(fleet.scratch / "bin" / "chromium", f'exec {chromium} {QUIET} "$@"')

    def answer(request):
        if "You are the Verifier" not in json.dumps(request["messages"][0]):
            return studio.cast.answer(request)
        step = ROUND[len(request["messages"]) // 2]
        return step(request) if callable(step) else step

    models = fleet.scratch / "models.json"
    models.write_text(json.dumps({"anthropic": PROVIDER | {"models": {MODEL["id"]: MODEL}}}))
    with ModelServer() as model:
        model.answer = answer
        settings = [f"--env={k}={v}" for k, v in model.settings_for("opencode").items()]
        settings.append(f"--env=OPENCODE_MODELS_PATH={models}")
        account = "--name open --vendor opencode --key-env MODEL_KEY --cap 4"
        fleet.opsee(f"foreman account add {account} --model anthropic/claude-sonnet-4-5", *settings)
        yield studio


@pytest.mark.timeout(900)  # every role is a turn of a real CLI
def test_a_feature_is_tested_tried_in_a_browser_and_repaired(studio, fleet, gitea):
    commit_app(gitea, verify="browser")
    hosts = {name: fleet.host(name) for name in ("north", "south")}
    stuck = fleet.scratch / "stuck"
    script = {
        "story-writer": [{"report": STORY | {"verification": JOURNEY}}],
        "spec-writer": [{"report": BRIEF | {"test_command": EVERY_TEST}}],
        "work-decomposer": [{"report": {"slices": [PAGE, planned("b")]}}],
        "builder/page": [{"shell": f"printf %s {shlex.quote(page('broken'))} > index.html"}],
        "builder/b": [{"shell": f"touch {stuck}; sleep 600"}],
        "builder/acceptance_tests": [
            {"shell": "mkdir tests; echo 'grep pressed index.html' > tests/test_label.sh"}
        ],
        "builder/remedy-1": [{"shell": "sed -i s/broken/pressed/ index.html"}],
        "worker": [{"shell": "echo tidy >> src/b/code"}],
    }
    studio.start("--headless", script=script)

    def approve(gate):
        fleet.opsee("factory watch greet --until-approval --timeout 300")
        assert fleet.json("foreman status")["accounts"][0]["used"] == 0, "an Approval holds no Slot"
        assert gitea.pulls() == []
        fleet.opsee("factory answer greet", gate, "approve")

    approve("story")
    approve("brief")
    until(stuck.exists, "slice b to be under way", seconds=120)
    lost = next(it["host"] for it in studio.status()["work"] if it["subject"] == "b")
    hosts[lost].kill()
    approve("pre_pr")
    fleet.opsee("factory watch greet --timeout 60")

    run, [pull] = studio.status(), gitea.pulls()
    result, branch = run["terminal_result"], run["branch"]
    assert (result["status"], result["pr_number"], result["draft"]) == ("completed", 1, True)
    assert (pull["html_url"], pull["head"]["sha"]) == (run["pr_url"], run["head"])
    assert (pull["title"], "It says pressed." in pull["body"]) == ("WIP: Greet people", True)
    slices = [(it["agent"], it["status"], it["attempts"]) for it in run["slices"]]
    assert slices == [("frontend-builder", "merged", 1), ("backend-builder", "merged", 1)]
    tested = [json.loads(studio.file(f"evidence/test-verifier.attempt-{n}.json")) for n in (1, 2)]
    assert [it["status"] for it in tested] == ["fail", "pass"], "the agent's test found the fault"
    assert "tests/test_label.sh" in gitea.files(branch)
    assert {gate["approval_source"] for gate in run["gates"].values()} == {"external-driver"}
    dispatches = fleet.events(run["initiative"], "dispatch")
    first, second = (it["host"] for it in dispatches if it["task"] == run["slices"][1]["task"])
    assert (first, {first, second}) == (lost, {"north", "south"}), "the other host finished b"
    spent = fleet.json("factory cost-report greet")["by_agent"]["story-writer"]
    assert (spent["status"], spent["total_tokens"]) == ("available", 130)
    assert set(run["cost_attribution"]["by_slice"]) == {"page", "b"}

    gitea.check(run["head"], "lint", False, "src/b/code is untidy")
    until(lambda: gitea.branches()[branch] != run["head"], "the repair", seconds=120)
    gitea.check(repaired := gitea.branches()[branch], "lint", True)
    until(lambda: gitea.status(repaired, "foreman/ready") == "success", "ready", seconds=180)
    assert "src/b/code is untidy" in studio.cast.prompts("worker")[0]
    assert gitea.show(branch, "src/b/code").split() == ["fine", "tidy"]
    verdicts = [(it["sha"], it["passed"]) for it in fleet.events(run["initiative"], "verdict")]
    assert verdicts == [(run["head"], True), (repaired, True)]
    assert len(studio.cast.prompts("reviewer")) == 1
    assert run["pr_url"] in fleet.opsee("foreman review").stdout
