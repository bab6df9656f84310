"""The guard: runs one command, and ends its whole tree of processes when its time is up.

    python -I -S start.py CONTROL_FD ENTRY_FD DEADLINE GRACE SIGNAL COMMAND...

The owner writes lines to the control socket: a later deadline, or `stop`. The tree ends when the
command exits, the owner says stop, the owner dies, or the deadline passes. Once nothing of it is
left, the guard writes back one line, `WHY DETAIL`, and exits. ENTRY_FD is the way into a sandbox,
or -1.

One of these runs beside every turn, so it imports only a little of the standard library.
"""

import ctypes
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:  # The same, without the enums, which would add a quarter to every guard's start.
    import _signal as signal

_PR_SET_CHILD_SUBREAPER = 36
# select() does not count time spent suspended, so the clock is read at least this often.
_LONGEST_WAIT = 0.5


def now() -> float:
    """A clock that all processes share and that runs on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent dies. Linux only."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def children() -> set[int]:
    """Reading all of /proc is slow, and most commands leave nothing to look for."""
    return _children_of(os.getpid()) if _has_children() else set()


def _children_of(pid: int) -> set[int]:
    found = set()
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as stat:
                    parent = int(stat.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            if parent == pid:
                found.add(int(name))
    return found


def group_of(leader: int) -> int:
    """The command's own process group. bubblewrap would die of a signal, and take it along."""
    try:
        with open(f"/proc/{leader}/comm", "rb") as name:
            inside = _children_of(leader) if name.read() == b"bwrap\n" else ()
        return next((os.getpgid(pid) for pid in inside), leader)
    except OSError:
        return leader


def kill_children(spared: set[int]) -> None:
    """Each death hands us the next generation, so this repeats until there is none."""
    while doomed := [pid for pid in children() - spared if _send(pid, signal.SIGKILL)]:
        for pid in doomed:
            os.waitpid(pid, 0)


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _reap(leader: int) -> int | None:
    """Collects every dead child. Returns the leader's exit code if it is among them."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == leader:
            return os.waitstatus_to_exitcode(status)
        if pid == 0:
            return None


def _watch(
    leader: int, control: int, signals: int, deadline: float, grace: float, stop_signal: int
) -> str:
    why, kill_at = "exited", float("inf")
    sources, unread = [control, signals], b""
    while (code := _reap(leader)) is None:
        remaining = min(deadline, kill_at) - now()
        if remaining <= 0:
            _send(-leader, signal.SIGKILL)
            os.waitpid(leader, 0)
            return f"{'expired' if deadline < kill_at else why} {-signal.SIGKILL}"
        ready = select.select(sources, [], [], min(remaining, _LONGEST_WAIT))[0]
        asked = None
        if signals in ready and set(os.read(signals, 256)) - {signal.SIGCHLD}:
            asked = "signalled"
        if control in ready:
            data = _receive(control)
            if not data:
                sources.remove(control)
                asked = "stopped"
            *lines, unread = (unread + data).split(b"\n")
            deadline = max([deadline, *(float(line) for line in lines if line != b"stop")])
            asked = "stopped" if b"stop" in lines else asked
        if asked and why == "exited":
            why, kill_at = asked, now() + grace
            _send(-group_of(leader), stop_signal)
    return f"{why} {code}"


def _receive(control: int) -> bytes:
    try:
        return os.read(control, 65536)
    except ConnectionResetError:
        return b""


def _launch(argv: list[str], entry: int) -> int:
    """As the leader of a process group. Importing `subprocess` would add a third to our start."""
    for fd in map(int, os.listdir("/dev/fd")):
        if fd > 2 and os.path.exists(f"/dev/fd/{fd}"):  # the listing's own is closed by now
            os.set_inheritable(fd, False)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    if entry >= 0:
        return int(__import__("enter").launch(argv, entry, ignored_by_python))
    return os.posix_spawnp(argv[0], argv, os.environ, setpgroup=0, setsigdef=ignored_by_python)


def _run(
    control: int, entry: int, deadline: float, grace: float, stop_signal: int, argv: list[str]
) -> str:
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    if now() >= deadline:
        return "expired 0"
    try:
        leader = _launch(argv, entry)
    except OSError as error:
        return f"unlaunched {error.errno}"
    try:
        return _watch(leader, control, signals, deadline, grace, stop_signal)
    finally:
        _send(-leader, signal.SIGKILL)
        kill_children(set())


def main() -> None:
    control, entry = map(int, sys.argv[1:3])
    adopt_orphans()
    deadline, grace = map(float, sys.argv[3:5])
    status = _run(control, entry, deadline, grace, int(sys.argv[5]), sys.argv[6:])
    try:
        os.write(control, f"{status}\n".encode())
    except OSError:
        os._exit(1)  # the owner is gone
    os._exit(0)  # the owner waits for this, and there is nothing to tidy
