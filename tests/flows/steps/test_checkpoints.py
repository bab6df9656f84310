"""Unpushed work outlives the host that made it."""

from tests.support.fleet import plan
from tests.support.waiting import pid_in, until


def test_a_stopped_hosts_last_edits_move_with_the_task(workshop, origin, tmp_path):
    origin.commit({".gitignore": "*.log\n"})
    first = f"touch edit ignored.log; echo $$ > {tmp_path}/pid; exec sleep 600"
    workshop.agent(f'[ "$FOREMAN_HOST" = north ] && {{ {first}; }}; ls > seen')
    workshop.host("north")
    initiative = workshop.submit(origin, plan("a"))
    pid_in(tmp_path / "pid")
    workshop.stop_host("north")
    workshop.host("south")
    workshop.wait(initiative)
    assert origin.show("ops-1", "seen").split() == ["README.md", "edit", "seen"]
    assert [e["from_checkpoint"] for e in workshop.events(initiative, "dispatch")] == [False, True]


def test_a_finished_turn_is_handed_off_by_another_host_with_no_second_turn(
    workshop, origin, tmp_path
):
    away = origin.bare.with_name("away")
    workshop.agent(f"echo turn >> {tmp_path}/turns; mv {origin.url} {away}; touch work")
    workshop.host("north")
    initiative = workshop.submit(origin, plan("a"))
    until(lambda: "ls-remote failed" in str(workshop.events(initiative, "task")), "the delay")
    workshop.stop_host("north")
    away.rename(origin.bare)
    workshop.host("south")
    workshop.wait(initiative)
    assert ("work" in origin.files("ops-1"), (tmp_path / "turns").read_text()) == (True, "turn\n")


def test_work_past_the_size_cap_is_left_out_with_one_warning(workshop, origin, tmp_path):
    workshop.env |= {"OPSEE_CHECKPOINT_MEGABYTES": "0.1", "OPSEE_CHECKPOINT_SECONDS": "0.1"}
    first = "head -c 200000 /dev/urandom > huge; echo 1 > small; exec sleep 600"
    workshop.agent(f'[ "$FOREMAN_HOST" = north ] && {{ {first}; }}; ls > seen')
    workshop.host("north")
    initiative = workshop.submit(origin, plan("a"))
    until(lambda: workshop.query("SELECT 1 FROM checkpoints WHERE NOT whole"), "a Checkpoint")
    workshop.stop_host("north")
    workshop.host("south")
    workshop.wait(initiative)
    [warning] = workshop.events(initiative, "checkpoint")
    assert "leaves out huge" in warning["warning"]
    assert origin.show("ops-1", "seen").split() == ["README.md", "seen", "small"]


def test_a_host_that_returns_too_late_sets_its_copy_aside(workshop, origin, tmp_path):
    waits = f"echo $$ > {tmp_path}/$FOREMAN_HOST; [ -e {tmp_path}/last ] || exec sleep 600"
    workshop.agent(f"echo $FOREMAN_HOST >> hosts; {waits}")
    initiative = workshop.submit(origin, plan("a"))
    for name in ("north", "south"):
        workshop.host(name)
        pid_in(tmp_path / name)
        workshop.stop_host(name)
    (tmp_path / "last").touch()
    workshop.host("north")
    workshop.wait(initiative)
    assert origin.show("ops-1", "hosts").split() == ["north", "south", "north"]
    [archived] = workshop.home.glob("hosts/north/workspaces/ops-1.archived-*/tree/hosts")
    assert archived.read_text() == "north\n"
