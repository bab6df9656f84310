"""Conditional includes, judged as git itself judges them."""

import subprocess

import pytest

from foreman.git.includes import Place
from foreman.git.runner import Git
from tests.support.origin import git
from tests.support.tools import bare_environment

URL = "git@github.com:acme/shop.git"


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "user"
    (home / "disk" / "Work" / "shop").mkdir(parents=True)
    (home / "linked").symlink_to("disk/Work")
    git(home / "linked" / "shop", "init")
    git(home / "linked" / "shop", "remote", "add", "origin", URL)
    (home / "work.inc").write_text("[include]\npath = identity.inc\n[http]\nextraHeader = secret\n")
    (home / "identity.inc").write_text("[user]\nemail = work@example.com\n")
    return home


def configure(home, condition):
    personal = "[user]\nname = Me\nemail = me@example.com\n"
    (home / ".gitconfig").write_text(f'{personal}[includeIf "{condition}"]\npath = work.inc\n')
    environ = bare_environment(home.parent)
    return Git(home.parent, environ), environ


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("gitdir:~/disk/Work/", True),
        ("gitdir:~/linked/", True),
        ("gitdir:./disk/", True),
        ("gitdir:Work/*/.git", True),
        ("gitdir:~/**/s[a-h]op/", True),
        ("gitdir/i:~/disk/work/", True),
        ("gitdir:~/disk/work/", False),
        ("gitdir:~/disk/Work", False),
        ("gitdir:~/disk/*/.git", False),
        ("hasconfig:remote.*.url:git@github.com:acme/**", True),
        ("hasconfig:remote.*.url:git@github.com:other/**", False),
    ],
)
def test_a_condition_holds_when_it_would_in_the_checkout(home, condition, holds):
    host, environ = configure(home, condition)
    checkout = home / "linked" / "shop"
    options = {"cwd": checkout, "env": environ | {"PWD": str(checkout)}, "text": True}
    own = subprocess.check_output(["git", "config", "user.email"], **options).strip()
    there = host.at(Place(str(checkout.resolve() / ".git"), [URL]))
    assert own == ("work@example.com" if holds else "me@example.com")
    assert there.local("config", "user.email") == own
    assert host.local("config", "user.email") == "me@example.com"


def test_it_is_read_once_and_a_checkout_gives_nothing_but_its_identity(home):
    host, _ = configure(home, "gitdir:~/disk/")
    (home / "identity.inc").write_text("[user]\nemail = later@example.com\n")
    checkout = home / "disk" / "Work" / "shop"
    git(checkout, "config", "user.name", "At Work")
    git(checkout, "config", "core.sshCommand", "theirs")
    there = host.at(Place(str(checkout / ".git")))
    assert there.local("config", "user.email") == "work@example.com"
    assert there.local("config", "user.name") == "At Work"
    assert not there.local("config", "core.sshCommand", allow=(1,))
    assert b"work@example.com" in there.agent_config
    assert b"secret" not in there.agent_config
