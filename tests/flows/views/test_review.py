from datetime import timedelta

from foreman.tracker import memory
from tests.flows.views.conftest import HOSTILE, assert_inert, held_until, reporting
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import until


def why(fleet, task):
    return fleet.opsee("foreman why", task).stdout.strip()


def test_the_review_sorts_a_night_by_what_a_person_does_with_it(live, origin):
    origin.gate("test ! -e bad.txt")
    question = reporting(outcome="blocked", summary=HOSTILE, blockers=["Which port?"])
    finished = reporting(outcome="done", summary=f"Did it.\nDefects (9)\n{HOSTILE}")
    live.agent(
        f'{DO_THE_WORK}; if [ "$FOREMAN_TASK_KEY" = asks ]; then {question} else {finished} fi'
    )
    pinned = ("pinned", {"labels": "foreman:vendor:codex"})
    text = plan("good", "bad", "asks", pinned, ("later", {"after": "good"}), title="Night")
    initiative, tasks = live.work_through(origin, text, expect=1)
    live.do(memory.add, initiative, "learning", "Use make.", author="a", by_agent=True, task_id=1)

    [review] = live.json("foreman review")["initiatives"]
    groups = {
        group: [it["title"] for it in review[group]] for group in ("ready", "held", "blocked")
    }
    assert groups == {"ready": ["good"], "held": ["bad"], "blocked": ["asks", "pinned"]}
    text = live.opsee("foreman review", initiative).stdout
    assert_inert(text)
    assert [line for line in text.splitlines() if line[:1].strip()] == [
        "Initiative 1: Night (3 needing you, 1 ready to merge, 1 waiting)",
        "Questions (1)",
        "Held by a failed check (1)",
        "Blocked (1)",
        "Ready to merge (1)",
        "Waiting (1)",
        "Proposed Learnings (1)",
    ]
    assert f"{tasks['good']['branch']} (attempt 1)\n      Ready       Gates passed: test\n" in text
    assert "not reviewed: no Account reviews" in text
    assert 'Not ready   Gate "test"' in text
    assert f"This one passes on trunk at {review['together'][0]['base_sha'][:7]}: OPS-1" in text
    assert "OPS-1: Use make." in text

    assert why(live, 1).endswith("goes unnoticed: opsee task done OPS-1")
    assert why(live, 3).endswith('port? To answer: opsee foreman retry OPS-3 -m "your answer"')
    assert "no Account matches its pin" in why(live, 4)
    assert why(live, 5).startswith("OPS-5 waits for OPS-1 to be done. OPS-1 is in review. See:")

    for task in (5, 4, 3, 2, 1):
        live.opsee("task done", task)
    assert live.opsee("foreman review").stdout == "Nothing is waiting for you.\n"
    assert why(live, 1) == "OPS-1 is done."
    live.opsee("foreman review 99", expect=2)


def test_a_stack_is_listed_in_merge_order_and_a_halt_is_said_once(live, origin):
    live.agent()
    tasks = ("top", {"after": "left, right"}), "alone", ("left", {"after": "right"}), "right"
    initiative, _ = live.work_through(origin, plan(*tasks, title="Stack"), "--stack")
    live.opsee("foreman pause", initiative)
    live.submit(origin, plan(*tasks, "late", title="Stack"))

    [review] = live.json("foreman review")["initiatives"]
    assert [(it["title"], it["merge_after"]) for it in review["ready"]] == [
        ("alone", []),
        ("right", []),
        ("left", ["OPS-4"]),
        ("top", ["OPS-3", "OPS-4"]),
    ]
    assert (review["blocked"], review["feature"]) == ([], None)
    assert [it["stack"] for it in review["ready"]] == [None, "OPS-4", "OPS-4", "OPS-4"]
    assert "stacked on OPS-3, OPS-4, which must be merged first" in why(live, 1)
    assert "The stack of OPS-4: 3 Tasks" in live.opsee("foreman review").stdout
    assert "Unchecked: no Gates ran" in live.opsee("foreman review").stdout
    for command in ("review", "status", "why 5"):
        assert "To go on: opsee foreman resume 1\n" in live.opsee(f"foreman {command}").stdout
    live.opsee("foreman cancel OPS-5")
    assert why(live, 5).endswith("opsee foreman retry OPS-5")


def test_why_names_the_slot_the_pause_and_the_dead_beat(live, origin, tmp_path, monkeypatch):
    live.agent(f"{held_until(tmp_path / 'go')}; exit 75", "--cap", 1)
    live.submit(origin, plan("a", "b", "c"))
    until(lambda: live.query("SELECT FROM turns"))
    assert why(live, 1).startswith("OPS-1 is implementing on host north as agent, ")
    assert why(live, 3) == (
        "OPS-3 waits for a free Slot (agent 1/1). It is behind 1 Task of its Run. It starts when a "
        "turn ends. For more Slots: opsee foreman account set agent --cap 2"
    )
    (tmp_path / "go").touch()
    until(lambda: 'Account "agent" is rate limited until' in why(live, 3))
    [change] = live.json("foreman review 1")["initiatives"][0]["accounts"]
    assert change["text"].startswith('Account "agent" is paused until')
    monkeypatch.setattr("foreman.fleet.control_plane._BEAT_SILENCE", timedelta())
    assert "beat is dead" in why(live, 3)
