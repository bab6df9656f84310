import pytest

from tests.support.servers.github import LocalGitHub
from tests.support.servers.gitlab import LocalGitLab


def declare(workshop, kind, url, token):
    workshop.env |= {"FORGE_TOKEN": token, "OPSEE_WATCH_SECONDS": "1" if kind == "gitea" else "0.2"}
    workshop.opsee("foreman forge add --token-env FORGE_TOKEN --kind", kind, "--url", url)


@pytest.fixture
def on_gitea(workshop, gitea):
    """A workshop with one host, which knows the session's Gitea."""
    declare(workshop, "gitea", gitea.server.url, gitea.token)
    workshop.host()
    return workshop


def _serving(kind, workshop, origin):
    """The API is a local server's, and git is pointed from its address to `origin`."""
    with kind(origin) as server:
        url = f"{server.url}/{server.path}.git"
        gitconfig = workshop.scratch / "user" / ".gitconfig"
        gitconfig.write_text(f'[url "{origin.url}"]\n\tinsteadOf = {url}\n')
        origin.url = url
        declare(workshop, server.kind, server.url, server.token)
        workshop.host()
        yield server


@pytest.fixture
def github(workshop, origin):
    yield from _serving(LocalGitHub, workshop, origin)


@pytest.fixture
def gitlab(workshop, origin):
    yield from _serving(LocalGitLab, workshop, origin)
