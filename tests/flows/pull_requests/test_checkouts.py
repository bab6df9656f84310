"""A person's own git and ssh configuration, as it applies to their checkout."""

import shutil

import pytest

from tests.support.fleet import DO_THE_WORK, plan
from tests.support.forge_fixtures import declare
from tests.support.origin import git
from tests.support.servers.github import LocalGitHub
from tests.support.tools import require

ALIAS = "git@GitHub-Work:acme/shop.git"


@pytest.mark.parametrize("named_by", ["the checkout", "the plan"])
def test_an_ssh_alias_leads_to_its_code_host_and_commits_have_the_identity_for_work(
    workshop, origin, tmp_path, named_by
):
    require(shutil.which("ssh"), "ssh")
    home, here = tmp_path / "user", named_by == "the checkout"
    (home / "ssh_config").write_text("Host GitHub-Work\n  HostName 127.0.0.1\n")
    (home / "work").write_text("[user]\nemail = work@example.com\n")
    condition = f"gitdir:{origin.checkout}/" if here else "hasconfig:remote.*.url:git@*:acme/*"
    (home / ".gitconfig").write_text(
        f"[user]\nemail = me@example.com\n[core]\nsshCommand = ssh -F {home}/ssh_config\n"
        f'[url "{origin.url}"]\ninsteadOf = {ALIAS}\n[includeIf "{condition}"]\npath = work\n'
    )
    workshop.cwd = origin.checkout
    if here:
        git(origin.checkout, "remote", "set-url", "origin", ALIAS)
    with LocalGitHub(origin) as github:
        declare(workshop, "github", github.url, github.token)
        workshop.host()
        workshop.agent(f"{DO_THE_WORK}; git add .; git commit -m Mine; touch left")
        text = plan("a" if here else ("a", {"repo": ALIAS}))
        assert "Warning" not in workshop.opsee("foreman submit - --wait", stdin=text).stderr
        assert [pull.head for pull in github.pulls.values()] == ["ops-1"]
        assert "open a draft" in workshop.opsee("foreman forge test --repo", ALIAS).stdout
    assert origin.log("ops-1", "%ae %ce") == ["work@example.com work@example.com"] * 2


def test_each_initiative_keeps_the_identity_of_the_checkout_that_it_came_from(
    workshop, origin, tmp_path
):
    other = tmp_path / "other"
    git(tmp_path, "clone", origin.url, str(other))
    git(origin.checkout, "config", "user.email", "work@example.com")
    git(other, "config", "user.email", "home@example.com")
    workshop.agent(DO_THE_WORK)
    for workshop.cwd in (origin.checkout, other, origin.checkout):
        workshop.opsee("foreman submit - --new", stdin=plan("a"))
    workshop.cwd = other
    workshop.opsee("foreman submit 3")
    workshop.cwd = tmp_path
    workshop.opsee("foreman submit 1")
    workshop.host()
    for initiative in (1, 2, 3):
        workshop.wait(initiative)
    authors = [origin.log(f"ops-{number}", "%ae") for number in (1, 2, 3)]
    assert authors == [["work@example.com"], ["home@example.com"], ["home@example.com"]]


def test_a_check_uses_the_checkout_that_asks_for_it(workshop, origin, tmp_path):
    origin.gate('test "$(git config user.email)" = home@example.com')
    other = tmp_path / "other"
    git(tmp_path, "clone", origin.url, str(other))
    git(other, "config", "user.email", "home@example.com")
    workshop.host()
    for workshop.cwd, code in ((origin.checkout, 1), (other, 0)):
        assert "Gate test" in workshop.opsee("foreman check", expect=code).stdout
