"""What `gc` and the hourly sweeps collect, and what they must not."""

import shutil
from pathlib import Path

from sqlalchemy import insert

from beat.jobs import forget_the_old
from foreman.db.tables import checkpoints
from foreman.maintenance.retention import COLLECTED_TRANSCRIPT
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.origin import git
from tests.support.waiting import until

GC = "foreman gc --older-than 0"


def workspaces(fleet):
    return {path.name: path for path in fleet.home.glob("hosts/*/workspaces/*")}


def kept(report, kind="workspace"):
    return {it["task"]: it["kept_because"] for it in report["kept"] if it["kind"] == kind}


def transcripts(fleet):
    return [body for (body,) in fleet.query("SELECT body FROM transcripts")]


def test_finished_work_is_collected_on_every_host_and_a_dry_run_only_says_so(workshop, origin):
    origin.commit({".opsee/config.yaml": "commands:\n  install: mkdir -p deps && touch deps/x\n"})
    workshop.agent(f"echo thinking; {DO_THE_WORK}")
    for name in ("north", "south", "west"):
        workshop.host(name)
        workshop.work_through(origin, plan(name))
        workshop.stop_host(name)
    workshop.host("north")
    workshop.host("south")
    assert "Nothing is past its retention" in workshop.opsee("foreman gc").stdout

    preview = workshop.json(f"{GC} --dry-run")
    assert (len(workspaces(workshop)), transcripts(workshop)) == (3, ["thinking\n"] * 3)
    assert workshop.json(GC) == preview | {"dry_run": False}
    assert [(it["kind"], it["host"]) for it in preview["collected"]] == [
        ("workspace", "north"),
        ("workspace", "south"),
        *[("transcript", None)] * 3,
    ]
    assert (preview["absent_hosts"], list(workspaces(workshop))) == (["west"], ["ops-3"])
    assert transcripts(workshop) == [COLLECTED_TRANSCRIPT] * 3
    assert not list(workshop.home.glob("hosts/*/trash/*"))
    assert workshop.json(GC)["collected"] == []


def test_the_only_copy_of_some_work_is_never_collected(live, origin):
    live.agent(f'echo thinking; {DO_THE_WORK}; test "$FOREMAN_TASK_KEY" != stuck || exit 9')
    keys = ("stuck", "edited", "added", "committed", "stashed", "ignored")
    origin.commit({".gitignore": "*.log\n"})
    _, tasks = live.work_through(origin, plan(*keys), expect=1)
    trees = {key: workspaces(live)[tasks[key]["id"].lower()] / "tree" for key in keys}
    for key in ("edited", "committed", "stashed"):
        (trees[key] / "README.md").write_text("A person's edit.\n")
    (trees["added"] / "notes.txt").touch()
    (trees["ignored"] / "debug.log").touch()
    git(trees["committed"], "commit", "-am", "Not pushed")
    git(trees["stashed"], "stash")

    assert kept(live.json(GC)) == {
        tasks["stuck"]["id"]: "its Task is blocked",
        tasks["edited"]["id"]: "it holds changes that were never committed",
        tasks["added"]["id"]: "it holds changes that were never committed",
        tasks["committed"]["id"]: "it holds commits that were never pushed",
        tasks["stashed"]["id"]: "it holds commits that were never pushed",
    }
    assert [key for key in keys if not trees[key].exists()] == ["ignored"]
    assert "thinking\n" in transcripts(live)

    live.opsee("task done", tasks["stuck"]["id"])
    assert "kept: it holds changes that were never committed" in live.opsee(GC).stdout
    assert (trees["stuck"] / "stuck.txt").exists()


def test_an_archived_workspace_goes_once_its_task_is_done_and_its_edits_are_saved(live, origin):
    live.agent()
    live.work_through(origin, plan("a"))
    current = workspaces(live)["ops-1"]
    archive = Path(shutil.copytree(current, f"{current}.archived-1"))
    (archive / "tree" / ".git").write_text("gitdir: ../clone.git/worktrees/tree\n")
    (archive / "tree" / "draft.txt").write_text("an abandoned try")
    shutil.copytree(archive, f"{current}.verify")

    assert kept(live.json(GC)) == {"OPS-1": "it holds changes that were never committed"}
    assert list(workspaces(live)) == [archive.name]
    live.opsee("task done OPS-1")
    [collected] = live.json(GC)["collected"]
    [mirror] = live.home.glob("hosts/*/mirrors/*")
    assert workspaces(live) == {}
    assert git(mirror, "show", f"{collected['saved_as']}:draft.txt") == "an abandoned try"


def test_a_checkpoint_goes_only_when_its_task_is_done_and_its_host_has_a_copy(live, origin):
    live.agent()
    _, tasks = live.work_through(origin, plan("copied", "alone", "open"))
    tips = {key: origin.branches()[task["branch"]] for key, task in tasks.items()}
    for number, tip in enumerate((tips["copied"], "1" * 40, tips["open"]), 1):
        row = dict.fromkeys(("base_sha", "head_sha", "tip_sha"), tip)
        stored = insert(checkpoints).values(task_id=number, bundle=b"b", whole=True, **row)
        live.do(lambda connection, stored=stored: connection.execute(stored))
    live.opsee("task done OPS-1")
    live.opsee("task done OPS-2")

    assert kept(live.json(GC), "checkpoint") == {
        "OPS-2": "it is the only copy of its work",
        "OPS-3": "its Task is in_review",
    }
    assert live.query("SELECT task_id FROM checkpoints ORDER BY 1") == [(2,), (3,)]
    [mirror] = live.home.glob("hosts/*/mirrors/*")
    assert git(mirror, "rev-parse", "refs/collected/ops-1.checkpoint") == tips["copied"]


def test_the_fleet_collects_by_itself_and_spares_what_is_younger(live, origin):
    live.agent(f"echo thinking; {DO_THE_WORK}")
    live.work_through(origin, plan("old", "young"))
    live.query("""
        WITH aged AS (
            UPDATE dispatches SET ended_at = now() - interval '31 days' WHERE task_id = 1
            RETURNING id, ended_at
        )
        UPDATE turns SET ended_at = aged.ended_at FROM aged WHERE dispatch_id = aged.id RETURNING 1
    """)
    live.stop_host("north")
    live.host("north")
    until(lambda: list(workspaces(live)) == ["ops-2"], "the host's first sweep")
    live.query("UPDATE diffs SET at = now() - interval '31 days' RETURNING 1")
    live.opsee("task done OPS-1")
    forget_the_old(live.plane)
    assert sorted(transcripts(live)) == [COLLECTED_TRANSCRIPT, "thinking\n"]
    assert live.query("SELECT task_id FROM diffs") == [(2,)]


def test_an_age_that_is_no_number_of_days_is_refused(workshop):
    for age in ("-1", "nan", "1e99", "9999d"):
        assert "from 0 to 3650" in workshop.opsee("foreman gc --older-than", age, expect=2).stderr
