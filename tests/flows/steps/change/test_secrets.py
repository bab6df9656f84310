"""No secret reaches the remote."""

import shutil
import subprocess

import pytest

from foreman.tracker import memory
from tests.flows.checks.test_workspaces import supply
from tests.flows.steps.change.scenes import changed, recipe, steps, turns
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.secrets import KEY, KEY_LINES, TOKEN
from tests.support.tools import require

VALUE = "made-up-7f3a9c"
DOTENV = f"API_KEY={VALUE}\nDB_PASSWORD=postgres\nOLD_TOKEN=made-up-and-public\n"
LEAKS = {
    "a backup": ("sed -i.bak s/postgres/x/ .env", "API_KEY from .env in .env.bak, line 1", VALUE),
    "a note": ("(echo Notes; grep API .env) > notes", "notes, line 2", VALUE),
    "a commit": ("cp .env x; git add x; git commit -qm Mine", "x, line 1", VALUE),
    "a name": ("touch $(grep -o 'made-up-7.*' .env)", "the name of [redacted]", VALUE),
    "a key": (f"printf %s '{KEY}' | tee id_rsa", "a private key in id_rsa", KEY_LINES[0]),
    "a copy": ("cp store.p12 backup", "a copy of store.p12 in backup", "made-up bytes"),
    "a token": (f"echo {TOKEN} > ci.yml", "an access token in ci.yml", TOKEN),
}


def stored(fleet):
    tables = ("events", "attempts", "transcripts", "tasks", "comments", "dispatches")
    return str([fleet.query(f"SELECT * FROM {table}") for table in tables])


@pytest.mark.parametrize("kind", LEAKS)
def test_a_secret_that_stays_blocks_the_task_and_nothing_is_pushed(live, origin, tmp_path, kind):
    script, place, secret = LEAKS[kind]
    supply(live, origin, "store.p12", "\0made-up bytes")
    supply(live, origin, ".env", DOTENV)
    live.agent(turns(f"echo work > work; {script}", prompt=tmp_path / "prompt"))
    task = live.work_through(origin, plan("a"), expect=1)[1]["a"]
    prompt = (tmp_path / "prompt").read_text()
    assert (task["state"], task["attempts"], steps(live)) == ("blocked", 1, ["implement", "gate"])
    assert (place in prompt, place in task["reason"]) == (True, True)
    assert list(origin.branches()) == ["trunk"]
    assert secret not in prompt + stored(live) + origin.everything()


def test_a_secret_that_the_agent_takes_out_is_gone_from_its_history_too(live, origin):
    supply(live, origin, ".env", DOTENV)
    commits = (
        "echo 1 > first; git add first; git commit -qm First; "
        "cp .env copy; echo 2 > second; git add -A; git commit -qm Second"
    )
    live.agent(turns(commits, "git rm -q copy; git commit -qm 'Take it out'"))
    live.work_through(origin, plan("a"))
    assert (changed(origin), origin.log("ops-1")) == (["first", "second"], ["First", "Second"])
    assert VALUE not in origin.everything()


@pytest.mark.parametrize(
    "script",
    [
        "cp .env x; git add x; git commit -qm In; git rm -q x; git commit -qm Out",
        'git commit -q --allow-empty -m "Tried $(grep API .env)"',
        "git checkout -qb side; cp .env x; git add x; git commit -qm In; git checkout -q ops-1; "
        "git merge -q -s ours -m Merge side",
    ],
    ids=["a file", "a message", "a side branch"],
)
def test_a_secret_that_is_only_in_history_costs_no_turn(live, origin, script):
    supply(live, origin, ".env", DOTENV)
    live.agent(f"{script}; echo work > work")
    live.work_through(origin, plan("a"))
    assert (changed(origin), steps(live)) == (["work"], ["implement"])
    assert VALUE not in origin.everything()


def test_placeholders_and_what_the_base_holds_are_no_secrets(live, origin):
    supply(live, origin, ".env", DOTENV)
    origin.commit({"old.pem": KEY, "example": f"made-up-and-public {TOKEN}"})
    live.agent("cp old.pem new.pem; cat example > again; grep DB_ .env > compose")
    live.work_through(origin, plan("a"))
    assert (changed(origin), steps(live)) == (["again", "compose", "new.pem"], ["implement"])


def test_allow_secrets_excuses_a_fixture_but_not_the_hosts_value_or_another_path(live, origin):
    supply(live, origin, ".env", DOTENV)
    origin.commit(recipe(allow_secrets=["tests/**"]))
    live.agent(f"""mkdir -p tests; printf %s '{KEY}' > tests/key.pem; case $FOREMAN_TASK_KEY in
        hosts) cp .env tests/env;; elsewhere) cp tests/key.pem key.pem;; esac""")
    _, tasks = live.work_through(origin, plan("fixture", "hosts", "elsewhere"), expect=1)
    assert [task["state"] for task in tasks.values()] == ["in_review", "blocked", "blocked"]

    origin.commit(recipe(allow_secrets=["**/*.pem"]))
    live.opsee("foreman retry OPS-3")
    live.wait(1, expect=1)
    assert (changed(origin, "ops-3"), len(steps(live))) == (["key.pem", "tests/key.pem"], 5)


def test_the_foremans_other_pushes_are_looked_at_too(live, origin):
    live.agent()
    live.work_through(origin, plan("a"))
    live.do(memory.add, 1, "learning", f"Use {TOKEN}", author="worker", by_agent=True, task_id=1)
    live.opsee("foreman steer OPS-1 -m Again")
    assert "would publish an access token" in live.wait(1)
    assert TOKEN not in origin.everything()


@pytest.fixture
def encrypted(origin, tmp_path):
    """A git-crypt repository, and the command that unlocks it."""
    require(shutil.which("git-crypt"), "git-crypt")
    git(origin.checkout, "crypt", "init")
    git(origin.checkout, "crypt", "export-key", str(tmp_path / "key"))
    attributes = "secret/** filter=git-crypt diff=git-crypt\n"
    origin.commit({".gitattributes": attributes, "secret/old": "old words\n"})
    return f"git-crypt unlock {tmp_path}/key"


def decrypted(origin, tmp_path, branch, name):
    git(tmp_path, "clone", "-q", "-b", branch, origin.url, f"clone-{branch}")
    git(tmp_path / f"clone-{branch}", "crypt", "unlock", str(tmp_path / "key"))
    return (tmp_path / f"clone-{branch}" / name).read_text()


@pytest.mark.parametrize(
    "then", [":", "git add -A; git commit -qm Mine", "git rm -q .gitattributes"], ids=str.split
)
def test_a_path_whose_filter_cannot_run_is_not_pushed(live, origin, encrypted, then):
    live.agent(turns(f"echo plain words > secret/new; {then}"))
    task = live.work_through(origin, plan("a"), expect=1)[1]["a"]
    assert "secret/new (filter=git-crypt)" in task["reason"]
    assert "plain words" not in origin.everything()


def test_a_filter_that_fails_is_not_taken_for_one_that_ran(live, origin):
    setup = "git config filter.vault.clean false"
    origin.commit({".gitattributes": "*.vault filter=vault\n", **recipe(setup=setup)})
    live.agent("echo plain words > a.vault")
    live.work_through(origin, plan("a"), expect=1)
    assert "plain words" not in origin.everything()


def test_an_unlocked_repository_stays_encrypted_up_a_stack(live, origin, encrypted, tmp_path):
    origin.commit(recipe(setup=encrypted, gates={"test": "grep 'old words' secret/old"}))
    live.agent("""grep -q 'old words' secret/old || exit 1; key=$FOREMAN_TASK_KEY
        echo plain words >> secret/$key; git add -A; git commit -qm Mine
        echo plain words >> secret/$key-left""")
    live.work_through(origin, plan("a", ("b", {"after": "a"})), "--stack")
    live.opsee("foreman steer OPS-1 -m Again")
    live.wait(1)
    assert changed(origin) == ["secret/a", "secret/a-left"]
    assert decrypted(origin, tmp_path, "ops-2", "secret/a-left") == "plain words\n" * 2
    assert "words" not in origin.everything().replace("grep 'old words'", "")
    assert len(live.json("foreman gc --older-than 0")["kept"]) == 0


def test_a_version_committed_before_the_unlocking_is_not_pushed(live, origin, encrypted, tmp_path):
    live.agent(f"""echo plain words, and a lot of them > secret/new; git add -A; git commit -qm A
        {encrypted}; echo more words >> secret/new""")
    live.work_through(origin, plan("a"))
    assert decrypted(origin, tmp_path, "ops-1", "secret/new").endswith("them\nmore words\n")
    assert "words" not in origin.everything()


def test_a_key_that_ssh_keygen_made_is_told_from_the_one_in_the_base(live, origin, tmp_path):
    require(shutil.which("ssh-keygen"), "ssh-keygen")
    keygen = "ssh-keygen -q -t ed25519 -N '' -f"
    subprocess.run(f"{keygen} {origin.checkout}/old", shell=True, check=True)
    origin.commit({})
    live.agent(turns(f"{keygen} new; cat new"))
    assert (
        "a private key in new" in live.work_through(origin, plan("a"), expect=1)[1]["a"]["reason"]
    )
    [key] = live.home.glob("hosts/*/workspaces/ops-1/tree/new")
    assert not [line for line in key.read_text().splitlines()[1:-1] if line in stored(live)]


def test_a_turn_that_left_an_unlocked_repository_dirty_can_go_on(live, origin, encrypted, tmp_path):
    origin.commit(recipe(setup=encrypted))
    live.agent("grep new secret/old || { echo new words >> secret/old; exit 3; }")
    live.work_through(origin, plan("a"), expect=1)
    live.opsee("foreman retry OPS-1")
    live.wait(1)
    assert decrypted(origin, tmp_path, "ops-1", "secret/old") == "old words\nnew words\n"


def test_a_decrypted_file_is_not_pushed_under_another_name(live, origin, encrypted):
    origin.commit({"secret/prod.env": f"DB_PASSWORD={VALUE}\n", **recipe(setup=encrypted)})
    live.agent(
        turns("""case $FOREMAN_TASK_KEY in
        moved) git mv secret/old plain;; edited) sed s/DB/MY/ secret/prod.env > prod.env;; esac""")
    )
    _, tasks = live.work_through(origin, plan("moved", "edited"), expect=1)
    assert "DB_PASSWORD from secret/prod.env in prod.env" in tasks["edited"]["reason"]
    assert (VALUE in origin.everything(), "old words" in origin.everything()) == (False, False)
