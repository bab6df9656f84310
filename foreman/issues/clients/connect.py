"""From an issue sync's configuration to its tracker."""

from collections.abc import Mapping

from foreman.db.database import Database
from foreman.forges.client import api_url
from foreman.forges.errors import NoToken
from foreman.forges.http import Http
from foreman.forges.tokens import token_for
from foreman.issues.clients.gitea import GiteaIssues
from foreman.issues.clients.github import GitHubIssues
from foreman.issues.clients.gitlab import GitLabIssues
from foreman.issues.clients.linear import LinearIssues
from foreman.issues.clients.protocol import IssueTracker
from foreman.issues.config import IssueSync
from foreman.model.forge import KNOWN_SERVERS, ForgeKind, Server

# Short, because a turn waits for the answer.
_TIMEOUT_SECONDS = 10


def connect(sync: IssueSync, environ: Mapping[str, str], database: Database) -> IssueTracker:
    """Makes no request. Raises `NoToken`."""

    def http(url: str, authorization: str | None, write_gap: float = 0) -> Http:
        headers = {"Authorization": authorization} if authorization else {}
        return Http(url, headers, database, write_gap=write_gap, timeout=_TIMEOUT_SECONDS)

    server = _server(sync)
    try:
        token = token_for(server, environ)
    except NoToken as error:
        raise NoToken(f"On the control plane, {error} Then restart the fleet.") from None
    bearer = f"Bearer {token}"
    if sync.kind == "linear":  # where a personal key goes bare
        return LinearIssues(
            sync, http(sync.url, bearer if token.startswith("lin_oauth_") else token)
        )
    # The hosted services allow about one write a second.
    api = http(api_url(server), bearer, write_gap=1 if server in KNOWN_SERVERS else 0)
    if sync.kind == "github":
        return GitHubIssues(sync, api, http(api_url(server).removesuffix("/v3"), bearer))
    return (
        GitLabIssues(sync, api)
        if sync.kind == "gitlab"
        else GiteaIssues(sync, api, http(sync.url, None))
    )


def _server(sync: IssueSync) -> Server:
    for known in KNOWN_SERVERS:
        if known.url == sync.url and sync.token_env in known.token_variables:
            return known
    # Linear is no code host, but its token is found in the same way.
    kind = ForgeKind.GITEA if sync.kind == "linear" else ForgeKind(sync.kind)
    return Server(kind, sync.url, (sync.token_env,))
