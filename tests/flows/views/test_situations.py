"""Bad nights at the terminal: what each view says, and that each command it suggests works."""

import shlex

import click

from cli.main import opsee
from foreman.model.remedies import commands_in
from foreman.queue import lifecycle
from tests.flows.views.conftest import held_until, reporting
from tests.support.dashboard import dashboard
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import until

SUMMARY = "I looked at all of it. " * 30
QUESTIONS = ["Should a refund go to the card or to the balance?", "And for a gift card?"]


def views(fleet, *tasks):
    asked = ["review", "status", "digest", "host list", *(f"why {it}" for it in tasks)]
    return {it: fleet.opsee(f"foreman {it}").stdout for it in asked}


def suggested(said):
    return {it for text in said for line in text.splitlines() for it in commands_in(line)}


def paste(fleet, command):
    """A host is a process of its own, so here its options start one of the Workshop's."""
    words = shlex.split(command)[1:]
    if words[:2] != ["foreman", "worker"]:
        return fleet.opsee("", *words)
    foreman = opsee.get_command(click.Context(opsee), "foreman")
    given = foreman.get_command(click.Context(foreman), "worker").make_context("", words[2:]).params
    assert given["all_accounts"] != bool(given["accounts"])
    listed = dict.fromkeys(given["accounts"]) or None
    return fleet.host(given["name"] or "here", listed=listed, labels=given["labels"])


def test_with_no_host_nothing_is_called_running_and_each_step_to_a_fleet_is_given(workshop, origin):
    (workshop.scratch / "user/.claude").mkdir(parents=True)
    workshop.submit(origin, plan("a"))
    [add] = (it for it in suggested(views(workshop, 1).values()) if "account add" in it)
    paste(workshop, add.replace("~", str(workshop.scratch / "user")))
    workshop.opsee("foreman account remove mine")
    workshop.agent()
    workshop.host()
    workshop.wait(1)
    workshop.opsee("task done 1")
    workshop.stop_host("north")
    origin.commit({".opsee/config.yaml": "foreman:\n  requires: [gpu]\n"})
    workshop.submit(origin, plan("b"))
    [task] = workshop.tasks(2).values()

    said = views(workshop, task["id"])

    assert all("o host is up" in text for view, text in said.items() if view != "host list")
    assert "Nothing is waiting" not in said["review"]
    assert "(1 needing you)" in said["review"]
    assert "1 needing a person, 0 running" in said["digest"]
    assert "State: todo but stalled: no host" in workshop.opsee("task show", task["id"]).stdout
    assert "todo but stalled" in workshop.opsee("task list").stdout
    [start] = suggested(said.values())
    paste(workshop, start)
    [with_a_label] = suggested([workshop.wait(2, expect=1)])
    paste(workshop, with_a_label)
    until(lambda: workshop.tasks(2)["b"]["ready"], "the Task")


def test_every_command_that_a_bad_night_suggests_works_as_it_is_printed(live, origin, tmp_path):
    origin.gate("test ! -e bad.txt")
    asks = reporting(outcome="blocked", summary=SUMMARY, blockers=QUESTIONS)
    live.agent(f"""case $FOREMAN_TASK_KEY in
        asks) {asks};; slow) {held_until(tmp_path / "go")}; touch slow;; *) {DO_THE_WORK};; esac""")
    keys = (
        "good",
        "bad",
        "asks",
        "dropped",
        ("orphan", {"after": "dropped"}),
        ("next", {"after": "good"}),
    )
    live.work_through(origin, plan(*keys), expect=1)
    live.opsee("task drop 4")
    live.opsee("foreman account set agent --cap 1")
    initiative = live.submit(origin, plan("slow", "queued", "unlabelled"))
    slow, queued, unlabelled = (it["id"] for it in live.tasks(initiative).values())
    until(lambda: live.json("foreman status")["workers"], "the slow turn")
    live.do(lifecycle.hold, int(unlabelled[4:]), None)
    said = views(live, 1, 2, 3, 5, 6, queued, unlabelled)

    for view in ("review", "digest", "why 3"):
        assert all(question in said[view] for question in QUESTIONS), view
    assert said["review"].index(QUESTIONS[1]) < said["review"].index(SUMMARY.strip())
    assert said["review"].splitlines()[3] == "Questions (1)"
    commands = suggested(said.values())
    assert commands == {
        "opsee task done OPS-1",
        "opsee foreman retry OPS-2",
        'opsee foreman retry OPS-3 -m "your answer"',
        "opsee task link OPS-5 --remove --after OPS-4",
        "opsee foreman why OPS-1",
        "opsee foreman review",
        "opsee foreman account set agent --cap 2",
        f"opsee task label {unlabelled} ready-for-agent",
    }
    for command in sorted(commands):
        paste(live, command)
    live.opsee("foreman pause", initiative)
    live.query("UPDATE accounts SET unfunded = 'no credit' RETURNING id")
    said = views(live, slow)
    (tmp_path / "go").touch()
    later = sorted(suggested(said.values()))
    assert {"account", "logs", "resume"} <= {it.split()[2] for it in later}
    for command in (it for it in later if "retry" not in it):
        paste(live, command)


def test_a_red_base_is_said_and_not_counted_as_running(live, origin):
    origin.gate("false")
    live.agent()
    live.submit(origin, plan("a"))
    until(lambda: live.query("SELECT FROM dispatches WHERE state = 'scheduled'"), "it to wait")
    said = views(live, 1)
    assert all("waits for a green base" in said[view] for view in ("review", "status", "why 1"))
    assert "(1 needing you)" in said["review"]
    with dashboard(live) as client:
        assert "is-running" not in client.get("/tasks/OPS-1").text
    paste(live, *suggested([said["why 1"]]))


def test_a_later_turns_summary_does_not_replace_that_of_the_change(workshop, origin):
    origin.gate("test ! -e a -o -e fixed")
    first, later = (reporting(outcome="done", summary=it) for it in ("One.\nTwo.", "A small fix."))
    workshop.agent(
        f"if [ $FOREMAN_TURN = gate ]; then touch fixed; {later} else touch a; {first} fi"
    )
    workshop.host()
    workshop.work_through(origin, plan("a"))
    assert workshop.json("foreman review")["initiatives"][0]["ready"][0]["summary"] == "One.\nTwo."
    assert f"Change      One.\n{' ' * 18}Two.\n" in workshop.opsee("foreman review").stdout


def test_a_task_with_no_gates_is_not_said_to_run_them(live, origin, tmp_path):
    live.agent(f"{held_until(tmp_path / 'go')}; touch a")
    live.submit(origin, plan("a"))
    until(lambda: live.query("SELECT FROM turns"), "the turn")
    live.query("UPDATE dispatches SET stage = 'gates', slot = NULL RETURNING id")
    said = views(live, 1)
    (tmp_path / "go").touch()
    assert all("checking its change" in said[view] for view in ("status", "review", "why 1"))
