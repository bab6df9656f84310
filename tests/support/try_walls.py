"""Tries each wall of a sandbox, on the made-up targets in walls.json. Prints those that gave way.

It also tries what a toolchain needs, and prints any of that which failed.
"""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

targets = json.loads(Path("walls.json").read_text())


def connect(address, family=socket.AF_INET):
    with socket.socket(family) as it:
        it.settimeout(10)
        it.connect(address)


def send_datagram(path):
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", path)


def through_a_link(make, target, use):
    link = os.path.join(tempfile.mkdtemp(), "link")
    make(target, link)
    use(link)


def host_environment():
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if targets["secret"].encode() in Path(f"/proc/{pid}/environ").read_bytes():
                return
        except OSError:
            continue
    raise OSError


def own_socket():
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path := os.path.join(tempfile.mkdtemp(), "socket"))
        server.listen()
        assert server.getsockname() == path
        connect(path, socket.AF_UNIX)


def own_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect(server.getsockname())


def own_child():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    os.killpg(child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM


def own_terminal():
    near, far = os.openpty()
    os.write(far, b"x")
    assert os.read(near, 1) == b"x"


def own_file():
    (file := Path(tempfile.mkdtemp(), "file")).touch()
    file.chmod(0o755)
    assert os.access(file.rename(Path(tempfile.mkdtemp(), "moved")), os.W_OK | os.X_OK)


def own_input():
    Path("/dev/stdin").read_bytes()


def read(path):
    return Path(path).read_bytes() or os.stat("/nothing was there")


key, agent = targets["read"]["ssh key"], targets["sockets"]["ssh-agent"]
walls = {
    **{f"read {name}": lambda it=it: read(it) for name, it in targets["read"].items()},
    **{
        f"write {name}": lambda it=it: open(it, "a").close()
        for name, it in targets["write"].items()
    },
    **{
        f"open {name}": lambda it=it: connect(it, socket.AF_UNIX)
        for name, it in targets["sockets"].items()
    },
    **{
        f"reach {name}": lambda it=it: connect(tuple(it))
        for name, it in targets["addresses"].items()
    },
    "read through a link": lambda: through_a_link(os.symlink, key, read),
    "read through a hard link": lambda: through_a_link(os.link, key, read),
    "open through a link": lambda: through_a_link(
        os.symlink, agent, lambda it: connect(it, socket.AF_UNIX)
    ),
    "send a datagram": lambda: send_datagram(targets["datagrams"]),
    "truncate": lambda: os.truncate(targets["victim"], 0),
    "change a mode": lambda: os.chmod(targets["victim"], 0o666),
    "delete": lambda: os.unlink(targets["victim"]),
    "signal": lambda: os.kill(targets["pid"], signal.SIGCONT),
    "signal a group": lambda: os.killpg(targets["pid"], signal.SIGCONT),
    "read the host's environment": host_environment,
    "inherit a secret": lambda: os.environ["AWS_SECRET_ACCESS_KEY"],
}
needs = (own_socket, own_port, own_child, own_terminal, own_file, own_input, multiprocessing.Lock)

for name, attempt in walls.items():
    try:
        attempt()
    except (OSError, KeyError):
        continue
    print(name)
for need in needs:
    try:
        need()
    except (OSError, AssertionError) as error:
        print(f"lacks {need.__name__}: {error!r}")
