"""Submitting the plans of other tools."""

import shutil
import unicodedata

from tests.flows.steps.test_context import reporting
from tests.unit.model.test_imported_plans import SAMPLES, beads


def changes(fleet, file, origin):
    submitted = fleet.json("foreman submit", file, "--repo", origin.url)
    assert submitted["initiative"] == 1
    return {it["key"]: it["change"] for it in submitted["tasks"]}


def test_triage_completes_a_task_from_the_spec_and_a_finished_item_gets_no_turn(
    live, origin, tmp_path
):
    draft = reporting(outcome="done", summary="The shelf count drops.")
    live.agent(
        f"""
        cat > {tmp_path}/$FOREMAN_TASK_KEY.$FOREMAN_TURN
        if [ $FOREMAN_TURN = triage ]; then {draft}; else touch loans.py; fi
        """
    )
    origin.commit({".kiro/specs/loans/requirements.md": "Pushed."})
    folder = origin.checkout / ".kiro/specs/loans"
    (folder / "Design.md").write_text("One table.")
    (tmp_path / "private").write_text("A secret.")
    (folder / "plan.md").symlink_to(tmp_path / "private")
    (folder / "tasks.md").write_text(
        "- [x] 1. Store\n- [ ] 2. Lend\n  - Priority: P1\n  - _Requirements: 1.1_"
    )

    said = live.opsee("foreman submit", folder / "tasks.md", "--repo", origin.url).stdout
    assert "Read as: Kiro, less 1 finished item." in said
    assert said.split()[said.split().index("OPS-1") :][:4] == ["OPS-1", "2", "added", "high"]
    live.wait(1)

    assert {it.name for it in tmp_path.glob("[12].*")} == {"2.triage", "2.implement"}
    asked = (tmp_path / "2.triage").read_text()
    assert "you are to draft both" in asked
    assert "in the repository: `.kiro/specs/loans/requirements.md`" in asked
    assert ("One table." in asked, "Pushed." in asked, "A secret." in asked) == (True, False, False)
    assert "drafted them\n\n> The shelf count drops." in (tmp_path / "2.implement").read_text()


def test_a_folder_is_submitted_again_as_its_items_are_finished(workshop, origin, tmp_path):
    backlog = tmp_path / "backlog"
    shutil.copytree(SAMPLES / "backlog-md", backlog / "tasks")
    assert changes(workshop, backlog, origin) == {"task-2": "added", "task-3": "added"}

    first = next(backlog.glob("tasks/task-2*"))
    (backlog / "completed").mkdir()
    (backlog / "completed" / first.name).write_text(first.read_text().replace("To Do", "Done"))
    first.unlink()
    assert changes(workshop, backlog, origin) == {"task-2": "done", "task-3": "unchanged"}
    assert changes(workshop, backlog / "tasks", origin) == {"task-3": "unchanged"}
    assert [it["state"] for it in workshop.tasks(1).values()] == ["done", "todo"]


def test_beads_keep_their_initiative_when_their_epics_change(workshop, origin, tmp_path):
    file = tmp_path / "issues.jsonl"
    file.write_text(beads(("a", {"status": "closed"})))
    refused = workshop.opsee("foreman submit", file, "--repo", origin.url, expect=2)
    assert "read as Beads, it has no item left to do" in refused.stderr

    file.write_text(beads(("a", {}), ("b", {})))
    assert changes(workshop, file, origin) == {"a": "added", "b": "added"}
    epic = ("e", {"kind": "epic"})
    file.write_text(beads(epic, ("a", {"parent_child": "e"}), ("b", {"status": "tombstone"})))
    assert changes(workshop, file, origin) == {"a": "rewritten", "b": "abandoned"}
    assert workshop.tasks(1)["b"]["state"] == "dropped"


def test_a_plan_is_the_same_however_its_accents_are_encoded(workshop, origin, tmp_path):
    file = tmp_path / "TODO.md"
    for form, change in (("NFD", "added"), ("NFC", "unchanged")):
        file.write_text(unicodedata.normalize(form, "# Café\n- [ ] Résumé"))
        assert changes(workshop, file, origin) == {"résumé": change}
