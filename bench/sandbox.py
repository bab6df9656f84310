"""What confinement adds to the start of a turn."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from bench.lab import Lab
from bench.results import Line
from foreman.guard.lease import Lease
from foreman.home import Home
from foreman.model.fleet.account import Account, SourceKind
from foreman.model.fleet.host import SandboxLevel
from foreman.sandbox import levels
from foreman.sandbox.confinement import Confinement
from foreman.sandbox.files import Files
from foreman.sandbox.sandbox import Sandbox, Site
from foreman.sandbox.turns import confine_turn
from foreman.settings import Settings
from foreman.vendors.protocol import TurnRequest
from foreman.vendors.runner import run_turn

_TURNS, _MOST_MS = 41, 50
# For the last one to be cleared away, as between real turns.
_PAUSE_SECONDS = 0.2


class _FirstLine:
    at = 0.0

    def line(self, text: str) -> None:
        self.at = self.at or time.perf_counter()

    def session(self, session_id: str) -> None:
        """It has none."""

    def poll(self) -> None:
        """Nothing is stored."""


def measure(lab: Lab) -> Iterator[Line]:
    (lab.path / "bin").mkdir()
    lab.script("bin/claude", "echo started")
    # With the developer's own home, so that their toolchains and settings are lent.
    env = lab.env | {"PATH": f"{lab.path}/bin:{lab.env['PATH']}", "HOME": str(Path.home())}
    home = Home.open(Path(lab.env["OPSEE_HOME"]))
    unconfined = levels.choose(home, Settings(sandbox=False), env)
    for level in (SandboxLevel.BUBBLEWRAP, SandboxLevel.LANDLOCK):
        if (confined := levels.choose(home, Settings(), env)).level == level:
            pairs = [
                [_start(it, home, env) for it in (confined, unconfined)] for _ in range(_TURNS)
            ]
            ours, baseline = (1000 * median(times) for times in zip(*pairs, strict=True))
            measure = f"A turn's start under {level}, against one with no sandbox"
            target, met = f"≤ {_MOST_MS} ms more", ours - baseline <= _MOST_MS
            yield Line(measure, ours, baseline, "ms", target, met)
        lab.script("bin/bwrap", "exit 1")


def _start(confinement: Confinement, home: Home, env: Mapping[str, str]) -> float:
    """In a new sandbox and a new Workspace, as if no install had come first."""
    private = Path(mkdtemp(dir=home.hosts))
    (tree := private / "tree").mkdir()
    account, first = Account("agent", "claude", SourceKind.KEY_ENV, "KEY"), _FirstLine()
    request = TurnRequest("Work.", tree, account, env, "made-up-key")
    time.sleep(_PAUSE_SECONDS)
    began = time.perf_counter()
    with closing(Sandbox(confinement, print)) as sandbox:
        confine = confine_turn(sandbox, Site(private, Files(writable=[tree])), account, request.key)
        run_turn(replace(request, confine=confine), Lease(float("inf")), first)
    if not first.at:
        raise RuntimeError("The turn did not start.")
    return first.at - began
