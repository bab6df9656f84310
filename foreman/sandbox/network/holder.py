"""Makes network namespaces, and hands out sockets in each until its owner lets go of it.

    python -I -S holder.py FD

For each socket that the owner sends on FD, a child makes one namespace and answers on that socket.
Every address is local there. So whatever a command connects to, the host can listen in its place.
Each Dispatch needs one, and a fork takes far less time and memory than a new Python.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import fcntl
import os
import sys

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_FLAGS, _UP = 0x8914, 0x49


def _words(*numbers: tuple[int, int]) -> bytes:
    return b"".join(number.to_bytes(size, sys.byteorder) for number, size in numbers)


def _make_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_USER | _NEW_NETWORK):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())
    routes = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW)
    fcntl.ioctl(routes, _SET_FLAGS, b"lo".ljust(16, b"\0") + _words((_UP, 24)))
    for family in (_socket.AF_INET, _socket.AF_INET6):
        # `ip route add local default dev lo`. It fails for IPv6 only where there is none.
        header = _words((36, 4), (24, 2), (0x405, 2), (0, 8))
        route = bytes([family, 0, 0, 0, 255, 3, 254, 2, 0, 0, 0, 0])
        routes.send(header + route + _words((8, 2), (4, 2), (1, 4)))
        errno = -int.from_bytes(routes.recv(256)[16:20], sys.byteorder, signed=True)
        if errno and family == _socket.AF_INET:
            raise OSError(errno, os.strerror(errno))


def _send(owner: _socket.socket, *fds: int) -> None:
    packed = _words(*((fd, 4) for fd in fds))
    owner.sendmsg([b"%d" % os.getpid()], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])


def _hold(owner: _socket.socket) -> None:
    try:
        _make_namespace()
    except OSError as error:
        owner.send(b"%d" % (error.errno or 1))
        return
    _send(owner, *(os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("user", "net")))
    while asked := owner.recv(2):
        try:
            made = _socket.socket(*asked)
        except OSError as error:
            owner.send(b"%d" % (error.errno or 1))
        else:
            _send(owner, made.fileno())
            made.close()


def main() -> None:
    requests = _socket.socket(fileno=int(sys.argv[1]))
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # so the kernel reaps them
    while given := requests.recvmsg(1, _socket.CMSG_LEN(4))[1]:
        line = _socket.socket(fileno=int.from_bytes(given[0][2], sys.byteorder))
        if not os.fork():
            requests.close()
            return _hold(line)
        line.close()
    return None


if __name__ == "__main__":
    main()
    os._exit(0)
