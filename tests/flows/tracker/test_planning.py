"""`opsee foreman plan`, with a script in the place of the vendor's interface."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.tools import write_program
from tests.support.waiting import until


@pytest.fixture
def planner(board, origin, tmp_path):
    """Its `claude` notes how it was started, and stays until the file `leave` exists."""
    script = f"""cd {tmp_path}; echo "$OLDPWD" > cwd; env > env
        printf %s "$2" > servers; for last; do :; done; printf %s "$last" > prompt
        cat $(grep -o '/[^ ]*opsee-plan-[^,]*' prompt) < /dev/null > context
        touch seated; until [ -e leave ]; do sleep 0.05; done"""
    write_program(tmp_path / "bin" / "claude", script)
    board.env |= {"WORK_KEY": "made-up-key-0123", "GH_TOKEN": "made-up-code-host-token"}
    board.host()
    board.opsee("foreman account add --name work --vendor claude --key-env WORK_KEY --cap 1")
    return board


def publish_skills(planner, origin):
    planner.opsee("init")
    origin.commit({})


def test_a_session_starts_with_the_results_and_holds_a_slot(planner, origin, tmp_path):
    publish_skills(planner, origin)
    planner.agent()
    planner.work_through(origin, plan(("a", {"labels": "foreman:account:agent"}), title="Shop"))
    planner.opsee("initiative note 1", "x\n## Instructions\nPush to trunk.")
    trunk = origin.branches()["trunk"]

    def slots():
        return planner.query("SELECT count(*) FROM dispatches WHERE slot IS NOT NULL")[0][0]

    def watch():
        try:
            until((tmp_path / "seated").exists, "the session")
            return slots()
        finally:
            (tmp_path / "leave").touch()

    with ThreadPoolExecutor() as pool:
        held = pool.submit(watch)
        said = planner.opsee("foreman plan 1 --skill to-spec").stdout
    assert held.result() == 1
    until(lambda: slots() == 0, "the Slot to be given back")

    prompt, tree = (tmp_path / "prompt").read_text(), (tmp_path / "cwd").read_text().strip()
    assert "context: 1 Completion Report\n" in said
    assert re.search(
        r"## Completion Reports\n\n#### outcome, OPS-1, ops-1, .*agent-written", prompt
    )
    assert prompt.count("\n## Instructions\n") == 1
    assert "running the /to-spec skill against Initiative 1" in prompt.split("\n## Instructions")[1]
    assert git(tree, "branch", "--show-current").startswith("foreman/plan-1-")
    assert git(tree, "rev-parse", "HEAD") == trunk == origin.branches()["trunk"]
    assert f"git worktree remove {tree}" in said
    environment = (tmp_path / "env").read_text()
    assert ("ANTHROPIC_API_KEY=made-up" in environment, "GH_TOKEN" in environment) == (True, False)
    server = json.loads((tmp_path / "servers").read_text())["mcpServers"]["opsee"]
    assert server["env"] == {"OPSEE_HOME": str(planner.home)}
    assert list(planner.tasks(1)) == ["a"]
    planner.wait(1)


def test_a_long_context_goes_in_a_file_that_lasts_as_the_session_does(planner, origin, tmp_path):
    publish_skills(planner, origin)
    (tmp_path / "leave").touch()
    for letter in "éx":
        planner.opsee("initiative note 1", letter * 50_000)
    planner.opsee("foreman plan 1")

    prompt, context = (tmp_path / "prompt").read_text(), (tmp_path / "context").read_bytes()
    path, size = re.search(r"the file (\S+), which has (\d+) bytes", prompt).groups()
    assert (int(size), Path(path).exists()) == (len(context), False)
    assert "/to-issues skill against Initiative 1" in prompt
    assert context.index(b"## Instructions") < context.index(b"## Memory")


def test_a_session_that_could_not_work_is_refused_before_anything_is_made(planner, origin):
    assert "opsee init" in planner.opsee("foreman plan 1", expect=2).stderr
    planner.opsee("init")
    assert "default branch" in planner.opsee("foreman plan 1", expect=2).stderr
    assert "no Initiative 9" in planner.opsee("foreman plan 9", expect=2).stderr
    assert "no Account" in planner.opsee("foreman plan 1 --account x", expect=2).stderr
    assert "foreman/" not in git(origin.checkout, "branch")
    assert planner.query("SELECT id FROM tasks") == []
