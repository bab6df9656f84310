"""Real processes and real signals."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from foreman.errors import Interrupted, LeaseLost
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Command, LaunchFailed, run_captured
from tests.support.waiting import is_alive, pid_in, until

FOREVER = float("inf")
# The worst descendant: in a session of its own, orphaned at once, and deaf to SIGTERM.
STUBBORN = """(setsid sh -c 'trap "" TERM; echo $$ > stubborn; exec sleep 600' &)
until [ -s stubborn ]; do sleep 0.01; done"""
OWNER = """
import os, sys
from pathlib import Path
from foreman.errors import Interrupted
from foreman.guard.children import adopt_strays
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Command, run_captured
adopt_strays()
os.environ["OWNER"] = str(os.getpid())
try:
    command = Command(["sh", "-c", sys.argv[1]], Path.cwd(), os.environ)
    run_captured(command, Lease(now() + float(sys.argv[2])), 600)
except Interrupted:
    sys.exit(3 if os.path.exists("/proc/" + Path("stubborn").read_text().strip()) else 0)
"""


def shell(tmp_path, script, lease=None, timeout=60, stdin=b""):
    command = Command(["sh", "-c", script], tmp_path, {"PATH": os.environ["PATH"]}, stdin)
    return run_captured(command, lease or Lease(FOREVER), timeout)


@pytest.fixture
def owner(tmp_path):
    started = []

    def start(lease_seconds, then=":"):
        argv = [sys.executable, "-c", OWNER, f"{STUBBORN}; {then}; sleep 600", str(lease_seconds)]
        started.append(subprocess.Popen(argv, cwd=tmp_path))
        return started[0], pid_in(tmp_path / "stubborn")

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_output_and_exit_code_come_back(tmp_path):
    done = shell(tmp_path, "head -c 2; printf '\\377' >&2; exit 7", stdin=b"hi" * 500_000)
    assert (done.exit_code, done.stdout_tail, done.stderr_tail) == (7, "hi", "\ufffd")


def test_a_pipe_in_the_command_still_breaks(tmp_path):
    assert shell(tmp_path, "yes | head -1").stderr_tail == ""


def test_nothing_outlives_a_command_that_exits(tmp_path):
    assert shell(tmp_path, STUBBORN).exit_code == 0
    assert not is_alive(pid_in(tmp_path / "stubborn"))


def test_a_command_past_its_limit_is_killed_even_if_it_never_stops_printing(tmp_path):
    done = shell(tmp_path, "trap '' TERM; yes", timeout=0.1)
    assert (done.exit_code, done.timed_out) == (-1, True)


def test_a_missing_program_is_not_an_exit_code(tmp_path):
    with pytest.raises(LaunchFailed, match="no-such-program could not be started"):
        run_captured(Command(["no-such-program"], tmp_path, {}), Lease(FOREVER), 5)


@pytest.mark.parametrize(
    ("end", "error"), [(Lease.lose, LeaseLost), (lambda lease: lease.interrupt("x"), Interrupted)]
)
def test_the_tree_is_gone_before_the_owner_hears_of_its_lease(tmp_path, end, error):
    lease = Lease(FOREVER)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(shell, tmp_path, f"{STUBBORN}; sleep 600", lease)
        stubborn = pid_in(tmp_path / "stubborn")
        end(lease)
        assert isinstance(running.exception(), error)
    assert not is_alive(stubborn)


def test_a_renewed_lease_keeps_the_command_alive(tmp_path):
    first = now() + 2
    lease = Lease(first)
    with ThreadPoolExecutor() as pool:
        script = "echo $$ > pid; until [ -e go ]; do sleep 0.02; done"
        running = pool.submit(shell, tmp_path, script, lease)
        pid_in(tmp_path / "pid")
        lease.extend(FOREVER)
        until(lambda: now() > first + 0.6, "the first deadline to be well past")
        (tmp_path / "go").touch()
        assert running.result().exit_code == 0


def test_a_lapsed_lease_is_not_revived():
    lease = Lease(now() - 1)
    lease.extend(FOREVER)
    assert not lease.held


def test_the_tree_dies_with_its_owner(owner):
    process, stubborn = owner(600)
    process.kill()
    until(lambda: not is_alive(stubborn), "the tree to die")


def test_the_tree_dies_at_the_deadline_when_its_owner_is_frozen(owner):
    # From inside, since on a busy machine the lease could end before this test's next line.
    process, stubborn = owner(4, then="kill -STOP $OWNER")
    until(lambda: not is_alive(stubborn), "the tree to die")
    assert psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def test_the_owner_ends_the_tree_of_a_killed_guard_before_it_goes_on(owner):
    process, _ = owner(600)
    [guard] = psutil.Process(process.pid).children()
    guard.kill()
    assert process.wait() == 0


def test_the_tree_dies_at_the_deadline_when_its_guard_is_frozen(tmp_path):
    with pytest.raises(LeaseLost):
        shell(tmp_path, f"{STUBBORN}; kill -STOP $PPID; sleep 600", Lease(now() + 2))
    assert not is_alive(pid_in(tmp_path / "stubborn"))


def test_a_frozen_guard_does_not_hold_a_command_past_its_limit(tmp_path):
    assert shell(tmp_path, "kill -STOP $PPID; sleep 600", timeout=0.5).timed_out


def test_a_command_inherits_nothing_of_its_guard(tmp_path):
    done = shell(tmp_path, "ls /proc/$$/fd; kill -TERM 0")
    assert (done.stdout_tail.split(), done.exit_code) == (["0", "1", "2"], -signal.SIGTERM)
