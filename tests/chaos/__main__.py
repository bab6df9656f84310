"""Runs a fleet through seeded faults, in network and process namespaces of its own. Linux only."""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from foreman.settings import Settings
from tests.chaos.faults import FAULTS
from tests.chaos.namespaces import OWN_NAMESPACES, why_stuck
from tests.chaos.night import run_night


def _parse():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--hosts", type=int, default=6)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--lease",
        type=float,
        default=Settings().lease_seconds,
        help="in seconds; the faults, the long turns and the Checkpoints scale with it",
    )
    parser.add_argument(
        "--only", choices=[fault.name for fault in FAULTS], help="one kind of fault"
    )
    parser.add_argument(
        "--without-deadline",
        action="store_true",
        help="run a copy of the source whose guard has no deadline, which must fail",
    )
    parser.add_argument("--keep", action="store_true", help="keep the logs even if all holds")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (2 <= options.hosts <= 16 and 0 <= options.faults <= options.tasks - 2):
        parser.error("give 2 to 16 hosts, and at least two more Tasks than faults")
    return options


def main():
    options = _parse()
    if options.inside:
        ours = os.getppid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
        assert ours, "faults are struck only inside the run's own namespaces"
        held = run_night(options, options.inside)
        sys.stdout.flush()
        os._exit(0 if held else 1)
    if reason := why_stuck():
        sys.exit(reason)
    # Not under TMPDIR: the paths of its sockets must be short.
    scratch = tempfile.mkdtemp(prefix="chaos-", dir="/tmp")
    run = [sys.executable, "-m", "tests.chaos", *sys.argv[1:], "--inside", scratch]
    # The shell is the namespace's first process, and collects the orphans of each killed host.
    code = subprocess.run([*OWN_NAMESPACES, "sh", "-c", '"$@"; exit', "sh", *run]).returncode
    if code or options.keep:
        print(f"The logs are in {scratch}")
    else:
        shutil.rmtree(scratch)
    sys.exit(code)


main()
