"""A code host's token on this machine, and how git is handed it."""

import re
import shutil
import subprocess
from collections.abc import Mapping

from foreman.forges.errors import NoToken
from foreman.guard.children import spawn
from foreman.model.forge import ForgeKind, Server

_LOGIN_SECONDS = 15
_GIT_USERS = {ForgeKind.GITHUB: "x-access-token", ForgeKind.GITLAB: "oauth2"}
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$FORGE_USER" "$FORGE_PASSWORD"; }; f"""


def token_for(server: Server, environ: Mapping[str, str]) -> str:
    values = (environ.get(name, "").strip() for name in server.token_variables)
    token = next(filter(None, values), "") or _from_login(server, environ)
    names = " or ".join(server.token_variables)
    if not token:
        login = f", or run `{server.login[0]} auth login`" if server.login else ""
        raise NoToken(f"there is no token for {server.name}. Set {names}{login}.")
    if not re.fullmatch(r"[!-~]+", token):
        raise NoToken(f"the token for {server.name} has a space or an odd character. See {names}.")
    return token


def _from_login(server: Server, environ: Mapping[str, str]) -> str:
    program = server.login and shutil.which(server.login[0], path=environ.get("PATH"))
    if not program:
        return ""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with spawn([program, *server.login[1:]], env=environ, cwd="/", **pipes) as process:
        try:
            said, _ = process.communicate(timeout=_LOGIN_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            return ""
    return "" if process.returncode else said.decode(errors="replace").strip()


def git_credentials(server: Server, token: str, environ: Mapping[str, str]) -> dict[str, str]:
    """Variables that make git answer this server's challenge, and no other's, with the token.

    A header would follow a redirect to anywhere. The empty helper keeps the operator's own
    helpers from storing the token.
    """
    first = int(environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {
        "FORGE_USER": _GIT_USERS.get(server.kind, "foreman"),
        "FORGE_PASSWORD": token,
        "GIT_CONFIG_COUNT": str(first + 2),
    }
    for number, helper in enumerate(("", _HELPER), first):
        variables[f"GIT_CONFIG_KEY_{number}"] = f"credential.{server.url}.helper"
        variables[f"GIT_CONFIG_VALUE_{number}"] = helper
    return variables
