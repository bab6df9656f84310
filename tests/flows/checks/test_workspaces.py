"""Workspaces that arrive ready: a host's files, setup and teardown, and the labels of hosts."""

import json
import socket

from tests.support.fleet import DO_THE_WORK, plan
from tests.support.origin import git
from tests.support.servers.webapp import JOURNEY, PYTHON, agent_script, commit_app
from tests.support.waiting import until

# A server that the setup leaves running, as it might a database.
DATABASE = f"{PYTHON} -m http.server -b 127.0.0.1 $DB_PORT &"
REACH_IT = (
    f'until {PYTHON} -c "import os, urllib.request as r; '
    "r.urlopen(os.environ['DB_URL'])\" 2>/dev/null; do sleep 0.1; done"
)


def commit_recipe(origin, **foreman):
    return origin.commit({".opsee/config.json": json.dumps({"foreman": foreman})})


def supply(fleet, origin, name, content):
    file = fleet.home / "files" / origin.url.lstrip("/") / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content)


def test_a_hosts_file_is_there_for_all_and_is_never_handed_off(live, origin):
    supply(live, origin, "api/.env", 'MODE=development\r\nDb_Password = "made-up-word"\r\n')
    commit_recipe(origin, setup="test -s api/.env", gates={"test": "cat api/.env"})
    live.agent("wc -l < api/.env > a.txt; git add -f a.txt api/.env; git commit -m 'All of it'")
    initiative, tasks = live.work_through(origin, plan("a"))
    assert origin.show(tasks["a"]["branch"], "a.txt") == "2"
    assert "made-up-word" not in git(origin.bare, "log", "--all", "-p")
    [gate] = live.events(initiative, "gate")
    assert gate["stdout_tail"].split() == ["MODE=development", "Db_Password", "=", '"[redacted]"']


def test_each_workspace_has_its_own_servers_until_its_teardown(live, origin, tmp_path):
    log = tmp_path / "log"
    say = f'echo "$FOREMAN_WORKSPACE_ID $DB_PORT $1" >> {log}'
    origin.commit({"say.sh": say})
    commit_app(
        origin,
        ports="DB_PORT",
        env={"DB_URL": "http://127.0.0.1:${DB_PORT}/"},
        setup=f"touch made-by-setup; sh say.sh up; {DATABASE}",
        teardown=f"{REACH_IT}; sh say.sh down",
        gates={"test": REACH_IT},
    )
    live.agent(agent_script(), "--cap", "2")
    initiative, _ = live.work_through(origin, plan("a", "b", verification=JOURNEY))

    lines = [line.split() for line in log.read_text().splitlines()]
    ups, downs = ({(id_, port) for id_, port, it in lines if it == word} for word in ("up", "down"))
    assert ups == downs
    assert len({id_ for id_, _ in ups}) == 6  # two Tasks, their Gates and their Verifiers
    assert "made-by-setup" not in origin.files("ops-1")
    assert [event["exit_code"] for event in live.events(initiative, "teardown")] == [0] * 6
    for _, port in ups:
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", int(port)))


def test_a_failed_setup_spends_no_turn_and_is_torn_down(live, origin, tmp_path):
    commit_recipe(origin, setup="echo no-database >&2; exit 3", teardown=f"touch {tmp_path}/down")
    live.agent()
    initiative, tasks = live.work_through(origin, plan("a"), expect=1)
    assert (tasks["a"]["state"], tasks["a"]["attempts"]) == ("blocked", 0)
    assert all(it in tasks["a"]["reason"] for it in ("setup exited 3", "no-database"))
    assert live.events(initiative, "spend") == []
    assert (tmp_path / "down").exists()


def test_work_goes_to_a_host_with_the_labels_that_the_recipe_requires(live, origin):
    commit_recipe(origin, requires=["Docker"])
    live.agent(DO_THE_WORK)
    initiative, tasks = live.work_through(origin, plan("a"), expect=1)
    assert "--label docker" in tasks["a"]["reason"]

    live.host("south", labels=["docker"])
    until(lambda: live.tasks(initiative)["a"]["state"] == "in_review", "the labelled host")
    assert [(e["host"], e["attempt"]) for e in live.events(initiative, "dispatch")] == [
        ("south", 1)
    ]
