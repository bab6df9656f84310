"""Small edits outlive their host, whatever else goes on in the Workspace."""

import shutil
import sys

import pytest

from tests.flows.checks.test_workspaces import supply
from tests.flows.steps.change.scenes import changed, recipe, steps
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.tools import require
from tests.support.waiting import pid_in, until

WORK = "echo 1 > one; git add one; git commit -qm One; echo 2 >> README.md; echo 3 > three"


@pytest.fixture
def dying(workshop, origin, tmp_path):
    """Starts a turn that does `first` and waits. What it returns moves the Task to another host."""
    workshop.env |= {"OPSEE_CHECKPOINT_SECONDS": "0.1", "OPSEE_CHECKPOINT_MEGABYTES": "1"}

    def start(first, second=":"):
        wait = f"echo $$ > {tmp_path}/pid; exec sleep 600"
        workshop.agent(f"if [ $FOREMAN_HOST = north ]; then {first}\n{wait}; fi; {second}")
        workshop.host("north")
        workshop.submit(origin, plan("a"))
        pid_in(tmp_path / "pid")
        return move

    def move(expect=0):
        workshop.stop_host("north")
        shutil.rmtree(workshop.home / "hosts" / "north")
        workshop.host("south")
        workshop.wait(1, expect)

    return start


def stored(fleet):
    return fleet.query("SELECT tip_sha, at, bundle FROM checkpoints")


def size(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "then",
    [
        "git stash -qu",
        "git add -A; git commit -qm Rest; git checkout -q trunk",
        "git stash -qu; git checkout -q trunk",
        "git checkout -qb mine; git add -A; git commit -qm Rest; git checkout -q --detach trunk; "
        "git branch -qD ops-1",
        "git stash -qu; git checkout -qb other trunk; echo x > one; git add one; git commit -qm X; "
        "git checkout -q ops-1; git rebase other; git branch -qD other",
    ],
    ids=["stash", "checkout", "both", "own branch", "rebase"],
)
def test_work_that_the_agent_has_put_aside_is_still_in_the_checkpoint(dying, origin, then):
    dying(f"{WORK}; {then}")()
    assert (changed(origin), origin.show("ops-1", "one")) == (["README.md", "one", "three"], "1")
    assert origin.log("ops-1")[0] == "One"


@pytest.mark.parametrize("place", ["inside", "../beside"])
def test_uncommitted_work_in_a_second_worktree_moves_with_the_task(dying, origin, place):
    first = f"{WORK}; git worktree add -q --detach {place}; echo 4 > {place}/four"
    dying(first, "git merge -q -m Both restored/worktree-1")()
    assert changed(origin) == ["README.md", "four", "one", "three"]


def test_a_merge_under_way_and_a_second_branch_move_with_the_task(dying, workshop, origin):
    side = "git checkout -qb {0} trunk; touch {0}; git add {0}; git commit -qm {0}"
    first = f"{side.format('a')}; {side.format('b')}; git checkout -q ops-1; {WORK}"
    second = "git add -A; git commit -qm Merged; git merge -q -m Both restored/b"
    dying(f"{first}; git merge -q --no-commit a", second)()
    assert changed(origin) == ["README.md", "a", "b", "one", "three"]
    assert ({"a", "b"} <= set(origin.log("ops-1")), steps(workshop)) == (True, ["implement"])


def test_a_busy_file_stops_no_checkpoint(dying, workshop, origin, tmp_path):
    workshop.env["OPSEE_CHECKPOINT_MEGABYTES"] = "64"
    (tmp_path / "busy.py").write_text(
        "import os\n"
        "file = os.open('busy.db', os.O_RDWR | os.O_CREAT)\n"
        "os.truncate(file, 4_000_000)\n"
        "while True:\n"
        "    os.pwrite(file, os.urandom(16), 2_000_000)\n"
    )
    busy = f"{sys.executable} {tmp_path}/busy.py & until test -s busy.db; do sleep 0.01; done"
    dying(f"{busy}; {WORK}")
    until(lambda: len(stored(workshop)) == 1, "a Checkpoint")
    first = stored(workshop)
    until(lambda: stored(workshop) != first, "another Checkpoint", seconds=20)
    assert "checkpoint.failed" not in workshop._logs(whole=True)


def test_small_edits_survive_an_oversize_commit_that_is_not_packed_again(
    dying, workshop, origin, tmp_path
):
    huge = "head -c 3000000 /dev/urandom > huge; echo 0 > zero; git add -A; git commit -qm Huge"
    churn = "while :; do head -c 2000000 /dev/urandom > ../t; mv ../t scratch; sleep 0.05; done &"
    git_log = tmp_path / "git.log"
    (real := tmp_path / "bin" / "git").unlink()
    real.write_text(f'#!/bin/sh\necho "$@" >> {git_log}\nexec {shutil.which("git")} "$@"\n')
    real.chmod(0o755)
    move = dying(f"{huge}; {WORK}; {churn}")

    def looks_since_the_last_packing():
        return git_log.read_text().rpartition("pack-objects")[2].count("for-each-ref")

    until(lambda: stored(workshop) and looks_since_the_last_packing() > 5, "idle Checkpoints", 20)
    move()
    assert changed(origin) == ["README.md", "one", "three", "zero"]
    assert origin.log("ops-1")[:2] == ["Huge", "One"]
    assert "leaves out huge" in workshop.events(1, "checkpoint")[0]["warning"]


def test_superseded_checkpoints_take_no_disk(dying, workshop):
    churn = "while :; do head -c 500000 /dev/urandom > ../t; mv ../t scratch; sleep 0.05; done &"
    dying(churn)
    tips = set()
    until(lambda: tips.update(row[0] for row in stored(workshop)) or len(tips) > 5, "Checkpoints")
    workshop.stop_host("north")
    assert size(workshop.home / "hosts") < 1_500_000


def test_a_hosts_secret_does_not_travel_to_a_host_that_would_not_know_it(dying, workshop, origin):
    supply(workshop, origin, ".env", "API_KEY=made-up-7f3a9c\nOLD_KEY=made-up-and-public\n")
    origin.commit({"example": "made-up-and-public"})
    move = dying("cp .env committed; git add committed; git commit -qm Mine; cp .env left")
    supply(workshop, origin, ".env", "API_KEY=made-up-other\n")
    move(expect=1)
    assert list(origin.branches()) == ["trunk"]
    for name in ("committed", "left"):
        assert f"left a secret out in {name}, line 1" in workshop.tasks(1)["a"]["reason"]
        [file] = workshop.home.glob(f"hosts/south/workspaces/ops-1/tree/{name}")
        assert ("7f3a9c" in file.read_text(), "and-public" in file.read_text()) == (False, True)


def test_an_autostash_and_a_scaffolds_own_repository_are_work_too(dying, origin):
    other = "git checkout -qb other; echo x > one; git add one; git commit -qm X; git checkout -q -"
    rebase = "git rebase --autostash other; git branch -qD other"
    dying(f"{other}; {WORK}; git init -q app; touch app/main.js; {rebase}")()
    assert changed(origin) == ["README.md", "app/main.js", "one", "three"]


def test_a_checkpoint_is_restored_into_an_encrypted_repository(dying, origin, tmp_path):
    require(shutil.which("git-crypt"), "git-crypt")
    git(origin.checkout, "crypt", "init")
    git(origin.checkout, "crypt", "export-key", str(tmp_path / "key"))
    unlock = recipe(setup=f"git-crypt unlock {tmp_path}/key")
    origin.commit(
        {".gitattributes": "*.s filter=git-crypt\n", "a.s": "old\n", "b.s": "b\n", **unlock}
    )
    dying("echo new words >> a.s", f"cat a.s b.s > {tmp_path}/seen")()
    assert (tmp_path / "seen").read_text() == "old\nnew words\nb\n"
    assert (changed(origin), "new words" in origin.everything()) == (["a.s"], False)


def test_a_checkpoint_holds_nothing_that_was_decrypted(dying, workshop, origin, tmp_path):
    require(shutil.which("git-crypt"), "git-crypt")
    git(origin.checkout, "crypt", "init")
    git(origin.checkout, "crypt", "export-key", str(tmp_path / "key"))
    unlock = recipe(setup=f"git-crypt unlock {tmp_path}/key")
    old = "API_KEY=made-up-7f3a9c\n"
    origin.commit({".gitattributes": "*.s filter=git-crypt\n", "a.s": old, **unlock})
    move = dying("cp a.s copy; echo new words >> a.s", f"cp a.s {tmp_path}/seen; rm copy")
    workshop.stop_host("north")
    [(tip, _, bundle)] = stored(workshop)
    (tmp_path / "bundle").write_bytes(bundle)
    git(origin.checkout, "bundle", "unbundle", str(tmp_path / "bundle"))
    found = git(origin.checkout, "grep", "-alE", "API_KEY|new words", tip).split()
    assert (found, "7f3a9c" in git(origin.checkout, "show", f"{tip}:copy")) == (
        [f"{tip}:copy"],
        False,
    )
    workshop.host("north")
    move()
    assert (tmp_path / "seen").read_text() == f"{old}new words\n"
