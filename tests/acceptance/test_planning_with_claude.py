"""The real, pinned Claude Code in a repository that `opsee init` has set up."""

import json
import re
import subprocess

from tests.support.fleet import OPSEE
from tests.support.servers.model_server import ModelServer
from tests.support.tools import bare_environment, link_vendor
from tests.support.tracker_fixtures import CONTRACT


def test_it_sees_the_skills_and_files_tasks_that_the_fleet_hands_off(live, origin, tmp_path):
    live.cwd = origin.checkout
    live.agent()
    (origin.checkout / "Makefile").write_text("test:\n\ttest -s Makefile\n")
    assert "created   .opsee/config.yaml" in live.opsee("init --project ops").stdout
    origin.commit({})
    assert re.search(r"\n\d+ unchanged\.\n$", live.opsee("init --project ops").stdout)
    initiative = live.json("initiative create --project ops --title Baskets")["id"]

    ready = {"description": CONTRACT, "labels": ["ready-for-agent"]}
    tasks = [{"title": "a", **ready}, {"title": "b", **ready}, {"title": "c", "blockedBy": ["a"]}]
    env = bare_environment(tmp_path) | {"OPSEE_HOME": str(live.home)}
    link_vendor(tmp_path, "claude")
    (tmp_path / "bin" / "opsee").symlink_to(OPSEE)
    with ModelServer() as model:
        filing = {"initiativeId": initiative, "tasks": tasks}
        model.script += [
            {"server": "opsee", "tool": "opsee_decompose_initiative", "input": filing},
            {"text": "Filed."},
        ]
        env |= model.settings_for("claude") | {"ANTHROPIC_API_KEY": "made-up-key-0123"}
        options = ("--output-format", "stream-json", "--verbose", "--allowedTools", "mcp__opsee")
        done = subprocess.run(
            [tmp_path / "bin" / "claude", "-p", *options],
            input="/to-issues",
            cwd=origin.checkout,
            env=env,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    events = map(json.loads, done.stdout.splitlines())
    started = next(event for event in events if event.get("subtype") == "init")
    assert {"wayfinder", "to-spec", "to-issues"} <= set(started["skills"])
    assert "Cut by behaviour" in model.requests[0]
    assert "added: OPS-" in model.requests[1], done.stdout

    live.wait(initiative)
    found = live.tasks(initiative)
    assert [it["state"] for it in found.values()] == ["in_review", "in_review", "todo"]
    assert "a.txt" in origin.files(found["a"]["branch"])
    assert live.json("task show", found["a"]["id"])["by_agent"]
    assert {event["gate"] for event in live.events(initiative, "gate")} == {"test"}
