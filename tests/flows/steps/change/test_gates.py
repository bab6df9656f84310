"""Gates judge the pushed commit, with the current recipe."""

import json
import shutil

import pytest

from tests.flows.queue.test_stacks import push_as_a_person
from tests.flows.steps.change.scenes import changed, recipe, steps, turns
from tests.support.dashboard import dashboard
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.tools import require
from tests.support.waiting import until


def results(fleet):
    return [(event["gate"], event["passed"]) for event in fleet.events(1, "gate")]


def until_checked(fleet, origin, count, state):
    def settled():
        return len(results(fleet)) == count and fleet.tasks(1)["a"]["state"] == state

    until(settled, f"the Task to be {state}")
    assert fleet.events(1, "gate")[-1]["sha"] == origin.branches()["ops-1"]


def test_a_failure_far_above_the_end_reaches_the_fix_turn_and_the_page(live, origin, tmp_path):
    origin.gate("test ! -e a -o -e fixed || { seq 9; echo '--- FAIL: TestSum'; seq 99; exit 1; }")
    live.agent(f"touch a; [ $FOREMAN_TURN != gate ] || {{ cat > {tmp_path}/told; touch fixed; }}")
    live.work_through(origin, plan("a"))
    failed, passed = (it["earlier_failure"] for it in live.events(1, "gate"))
    assert (failed.split("\n"), passed) == (["--- FAIL: TestSum", *map(str, range(1, 20))], "")
    assert "> --- FAIL: TestSum\n> 1\n" in (tmp_path / "told").read_text()
    with dashboard(live) as client:
        assert "<mark>--- FAIL: TestSum</mark>" in client.get("/tasks/1").text


def test_a_file_that_the_commit_lacks_fails_it_and_the_fix_turn_is_told(live, origin, tmp_path):
    origin.commit(
        {".gitignore": "lib/\n", "main.sh": ":\n", **recipe(gates={"test": "sh main.sh"})}
    )
    first = "mkdir -p src/lib; echo : > src/lib/util.sh; echo '. src/lib/util.sh' > main.sh"
    live.agent(turns(first, "git add -f src", tmp_path / "prompt"))
    live.work_through(origin, plan("a"))
    assert results(live) == [("test", False), ("test", True)]
    assert "\n> src/lib/util.sh\n" in (tmp_path / "prompt").read_text()


def test_a_dependency_without_its_lock_file_fails_npm_ci(live, origin, tmp_path):
    require(shutil.which("npm"), "npm")
    (tmp_path / "bin" / "npm").symlink_to(shutil.which("npm"))
    offline = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    package = {"name": "app", "version": "1.0.0"}
    lock = {**package, "lockfileVersion": 3, "packages": {"": package}}
    origin.commit(
        {
            ".gitignore": "node_modules\n",
            "package.json": json.dumps(package),
            "package-lock.json": json.dumps(lock),
            "lib/package.json": json.dumps({"name": "lib", "version": "1.0.0"}),
            **recipe(gates={"test": "true"}, env=offline),
        }
    )
    live.agent(turns("npm install --no-package-lock ./lib", "npm install"))
    live.work_through(origin, plan("a"))
    assert results(live) == [("install", False), ("test", True)]
    assert changed(origin) == ["package-lock.json", "package.json"]


def test_the_first_line_of_a_gate_counts(live, origin):
    origin.commit(recipe(gates={"test": "test ! -e a.txt\necho fine"}))
    live.agent()
    assert live.work_through(origin, plan("a"), expect=1)[1]["a"]["state"] == "blocked"


def test_a_gate_does_not_pass_on_what_its_failed_run_left(live, origin):
    gate = "test ! -e a.txt || test -e cache || { touch cache; false; }"
    origin.commit({".gitignore": "cache\n", **recipe(gates={"test": gate})})
    live.agent(turns("touch a.txt"))
    live.work_through(origin, plan("a"), expect=1)
    assert results(live) == [("test", False)]


def test_nothing_of_the_agents_workspace_is_on_a_gates_path(live, origin):
    gates = {"test": "test ! -e a.txt || ! command -v tool"}
    path = {"PATH": "${FOREMAN_WORKSPACE}/bin:${PATH}"}
    origin.commit({".gitignore": "bin\n", **recipe(gates=gates, env=path)})
    live.agent("mkdir -p bin; cp /bin/true bin/tool; touch a.txt")
    live.work_through(origin, plan("a"))
    assert results(live) == [("test", True)]


def test_a_setup_that_the_change_breaks_goes_to_a_fix_turn(live, origin):
    origin.commit(recipe(setup="test ! -e broken", gates={"test": "true"}))
    live.agent(turns("touch work broken", "rm broken"))
    live.work_through(origin, plan("a"))
    assert results(live) == [("setup", False), ("test", True)]


def test_a_resolved_lock_file_is_installed_again(live, origin):
    checks = recipe("sort lock > deps", gates={"test": "sort lock | cmp - deps"})
    origin.commit({"lock": "base\n", **checks})
    resolve = "sed -i '/^[<=>]\\{7\\}/d' lock"
    live.agent(f"{resolve}; [ $FOREMAN_TASK_KEY = j ] || echo $FOREMAN_TASK_KEY >> lock; touch z")
    live.work_through(origin, plan("a", "b", ("j", {"after": "a, b"})), "--stack")
    assert (set(results(live)), "gate" in steps(live)) == ({("test", True)}, False)


def test_a_gate_has_the_tags_its_branchs_name_and_ci_set(live, origin):
    gate = 'echo "$(git describe) $(git branch --show-current) CI=$CI"'
    origin.commit(recipe(gates={"test": f"git describe\n{gate}"}))
    git(origin.checkout, "tag", "-a", "v1.2", "-m", "A release")
    git(origin.checkout, "push", "origin", "v1.2")
    live.agent('git describe > seen; echo "CI=$CI" >> seen')
    live.work_through(origin, plan("a"))
    described, branch, ci = live.events(1, "gate")[0]["stdout_tail"].split()[1:]
    assert (described[:7], branch, ci) == ("v1.2-1-", "ops-1", "CI=true")
    assert origin.show("ops-1", "seen").split() == ["v1.2", "CI="]
    assert live.json("foreman gc --older-than 0")["kept"] == []


@pytest.mark.parametrize("broken", ["test", "install"])
def test_a_red_base_shows_its_own_output_to_every_task(live, origin, broken):
    script = "echo with $(ls *.txt); false"
    checks = recipe(script, gates={"test": ":"}) if broken == "install" else None
    origin.commit({"base.txt": "", **(checks or recipe(gates={"test": script}))})
    live.agent()
    for key in "ab":
        reason = live.work_through(origin, plan(key), expect=1)[1][key]["reason"]
        assert f'There, Gate "{broken}"' in reason
        assert 'its output ended: "with base.txt"' in reason


def test_work_in_review_is_checked_when_the_recipe_arrives(live, origin):
    live.agent()
    live.work_through(origin, plan("a"))
    origin.gate("test ! -e a.txt")
    until_checked(live, origin, 1, "blocked")
    origin.gate("test -e a.txt")
    until_checked(live, origin, 2, "in_review")
    assert steps(live) == ["implement"]
    until(lambda: "Gates passed: test" in live.opsee("foreman review").stdout, "it to be ready")


def test_a_recipe_that_arrives_during_the_turn_judges_it(live, origin):
    later = origin.commit(recipe(gates={"test": "test -e a.txt"}), branch="later")
    live.agent(f"git -C {origin.url} update-ref refs/heads/trunk {later}; touch a.txt")
    live.work_through(origin, plan("a"))
    assert results(live) == [("test", True)]


def test_each_commit_that_a_person_pushes_is_checked_with_no_turn(live, origin):
    origin.gate("! grep -s broken a.txt")
    live.agent(turns("echo broken > a.txt"))
    live.work_through(origin, plan("a"), expect=1)
    push_as_a_person(origin, "ops-1", {"a.txt": "mended\n"})
    until_checked(live, origin, 2, "in_review")
    push_as_a_person(origin, "ops-1", {"a.txt": "broken again\n"})
    until_checked(live, origin, 3, "blocked")
    assert steps(live) == ["implement", "gate"]


def test_recheck_runs_the_checks_again_on_any_host(live, origin, tmp_path):
    origin.gate(f"test ! -e a.txt || test ! -e {tmp_path}/down")
    live.agent()
    live.work_through(origin, plan("a"))
    live.stop_host("north")
    live.host("south")
    (tmp_path / "down").touch()
    assert live.json("foreman recheck OPS-1")["id"] == "OPS-1"
    assert "opsee foreman retry OPS-1" in live.wait(1, expect=1)
    (tmp_path / "down").unlink()
    live.opsee("foreman recheck 1")
    live.wait(1)
    assert [passed for _, passed in results(live)] == [True, False, True]
    assert (steps(live), live.tasks(1)["a"]["attempts"]) == (["implement"], 1)
    assert list(live.home.glob("hosts/south/workspaces/*")) == []


def test_recheck_says_why_there_is_nothing_to_check(live, origin):
    live.agent("true")
    live.work_through(origin, plan("a", ("b", {"after": "a"})), expect=1)
    for task, said in (("1", "has pushed nothing"), ("2", "is todo"), ("9", "9")):
        assert said in live.opsee("foreman recheck", task, expect=2).stderr


def test_submit_says_when_the_checkouts_recipe_is_not_on_the_default_branch(workshop, origin):
    def warns():
        shown = workshop.opsee("foreman submit - --dry-run", stdin=plan("a"))
        return "that the default branch lacks" in shown.stderr

    workshop.cwd = origin.checkout
    file = origin.checkout / ".opsee" / "config.yaml"
    assert not warns()
    file.parent.mkdir()
    file.write_text("foreman:\n")
    assert warns()
    origin.commit({})
    assert not warns()
    origin.gate("true")
    git(origin.checkout, "reset", "--hard", "HEAD~")
    assert not warns()
    file.write_text("foreman:\n  stack: true\n")
    assert warns()


def test_a_command_that_its_reader_cuts_off_does_not_fail_a_gate(live, origin):
    origin.gate("yes | head -1")
    live.agent("touch work")
    live.work_through(origin, plan("a"))
    assert [event["passed"] for event in live.events(1, "gate")] == [True]
