"""From an issue sync's configuration to its tracker."""

from collections.abc import Iterable, Mapping
from functools import partial

from foreman.db.database import Database
from foreman.fleet import code_hosts
from foreman.forges.client import api_of
from foreman.forges.errors import NoToken
from foreman.forges.http import Http
from foreman.forges.tokens import token_for
from foreman.issues.clients.gitea import GiteaIssues
from foreman.issues.clients.github import GitHubIssues
from foreman.issues.clients.gitlab import GitLabIssues
from foreman.issues.clients.linear import LinearIssues
from foreman.issues.clients.protocol import IssueTracker
from foreman.issues.config import IssueSync
from foreman.model.forge import KNOWN_SERVERS, ForgeKind, Location, Server

# Short, because a turn waits for the answer.
_TIMEOUT_SECONDS = 10


def connect(sync: IssueSync, environ: Mapping[str, str], database: Database) -> IssueTracker:
    """Raises `NoToken`, and for a GitHub App `ServerDown`. Call it outside any transaction."""
    with database.transaction() as connection:
        location = Location(_server(sync, code_hosts.declared(connection)), sync.source)
    try:
        return _tracker(sync, location, environ, database)
    except NoToken as error:
        raise NoToken(f"On the control plane, {error} Then restart the fleet.") from None


def _tracker(
    sync: IssueSync, location: Location, environ: Mapping[str, str], database: Database
) -> IssueTracker:
    def plain(headers: Mapping[str, str]) -> Http:
        return Http(sync.url, headers, database, timeout=_TIMEOUT_SECONDS)

    if sync.kind == "linear":  # where a personal key goes bare
        token = token_for(location, environ, database)
        scheme = "Bearer " if token.startswith("lin_oauth_") else ""
        return LinearIssues(sync, plain({"Authorization": scheme + token}))
    api = partial(api_of, location, environ, database, _TIMEOUT_SECONDS)
    if sync.kind == "github":
        return GitHubIssues(sync, api(), api(location.server.api_url.removesuffix("/v3")))
    if sync.kind == "gitlab":
        return GitLabIssues(sync, api())
    return GiteaIssues(sync, api(), plain({}))


def _server(sync: IssueSync, declared: Iterable[Server]) -> Server:
    """The code host at its address says whether http may be used, and may have an App."""
    there = [it for it in (*declared, *KNOWN_SERVERS) if it.url.lower() == sync.url.lower()]
    for server in there:
        if server.kind == sync.kind and sync.token_env in server.token_variables:
            return server
    # Linear is no code host, but its token is found in the same way.
    kind = ForgeKind.GITEA if sync.kind == "linear" else ForgeKind(sync.kind)
    return Server(kind, sync.url, (sync.token_env,), allow_http=any(it.allow_http for it in there))
