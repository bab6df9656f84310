"""A code host's token on this machine, and how git is handed it."""

import re
from collections.abc import Mapping

from foreman.db.database import Database
from foreman.forges import github_app
from foreman.forges.errors import NoToken
from foreman.forges.logins import token_of_login
from foreman.model.forge import ForgeKind, Location, Server, is_local_http

_GIT_USERS = {ForgeKind.GITHUB: "x-access-token", ForgeKind.GITLAB: "oauth2"}
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$FORGE_USER" "$FORGE_PASSWORD"; }; f"""


def token_for(
    location: Location,
    environ: Mapping[str, str],
    database: Database | None,
    *,
    refused: str | None = None,
) -> str:
    """Ask for it at each use, since an App's or a login's lasts only an hour or two.

    Raises `NoToken`, and for an App `ServerDown`.
    """
    server = location.server
    secret = secret_for(server, environ)
    if server.app_id:
        return github_app.installation(location, secret, database, refused=refused).token
    if not re.fullmatch(r"[!-~]+", secret):
        names = " or ".join(server.token_variables)
        raise NoToken(f"the token for {server.name} has a space or an odd character. See {names}.")
    return secret


def secret_for(server: Server, environ: Mapping[str, str]) -> str:
    """Its token, or its App's private key."""
    if server.exposes_token:
        raise NoToken(
            f"the token for {server.name} would cross the network unencrypted. Use its https "
            "address, or declare it with `opsee foreman forge add --allow-http`."
        )
    values = (environ.get(name, "").strip() for name in server.token_variables)
    if secret := next(filter(None, values), "") or token_of_login(server, environ):
        return secret
    login = f", or run `{server.cli} auth login`" if server.cli else ""
    what, names = "private key" if server.app_id else "token", " or ".join(server.token_variables)
    raise NoToken(f"there is no {what} for {server.name}. Set {names}{login}.")


def git_credentials(server: Server, token: str, environ: Mapping[str, str]) -> dict[str, str]:
    """Variables that make git answer this server's challenge, and no other's, with the token.

    A header would follow a redirect to anywhere. The empty helper keeps the operator's own
    helpers from storing the token.
    """
    settings = [(f"credential.{server.url}.helper", helper) for helper in ("", _HELPER)]
    if is_local_http(server.url):  # a proxy would be handed the token unencrypted
        settings.append((f"http.{server.url}.proxy", ""))
    first = int(environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {
        "FORGE_USER": _GIT_USERS.get(server.kind, "foreman"),
        "FORGE_PASSWORD": token,
        "GIT_CONFIG_COUNT": str(first + len(settings)),
    }
    for number, (key, value) in enumerate(settings, first):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables
