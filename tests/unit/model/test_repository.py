import pytest

from foreman.errors import BadInput
from foreman.model.repository import parse_repository


def identities(*spellings):
    return {parse_repository(spelling).identity for spelling in spellings}


def test_every_spelling_of_a_repository_is_one_repository():
    assert identities(
        "https://github.com/Acme/App",
        "https://GitHub.com:443/acme/app.git/",
        "https://token@github.com/acme/app",
        "git@github.com:acme/app.git",
        "ssh://git@github.com:2222/acme/app",
    ) == {"github.com/acme/app"}
    assert identities("/srv/a b.git", "/srv//a b.git/", "file:///srv/a%20b.git") == {"/srv/a b.git"}


def test_different_repositories_stay_apart():
    assert len(identities("http://h:3000/a", "http://h:3001/a", "/srv/a", "/srv/a.git")) == 4


def test_credentials_in_a_url_are_dropped():
    found = parse_repository("https://me:hunter2@example.com/a.git")
    assert (found.url, found.had_credentials) == ("https://example.com/a.git", True)
    assert parse_repository("ssh://git@example.com/a").url == "ssh://git@example.com/a"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "--upload-pack=x",
        "ext::sh -c x",
        "ssh://-oProxyCommand=x/a",
        "ftp://h/a",
        "a/b",
        "/a\nb",
        "http://h:x/",
    ],
)
def test_a_url_cannot_carry_options_or_transports(url):
    with pytest.raises(BadInput):
        parse_repository(url)
