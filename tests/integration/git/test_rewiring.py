"""Whatever an agent leaves in its Workspace, the host reads and writes nothing outside it."""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from foreman.git import history, runner
from foreman.git.errors import GitFailed
from foreman.git.workspace import files, filters, leftovers
from foreman.git.workspace.refs import read_refs
from foreman.git.workspace.workspace import Workspace
from tests.integration.git.test_git import LEASE, Host
from tests.support.origin import Origin, git
from tests.support.sandboxes import WebServer

CLONE = "../clone.git"
OWN = f"{CLONE}/worktrees/tree"
REWIRINGS = {
    ".git": 'echo "gitdir: $OTHER" > .git',
    "commondir": f"echo $OTHER > {OWN}/commondir; echo 'ref: refs/heads/trunk' > {OWN}/HEAD",
    "alternates": f"echo $OTHER/objects >> {CLONE}/objects/info/alternates; echo $SHA > {OWN}/HEAD",
    "objects": f"rm -r {CLONE}/objects; ln -s $OTHER/objects {CLONE}; echo $SHA > {OWN}/HEAD",
    "objects/": f"cp -rs $OTHER/objects/?? {CLONE}/objects; echo $SHA > {OWN}/HEAD",
    "ops-1": f"ln -sf $OTHER/refs/heads/trunk {CLONE}/refs/heads/ops-1",
    "packed-refs": f"ln -s $OTHER/../checkout/private {CLONE}/packed-refs",
    "HEAD": f"rm {OWN}/HEAD; mkfifo {OWN}/HEAD",
}


@pytest.fixture
def host(tmp_path, origin, monkeypatch):
    monkeypatch.setattr(runner, "LOCAL_SECONDS", 10)
    return Host(tmp_path, origin)


@pytest.fixture
def other(tmp_path):
    other = Origin(tmp_path / "other")
    other.sha = other.commit({"private": "private words\n"})
    return other


def everything_in(directory):
    return {it: it.is_file() and it.read_bytes() for it in directory.rglob("*")}


@pytest.mark.parametrize("part", REWIRINGS)
def test_rewiring_is_named_and_would_lead_nowhere_if_it_came_after_the_check(
    host, other, monkeypatch, part
):
    workspace = host.workspace()
    host.agent(workspace, f"OTHER={other.bare} SHA={other.sha}; {REWIRINGS[part]}")
    with pytest.raises(GitFailed, match=f"rewired: .*/{part}"):
        workspace.head()

    monkeypatch.setattr(Workspace, "check_wiring", lambda _: None)
    for read in (Workspace.head, read_refs):
        try:
            said = str(read(workspace))
        except GitFailed as error:
            said = str(error)
        assert "private words" not in said
        assert "did not finish" not in said
        assert part != "ops-1" or other.sha not in said
    with workspace.with_mirror() as both:
        assert not both.has(other.sha)


def test_the_agents_configuration_is_not_read_by_the_host(host):
    workspace = host.workspace()
    host.agent(workspace, "mkfifo ../clone.git/fifo; git config include.path fifo")
    assert workspace.head() == read_refs(workspace).head == host.base


@pytest.mark.parametrize("hard_links", [True, False])
def test_packed_work_and_linked_hooks_are_honest(host, origin, monkeypatch, hard_links):
    def refuse(*_, **__):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    workspace = host.workspace()
    script = f"""mkdir hooks; rmdir {CLONE}/hooks; ln -s ../tree/hooks {CLONE}/hooks
        touch a; git stash -u; touch b; git add b; git commit -m Packed
        git gc; git multi-pack-index write; git worktree repair; touch c"""
    host.agent(workspace, script)
    host.hand_off(workspace)
    assert origin.files("ops-1") == {"README.md", "b", "c"}
    assert read_refs(workspace).stashes == (host.agent(workspace, "git rev-parse stash"),)


def test_the_host_writes_and_deletes_through_no_link(host, tmp_path):
    workspace, outside = host.workspace(), tmp_path / "outside"
    outside.mkdir()
    for name in ("exclude", "index.lock", "old", "new"):
        (outside / name).write_text("private words\n")
    before = everything_in(outside)
    for place in (workspace.clone / "info", workspace.git_dir, workspace.tree / "d"):
        shutil.rmtree(place, ignore_errors=True)
        place.symlink_to(outside)
    entry = history.differences(host.mirror, history.EMPTY_TREE, host.base)[0].new
    tree = history.edit_tree(host.mirror, host.base, {"d/new": entry})
    gone = dict.fromkeys(("d/old", "../../../outside/old"), history.ABSENT)

    workspace.unlock()
    with suppress(GitFailed):
        workspace.ignore("/made\n")
    files.write_files(workspace, tree, {"d/new": entry, **gone})
    assert (workspace.tree / "d/new").read_text() == "A repository.\n"
    workspace.remove()
    assert (everything_in(outside), workspace.path.exists()) == (before, False)


def test_a_name_in_a_forged_index_is_not_read_from_outside(host, tmp_path):
    workspace = host.workspace()
    (private := tmp_path / "private").write_text("private words\n")
    with suppress(GitFailed):
        files.tree_with(host.mirror, workspace, host.base, ["../../../private", str(private)])
    assert not host.mirror.run("cat-file", "--batch-all-objects", "--batch").count("private words")


def test_a_directory_that_becomes_a_link_during_a_checkpoint_is_not_followed(host, tmp_path):
    workspace, done = host.workspace(), threading.Event()
    for directory, words in ((tmp_path / "outside", "private words"), (workspace.tree / "a", "")):
        directory.mkdir()
        (directory / "f").write_text(words)
    (workspace.tree / "b").symlink_to(tmp_path / "outside")

    def swap():
        while not done.is_set():
            for name in "ab":
                (workspace.tree / name).rename(workspace.tree / "d")
                (workspace.tree / "d").rename(workspace.tree / name)

    seen = set()
    (agent := threading.Thread(target=swap)).start()
    try:
        names = ["d/f"] * 3000
        with suppress(ValueError):  # from naming one file many times
            files.tree_with(
                host.mirror, workspace, host.base, names, lambda _, it: seen.add(it) or it
            )
    finally:
        done.set()
        agent.join()
    assert b"private words" not in seen


def test_a_filter_cannot_swap_the_hosts_scratch_directory_for_a_link(host, origin, tmp_path):
    origin.commit({".gitattributes": "*.s filter=x\n", "a/x.s": "", "z.s": ""})
    (outside := tmp_path / "outside").mkdir()
    (outside / "x.s").write_text("API_KEY=made-up-7f3a9c\n")
    workspace = host.workspace()
    swap = f"for a in {CLONE}/tmp*/a; do rm -r $a; ln -s {outside} $a; done 2>/dev/null; cat"
    host.agent(workspace, f"git config filter.x.smudge '{swap}'")
    assert filters.decrypted_secrets(host.git_in(workspace), host.base) == {}


def test_an_ignored_link_is_named_and_not_what_it_leads_to(host, origin, other):
    origin.commit({".gitignore": "out\n"})
    workspace = host.workspace()
    host.agent(workspace, f"mkdir out; ln -s {other.checkout} out/link")
    found = leftovers.sort_out(host.git_in(workspace), host.base, with_ignored=True)
    assert found.ignored == ["out/link"]


def with_submodule(origin, tmp_path):
    library = Origin(tmp_path / "library")
    git(origin.checkout, "submodule", "add", library.url, "library")
    origin.commit({})
    return library


def test_a_submodule_shares_no_file_with_its_original(host, origin, tmp_path):
    library = with_submodule(origin, tmp_path)
    places = (library.bare, host.workspace().clone)
    theirs, ours = ({it.stat().st_ino for it in place.rglob("*")} for place in places)
    assert not theirs & ours


def test_an_agents_gitmodules_opens_nothing_else_on_this_machine(host, origin, other, tmp_path):
    with_submodule(origin, tmp_path)
    os.mkfifo(tmp_path / "fifo")
    workspace = host.workspace()
    script = f"""git config -f .gitmodules submodule.x.path x; mkdir x
        git config -f .gitmodules submodule.x.url {other.url}
        git config -f .gitmodules include.path {tmp_path}/fifo
        git update-index --add --cacheinfo 160000,{other.sha},x"""
    host.agent(workspace, script)
    sha = host.hand_off(workspace)
    gates = Workspace(host.mirror, host.directory / "gates")
    with pytest.raises(GitFailed, match="submodules could not be checked out"):
        gates.create(LEASE, host.mirror.update(LEASE), "ops-1", sha)
    assert not Path(gates.tree, "x", "private").exists()


def test_a_submodule_that_an_agent_names_is_fetched_without_credentials(host, origin, other):
    workspace = host.workspace()
    with WebServer(token="made-up-token") as server:
        host.agent(
            workspace,
            f"""git config -f .gitmodules submodule.x.path x; mkdir x
            git config -f .gitmodules submodule.x.url http://{server.place}/private.git
            git update-index --add --cacheinfo 160000,{other.sha},x""",
        )
        sha, remote = host.hand_off(workspace), host.mirror.update(LEASE)
        header = {"GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_COUNT": "1"}
        host.mirror.get_credentials = lambda: (
            header | {"GIT_CONFIG_VALUE_0": "Authorization: Bearer made-up-token"}
        )
        with pytest.raises(GitFailed, match="submodules could not be checked out"):
            Workspace(host.mirror, host.directory / "gates").create(LEASE, remote, "ops-1", sha)
    assert {offered for _, _, offered in server.requests} == {""}
