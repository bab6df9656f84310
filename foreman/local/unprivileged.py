"""Runs Postgres, which refuses to be root, from a root-owned home. Linux only.

    python -I -S unprivileged.py UID GID COMMAND...

The command runs as another user but keeps one capability, to pass file permissions. So it reaches
a 0700 home and binaries under /root, and no directory has to be opened to other users.
"""

import ctypes
import os
import sys

_CAP_DAC_OVERRIDE = 1
_CAPABILITY_VERSION_3 = 0x20080522
_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP = 28, 4
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 47, 2


def _check(result: int, what: str) -> None:
    if result:
        sys.exit(
            f"Cannot run Postgres from a root-owned home ({what}: "
            f"{os.strerror(ctypes.get_errno())}). Run as another user, or set OPSEE_DATABASE_URL."
        )


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    # Keeps capabilities across setuid, and makes access(2), which Postgres uses, honour them.
    _check(libc.prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP, 0, 0, 0), "securebits")
    os.setgroups([])
    os.setgid(int(sys.argv[2]))
    os.setuid(int(sys.argv[1]))
    only = 1 << _CAP_DAC_OVERRIDE
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    _check(libc.capset(header, (ctypes.c_uint32 * 6)(only, only, only)), "capset")
    _check(libc.prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_DAC_OVERRIDE, 0, 0), "ambient")
    os.execv(sys.argv[3], sys.argv[3:])


if __name__ == "__main__":
    main()
