"""Running a recipe's script so that any command that fails, fails it."""

import os
import shutil
import subprocess
from functools import cache, lru_cache

from foreman.guard.children import spawn

# `set -e` overlooks a line like `build && test` or `! grep`. After a script's own `set +e`, the
# status is left for the next line to read.
_CHECK = (
    "_was=$?; case $_was:$- in 0:*) ;; *e*) exit $_was;; *) _failed=$_was; (exit $_was);; esac; "
)


def shell_argv(script: str, *, keep_going: bool = False) -> list[str]:
    """With `keep_going`, as for a teardown, the lines after a failure still run."""
    checked = _CHECK.join(_statements(script))
    if keep_going:
        return [*_shell(), "-c", f"{checked}\nexit ${{_failed:-$?}}"]
    return [*_shell(), "-e", "-c", checked]


@cache
def _shell() -> tuple[str, ...]:
    """Older versions of dash have no `pipefail`. With `xpg_echo`, bash echoes as dash does."""
    bash = shutil.which("bash", path=os.defpath) or "bash"
    choices = (("/bin/sh", "-o", "pipefail"), (bash, "-O", "xpg_echo", "-o", "pipefail"))
    return next((shell for shell in choices if _parses(shell, ":")), ("/bin/sh",))


@lru_cache(maxsize=256)
def _statements(script: str) -> tuple[str, ...]:
    """Its lines, joined wherever the shell says that a statement goes on."""
    *lines, last = script.split("\n")
    statements, pending = [], ""
    for line in lines:
        pending += f"{line}\n"
        if _parses(_shell(), f"{{\n{pending}}}"):
            statements.append(pending)
            pending = ""
    return (*statements, pending + last)


def _parses(shell: tuple[str, ...], script: str) -> bool:
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    try:
        return spawn([*shell, "-n", "-c", script], env={}, **quiet).wait() == 0
    except FileNotFoundError:
        return False
