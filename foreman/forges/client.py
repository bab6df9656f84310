"""From a repository's URL to a client for it."""

from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

from foreman.db.database import Database
from foreman.forges import forks, github_app
from foreman.forges.errors import NoAccess, NotAFork, NoToken, Refused
from foreman.forges.gitea import Gitea
from foreman.forges.github import GitHub
from foreman.forges.gitlab import GitLab
from foreman.forges.http import TIMEOUT_SECONDS, Http
from foreman.forges.protocol import Forge
from foreman.forges.rate_limits import GITHUB_CONTENT
from foreman.forges.tokens import secret_for, token_for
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


def api_host(server: Server) -> str:
    """What its limits are kept under."""
    return urlsplit(server.api_url).netloc


def api_of(
    location: Location,
    environ: Mapping[str, str],
    database: Database | None,
    timeout: float = TIMEOUT_SECONDS,
    url: str | None = None,
) -> Http:
    """`url` is another of the server's APIs than its usual one."""
    server = location.server

    def headers(refused: str | None = None) -> dict[str, str]:
        token = token_for(location, environ, database, refused=refused)
        accept = (
            {"Accept": "application/vnd.github+json"} if server.kind == ForgeKind.GITHUB else {}
        )
        return {"Authorization": f"Bearer {token}", **accept}

    def renew(refused: Mapping[str, str]) -> Mapping[str, str]:
        try:
            return headers(refused["Authorization"].removeprefix("Bearer "))
        except NoToken:  # so the refusal stands
            return refused

    return Http(
        url or server.api_url,
        headers(),
        database,
        renew=renew,
        content=GITHUB_CONTENT if server.is_hosted_github else None,
        # The hosted services allow about one write a second.
        write_gap=1 if server.is_hosted_github or server.name == "gitlab.com" else 0,
        timeout=timeout,
    )


def connect(location: Location, environ: Mapping[str, str], database: Database | None) -> Forge:
    """Raises `NoToken`. Only for a GitHub App may it make a request, and raise `ServerDown`."""
    server, http = location.server, api_of(location, environ, database)
    if server.app_id:
        app = github_app.installation(location, secret_for(server, environ), database)
        if location.fork:
            return forks.GitHubFork(http, location.path, location.fork, app.login)
        return GitHub(http, location.path, app.login)
    if location.fork:
        return _FORK_CLIENTS[server.kind](http, location.path, location.fork)
    return _CLIENTS[server.kind](http, location.path)


def require_access(location: Location, forge: Forge) -> None:
    """Raises `ServerDown`, or `NoAccess`, which says why no pull request could be opened."""
    server = location.server
    token = f"the token in {' or '.join(server.token_variables)}"
    if server.app_id:
        token = f"GitHub App {server.app_id}"
    where = f"{location.fork or location.path} on {location.server.name}"
    try:
        if isinstance(forge, forks.FromFork) and (why := forks.why_not_a_fork(location, forge)):
            raise NotAFork(why)
        allowed = forge.may_push() and may_propose(forge)
    except Refused as refusal:
        said = f"{token} does not open {where}: {refusal}."
        if refusal.status == 404:  # which a wrong path, kind or address gets too
            said += (
                f" Check its access, the repository's name, and that {server.url} is the address "
                f"of a {server.kind} server."
            )
        raise NoAccess(said) from refusal
    if not allowed:
        raise NoAccess(f"{token} may read {where} but not write to it, or not open pull requests.")


def may_propose(forge: Forge) -> bool:
    """A repository's `permissions` are its user's, and a token may have fewer."""
    try:
        forge.propose_nothing()
    except Refused as refusal:
        return refusal.status not in (403, 404)
    return True
