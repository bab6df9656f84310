import pytest

from foreman.errors import BadInput
from foreman.forges import wording
from foreman.model.forge import caveat, declare, locate

SERVERS = [
    declare("GitLab", "https://Git.Example.com:443/lab/", "LAB"),
    declare("forgejo", "http://forge.test:3000", "ONE", allow_http=True),
    declare("gitea", "http://forge.test:4000/api/v1", "TWO", allow_http=True),
    declare("github", "https://ghe.example.com", "GHE"),
    declare("github", "https://acme.ghe.com", "TENANT"),
]


@pytest.mark.parametrize(
    ("origin", "api", "path"),
    [
        ("git@github.com:Acme/Shop.git", "https://api.github.com", "Acme/Shop"),
        ("ssh://git@ssh.github.com:443/acme/shop", "https://api.github.com", "acme/shop"),
        ("https://gitlab.com/a/b/c.git/", "https://gitlab.com/api/v4", "a/b/c"),
        ("https://git.example.com/lab/a/b.git", "https://git.example.com/lab/api/v4", "a/b"),
        ("ssh://git@GIT.example.com:2222/lab/b", "https://git.example.com/lab/api/v4", "lab/b"),
        ("http://forge.test:4000/a/b", "http://forge.test:4000/api/v1", "a/b"),
        ("forge.test:a/b", "http://forge.test:3000/api/v1", "a/b"),
        ("https://ghe.example.com/a/b", "https://ghe.example.com/api/v3", "a/b"),
        ("acme@acme.ghe.com:a/b.git", "https://api.acme.ghe.com", "a/b"),
    ],
)
def test_a_server_serves_every_origin_with_its_host_name(origin, api, path):
    location = locate(SERVERS, origin)
    assert (location.server.api_url, location.path) == (api, path)


@pytest.mark.parametrize(
    "origin", ["/srv/shop.git", "file://github.com/a/b", "https://github.com.example.org/a/b"]
)
def test_any_other_origin_is_a_plain_remote(origin):
    assert locate(SERVERS, origin) is None


@pytest.mark.parametrize(
    ("kind", "url", "variable", "said"),
    [
        ("gitlub", "https://a.test", "T", "Did you mean"),
        ("gitea", "a.test", "T", "web address"),
        ("gitea", "https://me:s3cret@a.test", "T", "web address"),
        ("gitea", "https://a.test/team/shop.git", "T", "not a repository's"),
        ("gitea", "https://a.test:99999", "T", "web address"),
        ("gitea", "http://a.test", "T", "unencrypted.*--allow-http"),
        ("gitea", "HTTP://localhost.a.test:3000", "T", "unencrypted"),
        ("gitea", "https://a.test", "ghp_s3cret", "name of a variable"),
        ("gitea", "https://a.test", "glpat-s3cret", "name of a variable"),
    ],
)
def test_a_bad_declaration_is_refused_without_repeating_a_secret(kind, url, variable, said):
    with pytest.raises(BadInput, match=said) as refusal:
        declare(kind, url, variable)
    assert "s3cret" not in str(refusal.value)


def test_whoever_submits_is_told_why_there_may_be_no_pull_request():
    assert "forge add" in caveat(SERVERS, "git@git.elsewhere.test:a/b.git")
    assert "only for https://ghe.example.com" in caveat(SERVERS, "http://ghe.example.com/a/b")
    for origin in ("/srv/shop.git", "file:///srv/shop", "git@github.com:a/b", "forge.test:a/b"):
        assert caveat(SERVERS, origin) is None


def test_what_a_person_wrote_around_the_description_is_kept():
    edited = f"Above.\r\n{wording.description('Old.')}\r\nBelow."
    assert wording.description("New.", edited) == edited.replace("Old.", "New.")
    assert wording.description("New.", "Theirs.") == f"Theirs.\n\n{wording.description('New.')}"
