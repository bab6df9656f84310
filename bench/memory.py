"""A Worker host's own memory (PSS): its process, its guards and the holders of its networks."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from bench.lab import Lab, plan, until
from bench.results import Line, within

_TURNS, _TASKS, _WARM_UP = 16, 2000, 200
_BASE_MB, _MB_A_TURN = 120, 5
_FLAT = 1.1
_AGENT = """
case $(cat {mode}) in
wait) touch work.txt {started}/$FOREMAN_TASK; cat {gate} ;;
flood) touch work.txt; yes "$(printf %01000d 0)" | head -c 1000000000 ;;
*) echo Done. ;;
esac
"""


def measure(lab: Lab) -> Iterator[Line]:
    mode, started, gate = (lab.path / "out" / name for name in ("mode", "started", "gate"))
    agent = lab.script("agent", _AGENT.format(mode=mode, started=started, gate=gate))
    lab.add_account(agent, _TURNS)
    host = lab.host("north", slots=_TURNS)
    idle = _megabytes(host.pid)

    started.mkdir()
    lab.shell("cd out; mkfifo gate; echo wait > mode")
    lab.submit(plan("Waiting", _TURNS))
    until(lambda: len(list(started.iterdir())) == _TURNS)
    time.sleep(1)
    busy, allowed = _megabytes(host.pid), _BASE_MB + _MB_A_TURN * _TURNS
    what = f"A host running {_TURNS} turns, against an idle one"
    yield Line(what, busy, idle, "MB", f"≤ {allowed} MB", busy <= allowed and idle <= _BASE_MB)
    gate.write_text("")
    lab.opsee("foreman wait 1")

    mode.write_text("flood")
    before = _megabytes(host.pid)
    lab.submit(plan("Flood", 1))
    peak, allowed = before, _BASE_MB + _MB_A_TURN
    while lab.number("SELECT count(*) FROM dispatches WHERE state <> 'ended'"):
        peak = max(peak, _megabytes(host.pid))
        time.sleep(0.1)
    lab.opsee("foreman wait 2")
    what = "Its peak through a 1 GB transcript, against just before"
    yield Line(what, peak, before, "MB", f"≤ {allowed} MB", peak <= allowed)
    host.terminate()
    host.wait()

    mode.write_text("brief")
    host = lab.host("south", sys.executable, "-m", "bench.bare_host", "turn")
    lab.submit(plan("Warm", _WARM_UP), "--wait")
    before = _megabytes(host.pid)
    lab.submit(plan("Long", _TASKS - _WARM_UP), "--wait")
    what = f"A host after {_TASKS:,} Tasks, against after {_WARM_UP}"
    yield within(_FLAT, what, _megabytes(host.pid), before, "MB")


def _megabytes(pid: int) -> float:
    host, total = psutil.Process(pid), 0
    ours = (it for it in host.children(recursive=True) if _runs_python(it))
    for process in (host, *ours):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def _runs_python(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.exe() == os.path.realpath(sys.executable)
    return False
