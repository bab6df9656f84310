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
# It stops reading early, which kills the command before it. That is no failure, but any other is.
_EARLY_READER = re.compile(r"\|\s*(head\b|grep\b[^|\n]* (-\w*[qm]|--quiet|--max-count))")
_PIPEFAIL_BUT_FOR_SIGPIPE = (
    "_piped() { [ $1 = 0 ] && [ ${!#} = 0 ] || return $1; "
    "for _it; do [ $_it = 0 ] || [ $_it = 141 ] || return $_it; done; }"
)
_JUDGE_PIPE = '_piped $? "${PIPESTATUS[@]}"'
_PIPE_END = re.compile(r"&&|\|\||\)|;\s*(then|do)\b")
_LINE_END = re.compile(r"(?<![\\\s])[ \t]*(?:[ \t]#|[;\n](?!\s*(?:then|do)\b))")


@lru_cache(maxsize=256)
def shell_argv(script: str, *, keep_going: bool = False) -> tuple[str, ...]:
    """With `keep_going`, as for a teardown, the lines after a failure still run."""
    shell, script = _shell(), f"{script}\n"
    is_ours_to_set = "pipefail" in shell and "pipefail" not in script
    judges_pipes = is_ours_to_set and shell[0].endswith("bash") and _EARLY_READER.search(script)
    if judges_pipes:
        script = _judging_inner_pipes(script)
    ends = [it.start() for it in _LINE_END.finditer(script) if _ends_a_command(script, it.start())]
    lines = [script[start:end] for start, end in pairwise([0, *ends, len(script)])]
    read_early = [bool(_EARLY_READER.search(it)) for it in lines]
    for nth, end in reversed([*enumerate(ends)]):
        # The pipe may begin on an earlier line, as in `for …; done | head`.
        read_early[nth] |= read_early[nth + 1] and not _parses(shell, script[:end])
    modes = [("+o" if it else "-o") * is_ours_to_set for it in read_early]
    checked = f"{_PRELUDE}; _line 0 {modes[0]}; {lines[0]}"
    if judges_pipes:
        checked = f"{_PIPEFAIL_BUT_FOR_SIGPIPE}; {checked}"
    for (before, mode), line in zip(pairwise(modes), lines[1:], strict=True):
        if judges_pipes and before == "+o":
            checked += f"; {_JUDGE_PIPE}"
        checked += f"; _line $? {mode}{line}"
    if keep_going:
        return (*shell, "-c", f"{checked}\nexit ${{_failed:-$?}}")
    return (*shell, "-e", "-c", checked)


def _judging_inner_pipes(script: str) -> str:
    """Those that end before their line does, as in `test | head && deploy` or `$(ls | head)`."""
    places = {
        end.start()
        for reader in _EARLY_READER.finditer(script)
        for end in _PIPE_END.finditer(script, reader.end(), script.index("\n", reader.end()))
    }
    ends = sorted(at for at in places if _ends_a_command(script, at))
    pieces = (script[start:end] for start, end in pairwise([0, *ends, len(script)]))
    return f" && {_JUDGE_PIPE} ".join(pieces)


@cache
def _shell() -> tuple[str, ...]:
    """Only bash tells how each command of a pipe ended. With `xpg_echo`, it echoes as dash does."""
    bash = shutil.which("bash", path=os.defpath) or "bash"
    choices = ((bash, "-O", "xpg_echo", "-o", "pipefail"), ("/bin/sh", "-o", "pipefail"))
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
