"""Worker hosts, each in a network namespace of its own, with a cable to the run's namespace."""

import os
import subprocess
import time
from contextlib import suppress

import psutil

from tests.support.waiting import until

SERVERS = "10.77.0.1"
NETWORK = "10.77.0.0/24"
UP = f"foreman up --detach --no-worker --api {SERVERS}:7443"
_NOBODY = "02:00:00:00:00:ff"


def _ip(*commands, inside=()):
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _namespace_of(pid):
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/net")
    return None


def make_network():
    _ip("link set lo up", f"address add {SERVERS}/32 dev lo")


class Machine:
    def __init__(self, number, fleet, options):
        self.name = f"host{number}"
        self.process = None
        self.log = fleet.scratch / f"{self.name}.log"
        invite = fleet.json("foreman host invite", self.name)["invite"]
        self._argv = [fleet.program, "foreman", "worker", "--join", invite, *options]
        self._env = fleet.env | {"OPSEE_HOME": str(fleet.scratch / self.name)}
        del self._env["OPSEE_DATABASE_URL"], self._env["OPSEE_BROKER_URL"]
        self._holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
        pid = self._holder.pid
        until(lambda: _namespace_of(pid) != _namespace_of("self"), "a network namespace")
        self._inside = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        self._address = f"10.77.0.{number + 1}"
        _ip(f"link add {self.name} up type veth peer name eth0 netns {pid}")
        _ip(
            "link set lo up",
            f"address add {self._address}/24 dev eth0",
            "link set eth0 up",
            inside=self._inside,
        )
        _ip(f"route add {self._address}/32 dev {self.name} src {SERVERS}")

    def start(self):
        """As a service manager would: again and again, while the servers are away."""
        with self.log.open("ab") as output, self.log.open() as said:
            said.seek(0, os.SEEK_END)
            text = ""
            while "is taking work" not in text:
                if self.process is None or self.process.poll() is not None:
                    self.process = subprocess.Popen(
                        [*self._inside, *self._argv],
                        env=self._env,
                        stdout=output,
                        stderr=output,
                        # Or the kernel hangs up on a frozen host when the run's shell exits.
                        start_new_session=True,
                    )
                time.sleep(0.1)
                text += said.read()

    def unplug(self):
        """Packets vanish with no error, as they do when a switch fails."""
        self._neighbours(f"replace {{}} lladdr {_NOBODY}")

    def plug(self):
        self._neighbours("delete {}")

    def _neighbours(self, change):
        _ip(f"neighbour {change.format(self._address)} dev {self.name}")
        _ip(f"neighbour {change.format(SERVERS)} dev eth0", inside=self._inside)

    def processes(self):
        """A zombie has no namespace, and so is not among them."""
        here = _namespace_of(self._holder.pid)
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if process.pid != self._holder.pid and _namespace_of(process.pid) == here
        ]
