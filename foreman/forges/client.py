"""From a repository's URL to a client for it."""

from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from foreman.db.database import Database
from foreman.errors import ForemanError
from foreman.forges import forks
from foreman.forges.errors import Refused
from foreman.forges.gitea import Gitea
from foreman.forges.github import GitHub
from foreman.forges.gitlab import GitLab
from foreman.forges.http import Http
from foreman.forges.protocol import Forge
from foreman.forges.tokens import token_for
from foreman.model.forge import ForgeKind, Location, Server

_CLIENTS: dict[ForgeKind, Callable[[Http, str], Forge]] = {
    ForgeKind.GITHUB: GitHub,
    ForgeKind.GITLAB: GitLab,
    ForgeKind.GITEA: Gitea,
}
_FORK_CLIENTS: dict[ForgeKind, Callable[[Http, str, str], Forge]] = {
    ForgeKind.GITHUB: forks.GitHubFork,
    ForgeKind.GITLAB: forks.GitLabFork,
    ForgeKind.GITEA: forks.GiteaFork,
}
_API_PATHS = {ForgeKind.GITHUB: "/api/v3", ForgeKind.GITLAB: "/api/v4", ForgeKind.GITEA: "/api/v1"}


def api_url(server: Server) -> str:
    if server.name == "github.com" or server.name.endswith(".ghe.com"):
        return f"https://api.{server.name}"
    return server.url + _API_PATHS[server.kind]


def api_host(server: Server) -> str:
    """What its limits are kept under."""
    return urlsplit(api_url(server)).netloc


def api_of(server: Server, environ: Mapping[str, str], database: Database) -> Http:
    """Raises `NoToken`."""
    headers = {"Authorization": f"Bearer {token_for(server, environ)}"}
    if server.kind == ForgeKind.GITHUB:
        headers["Accept"] = "application/vnd.github+json"
    # The hosted services allow about one write a second.
    hosted = server.name in ("github.com", "gitlab.com") or server.name.endswith(".ghe.com")
    return Http(api_url(server), headers, database, write_gap=1 if hosted else 0)


def connect(location: Location, environ: Mapping[str, str], database: Database) -> Forge:
    """Makes no request. Raises `NoToken`."""
    server = location.server
    http = api_of(server, environ, database)
    if location.fork:
        return _FORK_CLIENTS[server.kind](http, location.path, location.fork)
    return _CLIENTS[server.kind](http, location.path)


def require_access(location: Location, forge: Forge) -> None:
    """Raises `ServerDown`, or a `ForemanError` that says why no pull request could be opened."""
    token = f"the token in {' or '.join(location.server.token_variables)}"
    where = f"{location.fork or location.path} on {location.server.name}"
    try:
        if isinstance(forge, forks.FromFork) and (why := forks.why_not_a_fork(location, forge)):
            raise ForemanError(why)
        allowed = forge.may_push()
    except Refused as refusal:
        said = f"{token} does not open {where}: {refusal}."
        if refusal.status == 404:  # which a wrong path, kind or address gets too
            server = location.server
            said += (
                f" Check its access, the repository's name, and that {server.url} is the address "
                f"of a {server.kind} server."
            )
        raise ForemanError(said) from None
    if not allowed:
        raise ForemanError(f"{token} may read {where} but not write to it.")
