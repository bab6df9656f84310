"""The token that `gh` or `glab` is signed in with."""

import json
import shutil
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress

from foreman.guard.children import spawn
from foreman.model.forge import Server

_SECONDS = 15
# glab's refresh token can be used only once.
_refreshing = threading.Lock()


def token_of_login(server: Server, environ: Mapping[str, str]) -> str:
    """Empty if there is none."""
    program = server.cli and shutil.which(server.cli, path=environ.get("PATH"))
    if not program:
        return ""
    if server.cli == "gh":
        return _output(environ, program, "auth", "token", "--hostname", server.name)
    # A browser login lasts two hours, and this command renews it. --repo only picks the server.
    with _refreshing, suppress(ValueError, KeyError, TypeError):
        said = _output(environ, program, "auth", "credential-helper", "--repo", f"{server.url}/a/b")
        return str(json.loads(said)["token"]["token"])
    # This glab is older than that command, or another process has just renewed the login.
    return _output(environ, program, "config", "get", "token", "--host", server.name)


def _output(environ: Mapping[str, str], *argv: str) -> str:
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with spawn(list(argv), env=environ, cwd="/", **pipes) as process:
        try:
            said, _ = process.communicate(timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            return ""
    return "" if process.returncode else said.decode(errors="replace").strip()
