import os
import pty
import re
import subprocess
from contextlib import suppress

from tests.support.fleet import plan


def test_a_wait_draws_progress_on_a_terminal_and_plain_lines_in_a_pipe(live, origin):
    live.agent()
    repo = "--repo", origin.url
    piped = live.opsee("foreman submit - --wait", *repo, stdin=plan("piped")).stdout
    assert re.search(r"^\d\d:\d\d:\d\d  OPS-\d+  in review$", piped, re.MULTILINE)
    assert "\x1b" not in piped

    (live.scratch / "plan.md").write_text(plan("watched"))
    screen, terminal = pty.openpty()
    argv = [live.program, "foreman", "submit", "plan.md", "--wait", *repo]
    with subprocess.Popen(argv, cwd=live.cwd, env=live.env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        drawn = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while chunk := reader.read(4096):
                drawn += chunk
    bar, _, after_the_last_erasure = drawn.decode().rpartition("\x1b[J")
    assert "━" in bar
    assert after_the_last_erasure.lstrip().startswith("Run summary")
