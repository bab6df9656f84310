"""A Task's own check, and a Verification section that is only a command."""

from tests.flows.checks.test_workspaces import commit_recipe
from tests.support.fleet import plan


def gates(fleet, initiative):
    return [(event["gate"], event["passed"]) for event in fleet.events(initiative, "gate")]


def test_they_follow_the_recipes_gates_and_a_failure_goes_to_the_worker(live, origin, tmp_path):
    commit_recipe(origin, gates={"check": "true"})
    live.agent(f"cat > {tmp_path}/$FOREMAN_TURN; touch $FOREMAN_TURN.txt")
    task = "a", {"check": "test -e gate.txt", "may_change": "tests/old/**"}
    initiative, _ = live.work_through(origin, plan(task, verification="`ls implement.txt`"))

    first_round = [("check", True), ("task-check", False)]
    second_round = [("check", True), ("task-check", True), ("verification", True)]
    assert gates(live, initiative) == first_round + second_round
    assert live.events(initiative, "base_gate") == []
    prompt = (tmp_path / "implement").read_text()
    assert "  - task-check: test -e gate.txt\n  - verification: ls implement.txt\n" in prompt
    assert "\n> tests/old/**\n" in prompt
    assert 'the Gate "task-check" exited 1' in (tmp_path / "gate").read_text()
    names = ["check", "task-check", "verification"]
    assert live.events(initiative, "attempt")[-1]["gates"] == names
    assert ", ".join(names) in live.opsee("foreman review", initiative).stdout


def test_a_check_needs_no_triage_and_a_new_one_reopens_the_task(live, origin, tmp_path):
    def with_check(command):
        return plan(("a", {"check": command}), title="Night", verification=None)

    live.agent(f"echo $FOREMAN_TURN | tee -a {tmp_path}/turns >> a.txt")
    initiative, tasks = live.work_through(origin, with_check("test -e b.txt"), expect=1)
    assert 'Gate "check" (`test -e b.txt`) exited 1' in tasks["a"]["reason"]

    live.submit(origin, with_check("test -e a.txt"))
    assert "no Gates ran" not in live.wait(initiative)
    assert gates(live, initiative)[-1] == ("check", True)
    assert "triage" not in (tmp_path / "turns").read_text()


def test_what_no_person_is_known_to_have_written_is_not_run(workshop, origin, tmp_path):
    workshop.agent(f"cat > {tmp_path}/prompt; touch a.txt")
    text = plan(("a", {"check": "ls a.txt", "may_change": "tests/old"}), verification="`ls .`")
    initiative = workshop.submit(origin, text)
    workshop.query("UPDATE tasks SET trusted_fields = DEFAULT RETURNING id")  # as after an upgrade
    workshop.host()
    assert "no Gates ran" in workshop.wait(initiative)
    assert "tests/old" not in (tmp_path / "prompt").read_text()

    workshop.submit(origin, text)
    assert "no Gates ran" in workshop.wait(initiative)
    workshop.opsee("foreman recheck 1")
    assert "no Gates ran" not in workshop.wait(initiative)
    assert gates(workshop, initiative) == [("check", True), ("verification", True)]
