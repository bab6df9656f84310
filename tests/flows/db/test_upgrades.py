"""What a release stored opens whole, and carries on. stored/README.md says which Task is which."""

import json
import re
from datetime import timedelta

import pytest

from foreman.model.remedies import commands_in
from tests.flows.db.conftest import Upgraded
from tests.flows.db.stored import SCHEMAS, Stored, rows
from tests.support.fleet import Fleet
from tests.support.origin import git
from tests.support.waiting import until

# A lane is computed from its Dispatch's other columns, and the other two are in other tables now.
_ELSEWHERE = {"dispatches": {"lane"}, "pull_requests": {"report", "repairs_granted"}}
# The repair cap has moved to `blocked_on`.
_MOVED = {("hold", "cap")}
# The release had no such checks. A fleet makes them as soon as it is up.
_PASS_NEW_CHECKS = """
    WITH ci AS (
        UPDATE pull_requests p SET ci = 'absent', ci_sha = b.head_sha, ci_since = now()
        FROM tasks t JOIN branches b ON b.id = t.branch_id WHERE t.id = p.task_id
    )
    INSERT INTO trial_results SELECT t.id, b.head_sha, b.base_sha, t.id
    FROM tasks t JOIN branches b ON b.id = t.branch_id WHERE t.state = 'in_review' RETURNING 1
"""
_AT_RED_BASES = """
    SELECT count(DISTINCT task_id) FROM dispatches
    WHERE outcome = 'red_base' AND ended_at > now() - interval '30 minutes'
"""
_UNCHECKED = " It was not reviewed: no Review of this change was recorded. CI: none reported."
_CLOCK_KEYS = {"seconds", "quiet_seconds"}
_CLOCK_WORDS = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)|\b(\d+[hm] )?\d+[ms](?= after it)")
# The release gave a command that did not work, or was silent, where work waits for the fleet.
_FLEET_WORDS = ("no live host offers", "no Account matches")
_ADVICE = ("sentence", "reason", "remedy")


def advised(said):
    """The commands for its Task. `why` and `review` have since put the same in other words."""
    found = (it for key in _ADVICE for it in commands_in(said.get(key) or ""))
    return {it for it in found if f" {said['task']}" in it and " logs " not in it}


def differences(old, new, where):
    """Each value of `old` that `new` lacks. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        if "remedy" in old and "task" in old:
            # The retry of an incomplete contract was refused.
            if lost := advised(old) - advised(new) - {"opsee foreman retry OPS-19"}:
                yield f"{where} no longer advises {lost}"
            old = {key: value for key, value in old.items() if key not in _ADVICE}
        for key, value in old.items():
            if key not in new:
                yield f"{where} .{key} is gone"
            elif key not in (*_CLOCK_KEYS, "warnings") and not str(value).startswith(_FLEET_WORDS):
                yield from differences(value, new[key], f"{where} .{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where} [{index}]")
    elif isinstance(old, str) and isinstance(new, str):
        if _CLOCK_WORDS.sub("…", old) != _CLOCK_WORDS.sub("…", new.removesuffix(_UNCHECKED)):
            yield f"{where} was {old!r}, and is {new!r}"
    elif (old, isinstance(old, bool)) != (new, isinstance(new, bool)):
        yield f"{where} was {old!r}, and is {new!r}"


def since_upgrade(fleet, initiative, task, kind):
    """Only the new host's events are less than an hour old."""
    [(last,)] = fleet.query("SELECT max(id) FROM events WHERE at < now() - interval '1 hour'")
    return [it for it in fleet.events(initiative, kind) if it["task"] == task and it["id"] > last]


def pull_request_of(fleet, name):
    return int(fleet.task(name)["pull_request"].rpartition("/")[2])


@pytest.mark.parametrize("schema", SCHEMAS)
def test_every_row_and_value_outlasts_the_migrations(schema, postgres, code_host, tmp_path):
    url = Stored(schema, tmp_path, code_host).load(postgres.create(), timedelta(hours=1))
    before = rows(url)
    del before["alembic_version"]

    upgrade = Fleet(tmp_path, OPSEE_DATABASE_URL=url).json("foreman db upgrade")

    [newest] = rows(postgres.create("migrated"))["alembic_version"]
    assert upgrade == {"from": schema, "to": newest["version_num"]}
    after = rows(url)
    for table, old_rows in before.items():
        for old in old_rows:
            kept = {key: old[key] for key in old.keys() - _ELSEWHERE.get(table, set())}
            kept = {key: value for key, value in kept.items() if (key, str(value)) not in _MOVED}
            assert any(kept.items() <= new.items() for new in after[table]), (table, old)
    granted = {it["id"]: it["repairs_granted"] for it in after["tasks"]}
    task_of = {it["id"]: it["task_id"] for it in after["dispatches"]}
    reports = [(task_of[it["dispatch_id"]], it["report"] or {}) for it in after["turns"]]
    for old in before.get("pull_requests", ()):
        assert granted[old["task_id"]] == old["repairs_granted"]
        if report := old["report"]:
            assert any(it == old["task_id"] and report.items() <= to.items() for it, to in reports)


@pytest.mark.parametrize("schema", SCHEMAS)
def test_the_commands_show_what_the_release_showed(
    schema, postgres, code_host, tmp_path, monkeypatch
):
    stored = Stored(schema, tmp_path, code_host)
    url, found = stored.load(postgres.create(), timedelta(minutes=1)), []
    with Upgraded(tmp_path, url, monkeypatch) as fleet:
        # Or a dead beat would be given as the reason for every wait.
        soon = "now() + interval '1 hour'"
        fleet.query(f"UPDATE last_tick SET at = {soon}, beat_at = {soon} RETURNING 1")
        fleet.query(_PASS_NEW_CHECKS)
        for command, old in json.loads(stored.read("shown.json")).items():
            said = fleet.opsee(command).stdout
            new = json.loads(said if "--json" in command else f"[{','.join(said.splitlines())}]")
            if command == "foreman review --json":  # which now has those that wait for a host too
                listed = {it["initiative"] for it in old["initiatives"]}
                new["initiatives"] = [it for it in new["initiatives"] if it["initiative"] in listed]
            found += differences(old, new, command)
    assert not found, "\n".join(found)


def test_the_first_schemas_waiting_work_runs(postgres, origin, tmp_path, monkeypatch):
    url = Stored("0001", tmp_path).load(postgres.create(), timedelta(hours=1))
    with Upgraded(tmp_path, url, monkeypatch) as fleet:
        (tmp_path / "agent-1").symlink_to("agent")
        fleet.go_on()
        fleet.opsee("task done OPS-1")
        fleet.reaches("in_review", "OPS-3", "OPS-4")
        assert fleet.task("OPS-2")["state"] == "blocked"
    assert origin.show("ops-3", "second.txt") == origin.show("ops-4", "waiting.txt") == "implement"


def test_unfinished_work_goes_on_by_itself_and_the_rest_waits(morning, origin):
    released = json.loads(Stored("0010", morning.scratch).read("shown.json"))["task list --json"]
    queued, interrupted, backoff = "OPS-38", "OPS-36", "OPS-37"
    steered, fix_closed, red_patient = "OPS-3", "OPS-23", "OPS-35"
    moving = (queued, interrupted, backoff, steered, fix_closed)

    morning.reaches("in_review", *moving)

    assert origin.show("ops-38", "queued.txt") == "implement"
    for branch, file in (("ops-36", "interrupted.txt"), ("ops-37", "backoff.txt")):
        assert origin.show(branch, file) == "implement naïve\nimplement", "its Checkpoint's work"
    assert "Mind the gap." in morning.prompt(steered)
    for check in ("gate", "verdict"):
        assert [it["passed"] for it in since_upgrade(morning, 6, fix_closed, check)] == [True]
    # The new host tries each red base again.
    until(lambda: morning.query(_AT_RED_BASES) == [(2,)], "both Tasks to wait again")
    assert {it["id"]: it["state"] for it in morning.json("task list")} == {
        it["id"]: "in_review" if it["id"] in moving else it["state"] for it in released
    }
    assert "green base" in morning.task(red_patient)["reason"]
    turns = {file.stem for file in morning.scratch.glob("*.prompt")}
    assert turns == {queued, interrupted, backoff, steered}


def test_a_wait_for_a_base_or_for_fixes_ends_unless_it_was_cancelled(morning, origin):
    red, red_cancelled, red_patient = "OPS-20", "OPS-21", "OPS-35"
    defects, its_fix, defects_cancelled, other_fix = "OPS-22", "OPS-25", "OPS-24", "OPS-27"

    git(origin.checkout, "fetch")
    git(origin.checkout, "reset", "--hard", "origin/release")
    git(origin.checkout, "rm", "ugly")
    origin.commit({}, branch="release")
    # First, so that its Task has had its chance by the time the other has been checked.
    morning.opsee("foreman retry", other_fix, "-m", "Use v2.")
    morning.reaches("in_review", other_fix)
    morning.opsee("foreman retry", its_fix, "-m", "Use v2.")

    morning.reaches("in_review", red, red_patient, defects, its_fix)
    verdict = since_upgrade(morning, 6, defects, "verdict")[-1]
    assert (verdict["passed"], verdict["sha"]) == (True, origin.branches()["ops-22"])
    assert since_upgrade(morning, 5, red, "gate")[-1]["passed"]
    assert [morning.prompt(name) for name in (red, red_patient, defects)] == [None] * 3
    for initiative, name in ((5, red_cancelled), (6, defects_cancelled)):
        morning.wait(initiative, expect=1)
        task = morning.task(name)
        assert (task["state"], task["reason"]) == ("blocked", "cancelled: ana stopped it.")
        assert since_upgrade(morning, initiative, name, "gate") == []


def test_pull_requests_are_still_watched(morning, origin, code_host):
    plain, closed, capped, taken_over, behind = "OPS-2", "OPS-4", "OPS-5", "OPS-6", "OPS-7"
    lower, stacked, learnings = "OPS-13", "OPS-14", 10

    code_host.touch(pull_request_of(morning, closed), state="open")
    morning.opsee("foreman repair --grant 1", capped)
    [(proposal,)] = morning.query(f"SELECT number FROM pull_requests WHERE task_id = {learnings}")
    for number in (proposal, pull_request_of(morning, plain), pull_request_of(morning, lower)):
        code_host.merge(number)

    until(lambda: origin.show("ops-5", "capped.txt").endswith("\nrepair"), "the granted repair")
    morning.reaches("done", plain, lower)
    above = code_host.pulls[pull_request_of(morning, stacked)]
    until(lambda: above.base == "trunk", "the stacked pull request to be retargeted")
    morning.reaches("in_review", closed, capped, taken_over, behind, stacked)
    until(lambda: morning.query(f"SELECT 1 FROM tasks WHERE id = {learnings} AND state = 'done'"))
    assert [morning.prompt(name) for name in (closed, taken_over)] == [None, None]


def test_a_person_can_move_what_waited_for_them(morning, origin, code_host):
    question, gate, rejected, cancelled = "OPS-15", "OPS-16", "OPS-17", "OPS-18"
    paused, closed, held, wrong_branch = "OPS-1", "OPS-4", "OPS-8", "OPS-12"

    morning.opsee("foreman retry", question, "-m", "Use v2.")
    for name in (gate, rejected, cancelled, closed, wrong_branch):
        morning.opsee("foreman retry", name)
    morning.opsee("task label", held, "ready-for-agent")
    assert morning.json("foreman resume 1")["lifted"] == ["paused"]
    assert morning.json("foreman resume 7")["lifted"] == ["budget"]
    assert "Acceptance Criteria" in morning.opsee("foreman retry OPS-19", expect=2).stderr
    assert "is released" in morning.opsee("foreman release OPS-30").stdout

    morning.reaches(
        "in_review", question, gate, rejected, cancelled, paused, closed, held, wrong_branch
    )
    assert all(words in morning.prompt(question) for words in ("Which endpoint?", "Use v2."))
    assert morning.prompt(rejected) is None, "its work was whole, so it needs no turn"
    assert origin.show("ops-17", "rejected.txt") == "implement naïve"
    assert origin.show("ops-18", "cancelled.txt") == "implement naïve\nimplement"
    for name in (closed, wrong_branch):
        pull = code_host.pulls[pull_request_of(morning, name)]
        assert (pull.state, pull.base) == ("open", "trunk")


def test_feature_runs_move_on(morning):
    def settled(name):
        return until(lambda: not (run := morning.json("factory status", name))["work"] and run)

    morning.opsee("factory answer greet story approve")
    assert "ana stopped it" in settled("wave")["halted"]
    morning.opsee("factory resume wave")

    assert [settled(name)["pending_gate"] for name in ("greet", "wave")] == ["brief", "brief"]
