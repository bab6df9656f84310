"""A model for each role, and escalation."""

import pytest

from tests.flows.checks.test_reviewer import answer
from tests.flows.checks.test_workspaces import commit_recipe
from tests.flows.steps.test_context import reporting
from tests.support.fleet import plan
from tests.support.servers.webapp import JOURNEY, agent_script, commit_app

WRITE = "echo $FOREMAN_ACCOUNT $FOREMAN_TURN >> $FOREMAN_TASK_KEY.txt"


class Crew:
    """Accounts that note each turn, keep its prompt, and say what it cost."""

    def __init__(self, fleet):
        self.fleet, self._log = fleet, fleet.scratch / "turns"

    def hire(self, name, script, *args, cost=1):
        self.fleet.agent(
            f"echo $FOREMAN_TASK_KEY $FOREMAN_TURN $FOREMAN_ACCOUNT $FOREMAN_MODEL >> {self._log}\n"
            f"cat > {self.fleet.scratch}/$FOREMAN_ACCOUNT.$FOREMAN_TURN\n"
            f"""echo '{{"cost_usd": {cost}}}' > $FOREMAN_USAGE\n{script}""",
            *("--reports", "cost", *args),
            name=name,
        )

    def turns(self, key="a"):
        lines = (line.partition(" ") for line in self._log.read_text().splitlines())
        return [turn for task, _, turn in lines if task == key]

    def prompt(self, name, turn):
        return (self.fleet.scratch / f"{name}.{turn}").read_text()

    def spent(self, grouping):
        rollups = self.fleet.json("foreman cost")[f"by_{grouping}"]
        return {it["name"]: it["cost_usd"] for it in rollups}


@pytest.fixture
def crew(workshop):
    workshop.env |= {"OPSEE_GATE_RETRIES": "1", "OPSEE_BROWSER": "true"}
    workshop.host()
    return Crew(workshop)


def test_the_recipe_the_run_and_a_task_each_choose_for_a_role(crew, origin):
    fleet = crew.fleet
    script = f"case $FOREMAN_TURN in review) {answer()};; *) {WRITE};; esac"
    crew.hire("one", script, "--reviews", "--model", "own")
    crew.hire("two", script, "--reviews")
    models = {"triage": "account:two/cheap", "worker": "account:two", "review": "account:gone"}
    commit_recipe(origin, models=models)
    text = plan("a", ("b", {"labels": "foreman:model:worker=account:two/big"}), verification=None)
    for flag, said in (("triage=claude/haiku", "no Account suits"), ("triage=haiku", "no vendor")):
        refused = fleet.opsee(
            "foreman submit - --repo", origin.url, "--model", flag, stdin=text, expect=2
        )
        assert said in refused.stderr

    _, tasks = fleet.work_through(origin, text, "--model", "worker=account:one", expect=1)
    assert "no Account suits account:gone" in tasks["a"]["reason"]  # and its review is not skipped
    fleet.opsee("foreman submit 1 --model review=account:one/strong")
    fleet.wait(1)

    assert crew.turns("a") == ["triage two cheap", "implement one own", "review one strong"]
    assert crew.turns("b") == ["triage two cheap", "implement two big", "review one strong"]
    assert crew.spent("role") == {"triage": 2, "worker": 2, "work-reviewer": 2}
    assert crew.spent("model") == {"cheap": 2, "own": 1, "big": 1, "strong": 2}
    fleet.opsee("foreman submit 1 --model worker=none")
    assert fleet.query("SELECT models FROM runs") == [({"work-reviewer": ["account:one/strong"]},)]


def test_a_task_that_is_out_of_fixes_is_escalated_and_reaches_review(crew, origin):
    fleet = crew.fleet
    origin.gate("if [ -e a.txt ] && ! grep -q strong a.txt; then echo too-weak; exit 1; fi")
    crew.hire("weak", WRITE)
    crew.hire("strong", WRITE, cost=5)
    chosen = "--model", "worker=account:weak", "--model", "escalation=account:strong/big"

    # The budget is spent by then, so the escalation waits like any other turn.
    _, tasks = fleet.work_through(origin, plan("a"), "--escalate", "--budget", 2, *chosen, expect=1)
    assert (crew.turns(), tasks["a"]["ready"]) == (["implement weak", "gate weak"], False)
    shown = fleet.json("foreman debug prompt 1")
    fleet.opsee("foreman submit 1 --budget 20")
    fleet.wait(1)

    assert crew.turns()[2:] == ["implement strong big"]
    prompt = crew.prompt("strong", "implement")
    assert (shown["role"], shown["prompt"]) == ("escalation", prompt)
    assert all(it in prompt for it in ("> Do a.", "which is the cap.", "\n> too-weak\n"))
    assert origin.show("ops-1", "a.txt") == "weak implement\nweak gate\nstrong implement"
    assert [(it["ready"], it["attempts"]) for it in fleet.tasks(1).values()] == [(True, 2)]
    [event] = fleet.events(1, "escalation")
    assert (event["to"], event["outcome"]) == (["account:strong/big"], "gate_failed")
    assert crew.spent("role") == {"worker": 2, "escalation": 5}
    assert crew.spent("escalation") == {"OPS-1": 5}
    assert "ESCALATION" in fleet.opsee("foreman cost").stdout


def test_there_is_only_one_escalation_even_after_a_retry(crew, origin):
    fleet = crew.fleet
    origin.gate("test ! -e a.txt")
    crew.hire("weak", WRITE)
    flags = "--escalate", "--model", "worker=account:weak"
    dry = fleet.json("foreman submit - --dry-run --repo", origin.url, *flags, stdin=plan("a"))
    assert "--escalate has nothing to turn to" in " ".join(dry["warnings"])
    crew.hire("other", WRITE)

    _, tasks = fleet.work_through(origin, plan("a"), *flags, expect=1)
    assert crew.turns() == ["implement weak", "gate weak", "implement other", "gate other"]
    assert tasks["a"]["reason"].startswith('after its escalation, Gate "test"')

    fleet.opsee("foreman retry 1")
    fleet.wait(1, expect=1)
    assert crew.turns()[4:] == ["implement weak", "gate weak"]
    assert crew.spent("escalation") == {"OPS-1": 2}


def test_an_escalation_that_changes_nothing_clears_no_hold(crew, origin):
    fleet = crew.fleet
    rejects, gives_up = answer("blocking"), reporting(outcome="failed", summary="I cannot.")
    crew.hire(
        "weak",
        f"case $FOREMAN_TURN in review) {rejects};; gate) {gives_up};; *) {WRITE};; esac",
        "--reviews",
    )
    crew.hire("other", "git commit -q --allow-empty -m Looked")
    flags = "--escalate", "--model", "worker=account:weak"
    _, tasks = fleet.work_through(origin, plan("a"), *flags, expect=1)

    assert crew.turns() == ["implement weak", "review weak", "gate weak", "implement other"]
    assert "> a.txt:1: A blocking." in crew.prompt("other", "implement")
    assert "nothing was changed" in tasks["a"]["reason"]
    [held] = fleet.json("foreman review 1")["initiatives"][0]["held"]
    assert [it["text"] for it in held["findings"]] == ["A blocking."]


def test_the_fix_of_a_defect_keeps_its_tasks_choices_and_is_told_what_remains(crew, origin):
    commit_app(origin)
    crew.hire("weak", agent_script("broken", fix="echo tried >> notes"))
    crew.hire("other", agent_script(fix="sed -i s/broken/pressed/ index.html"))
    task = "a", {"labels": "foreman:model:worker=account:weak"}
    _, tasks = crew.fleet.work_through(origin, plan(task, verification=JOURNEY), "--escalate")

    _, fix = tasks
    assert [it for it in crew.turns(fix) if "implement" in it] == [
        "implement weak",
        "implement other",
    ]
    assert "\n> It says broken\n> Steps: Click\n" in crew.prompt("other", "implement")
    assert tasks["a"]["ready"]


def test_a_run_on_one_acp_agent_is_not_offered_to_another(workshop, origin):
    for name, agent in (("first", "gemini"), ("second", "gemini"), ("other", "copilot")):
        command = ("--command", f"{agent} --acp", "--key-env", name.upper())
        workshop.opsee(f"foreman account add --name {name} --vendor acp", *command)
    workshop.opsee("foreman submit - --account first --repo", origin.url, stdin=plan("a"))
    queued = workshop.json("foreman status")["queues"]["by_account"]
    assert queued == {"first": 1, "second": 1, "other": 0}
