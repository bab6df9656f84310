import subprocess

from tests.flows.checks.test_workspaces import supply
from tests.support.servers.webapp import PYTHON, commit_app

RECIPE = f"""\
commands:
  install: touch installed
foreman:
  requires: [big]
  setup: test -e installed && test -z "$NO_DATABASE"
  teardown: "true"
  start: {PYTHON} server.py
  gates:
    test: echo tests-say-no; test -z "$BROKEN"
    web: {{command: "true", paths: [index.html, wbe/]}}
"""


def outcomes(host):
    return {step["step"]: step["outcome"] for step in host["steps"] if step["step"] != "browser"}


def test_an_unmerged_recipe_is_tried_on_each_host_with_no_agent(live, origin, tmp_path):
    commit_app(origin, gates={"test": "false"})
    before = origin.branches()
    (tmp_path / "new.yaml").write_text(RECIPE)
    check = "foreman check --recipe new.yaml --repo", origin.url
    assert "(north) has the labels" in live.opsee(*check, expect=1).stdout

    live.host("good", labels=["big"])
    assert "The recipe works on 1 host: good." in live.opsee(*check).stdout

    live.env["OPSEE_PASS_ENV"] = "BROKEN, NO_DATABASE"
    live.host("broken", labels=["big"], env={"BROKEN": "1"})
    live.host("bare", labels=["big"], env={"NO_DATABASE": "1"})
    hosts = {host["host"]: host for host in live.json(*check, expect=1)["hosts"]}
    assert {name: host["outcome"] for name, host in hosts.items()} == {
        "bare": "failed",
        "broken": "failed",
        "good": "passed",
        "north": "skipped",
    }
    readied = dict.fromkeys(["checkout", "host files", "install", "setup", "teardown"], "passed")
    readied["recipe"] = "warning"  # the branch's config.json would outrank it
    readied["sandbox"] = "warning"  # it is off
    assert outcomes(hosts["bare"]) == readied | {"setup": "failed"}
    assert outcomes(hosts["broken"]) == readied | {
        "Gate test": "failed",
        "Gate web": "passed",
        "paths of web": "warning",
        "app": "passed",
    }
    assert "tests-say-no" in [step["output"] for step in hosts["broken"]["steps"]]
    assert (origin.branches(), live.json("task list")) == (before, [])


def test_a_pushed_branch_is_tried_with_its_own_recipe(live, origin):
    origin.commit({".opsee/config.yaml": "foreman:\n  start: echo no-app; exit 1"}, branch="try")
    shown = live.opsee("foreman check --branch try --repo", origin.url, expect=1).stdout
    assert "failed   app: the app exited before it was ready." in shown
    assert "| no-app" in shown
    missing = live.opsee("foreman check --branch nope --repo", origin.url, expect=1).stdout
    assert '"nope" is not on the remote' in missing


def test_a_host_that_could_not_hand_off_its_work_is_found_out(workshop, origin, tmp_path):
    key = tmp_path / "key"
    workshop.env["OPSEE_SIGNING_KEY"] = str(key)
    workshop.host()
    supply(workshop, origin, ".env", "MODE=test\r\n")
    check = "foreman check --repo", origin.url
    shown = workshop.opsee(*check, expect=1).stdout
    assert "failed   signing: it cannot sign" in shown
    assert ".env has Windows line ends" in shown

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    workshop.host("named", env={"EMAIL": "bot@example.com"})
    shown = workshop.opsee(*check).stdout
    assert "north  warning  signing: it signs as foreman@opsee.invalid" in shown
    assert "named  passed   signing: as bot@example.com" in shown


def test_a_mistake_in_the_recipe_or_no_host_is_said_at_once(workshop, origin, tmp_path):
    (tmp_path / "new.yaml").write_text("foreman:\n  setpu: make db")
    done = workshop.opsee("foreman check --recipe new.yaml --repo", origin.url, expect=2)
    assert 'new.yaml: line 2: unknown key "setpu". Did you mean "setup"?' in done.stderr
    assert "No host is up" in workshop.opsee("foreman check --repo", origin.url, expect=1).stderr
