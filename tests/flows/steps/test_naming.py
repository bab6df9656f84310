"""Templates, signatures, and a server that enforces them."""

import json
import shutil
import subprocess

import pytest

from foreman.queue import controls
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.origin import git
from tests.support.tools import require, write_program


def recipe(**foreman):
    return {".opsee/config.json": json.dumps({"foreman": foreman})}


@pytest.fixture
def key(tmp_path, origin):
    require(shutil.which("ssh-keygen"), "ssh-keygen")
    key = tmp_path / "signing-key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    git(origin.bare, "config", "gpg.ssh.allowedSignersFile", str(tmp_path / "signers"))
    return key


@pytest.mark.parametrize("where", ["setting", "git config"])
def test_every_pushed_commit_is_signed_and_the_agent_is_told_of_no_key(
    workshop, origin, tmp_path, key, where
):
    if where == "setting":
        workshop.env["OPSEE_SIGNING_KEY"] = str(key)
    else:
        config = f"[user]\nsigningkey = {key}\n[gpg]\nformat = ssh\n[commit]\ngpgsign = true\n"
        (tmp_path / "user" / ".gitconfig").write_text(config)
    workshop.host()
    workshop.agent(
        f"""
        {{ env; git config --list; }} >> {tmp_path}/seen; {DO_THE_WORK}; git add -A
        git commit -m "The agent's" --author "Agent <agent@example.com>"
        touch left-$FOREMAN_TASK_KEY
        """
    )
    workshop.work_through(origin, plan("a", ("b", {"after": "a"})), "--stack")
    git(origin.checkout, "pull", "--squash", "origin", "ops-1")
    origin.commit({})
    workshop.do(controls.mark_done, 1, merged=True)
    workshop.wait(1)

    assert origin.log("ops-2", "%G? %s") == ["G The agent's", "G OPS-2: b"]
    assert origin.log("ops-1", "%an %s") == ["Agent The agent's", "Opsee Foreman OPS-1: a"]
    assert key.name not in (tmp_path / "seen").read_text()


def test_a_push_that_the_rules_reject_is_made_after_the_fix_with_no_new_turn(
    live, origin, tmp_path
):
    rule = """
        read old new ref
        case $ref in refs/heads/trunk) exit;; refs/heads/bot/*) ;;
            *) echo "Name it bot/*"; exit 1;; esac
        ! git log --format=%s $new ^trunk | grep -v '^feat: '
    """
    write_program(origin.bare / "hooks" / "pre-receive", rule)
    live.agent(f"echo turn >> {tmp_path}/turns; touch a; git add a; git commit -m 'Add a'; touch b")
    initiative, tasks = live.work_through(origin, plan(("Über cool", {"key": "a"})), expect=1)
    assert "Name it bot/*" in tasks["a"]["reason"]

    origin.commit(recipe(branch="bot/{id}-{slug}", commit_subject="feat: {subject} ({id})"))
    live.opsee("foreman retry 1")
    live.wait(initiative)
    task = live.tasks(initiative)["a"]
    assert (task["state"], task["branch"], task["attempts"]) == (
        "in_review",
        "bot/OPS-1-uber-cool",
        1,
    )
    assert origin.log(task["branch"]) == ["feat: Add a (OPS-1)", "feat: OPS-1: Über cool (OPS-1)"]
    assert (tmp_path / "turns").read_text() == "turn\n"


def test_a_key_that_cannot_sign_pushes_nothing(workshop, origin, tmp_path):
    workshop.env["OPSEE_SIGNING_KEY"] = str(tmp_path / "missing")
    workshop.host()
    workshop.agent()
    task = workshop.work_through(origin, plan("a"), expect=1)[1]["a"]
    assert ("could not sign" in task["reason"], list(origin.branches())) == (True, ["trunk"])


def test_titles_in_any_script_or_alike_for_40_characters_get_branches_of_their_own(live, origin):
    origin.commit(recipe(branch="agent/{slug}"))
    live.agent()
    long = "Move the settings of the billing service to "
    titles = {"a": "Добавить поиск", "b": "添加搜索", "c": f"{long}YAML", "d": f"{long}TOML"}
    _, tasks = live.work_through(origin, plan(*((it, {"key": key}) for key, it in titles.items())))
    cut = "agent/move-the-settings-of-the-billing-service"
    names = {key: task["branch"] for key, task in tasks.items()}
    assert (names["a"], names["b"]) == ("agent/task-1", "agent/task-2")
    assert {names["c"], names["d"]} == {cut, f"{cut}-2"}
    assert all(f"{key}.txt" in origin.files(name) for key, name in names.items())

    git(origin.bare, "branch", "-D", cut)  # as after a merge
    _, later = live.work_through(origin, plan((f"{long}JSON", {"key": "e"})))
    assert later["e"]["branch"] == f"{cut}-3"
