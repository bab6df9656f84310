import subprocess
import sys
from datetime import timedelta
from itertools import count

import click
from wcwidth import wcswidth

from cli.foreman.status import _print_blocked
from cli.output import table
from cli.progress import lines_for
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated import views_pb2
from tests.flows.views.conftest import HOSTILE, assert_inert, held_until
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import until


def test_status_shows_slots_queues_and_what_each_worker_is_at(live, origin, tmp_path):
    live.agent(
        f"echo hello; {held_until(tmp_path / 'go')}; {DO_THE_WORK}", "--cap=2", "--reserve=1"
    )
    live.submit(origin, plan("a", "b", ("c", {"labels": "foreman:vendor:codex"})))
    until(lambda: live.query("SELECT FROM transcripts"))
    live.query("UPDATE transcripts SET at = at - interval '2h' RETURNING at")
    live.query(f"UPDATE tasks SET title = $${HOSTILE}$$ RETURNING id")

    status = live.json("foreman status")
    assert status["queues"] == {"queued": 2, "backing_off": 0, "by_account": {"agent": 1}}
    assert (status["beat_alive"], status["warnings"]) == (True, [])
    text = live.opsee("foreman status").stdout
    rows = [line.split() for line in text.splitlines()]
    assert ["agent", "command", "2", "1", "1", "0", "1", "no", "active"] in rows
    assert ["north", "1/8", "agent", "off", "up"] in rows
    assert "2h 00m  implementing" in text
    assert_inert(text)

    live.opsee("foreman account remove agent")
    assert 'Account "agent" was removed' in live.opsee("foreman status").stdout


def test_status_says_that_beat_is_dead(workshop, monkeypatch):
    until(lambda: workshop.json("foreman status")["beat_alive"])
    monkeypatch.setattr("foreman.fleet.control_plane._BEAT_SILENCE", timedelta())
    assert workshop.json("foreman status")["beat_alive"] is False
    assert workshop.opsee("foreman status").stdout.startswith("Beat is dead")


def test_watch_prints_whole_views_until_it_is_interrupted(workshop, monkeypatch):
    prints = count(1)

    def show(_):
        click.echo("the view")
        if next(prints) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("cli.foreman.status._print_status", show)
    assert workshop.opsee("foreman status --watch --every 0.1").stdout.count("\nthe view\n") == 3
    workshop.opsee("foreman status --every 1", expect=2)


def test_status_imports_none_of_the_heavy_libraries():
    program = "import sys, cli.main, cli.foreman.status, foreman.api.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"sqlalchemy", "pydantic", "celery", "structlog", "jinja2", "rich", "httpx", "wcwidth"}
    assert not heavy.intersection(loaded)


def test_wide_and_combining_characters_keep_a_table_aligned(capsys):
    names = ["plain", "日本語の名前", "e\u0301e\u0301", "🚀 go", "👩‍👩‍👧 ❤️", HOSTILE]
    table(("NAME", "END"), ((name, "|") for name in names))
    rows = capsys.readouterr().out.splitlines()[1:]
    assert len(rows) == len(names)
    assert len(set(map(wcswidth, rows))) == 1


def test_titles_are_cut_to_fit_a_terminal_and_are_whole_in_a_pipe(capsys, monkeypatch):
    def printed():
        table(("TASK", "TITLE"), [("OPS-1", "語" * 30), ("OPS-2", "x" * 13)])
        return click.unstyle(capsys.readouterr().out).splitlines()[1:]

    monkeypatch.setenv("COLUMNS", "20")
    assert printed()[0] == "OPS-1  " + "語" * 30
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert printed() == ["OPS-1  語語語語語語…", "OPS-2  " + "x" * 13]


def test_live_progress_never_wraps():
    worker = pb.Worker(task="OPS-1", doing="fixing the Gate", title="語" * 90 + HOSTILE)
    progress = views_pb2.RunProgress(
        sections={"done": 1, "running": 12, "waiting": 9}, workers=[worker] * 12
    )
    for columns in (20, 80, 300):
        lines = list(map(click.unstyle, lines_for(progress, columns)))
        assert max(map(wcswidth, lines)) < columns
        assert_inert("".join(lines))
    assert lines[-2:] == ["  and 4 more", "━" * 14 + "─" * 10 + " 12 running, 9 waiting, 1 done"]


def test_status_names_every_stopped_task_and_gives_the_remedy(capsys):
    stopped = [pb.ListedTask(task=f"OPS-{n}", reason=f"why {n}", remedy="Do.") for n in range(7)]
    _print_blocked(pb.Status(blocked=stopped))
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[5]) == ("Stopped, OPS-0: why 0. Do.", "Also stopped: OPS-5, OPS-6")
