"""One run, inside its own namespaces. When it returns, the kernel ends all that it started."""

import shutil
import subprocess
import time
from contextlib import suppress
from random import Random

import psutil

from foreman.settings import Settings
from tests.chaos import judging
from tests.chaos.agent import STEP_SECONDS
from tests.chaos.faults import FAULTS, deal
from tests.chaos.observer import Observer
from tests.chaos.rig import Rig
from tests.chaos.storm import Stalled, Storm
from tests.support.fleet import plan
from tests.support.tools import ROOT

# So many Tasks in a hundred outlast a lease and a Checkpoint. The others take up to a second.
_LONG_PER_HUNDRED = 4
_MOST_WORK_LOST_SECONDS = 30
_STOP_SECONDS = 30


def run_night(options, scratch):
    """Prints the report, and returns whether every guarantee held."""
    began, random, lease = time.monotonic(), Random(options.seed), options.lease
    steps = _lengths(options.tasks, random, lease)
    kinds = [fault for fault in FAULTS if options.only in (None, fault.name)]
    faults = deal(options.faults, random, kinds)
    caps = {"large": 2 * options.hosts, "small": options.hosts, "single": 1}
    observer = Observer(scratch / "observer", caps, steps)
    observer.start()
    rig = Rig(scratch, options.hosts, caps, _environment(options, scratch))
    storm = Storm(rig, observer, random, lease)
    observer.allow(0)
    initiative = rig.fleet.submit(rig.origin, plan(*steps))
    with suppress(Stalled):
        storm.await_(lambda: len(observer.live()) >= min(sum(caps.values()), options.tasks))
        storm.blow(faults, options.tasks)
        waiting = rig.fleet.start("foreman wait", initiative)
        storm.await_(lambda: waiting.poll() is not None)

    lost, doubled = judging.judge_remote(rig.origin, steps)
    tasks = rig.fleet.tasks(initiative).values()
    redone = judging.redone(observer.turns)
    broken = {
        "Cap exceeded": observer.over_cap,
        "Tasks lost": lost,
        "Tasks overlapping themselves": observer.overlapping,
        "Stray processes": _strays(rig.machines),
        "Hand-offs doubled": doubled,
        f"Turns that lost over {_MOST_WORK_LOST_SECONDS} s of work": [
            it for it in redone if it[1] > _MOST_WORK_LOST_SECONDS
        ],
        "Tasks left for a person": [task for task in tasks if task["state"] != "in_review"],
        f"Hosts that quit, or took over {_STOP_SECONDS} s to stop": _stop(rig.machines),
        "Faults not struck": [fault.name for fault in faults[len(storm.strikes) :]],
    }
    about = (
        f"{options.tasks:,} Tasks, {options.hosts} hosts, seed {options.seed}, lease {lease:g} s"
    )
    rows = {
        "Run": f"{about}, {time.monotonic() - began:.0f} s",
        **{name: len(cases) for name, cases in broken.items()},
        **judging.figures(observer, storm.strikes),
    }
    print("\n| Measure | Result |\n|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value} |")
    for name, cases in broken.items():
        for case in cases[:3]:
            print(f"{name}: {case}")
    return not any(broken.values())


def _lengths(tasks, random, lease):
    steps = [random.randint(1, 4) for _ in range(tasks)]
    for long in random.sample(range(tasks), tasks * _LONG_PER_HUNDRED // 100):
        steps[long] = round(random.uniform(1.5, 2) * lease / STEP_SECONDS)
    return {f"t{number}": count for number, count in enumerate(steps, 1)}


def _environment(options, scratch):
    default = Settings()
    checkpoint = default.checkpoint_seconds * options.lease / default.lease_seconds
    env = {"OPSEE_LEASE_SECONDS": str(options.lease), "OPSEE_CHECKPOINT_SECONDS": str(checkpoint)}
    if options.without_deadline:
        env["PYTHONPATH"] = str(_copy_without_deadline(scratch / "source"))
    return env


def _copy_without_deadline(copy):
    for package in ("foreman", "tasks", "beat", "cli", "templates"):
        shutil.copytree(ROOT / package, copy / package)
    guard = copy / "foreman" / "guard" / "program.py"
    source, wait = guard.read_text(), "min(deadline, kill_at)"
    assert source.count(wait) == 1, "the guard no longer keeps its deadline in this way"
    guard.write_text(source.replace(wait, "kill_at"))
    return copy


def _strays(machines):
    """With no work left, a host is all that runs on its machine."""
    others = [it for m in machines for it in m.processes() if it.pid != m.process.pid]
    # A host's periodic jobs run short commands of their own.
    return [process.info["cmdline"] for process in psutil.wait_procs(others, 5)[1]]


def _stop(machines):
    failed = [machine.name for machine in machines if machine.process.poll() is not None]
    for machine in machines:
        machine.process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for machine in machines:
        try:
            machine.process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            failed.append(machine.name)
    return failed
