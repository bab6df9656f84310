"""What a control plane with nothing to do costs, against its Postgres and Redis alone."""

import time
from collections.abc import Iterator

import psutil

from bench.lab import Lab
from bench.results import Line

_SETTLING_SECONDS, _SECONDS = 5, 30


def measure(lab: Lab) -> Iterator[Line]:
    time.sleep(_SETTLING_SECONDS)
    processes = _fleet_of(lab)
    before = [_cpu_seconds(it) for it in processes]
    time.sleep(_SECONDS)
    used = {it: _cpu_seconds(it) - earlier for it, earlier in zip(processes, before, strict=True)}
    total = 100 * sum(used.values()) / _SECONDS
    servers = 100 * sum(it for process, it in used.items() if not _is_python(process)) / _SECONDS
    what = "An idle control plane with its servers, against the servers' part"
    yield Line(what, total, servers, "% of a core", "aim: ≤ 2%", total <= 2)


def _fleet_of(lab: Lab) -> list[psutil.Process]:
    home = lab.env["OPSEE_HOME"]
    ours = [
        it for it in psutil.process_iter(["environ"]) if home in (it.info["environ"] or {}).values()
    ]
    return list({each for it in ours for each in (it, *it.children(recursive=True))})


def _is_python(process: psutil.Process) -> bool:
    return "python" in process.exe()


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
