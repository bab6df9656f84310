"""A host prepares the next Workspaces while the Slots are in use."""

import pytest

from foreman.steps.workspace.host_files import directory_for
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.waiting import until


class Scene:
    """Task `a` holds the only Slot until it is released."""

    def __init__(self, fleet, origin):
        self.fleet, self.origin, self._log = fleet, origin, fleet.scratch / "log"
        self._log.touch()
        self._go = fleet.scratch / "go"
        self.recipe()
        fleet.agent(
            f"""echo "turn $FOREMAN_TASK_KEY" >> {self._log}; cat > $FOREMAN_TASK.prompt
            cp installed $FOREMAN_TASK.saw
            until [ -e {self._go} ]; do sleep 0.05; done""",
            *("--cap", 1),
        )

    def recipe(self, setup=":"):
        note = f'echo "{{}} $(basename $(dirname $PWD))" >> {self._log}'.format
        self.origin.commit(
            {
                ".opsee/config.yaml": f"""
                commands:
                  install: cp README.md installed
                foreman:
                  setup: |
                    {note("setup")}; {setup}
                  teardown: |
                    {note("teardown")}
                """
            }
        )

    def start(self, *keys):
        self.fleet.submit(self.origin, plan("a", *keys, title="Night"))
        self.await_log("turn a", "setup ops-2")

    def await_log(self, *lines):
        until(lambda: set(lines) <= set(self.log), f"{lines}")

    def finish(self, expect=0):
        self._go.touch()
        self.fleet.wait(1, expect)

    @property
    def log(self):
        return self._log.read_text().splitlines()


@pytest.fixture
def scene(live, origin):
    return Scene(live, origin)


def test_the_next_task_is_set_up_with_no_slot_and_nothing_recorded(scene, live):
    scene.start("b", "c")
    assert [it["state"] for it in live.tasks(1).values()] == ["running", "todo", "todo"]
    assert live.query("SELECT count(slot) FROM dispatches") == [(1,)]
    assert [it["task"] for it in live.events(1, "setup")] == ["OPS-1"]
    assert "setup ops-3" not in scene.log

    scene.finish()
    assert [scene.log.count(f"setup ops-{number}") for number in (1, 2, 3)] == [1, 1, 1]
    assert [it["task"] for it in live.events(1, "setup")] == ["OPS-1", "OPS-2", "OPS-3"]


def test_a_more_urgent_task_still_goes_first(scene, live):
    scene.start("b")
    live.submit(scene.origin, plan("a", "b", ("c", {"priority": "high"}), title="Night"))
    scene.finish()
    assert [it for it in scene.log if "turn" in it] == ["turn a", "turn c", "turn b"]


def test_it_is_thrown_away_if_the_base_moves(scene, live, origin):
    scene.start("b")
    tip = origin.commit({"README.md": "Newer.\n"})
    scene.finish()
    assert origin.show("ops-2", "OPS-2.saw") == "Newer."
    assert git(origin.bare, "rev-parse", "ops-2^") == tip
    assert scene.log.count("teardown ops-2") == scene.log.count("setup ops-2") == 2
    assert list(live.home.glob("hosts/north/workspaces/*.archived-*")) == []


def test_it_is_thrown_away_if_the_hosts_files_change(scene, live, origin):
    scene.start("b")
    files = directory_for(live.hosts["north"]._context, origin.url)
    files.mkdir(parents=True)
    (files / "settings").touch()
    scene.finish()
    assert (live.home / "hosts/north/workspaces/ops-2/tree/settings").exists()


def test_an_edit_reaches_a_task_that_was_prepared(scene, live, origin):
    scene.start("b")
    live.opsee("task edit OPS-2 --goal", "Do it differently.")
    scene.finish()
    assert "Do it differently." in origin.show("ops-2", "OPS-2.prompt")


@pytest.mark.parametrize("control", ["foreman cancel OPS-2", "foreman pause 1", "stop"])
def test_it_is_torn_down_when_it_will_not_start(scene, live, control):
    scene.start("b")
    if control == "stop":
        live.stop_host("north")
    else:
        live.opsee(control)
    scene.await_log("teardown ops-2")
    until(lambda: not (live.home / "hosts/north/workspaces/ops-2").exists(), "it to be removed")
    assert "turn b" not in scene.log


def test_a_setup_that_fails_is_tried_once_ahead_and_then_reported(scene, live):
    scene.recipe(setup="case $PWD in *ops-2/*) exit 3;; esac")
    scene.start("b")
    scene.await_log("teardown ops-2")
    assert live.tasks(1)["b"]["state"] == "todo"
    scene.finish(expect=1)
    assert "setup exited 3" in live.tasks(1)["b"]["reason"]
    assert scene.log.count("setup ops-2") == 2
