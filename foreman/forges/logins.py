"""The token that `gh` or `glab` is signed in with."""

import json
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress

from foreman.guard.children import output_of
from foreman.model.forge import Server

_SECONDS = 15
# glab's refresh token can be used only once.
_refreshing = threading.Lock()


def token_of_login(server: Server, environ: Mapping[str, str]) -> str:
    """Empty if there is none."""
    program = server.cli and shutil.which(server.cli, path=environ.get("PATH"))
    if not program:
        return ""

    def ask(*words: str) -> str:
        return output_of([program, *words], environ, _SECONDS)

    if server.cli == "gh":
        return ask("auth", "token", "--hostname", server.name)
    # A browser login lasts two hours, and this command renews it. --repo only picks the server.
    with _refreshing, suppress(ValueError, KeyError, TypeError):
        said = ask("auth", "credential-helper", "--repo", f"{server.url}/a/b")
        return str(json.loads(said)["token"]["token"])
    # This glab is older than that command, or another process has just renewed the login.
    return ask("config", "get", "token", "--host", server.name)
