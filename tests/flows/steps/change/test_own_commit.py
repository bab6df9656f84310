"""The Foreman's own commit is one that the agent could have made."""

import sys

import pytest

from tests.flows.steps.change.scenes import changed, recipe, steps, turns
from tests.support.fleet import plan
from tests.support.origin import git

IMAGE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def with_hook(origin, script, name="pre-commit"):
    setup = f"chmod +x hooks/{name}; git config core.hooksPath hooks"
    origin.commit({f"hooks/{name}": f"#!/bin/sh\n{script}\n", **recipe(setup=setup)})
    (origin.checkout / "hooks" / name).chmod(0o755)
    origin.commit({})


@pytest.mark.parametrize("mends", [True, False])
def test_what_a_hook_refuses_goes_back_to_the_agent(live, origin, tmp_path, mends):
    with_hook(origin, "! git diff --cached --name-only | grep debug || { echo No debug; exit 1; }")
    first = "touch work debug; git add -A; git commit -qm Mine; true"
    live.agent(turns(first, "rm debug" if mends else ":", tmp_path / "prompt"))
    task = live.work_through(origin, plan("a"), expect=0 if mends else 1)[1]["a"]
    assert "> No debug" in (tmp_path / "prompt").read_text()
    if mends:
        assert changed(origin) == ["work"]
    else:
        assert ("No debug" in task["reason"], list(origin.branches())) == (True, ["trunk"])


def test_a_hook_that_formats_and_fails_costs_no_turn(live, origin):
    with_hook(origin, "grep -q tidy work || { echo tidy > work; exit 1; }")
    live.agent("echo untidy | tr t T > work")
    live.work_through(origin, plan("a"))
    assert (origin.show("ops-1", "work"), steps(live)) == ("tidy", ["implement"])


def test_a_hook_has_no_more_than_the_agent_has(workshop, origin, tmp_path):
    workshop.env |= {
        "GH_TOKEN": "made-up-code-host-token",
        "KEPT": "kept",
        "OPSEE_PASS_ENV": "KEPT",
    }
    workshop.host()
    with_hook(origin, f"env > {tmp_path}/env")
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    seen = (tmp_path / "env").read_text()
    assert ("KEPT=kept" in seen, "made-up" in seen, "OPSEE_" in seen) == (True, False, False)


def test_the_agents_excludes_apply_and_what_it_staged_by_force_is_kept(live, origin):
    origin.commit({".gitignore": "*.gen\n", **recipe("touch made-by-the-install")})
    live.agent("""exclude=$(git rev-parse --git-path info/exclude); echo scratch >> $exclude
        echo mine > ../mine; git config core.excludesFile $PWD/../mine
        touch work scratch mine wanted.gen other.gen; git add -f wanted.gen""")
    live.work_through(origin, plan("a"))
    assert changed(origin) == ["wanted.gen", "work"]
    assert live.events(1, "left_out")[0]["files"] == ["mine", "other.gen", "scratch"]


def test_an_edit_that_git_was_told_to_overlook_is_named(live, origin):
    origin.commit(dict.fromkeys(("assumed", "skipped", "unedited"), "old"))
    live.agent("""git update-index --assume-unchanged assumed unedited
        git update-index --skip-worktree skipped; echo new | tee assumed skipped work""")
    live.work_through(origin, plan("a"))
    assert changed(origin) == ["work"]
    assert live.events(1, "left_out")[0]["files"] == ["assumed", "skipped"]


@pytest.mark.parametrize("then", [":", "git add -A", "git add -A; git commit -qm All"])
def test_a_virtualenv_is_left_out_and_named(live, origin, then):
    live.agent(
        f"{sys.executable} -m venv --without-pip py; rm -f py/.gitignore; touch work; {then}"
    )
    live.work_through(origin, plan("a"))
    assert (changed(origin), live.events(1, "left_out")[0]["files"]) == (["work"], ["py/"])
    assert "pyvenv.cfg" not in origin.everything()
    assert "py/" in live.opsee("task show OPS-1").stdout


def test_what_a_gate_leaves_is_never_committed_up_a_stack(live, origin):
    origin.gate("date +%N | tee junit.xml > report")
    live.agent('echo more >> "$FOREMAN_TASK_KEY"; date +%N > junit.xml')
    live.work_through(origin, plan("a", ("b", {"after": "a"})), "--stack")
    live.opsee("foreman steer OPS-1 -m Again")
    live.wait(1)
    assert (changed(origin, "ops-2"), steps(live)) == (["a", "b"], ["implement"] * 3)


@pytest.fixture
def wrongly_text(origin):
    (origin.checkout / "logo.png").write_bytes(IMAGE)
    (origin.checkout / "run.bat").write_bytes(b"one\r\ntwo\r\n")
    origin.commit({})
    (origin.checkout / ".gitattributes").write_text("* text eol=lf\n")
    git(origin.checkout, "add", ".gitattributes")
    git(origin.checkout, "commit", "-m", "Attributes")
    git(origin.checkout, "push", "origin", "trunk")


def test_files_that_only_look_modified_are_nobodys_work(live, origin, wrongly_text):
    live.agent("""touch logo.png run.bat; case $FOREMAN_TASK_KEY in
        busy) touch work;; hasty) touch work; git add work logo.png; git commit -qm All;; esac""")
    _, tasks = live.work_through(origin, plan("idle", "busy", "hasty"), expect=1)
    assert "changed nothing" in tasks["idle"]["reason"]
    assert changed(origin, "ops-2") == changed(origin, "ops-3") == ["work"]


def test_work_that_git_ignores_whole_goes_back_to_the_agent(live, origin, tmp_path):
    origin.commit({".gitignore": "lib/\n"})
    first, prompt = "mkdir -p src/lib; touch src/lib/util.sh", tmp_path / "prompt"
    live.agent(turns(first, "git add -f src", prompt))
    live.work_through(origin, plan("a"))
    assert ("> src/lib/util.sh" in prompt.read_text(), changed(origin)) == (
        True,
        ["src/lib/util.sh"],
    )
