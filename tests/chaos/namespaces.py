"""The outer namespaces of a run, from which no packet or signal can reach anything else."""

import os
import shutil
import subprocess

OWN_NAMESPACES = (
    *("unshare", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"),
    *(("--map-current-user", "--keep-caps") if os.geteuid() else ()),
)


def why_stuck():
    """Why a run cannot be made on this machine, if it cannot."""
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        return "A chaos run needs Linux, with iproute2 and util-linux."
    trial = [*OWN_NAMESPACES, "ip", "link", "add", "trial", "type", "veth"]
    done = subprocess.run(trial, capture_output=True, text=True)
    return f"A chaos run needs namespaces: {done.stderr.strip()}" if done.returncode else None
