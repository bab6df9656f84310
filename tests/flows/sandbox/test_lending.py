"""What a host lends to its sandboxes, and how it says what it has not."""

import json
import socket
import sys

from foreman.sandbox.landlock import ruleset
from tests.support.fleet import plan
from tests.support.sandboxes import plant
from tests.support.waiting import until


def commit_recipe(origin, install=None, **block):
    recipe = {"commands": {"install": install}, "foreman": block}
    origin.commit({".opsee/config.json": json.dumps(recipe)})


def test_a_lent_directory_still_hides_the_fleet_and_the_logins_in_it(confined, origin):
    fleet, user = confined, confined.user
    fleet.env |= {"OPSEE_SANDBOX_READ": "~", "OPSEE_SANDBOX_WRITE": "cache"}
    fleet.home = user / ".opsee"
    (user / "cache").mkdir()
    fleet.host()
    other = plant(user / "other-account/login")
    fleet.opsee("foreman account add --name other --vendor codex --config-dir", other.parent)
    tries = {
        "home": f"cat {plant(fleet.home / 'notes')}",
        "account": f"cat {other}",
        "ssh": f"cat {plant(user / '.ssh/id_ed25519')}",
        "mirror": 'touch "$(cat "$(git rev-parse --git-common-dir)/objects/info/alternates")/x"',
        "read": f"cat {plant(user / 'notes/lent')}",
        "overwrite": f"echo >> {user / 'notes/lent'}",
        "write": f"touch {user / 'cache/new'}",
    }
    script = "; ".join(f"({it}) >/dev/null 2>&1 && echo {name}" for name, it in tries.items())
    fleet.agent(f"({script}) > gave-way")

    fleet.work_through(origin, plan(("a", {"labels": "foreman:vendor:command"})))

    assert origin.show("ops-1", "gave-way").split() == ["read", "write"]


def test_a_file_that_a_command_names_can_be_written_if_it_is_lent(bubblewrap, origin):
    log = plant(bubblewrap.user / "logs/agent.log", "")
    bubblewrap.env["OPSEE_SANDBOX_WRITE"] = "logs"
    bubblewrap.host()
    bubblewrap.opsee("foreman account add --vendor command --command", f"tee {log} work")
    bubblewrap.work_through(origin, plan("a"))
    assert "Do a." in log.read_text()


def test_check_names_what_is_hidden_and_then_passes_once_it_is_lent(confined, origin):
    licence, path = plant(confined.user / "licence"), str(confined.scratch / "docker.sock")
    dial = f"import socket; socket.socket(socket.AF_UNIX).connect({path!r})"
    docker = f'{sys.base_prefix}/bin/python3 -c "{dial}" || ! echo Cannot connect at unix://{path}.'
    gates = {"file": "cat ~/licence", "variable": 'test -n "$SHOP_REGION"', "docker": docker}
    commit_recipe(origin, gates=gates)
    confined.env |= {"SHOP_REGION": "north", "OPSEE_SANDBOX_READ": sys.base_prefix}
    confined.host()
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(path)
        engine.listen()

        [host] = confined.json("foreman check --repo", origin.url, expect=1)["hosts"]

        said = {it["step"]: it["detail"] for it in host["steps"]}
        assert said["sandbox"].lower().startswith(confined.level)
        lent = {"sandbox_read": str(licence), "pass_env": "SHOP_REGION", "sandbox_write": path}
        assert {setting: said[setting].split()[0] for setting in lent} == lent

        confined.stop_host("north")
        confined.env |= {f"OPSEE_{setting.upper()}": it for setting, it in lent.items()}
        confined.env["OPSEE_SANDBOX_READ"] += f":{sys.base_prefix}"
        confined.host()
        assert confined.json("foreman check --repo", origin.url)["passed"]


def test_an_install_that_the_sandbox_breaks_costs_no_turn(confined, origin):
    commit_recipe(origin, f"cat {plant(confined.user / 'licence')}")
    confined.host()
    confined.agent()

    initiative, tasks = confined.work_through(origin, plan("a"), expect=1)

    assert (
        "licence is hidden by the sandbox. To allow it, add it to sandbox_read"
        in tasks["a"]["reason"]
    )
    assert confined.events(initiative, "spend") == []


def test_a_passed_secret_is_redacted(bubblewrap, origin):
    secret = "made-up-0123-4567"
    bubblewrap.env |= {"SHOP_TOKEN": secret, "SHOP_KEY": "its-key", "OPSEE_PASS_ENV": "SHOP_*"}
    bubblewrap.host()
    bubblewrap.opsee("foreman account add --name other --vendor codex --key-env SHOP_KEY")
    commit_recipe(origin, env={"SIGNING_SECRET": "made-up-7654-3210"})
    bubblewrap.agent('echo "token $SHOP_TOKEN, key $SHOP_KEY, $SIGNING_SECRET"; cp .opsee/* work')
    bubblewrap.work_through(origin, plan(("a", {"labels": "foreman:vendor:command"})))
    assert "token [redacted], key , [redacted]" in bubblewrap.opsee("foreman logs OPS-1").stdout


def test_a_confined_turn_is_asked_to_stop_before_it_is_killed(confined, origin):
    confined.host()
    confined.agent("trap 'sleep 0.1; touch tidied; exit' TERM; touch began; sleep 600 & wait")
    confined.submit(origin, plan("a"))
    tree = confined.home / "hosts/north/workspaces/ops-1/tree"
    until((tree / "began").exists, "the turn")
    confined.stop_host("north")
    assert (tree / "tidied").exists()


def test_no_process_outlives_a_confined_turn(confined, origin):
    confined.host()
    confined.agent(f"touch done; setsid sh -c 'sleep 600; : {confined.scratch}' &")
    confined.work_through(origin, plan("a"))
    assert [it for it in confined.processes() if "sleep" in it] == []


def test_a_machine_with_no_sandbox_takes_no_work_until_it_is_told_to(landlock, origin, monkeypatch):
    monkeypatch.setattr(ruleset, "abi", lambda: 0)
    landlock.host()
    landlock.agent()
    initiative = landlock.submit(origin, plan("a"))

    said = landlock.wait(initiative, expect=1)

    [host] = landlock.json("foreman status")["hosts"]
    assert (host["state"], host["sandbox"], host["used"]) == ("unfit", "unavailable", 0)
    assert "it cannot confine its agents" in said
    for words in ("uid map: Permission denied", "no Landlock", "apt install", "sandbox = false"):
        assert words in host["reason"]
    assert "sandbox = false" in landlock.opsee("foreman doctor", expect=1).stdout

    landlock.stop_host("north")
    landlock.env["OPSEE_SANDBOX"] = "false"
    landlock.host()
    landlock.wait(initiative)
    assert "sandbox: off" in " ".join(
        landlock.opsee("foreman check --repo", origin.url).stdout.split()
    )
