import subprocess
import sys

from tests.chaos.namespaces import why_stuck
from tests.support.tools import ROOT, require


def chaos(options):
    reason = why_stuck()
    require(reason is None, f"{reason} What it needs")
    argv = [sys.executable, "-m", "tests.chaos", *options]
    return subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)


def test_every_guarantee_holds_through_a_short_night():
    done = chaos(["--tasks=30", "--hosts=4", "--faults=8", "--lease=5", "--seed=1"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| Faults | 8: " in done.stdout
    assert "| All rescues | none |" not in done.stdout
