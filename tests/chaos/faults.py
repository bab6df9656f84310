"""The faults. Each is a context: it strikes on the way in, and is mended on the way out."""

import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil
import redis

from tests.chaos.machines import SERVERS, UP
from tests.support.waiting import until


@contextmanager
def kill_host(machine):
    machine.process.kill()
    machine.process.wait()
    yield
    machine.start()


@contextmanager
def cut_power(machine):
    machine.unplug()
    machine.process.kill()
    while processes := machine.processes():
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
    yield
    machine.plug()
    machine.start()


@contextmanager
def freeze_host(machine):
    machine.process.send_signal(signal.SIGSTOP)
    yield
    machine.process.send_signal(signal.SIGCONT)


@contextmanager
def partition(machine):
    machine.unplug()
    yield
    machine.plug()


@contextmanager
def kill_guard(guard):
    with suppress(psutil.Error):
        guard.kill()
    yield


@contextmanager
def freeze_guard(guard):
    with suppress(psutil.Error):
        guard.suspend()
    yield


@contextmanager
def kill_server(server):
    server.stop()
    yield
    server.start()


@contextmanager
def crash_postgres(server):
    server.stop(signal.SIGQUIT)  # no shutdown checkpoint, so it starts with a recovery
    yield
    server.start()


@contextmanager
def flush_redis(_):
    with redis.Redis(SERVERS) as client:
        client.flushall()
    yield


@contextmanager
def double_messages(_):
    mended, copied = threading.Event(), set()

    def copy():
        with redis.Redis(SERVERS) as client, client.monitor() as monitor:
            while not mended.is_set():
                words = monitor.next_command()["command"].split(" ", 2)
                if words[0] == "LPUSH" and words[2] not in copied:
                    copied.add(words[2])
                    client.lpush(words[1], words[2])

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    yield
    until(lambda: copied, "a message to double")
    mended.set()
    copier.join()


@contextmanager
def second_beat(fleet):
    argv = [sys.executable, "-P", "-m", "cli.daemon", "beat", "--ready", fleet.scratch / "beat"]
    beat = subprocess.Popen(argv, env=fleet.env, stderr=subprocess.DEVNULL)
    yield
    beat.kill()
    beat.wait()


@contextmanager
def restart_control_plane(fleet):
    fleet.opsee("foreman down")
    yield
    fleet.opsee(UP)


def kill_service(word):
    @contextmanager
    def kill(fleet):
        until(lambda: fleet.service(word), f"the {word} process").kill()
        yield

    return kill


@dataclass(frozen=True)
class Fault:
    name: str
    strike: Callable
    # A host, a guard, or the attribute of the rig that it strikes.
    target: str
    # How long it lasts, in leases: from, to.
    lasts: tuple[float, float]
    per_hundred: int
    # Whether it takes a host's Tasks away from it, and whether it can hold up their rescue.
    loses_host: bool = False
    delays: bool = False


FAULTS = (
    Fault("kill -9 a host", kill_host, "host", (0, 1.25), 12, loses_host=True),
    Fault("freeze a host", freeze_host, "host", (1.25, 1.5), 10, loses_host=True),
    Fault("partition a host", partition, "host", (1.25, 1.5), 10, loses_host=True),
    Fault("kill -9 a guard", kill_guard, "guard", (0, 0), 9),
    Fault("kill -9 Redis", kill_server, "redis", (0, 0.2), 7, delays=True),
    Fault("flush Redis", flush_redis, "redis", (0, 0), 7, delays=True),
    Fault("restart Postgres", crash_postgres, "postgres", (0, 0.4), 6, delays=True),
    Fault("double every message", double_messages, "redis", (0.2, 0.4), 5),
    Fault("restart the control plane", restart_control_plane, "fleet", (0, 0.25), 3, delays=True),
    Fault("cut a host's power", cut_power, "host", (0.25, 1.25), 5, loses_host=True),
    Fault("kill -9 the tick", kill_service("tick"), "fleet", (0.2, 0.2), 2, delays=True),
    Fault("kill -9 the git server", kill_server, "git", (0.1, 0.4), 3, delays=True),
    Fault("freeze a guard", freeze_guard, "guard", (0, 0), 4),
    Fault("freeze a host briefly", freeze_host, "host", (0.1, 0.4), 4),
    Fault("partition a host briefly", partition, "host", (0.1, 0.4), 5),
    Fault("run a second beat", second_beat, "fleet", (0.5, 0.5), 3),
    Fault("kill -9 beat", kill_service("beat"), "fleet", (0.2, 0.2), 2, delays=True),
    Fault("kill -9 the gateway", kill_service("gateway"), "fleet", (0.2, 0.2), 2, delays=True),
    Fault("lose Postgres for long", crash_postgres, "postgres", (1.25, 1.25), 1, delays=True),
)


def deal(count, random, kinds=FAULTS):
    """Every kind once, in the order above, before any kind twice. Then shuffled."""
    deck = [fault for nth in range(100) for fault in kinds if nth < fault.per_hundred]
    hand = [deck[place % len(deck)] for place in range(count)]
    random.shuffle(hand)
    return hand
