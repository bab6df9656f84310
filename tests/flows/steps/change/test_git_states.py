"""Unfinished git states are not handed off, and what a person removed stays removed."""

import pytest

from tests.flows.queue.test_stacks import push_as_a_person
from tests.flows.steps.change.scenes import changed, steps, turns
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.waiting import pid_in, until

DIVERGE = """git checkout -qb other; echo theirs > file; git commit -qam Theirs
    git checkout -q ops-1; echo ours > file; git commit -qam Ours
    touch later; git add later; git commit -qm Later"""
RESOLVE = "echo both > file; git add file; export GIT_EDITOR=true"
UNFINISHED = {
    "rebase": ("git rebase other", "git rebase --continue"),
    "merge": ("git merge other", "git commit -q"),
    "cherry-pick": ("git cherry-pick other", "git cherry-pick --continue; git branch -D other"),
}


@pytest.mark.parametrize("operation", UNFINISHED)
def test_an_agent_is_asked_to_finish_and_is_blocked_if_it_does_not(live, origin, operation):
    begin, finish = UNFINISHED[operation]
    origin.commit({"file": "base\n"})
    then = f"[ $FOREMAN_TASK = OPS-2 ] || {{ {RESOLVE}; {finish}; }}"
    live.agent(turns(f"{DIVERGE.replace('ops-1', '-')}; {begin}; true", then))
    _, tasks = live.work_through(origin, plan("finishes", "stays"), expect=1)
    assert (changed(origin), origin.show("ops-1", "file")) == (["file", "later"], "both")
    assert f"in the middle of a {operation}, with conflicts in file" in tasks["stays"]["reason"]
    assert ("ops-2" in origin.branches(), "<<<<<<<" in origin.everything()) == (False, False)


def test_committing_the_markers_is_no_way_to_finish_and_none_stays_in_history(live, origin):
    origin.commit({"file": "base\n"})
    then = f"if git commit -qam Hasty; then :; else {RESOLVE}; fi"
    live.agent(turns(f"{DIVERGE}; git merge other; true", then))
    live.work_through(origin, plan("a"))
    assert (origin.show("ops-1", "file"), steps(live)) == ("both", ["implement", "gate", "gate"])
    assert "<<<<<<<" not in origin.everything()


def test_a_new_file_may_be_about_conflict_markers(live, origin):
    live.agent(r"printf '<<<<<<< a\n=======\n>>>>>>> b\n' > conflicts.md")
    live.work_through(origin, plan("a"))
    assert changed(origin) == ["conflicts.md"]


@pytest.mark.parametrize(
    ("hide", "place", "bring_back"),
    [
        ("git stash -qu", "stash@{0}", "git stash pop"),
        ("git add -A; git commit -qm A; git checkout -q trunk", "branch ops-1", "git merge ops-1"),
        ("git worktree add -q ../wt; mv one ../wt", "the worktree", "mv ../wt/one ."),
    ],
    ids=["a stash", "another branch", "another worktree"],
)
def test_work_that_is_off_the_branch_is_asked_for(live, origin, tmp_path, hide, place, bring_back):
    live.agent(turns(f"touch one; {hide}; touch two", bring_back, tmp_path / "prompt"))
    live.work_through(origin, plan("a"))
    assert (changed(origin), place in (tmp_path / "prompt").read_text()) == (["one", "two"], True)


def test_a_stash_or_a_branch_that_adds_nothing_costs_no_turn(live, origin):
    live.agent("""touch one; git stash -qu; git stash apply -q; git add -A; git commit -qm One
        git branch backup; git commit -q --amend -m 'One, reworded'""")
    live.work_through(origin, plan("a"))
    assert steps(live) == ["implement"]


def purge(origin, branch="trunk", to="trunk~"):
    """A command that takes the last commit off the remote's branch."""
    return f"git -C {origin.url} update-ref refs/heads/{branch} {to}"


def test_a_commit_purged_during_the_turn_is_not_pushed_back(live, origin):
    leaked = origin.commit({"dump.sql": "customers\n"})
    live.agent(f"{purge(origin)}; touch one; git add one; git commit -qm One; touch two")
    live.work_through(origin, plan("a"))
    assert (origin.log("ops-1"), changed(origin)) == (["One", "OPS-1: a"], ["one", "two"])
    assert git(origin.bare, "branch", "--contains", leaked) == ""


def test_nor_is_one_purged_while_the_turn_was_interrupted(live, origin, tmp_path):
    leaked = origin.commit({"dump.sql": "customers\n"})
    live.agent(f"[ -e one ] || {{ touch one; echo $$ > {tmp_path}/pid; exec sleep 600; }}")
    live.submit(origin, plan("a"))
    pid_in(tmp_path / "pid")
    live.stop_host("north")
    git(origin.checkout, "reset", "--hard", "HEAD~")
    origin.commit({"since": "x"})
    live.host()
    live.wait(1)
    assert (changed(origin), git(origin.bare, "branch", "--contains", leaked)) == (["one"], "")


def test_work_that_conflicts_without_the_purged_commit_goes_back_to_the_agent(live, origin):
    origin.commit({"file": "base\n"})
    origin.commit({"file": "customers\n"})
    live.agent(turns(f"{purge(origin)}; echo mine >> file", "printf 'base\\nmine\\n' > file"))
    live.work_through(origin, plan("a"))
    assert origin.show("ops-1", "file").split() == ["base", "mine"]
    assert "customers" not in git(origin.bare, "log", "--all", "-p")


def test_a_branch_that_was_pushed_with_the_purged_commit_loses_it_at_its_next_push(live, origin):
    origin.gate("test ! -e one || test -e two")
    leaked = origin.commit({"dump.sql": "customers\n"})
    live.agent(turns("touch one", f"{purge(origin)}; touch two"))
    live.work_through(origin, plan("a"))
    assert changed(origin) == ["one", "two"]
    assert git(origin.bare, "branch", "--contains", leaked) == ""


def test_a_commit_that_a_person_took_off_the_tasks_own_branch_stays_off(live, origin):
    first = "for n in one oops; do touch $n; git add $n; git commit -qm $n; done"
    origin.gate("test ! -e one || test -e two")
    live.agent(turns(first, f"{purge(origin, 'ops-1', 'ops-1~')}; touch two"))
    live.work_through(origin, plan("a"))
    assert changed(origin) == ["one", "two"]


@pytest.mark.parametrize("shape", ["chain", "diamond"])
def test_marking_an_unmerged_task_done_leaves_its_change_in_those_above(live, origin, shape):
    live.agent('echo "$FOREMAN_TASK_KEY" > "$FOREMAN_TASK_KEY"')
    lower = ("b", {"after": "a"} if shape == "chain" else {})
    live.work_through(origin, plan("a", lower, ("c", {"after": "a, b"})), "--stack")
    origin.commit({"meanwhile": "x"})
    live.opsee("task done OPS-1")
    live.wait(1)
    assert set("abc") | {"meanwhile"} <= origin.files("ops-3")
    assert steps(live) == ["implement"] * 3


def test_squashing_both_bottoms_of_a_diamond_invents_no_conflict(workshop, origin, tmp_path):
    hold, held = tmp_path / "hold", tmp_path / "held"
    # While it is held, a2's Gate keeps a3 from being restacked.
    origin.gate(f"while test -e {hold} && tail -1 x | grep a2; do touch {held}; sleep 0.1; done")
    origin.commit({"x": "x\n", "y": "y\n"})
    workshop.host()
    workshop.agent("""case $FOREMAN_TASK_KEY in a*) f=x;; b*) f=y;; *) f=z;; esac
        echo $FOREMAN_TASK_KEY >> $f""")
    after = {"a2": "a1", "a3": "a2", "b2": "b1", "j": "a3, b2"}
    keys = ("a1", "a2", "a3", "b1", "b2", "j")
    tasks = [(key, {"after": after[key]} if key in after else {}) for key in keys]
    workshop.work_through(origin, plan(*tasks), "--stack")
    before = origin.branches()["ops-6"]

    hold.touch()
    git(origin.checkout, "fetch", "origin")
    for number in (1, 4):
        git(origin.checkout, "merge", "--squash", f"origin/ops-{number}")
        origin.commit({})
    workshop.opsee("task done OPS-1")
    until(held.exists, "the middle branch's Gate")
    workshop.opsee("task done OPS-4")
    until(lambda: origin.branches()["ops-6"] != before or len(steps(workshop)) > 6, "the restack")
    hold.unlink()
    workshop.wait(1)
    assert steps(workshop) == ["implement"] * 6
    assert origin.show("ops-6", "x").split() == ["x", "a1", "a2", "a3"]
    assert git(origin.bare, "diff", "--name-only", "ops-6-base...ops-6") == "z"


def test_uncommitted_work_is_carried_over_a_catch_up_and_stays_uncommitted(live, origin, tmp_path):
    origin.commit({"file": "1\n2\n3\n4\n5\n"})
    live.agent(f"""case $(ls {tmp_path}/turn? | wc -l) in
        0) touch work;; 1) sed -i s/1/mine/ file; touch new; touch {tmp_path}/turn2; exit 3;;
        *) git status --porcelain > {tmp_path}/status;; esac; touch {tmp_path}/turn1""")
    live.work_through(origin, plan("a"))
    live.opsee("foreman steer OPS-1 -m Again")
    live.wait(1, expect=1)
    push_as_a_person(origin, "ops-1", {"file": "1\n2\n3\n4\ntheirs\n"})
    live.opsee("foreman retry OPS-1")
    live.wait(1)
    assert (tmp_path / "status").read_text().split() == ["M", "file", "??", "new"]
    assert origin.show("ops-1", "file").split() == ["mine", "2", "3", "4", "theirs"]
