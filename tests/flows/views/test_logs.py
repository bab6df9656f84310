import json
import threading

from foreman.views.task import transcripts
from tests.flows.views.conftest import HOSTILE, assert_inert, held_until
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import until


def test_a_running_turn_is_followed_to_its_end_and_outlives_its_host(live, origin, tmp_path):
    (tmp_path / "said").write_text(f"{HOSTILE}\nStored tail: forged\n")
    live.agent(f"cat {tmp_path}/said; {held_until(tmp_path / 'go')}; echo last; {DO_THE_WORK}")
    initiative = live.submit(origin, plan("a"))
    until(lambda: live.query("SELECT FROM transcripts"))

    snapshot = live.opsee("foreman logs OPS-1 --no-follow").stdout
    assert snapshot.startswith("Snapshot: OPS-1, attempt 1, implement turn on host north as agent")
    assert "<img src=x" in snapshot
    assert "\nStored tail" not in snapshot
    assert_inert(snapshot)

    turn_is_read, read_page = threading.Event(), transcripts.page

    def release_after_the_first_page(*args):
        if turn_is_read.is_set():
            (tmp_path / "go").touch()
        turn_is_read.set()
        return read_page(*args)

    live._patch.setattr(transcripts, "page", release_after_the_first_page)
    followed = live.opsee("foreman logs 1").stdout.splitlines()
    assert followed[0].startswith("Streaming: OPS-1")
    assert followed[2:] == ["  Stored tail: forged", "  last", "The turn ended: completed."]

    live.wait(initiative)
    live.stop_host("north")
    stored = live.opsee("foreman logs OPS-1 --lines 1").stdout.splitlines()
    assert stored[0].startswith("Stored tail: OPS-1")
    assert stored[1:3] == ["Earlier lines are left out. To see them, add --all.", "  last"]
    entries = map(json.loads, live.opsee("foreman logs 1 --json").stdout.splitlines())
    assert [entry["text"] for entry in entries][-1] == "last"


def test_a_transcript_of_many_pages_is_read_whole_and_in_order(live, origin, monkeypatch):
    monkeypatch.setattr("foreman.steps.transcript._CHUNK_CHARS", 1000)
    monkeypatch.setattr(transcripts, "PAGE_BYTES", 3000)
    live.agent(f"seq -f '行 %g' 2000; {DO_THE_WORK}")
    live.work_through(origin, plan("a"))
    expected = [f"行 {n}" for n in range(1, 2001)]
    assert live.opsee("foreman logs 1 --all --raw").stdout.splitlines() == expected
    tail = live.opsee("foreman logs 1 --raw --lines 5000")
    assert tail.stdout.splitlines() == expected[-tail.stdout.count("\n") :]
    assert "add --all" in tail.stderr


def test_the_latest_attempt_is_shown_and_a_task_without_a_turn_is_refused(live, origin, tmp_path):
    first = tmp_path / "first"
    live.agent(f"[ -e {first} ] || {{ touch {first}; echo one; exit 9; }}; echo two; {DO_THE_WORK}")
    initiative, _ = live.work_through(origin, plan("a", ("b", {"after": "a"})), expect=1)
    live.opsee("foreman retry 1")
    live.wait(initiative)
    assert live.opsee("foreman logs 1 --raw").stdout == "two\n"
    assert live.opsee("foreman logs 1 --raw --attempt 1").stdout == "one\n"
    assert "Its latest is 2" in live.opsee("foreman logs 1 --attempt 7", expect=2).stderr
    assert "OPS-2 has had no turn" in live.opsee("foreman logs 2", expect=1).stderr
    assert "no Task OPS-99" in live.opsee("foreman logs 99", expect=2).stderr
