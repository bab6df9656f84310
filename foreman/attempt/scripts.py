"""Running a recipe's script so that any command that fails, fails it."""

import os
import re
import shutil
import subprocess
from functools import cache, lru_cache
from itertools import pairwise

from foreman.guard.children import spawn

# Called after each line, to fail as that line did: `set -e` overlooks `build && test` and `! grep`.
# It also turns `pipefail` on or off for the next line.
_PRELUDE = "_line() { [ $1 = 0 ] || _failed=$1; [ $# = 1 ] || set $2 pipefail; return $1; }"
# It stops reading early, which kills the command before it. That is no failure.
_EARLY_READER = re.compile(r"\|\s*(head\b|grep\b[^|\n]* (-\w*[qm]|--quiet|--max-count))")
_LINE_END = re.compile(r"(?<![\\\s])[ \t]*(?:[ \t]#|\n(?!\s*(?:then|do)\b))")


@lru_cache(maxsize=256)
def shell_argv(script: str, *, keep_going: bool = False) -> tuple[str, ...]:
    """With `keep_going`, as for a teardown, the lines after a failure still run."""
    shell = _shell()
    ends = [it.start() for it in _LINE_END.finditer(script) if _ends_a_command(script, it.start())]
    lines = [script[start:end] for start, end in pairwise([0, *ends, len(script)])]
    is_ours_to_set = "pipefail" in shell and "pipefail" not in script
    modes = [("+o" if _EARLY_READER.search(it) else "-o") * is_ours_to_set for it in lines]
    checked = f"{_PRELUDE}; _line 0 {modes[0]}; {lines[0]}"
    for mode, line in zip(modes[1:], lines[1:], strict=True):
        checked += f"; _line $? {mode}{line}"
    if keep_going:
        return (*shell, "-c", f"{checked}\nexit ${{_failed:-$?}}")
    return (*shell, "-e", "-c", checked)


@cache
def _shell() -> tuple[str, ...]:
    """Older versions of dash have no `pipefail`. With `xpg_echo`, bash echoes as dash does."""
    bash = shutil.which("bash", path=os.defpath) or "bash"
    choices = (("/bin/sh", "-o", "pipefail"), (bash, "-O", "xpg_echo", "-o", "pipefail"))
    return next((shell for shell in choices if _parses(shell, ":")), ("/bin/sh",))


def _ends_a_command(script: str, at: int) -> bool:
    """The shell is asked. Inside a quotation or a comment, even nonsense would parse."""
    command, nonsense = (f"{script[:at]}{probe}{script[at:]}" for probe in ("; :", "; ; :"))
    return _parses(_shell(), command) and not _parses(_shell(), nonsense)


def _parses(shell: tuple[str, ...], script: str) -> bool:
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    try:
        return spawn([*shell, "-n", "-c", script], env={}, **quiet).wait() == 0
    except FileNotFoundError:
        return False
