"""Stacks, restacking and repairs, on a plain remote."""

import pytest

from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.pull_requests import records as pull_requests
from foreman.queue import controls, lifecycle, stacks
from foreman.queue.record import branches
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.tools import write_program

APPEND = 'echo "$FOREMAN_TASK_KEY" >> log'
OWN_FILE = 'echo "$FOREMAN_TURN" >> "$FOREMAN_TASK_KEY"'
RESOLVE = "sed -i '/^[<=>]\\{7\\}/d' log"
CHAIN = plan("a", ("b", {"after": "a"}), ("c", {"after": "b"}))
DIAMOND = plan("a", ("b", {"after": "a"}), ("c", {"after": "a"}), ("d", {"after": "b, c"}))


def targets(fleet):
    return dict(fleet.query("SELECT name, target FROM branches WHERE head_sha IS NOT NULL"))


def shown(fleet, origin, branch):
    """The files in its pull request."""
    target = targets(fleet)[branch] or "trunk"
    return git(origin.bare, "diff", "--name-only", f"{target}...{branch}").split()


def squash(fleet, origin, number, expect=0):
    git(origin.checkout, "fetch", "origin")
    git(origin.checkout, "merge", "--squash", f"origin/ops-{number}")
    origin.commit({})
    fleet.do(controls.mark_done, number, merged=True)
    git(origin.bare, "branch", "-D", f"ops-{number}")
    fleet.wait(1, expect)


def subjects(origin, branch):
    """The commits in its pull request, oldest first."""
    return git(origin.bare, "log", "--reverse", "--format=%s", f"trunk..{branch}").splitlines()


def note_push(connection, task_id, sha):
    branches.note_their_push(connection, task_id, sha)
    lifecycle.follow_change(connection, 1, [task_id])


def push_as_a_person(origin, branch, files):
    git(origin.checkout, "fetch", "origin")
    git(origin.checkout, "checkout", "--detach", f"origin/{branch}")
    sha = origin.commit(files, branch=branch)
    git(origin.checkout, "checkout", "trunk")
    return sha


def test_a_chain_that_edits_one_file_is_squashed_bottom_to_top_with_no_further_turn(live, origin):
    origin.gate("true")
    live.agent(f'{APPEND}; git add log; git commit -qm "Log $FOREMAN_TASK_KEY"; {OWN_FILE}')
    live.work_through(origin, CHAIN, "--stack")
    assert targets(live) == {"ops-1": None, "ops-2": "ops-1", "ops-3": "ops-2"}
    assert [row.identifier for row in live.do(stacks.place, 2)] == ["OPS-1", "OPS-2", "OPS-3"]

    squash(live, origin, 1)
    assert targets(live) == {"ops-1": None, "ops-2": None, "ops-3": "ops-2"}
    assert git(origin.bare, "diff", "--numstat", "trunk...ops-2") == "1\t0\tb\n1\t0\tlog"
    assert subjects(origin, "ops-2") == ["Log b", "OPS-2: b"]  # so it can be merged by rebase
    gated = {event["task"]: event["sha"] for event in live.events(1, "gate")}
    assert [gated["OPS-2"], gated["OPS-3"]] == [origin.branches()[f"ops-{n}"] for n in (2, 3)]
    squash(live, origin, 2)
    assert subjects(origin, "ops-3") == ["Log c", "OPS-3: c"]
    squash(live, origin, 3)
    assert origin.show("trunk", "log").split() == ["a", "b", "c"]
    assert len(live.events(1, "spend")) == 3


def test_each_side_of_a_diamond_shows_only_its_own_change_at_every_step(live, origin):
    origin.commit({".opsee/config.yaml": "foreman:\n  stack: true\n"})
    live.agent(OWN_FILE)
    live.work_through(origin, DIAMOND)
    assert set("abcd") <= origin.files("ops-4")
    for merged in range(1, 5):
        for number in range(merged, 5):
            assert shown(live, origin, f"ops-{number}") == ["abcd"[number - 1]]
        squash(live, origin, merged)
    assert origin.files("trunk") == {"README.md", ".opsee/config.yaml", *"abcd"}


@pytest.mark.parametrize("resolves", [True, False])
def test_a_conflict_between_blockers_goes_to_the_agent_and_no_marker_is_pushed(
    workshop, origin, resolves, request
):
    workshop.env["OPSEE_REPAIR_CAP"] = "0"  # so that the two blockers' own clash is only held
    live = request.getfixturevalue("live")
    resolve = f"grep -q '^> log$' && {RESOLVE}; " if resolves else ""
    live.agent(f"{resolve}{APPEND}; git add log; git commit -qm Mine")
    _, tasks = live.work_through(origin, DIAMOND, "--stack", expect=1)
    if resolves:
        assert origin.show("ops-4", "log").split() == ["a", "b", "c", "d"]
        assert git(origin.bare, "log", "-m", "-G^<<<<<<<", "ops-4") == ""
        assert git(origin.bare, "rev-list", "ops-2", "ops-3", "^ops-4") == ""
        squash(live, origin, 1, expect=1)  # which rewrites both blockers, and is no new conflict
        assert origin.show("ops-4", "log").split() == ["a", "b", "c", "d"]
        assert len(live.events(1, "spend")) == 4
    else:
        assert "left conflict markers in log" in tasks["d"]["reason"]
        assert "ops-4" not in origin.branches()


def test_a_persons_commit_reaches_the_top_of_the_stack_and_survives_a_reset(live, origin):
    live.agent(f"[ $FOREMAN_TURN = repair ] && git reset -q --hard HEAD~; {OWN_FILE}")
    live.work_through(origin, CHAIN, "--stack")
    theirs = push_as_a_person(origin, "ops-1", {"theirs": "x"})
    live.do(note_push, 1, theirs)
    live.wait(1, expect=1)
    live.do(
        lifecycle.enqueue,
        1,
        Step.REPAIR,
        Stage.TURN,
        brief=DispatchBrief(cause="review", text="No"),
    )
    live.wait(1)
    for branch in ("ops-1", "ops-3"):
        assert git(origin.bare, "rev-list", theirs, f"^{branch}") == ""
        assert origin.show(branch, "a").split() == ["implement", "repair"]
        assert "theirs" in origin.files(branch)


def test_a_branch_is_not_rebased_under_a_person_or_against_the_servers_rule(live, origin):
    origin.gate("true")
    live.agent(OWN_FILE)
    on_a = [(key, {"after": "a"}) for key in "bcd"]
    live.work_through(origin, plan("a", *on_a, ("e", {"after": "d"})), "--stack")
    theirs = push_as_a_person(origin, "ops-2", {"theirs": "x"})
    live.do(note_push, 2, theirs)
    [review] = live.json("foreman review")["initiatives"]
    assert [(it["task"], it["gates"]) for it in review["held"]] == [("OPS-2", [])]
    live.do(
        lifecycle.enqueue,
        2,
        Step.REPAIR,
        Stage.TURN,
        brief=DispatchBrief(cause="review", text="No"),
    )
    live.wait(1)
    rule = 'test $1 != refs/heads/ops-3 || test -z "$(git rev-list $2 ^$3 2>/dev/null)"'
    write_program(origin.bare / "hooks" / "update", rule)
    live.do(pull_requests.keep, 5, taken_over=True, state="open")
    before = origin.branches()
    squash(live, origin, 1)
    for branch, own in (("ops-2", ["b", "theirs"]), ("ops-3", ["c"]), ("ops-4", ["d"])):
        assert git(origin.bare, "rev-list", before[branch], f"^{branch}") == ""
        assert shown(live, origin, branch) == own


def test_a_commit_that_a_person_pushes_during_a_turn_is_merged_in(live, origin, tmp_path):
    live.agent(
        f"[ $FOREMAN_TURN = repair ] && git -C {origin.url} branch -f ops-1 spike; {OWN_FILE}"
    )
    live.work_through(origin, plan("a"))
    git(origin.bare, "branch", "spike", "ops-1")
    theirs = push_as_a_person(origin, "spike", {"theirs": "x"})
    live.do(
        lifecycle.enqueue, 1, Step.REPAIR, Stage.TURN, brief=DispatchBrief(cause="ci", text="Red")
    )
    live.wait(1)
    assert git(origin.bare, "rev-list", theirs, "^ops-1") == ""
    assert origin.show("ops-1", "a").split() == ["implement", "repair"]


def test_a_conflict_with_the_base_is_repaired_on_another_host_in_the_same_attempt(live, origin):
    live.agent(f"if [ $FOREMAN_TURN = repair ]; then {RESOLVE}; else {APPEND}; fi")
    live.work_through(origin, plan("a"))
    live.stop_host("north")
    live.host("south")
    trunk = origin.commit({"log": "theirs\n"})
    live.do(lifecycle.enqueue, 1, Step.RESTACK, Stage.HANDOFF)
    live.wait(1)
    assert origin.show("ops-1", "log").split() == ["a", "theirs"]
    assert git(origin.bare, "rev-list", trunk, "^ops-1") == ""
    assert [(t["state"], t["attempts"]) for t in live.tasks(1).values()] == [("in_review", 1)]


def test_a_task_starts_from_its_own_base_branch(live, origin):
    origin.commit({"only-there": "x"}, branch="release")
    live.agent(OWN_FILE)
    _, tasks = live.work_through(
        origin, plan(("a", {"base": "release"}), ("b", {"base": "gone"})), expect=1
    )
    assert (shown(live, origin, "ops-1"), targets(live)) == (["a"], {"ops-1": "release"})
    assert "only-there" in origin.files("ops-1")
    assert (tasks["b"]["attempts"], '"gone" is not on the remote' in tasks["b"]["reason"]) == (
        0,
        True,
    )
