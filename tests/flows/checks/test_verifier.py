"""Rounds with a `command` Verifier, against an app that really runs."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from foreman.checks import verdicts
from tests.support.dashboard import dashboard
from tests.support.fleet import plan
from tests.support.servers.webapp import JOURNEY, PYTHON, VERIFY, agent_script, commit_app, page
from tests.support.waiting import until

PLAN = plan("button", verification=JOURNEY)


def answering(**verdict):
    return f"echo '{json.dumps(verdict)}' > \"$FOREMAN_REPORT\""


def test_the_pushed_commit_is_judged_by_the_default_branchs_recipe(workshop, origin, tmp_path):
    workshop.env |= {"OPSEE_BROWSER": "true", "AWS_SECRET_ACCESS_KEY": "made-up"}
    workshop.host()
    commit_app(origin)
    spy = f"cat > {tmp_path}/prompt; env > {tmp_path}/env; ls -A > {tmp_path}/files; {VERIFY}"
    opt_out = """[ -d .opsee ] && echo '{"foreman": {"verify": "none"}}' > .opsee/config.json"""
    workshop.agent(f"{opt_out}\n{agent_script(verify=spy)}")
    initiative, tasks = workshop.work_through(origin, PLAN)

    [verdict] = workshop.events(initiative, "verdict")
    assert (verdict["passed"], verdict["sha"]) == (True, origin.branches()["ops-1"])
    assert (tasks["button"]["state"], tasks["button"]["attempts"]) == ("in_review", 1)
    prompt, url = (tmp_path / "prompt").read_text(), verdict["app"]["url"]
    assert f"> {JOURNEY}" in prompt
    assert "Do button" not in prompt
    assert f"FOREMAN_APP_URL={url}\n" in (tmp_path / "env").read_text()
    assert "AWS_" not in (tmp_path / "env").read_text()
    assert (tmp_path / "files").read_text() == ""
    with dashboard(workshop) as client:
        assert 'src="/screenshots/verdicts/1"' in client.get("/tasks/1").text
        assert b"pressed" in client.get("/screenshots/verdicts/1").content
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", urlsplit(url).port))


def test_each_defect_is_filed_once_and_fixed_on_the_branch_that_has_it(live, origin):
    commit_app(origin)
    live.agent(agent_script("broken1 broken2"), "--cap", "2")
    initiative, tasks = live.work_through(origin, PLAN)

    original, *fixes = tasks.values()
    assert [fix["title"] for fix in fixes] == ["OPS-1: It says broken1", "OPS-1: It says broken2"]
    assert all("foreman:defect" in fix["labels"] for fix in fixes)
    assert {task["state"] for task in tasks.values()} == {"in_review"}
    assert set(origin.branches()) == {"trunk", "ops-1"}
    assert origin.show("ops-1", "index.html") == page("pressed pressed").strip()
    first, *_, last = (r for r in live.do(verdicts.on_branch_of, 1) if r.task == original["id"])
    assert [defect.fix for defect in first.defects] == ["OPS-2", "OPS-3"]
    assert b"broken1" in live.do(verdicts.screenshot, "defect", first.defects[0].id).content
    assert (last.status, last.sha) == ("passed", origin.branches()["ops-1"])
    assert len(live.events(initiative, "verdict")) >= 4


def test_a_defect_that_outlives_its_fix_goes_to_a_person(live, origin):
    commit_app(origin)
    live.agent(agent_script("broken", fix="echo tried >> notes"))
    initiative, tasks = live.work_through(origin, PLAN, expect=1)
    original, fix = tasks.values()
    assert "waits for OPS-2" in original["reason"]
    assert "1 Defect that OPS-2 did not fix" in fix["reason"]

    live.opsee("task done", fix["id"])
    until(lambda: "did not fix" in (live.tasks(initiative)["button"]["reason"] or ""), "a round")
    assert len(live.tasks(initiative)) == 2
    gate = live.events(initiative, "gate")[-1]
    assert (gate["task"], gate["sha"]) == (original["id"], origin.branches()["ops-1"])


@pytest.mark.parametrize(
    ("recipe", "verify", "expected"),
    [
        ({"start": "echo no-such-module; exit 1"}, VERIFY, "Its output ended: no-such-module"),
        ({"start": "sleep 60 &"}, VERIFY, '"start" must stay in the foreground'),
        ({"start": None, "verify": "browser"}, VERIFY, 'has no "start" command'),
        ({}, "true", "wrote nothing to FOREMAN_REPORT"),
        ({}, answering(passed=False, summary="No browser"), "lists no Defect. It says: No browser"),
    ],
)
def test_a_round_with_no_verdict_is_never_a_pass(live, origin, recipe, verify, expected):
    commit_app(origin, **recipe)
    live.agent(agent_script(verify=verify))
    initiative, tasks = live.work_through(origin, PLAN, expect=1)
    [task] = tasks.values()
    assert task["state"] == "blocked"
    assert expected in task["reason"]
    [verdict] = live.events(initiative, "verdict")
    assert not verdict["passed"]
    assert verdict["defects"][0]["title"].startswith("Verification round failed: ")


def test_another_process_on_the_apps_port_is_never_judged(live, origin):
    with socket.create_server(("127.0.0.1", 0)) as stale:
        url = f"http://localhost:{stale.getsockname()[1]}/"
        commit_app(origin, readiness_url=url)
        live.agent(agent_script(verify=answering(passed=True, summary="Fine")))
        initiative, tasks = live.work_through(origin, PLAN, expect=1)
    assert 'a process that "start" did not start' in tasks["button"]["reason"]
    assert [spend["step"] for spend in live.events(initiative, "spend")] == ["implement"]


def test_only_a_host_with_a_browser_verifies(workshop, origin):
    commit_app(origin)
    workshop.env["OPSEE_BROWSER"] = "no-such-browser"
    workshop.host("blind")
    workshop.agent(agent_script())
    text = PLAN + "\n## api\n### Goal\nx\n### Acceptance Criteria\nx\n### Verification\n`click`"
    initiative, tasks = workshop.work_through(origin, text, expect=1)
    assert "Install Chromium" in tasks["button"]["reason"]
    assert tasks["api"]["state"] == "in_review"

    workshop.env["OPSEE_BROWSER"] = "true"
    workshop.host("sighted")
    until(lambda: workshop.tasks(initiative)["button"]["state"] == "in_review", "the round")
    steps = [(e["step"], e["host"]) for e in workshop.events(initiative, "dispatch")]
    assert steps == [("implement", "blind"), ("implement", "blind"), ("verify", "sighted")]


def test_a_round_that_its_host_cut_short_runs_again_and_only_the_round(live, origin, tmp_path):
    commit_app(origin)
    live.agent(agent_script(verify=f"mkdir {tmp_path}/on && sleep 60; {VERIFY}"))
    initiative = live.submit(origin, PLAN)
    until((tmp_path / "on").exists, "the Verifier's turn")
    live.stop_host("north")
    live.host("south")
    live.wait(initiative)
    steps = [event["step"] for event in live.events(initiative, "dispatch")]
    assert steps == ["implement", "verify", "verify"]
    assert [verdict["passed"] for verdict in live.events(initiative, "verdict")] == [True]


def test_an_app_that_died_under_the_verifier_has_not_passed(live, origin, tmp_path):
    commit_app(origin, start=f"echo $$ > {tmp_path}/app; exec {PYTHON} server.py")
    crash = f"app=$(cat {tmp_path}/app); kill $app; while kill -0 $app; do sleep 0.05; done"
    live.agent(agent_script(verify=f"{crash}; {answering(passed=True, summary='Fine')}"))
    _, tasks = live.work_through(origin, PLAN, expect=1)
    assert "the app stopped while it was being verified" in tasks["button"]["reason"]
