"""Real processes, killed."""

from tests.support.fleet import plan
from tests.support.waiting import until


def test_a_task_that_keeps_killing_its_guard_ends_blocked(fleet, origin):
    fleet.env["OPSEE_RETRY_BACKOFF_SECONDS"] = "0.1"
    fleet.opsee("foreman up --detach --no-sandbox")  # in which it could not
    fleet.agent("kill -9 $PPID; exec sleep 600")
    task = fleet.work_through(origin, plan("a"), expect=1)[1]["a"]
    assert (task["attempts"], "was killed, for the 5th time" in task["reason"]) == (5, True)


def test_a_killed_hosts_work_goes_on_elsewhere_from_its_checkpoint(fleet, origin):
    fleet.env |= {"OPSEE_LEASE_SECONDS": "6", "OPSEE_CHECKPOINT_SECONDS": "0.3"}
    fleet.agent(
        f"""
        if [ "$FOREMAN_HOST" = doomed ]; then
            echo 1 > committed; git add committed; git commit -m "Half of it"
            git rm -q README.md; echo 2 > loose; exec sleep 600
        fi
        cat > {fleet.scratch}/prompt; git status --porcelain > {fleet.scratch}/status; touch rest
        """
    )
    doomed = fleet.host("doomed")
    initiative = fleet.submit(origin, plan("a"))
    until(lambda: list(fleet.home.glob("hosts/doomed/workspaces/*/tree/loose")), "the edits")
    until(
        lambda: fleet.query("SELECT 1 FROM checkpoints WHERE head_sha <> tip_sha"), "a Checkpoint"
    )
    fleet.host("spare")
    doomed.kill()
    fleet.wait(initiative)

    assert origin.files("ops-1") == {"committed", "loose", "rest"}
    assert origin.log("ops-1") == ["Half of it", "OPS-1: a"]
    assert (fleet.scratch / "status").read_text().splitlines() == [" D README.md", "?? loose"]
    prompt = (fleet.scratch / "prompt").read_text()
    assert "restored from a Checkpoint" in prompt
    assert "host doomed stopped answering" in prompt
    assert fleet.query("SELECT retries_spent, (SELECT count(*) FROM checkpoints) FROM tasks") == [
        (0, 0)
    ]
