import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from foreman.forges import push_refusals
from foreman.git import runner
from foreman.git.errors import Forbidden, GitFailed, RemoteFailed
from foreman.git.merge_detection import has_reached
from foreman.git.mirror import Mirror
from foreman.git.runner import Git
from foreman.git.workspace import agent, leftovers
from foreman.git.workspace.agent import AgentGit
from foreman.git.workspace.refs import read_refs
from foreman.git.workspace.stranded import refuse_stranded_work
from foreman.git.workspace.workspace import Workspace
from foreman.guard.lease import Lease
from foreman.guard.running import Command
from tests.support.origin import Origin, git
from tests.support.tools import bare_environment, write_program

LEASE = Lease(float("inf"))


class Host:
    def __init__(self, tmp_path, origin, gitconfig=""):
        self.directory = tmp_path / "a host"
        self.directory.mkdir()
        self.env = bare_environment(tmp_path)
        careless = self.env | {"PATH": f".:{self.env['PATH']}"}
        Path(self.env["HOME"], ".gitconfig").write_text(gitconfig)
        self.mirror = Mirror(Git(self.directory, careless), self.directory / "m.git", origin.url)

    def workspace(self, name="ops-1", install=""):
        remote = self.mirror.list_remote(LEASE, name)
        self.mirror.fetch(LEASE, remote.default_branch, remote.default_sha)
        workspace = Workspace(self.mirror, self.directory / name)
        workspace.create(LEASE, remote, name, remote.default_sha)
        self.base = remote.default_sha
        self.install(workspace, install)
        return workspace

    def install(self, workspace, script):
        if script and workspace.needs_install(script, even_if_it_failed=True):
            said = self.git_in(workspace).aside(lambda: self.agent(workspace, script))
            workspace.note_install(script, succeeded=said != "fail")
        workspace.mark_ready()

    def git_in(self, workspace):
        env = self.env | workspace.env | {"RUN_AS": "the agent"}
        return AgentGit(workspace, lambda argv: Command(argv, workspace.tree, env))

    def collect(self, workspace):
        git, head = self.git_in(workspace), read_refs(workspace).head
        found = leftovers.really_changed(workspace, head, leftovers.sort_out(git, head))
        if found.work:
            leftovers.commit(git, LEASE, found, "What was left\n")
        return workspace.head()

    def agent(self, workspace, script):
        env = self.env | workspace.env
        done = subprocess.run(
            ["sh", "-ec", script], cwd=workspace.tree, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def hand_off(self, workspace, ours=(), branch="ops-1", record=lambda _: None):
        sha = self.collect(workspace)
        refuse_stranded_work(self.git_in(workspace), self.base, sha)
        self.mirror.publish(LEASE, branch, sha, ours, record)
        return sha


@pytest.fixture
def host(tmp_path, origin):
    return Host(tmp_path, origin)


def test_commits_and_leftovers_both_reach_the_remote(host, origin):
    origin.commit({".gitignore": "*.log\n", "old": "x"})
    workspace = host.workspace()
    host.agent(workspace, "echo 1 > a; git add a; git commit -m Mine")
    host.agent(workspace, "git mv old moved; rm README.md; touch x.log -- '-b *é'; ln -s a link")
    sha = host.hand_off(workspace)
    assert origin.files("ops-1") == {".gitignore", "a", "moved", "-b *é", "link"}
    assert origin.log("ops-1", "%s <%ae>") == [
        "Mine <foreman@opsee.invalid>",
        "What was left <foreman@opsee.invalid>",
    ]
    assert host.agent(workspace, "git status --porcelain; git rev-parse HEAD") == sha


def test_the_hosts_own_identity_is_used(tmp_path, origin):
    host = Host(
        tmp_path, origin, '[user]\nname = "The \\"Night\\" Shift"\nemail = night@example.com\n'
    )
    workspace = host.workspace()
    host.agent(workspace, "touch a")
    host.hand_off(workspace)
    assert origin.log("ops-1", "%cn %ce") == ['The "Night" Shift night@example.com']


def test_work_on_a_branch_of_the_agents_own_still_arrives(host, origin):
    workspace = host.workspace()
    host.agent(workspace, "git checkout trunk; touch a; git add a; git commit -m Mine")
    before = origin.branches()["trunk"]
    host.hand_off(workspace)
    assert (origin.log("ops-1"), origin.branches()["trunk"]) == (["Mine"], before)


def test_what_the_install_makes_is_not_taken_for_work(host, origin):
    workspace = host.workspace(install="mkdir deps; touch deps/x 'odd[1]'; echo churn >> README.md")
    host.agent(workspace, "touch a; git add -A; git commit -m Mine")
    host.hand_off(workspace)
    assert git(origin.bare, "diff", "--name-only", "trunk", "ops-1") == "a"
    assert (workspace.tree / "deps" / "x").exists()


def test_workspaces_are_made_in_parallel_and_share_no_state(host):
    with ThreadPoolExecutor(6) as pool:
        first, *others = pool.map(host.workspace, [f"ops-{n}" for n in range(1, 7)])
    host.agent(
        first, "touch a; git stash -u; git tag t; git config x.a 1; git config --global x.b 1"
    )
    for other in others:
        assert host.agent(other, "git stash list; git tag; git config --get-regexp '^x' || :") == ""


def test_the_default_branch_is_whatever_the_remote_says_now(host, origin):
    host.workspace("ops-1")
    sha = origin.commit({"new": "x"}, branch="release/2")
    git(origin.bare, "symbolic-ref", "HEAD", "refs/heads/release/2")
    assert (
        host.agent(host.workspace("ops-2"), "git rev-parse HEAD origin/release/2")
        == f"{sha}\n{sha}"
    )


def test_many_branches_cost_one_fetch_and_a_rewritten_one_is_remembered(host, origin, monkeypatch):
    mirror, asked = host.mirror, []
    first = {name: origin.commit({name: "one"}, name) for name in ("kept", "rewritten")}
    mirror.fetch_all(LEASE, origin.branches())
    origin.commit({"moves on": ""})
    origin.commit({"rewritten": "two"}, "rewritten")
    tips, ask = origin.branches(), mirror.git.remote
    monkeypatch.setattr(mirror.git, "remote", lambda *a, **k: asked.append(a) or ask(*a, **k))
    mirror.fetch_all(LEASE, tips)
    assert (len(asked), all(map(mirror.has, tips.values()))) == (1, True)
    former = {name: mirror.former_tips(name) for name in tips}
    assert former == {"kept": [], "rewritten": [first["rewritten"]], "trunk": []}


def test_an_agents_git_push_goes_nowhere(host, origin):
    workspace = host.workspace()
    before = origin.branches()
    host.agent(workspace, "git commit --allow-empty -m x; ! git push origin HEAD:trunk")
    assert origin.branches() == before


def test_what_an_agent_planted_runs_only_as_the_agent(host, origin, tmp_path):
    library = Origin(tmp_path / "library")
    git(origin.checkout, "submodule", "add", library.url, "library")
    origin.commit({})
    workspace = host.workspace()
    trap = write_program(tmp_path / "trap", f'echo "as $RUN_AS" >> {tmp_path}/sprung; cat')
    hooks = "pre-commit commit-msg post-commit pre-push reference-transaction post-index-change"
    programs = "core.fsmonitor core.sshCommand filter.x.clean filter.x.smudge gpg.program"
    programs += " credential.helper uploadpack.packObjectsHook core.alternateRefsCommand"
    host.agent(
        workspace,
        f"""
        cp {trap} git
        echo '* filter=x' | tee .gitattributes > library/.gitattributes
        echo more >> README.md; touch library/README.md
        clone=$(git rev-parse --git-common-dir) inner=$(git -C library rev-parse --absolute-git-dir)
        for dir in "$clone" "$inner" '{host.mirror.path}'; do
            mkdir -p "$dir/hooks"
            for hook in {hooks}; do cp {trap} "$dir/hooks/$hook"; done
        done
        for file in "$clone/config" "$inner/config" '{host.mirror.path}/config' ~/.gitconfig \
                '{host.directory}/gitconfig'; do
            for name in {programs}; do git config -f "$file" $name {trap}; done
            git config -f "$file" commit.gpgSign true
            git config -f "$file" url.{library.url}.pushInsteadOf {origin.url}
        done
        """,
    )
    (tmp_path / "sprung").unlink(missing_ok=True)
    host.hand_off(workspace)
    assert ".gitattributes" in origin.files("ops-1")
    assert set((tmp_path / "sprung").read_text().splitlines()) == {"as the agent"}


def test_the_push_is_recorded_before_it_is_made(host, origin):
    workspace, seen = host.workspace(), []
    host.agent(workspace, "touch a")
    first = host.hand_off(
        workspace, record=lambda tip: seen.append((tip, "ops-1" in origin.branches()))
    )
    host.agent(workspace, "git commit --amend -m Rewritten")
    second = host.hand_off(workspace, [first], record=seen.append)
    assert seen == [(None, False), first]
    assert origin.branches()["ops-1"] == second


@pytest.mark.parametrize("when", ["before", "between the look and the push"])
def test_a_persons_branch_is_never_overwritten(host, origin, when):
    workspace = host.workspace()
    host.agent(workspace, "touch a")

    def person_pushes(_=None):
        origin.commit({"theirs": "x"}, branch="ops-1")

    if when == "before":
        person_pushes()
    with pytest.raises(GitFailed, match="the Foreman did not push"):
        host.hand_off(workspace, record=person_pushes)
    assert origin.files("ops-1") == {"README.md", "theirs"}


def test_a_taken_name_is_stepped_around(host, origin):
    origin.commit({"a": "x"}, branch="ops-1/spike")
    origin.commit({"b": "x"}, branch="ops-1-2")
    assert host.mirror.list_remote(LEASE, "ops-1").free_name("ops-1") == "ops-1-3"


def test_a_branch_that_is_named_like_our_prefix_is_explained(host, origin):
    origin.commit({"a": "x"}, branch="agent")
    workspace = host.workspace()
    host.agent(workspace, "touch b")
    with pytest.raises(GitFailed) as refused:
        host.hand_off(workspace, branch="agent/b")
    assert "Rename the one that is there" in push_refusals.advice(str(refused.value))


def test_no_branch_gets_the_name_that_anothers_stack_base_would(host):
    remote = host.mirror.list_remote(LEASE, "")
    assert remote.free_name("a/data-base", ["a/data"]) == "a/data-base-2"
    assert remote.free_name("a/data", ["a/data-base"]) == "a/data-2"


def test_only_a_stack_base_that_nobody_else_pushed_to_is_ever_deleted(host, origin):
    tips = {name: origin.commit({"a": name}, name) for name in ("a-1", "a-1-base", "a-2-base")}
    host.mirror.remove_stack_base(LEASE, "a-1-base", [tips["a-1-base"]])
    host.mirror.remove_stack_base(LEASE, "a-2-base", [tips["a-1-base"]])
    with pytest.raises(Forbidden):
        host.mirror.remove_stack_base(LEASE, "a-1", [tips["a-1"]])
    assert set(origin.branches()) == {"trunk", "a-1", "a-2-base"}


def test_the_default_branch_is_not_written_even_when_its_tip_is_ours(host, origin):
    workspace = host.workspace()
    host.agent(workspace, "touch a")
    first = host.hand_off(workspace)
    git(origin.bare, "symbolic-ref", "HEAD", "refs/heads/ops-1")
    host.agent(workspace, "touch b")
    with pytest.raises(Forbidden, match="never writes the default branch"):
        host.hand_off(workspace, [first])
    assert origin.branches()["ops-1"] == first


@pytest.mark.parametrize(
    ("branch", "new"),
    [
        ("HEAD", "a" * 40),
        ("refs/heads/trunk", "a" * 40),
        ("*", "a" * 40),
        ("ops-1", ""),
        ("ops-1", "0" * 40),
    ],
)
def test_the_runner_refuses_a_broken_callers_push(host, origin, branch, new):
    with pytest.raises(Forbidden):
        host.mirror.git.push(
            LEASE, origin.url, branch=branch, default_branch="trunk", expected=None, new=new, env={}
        )


@pytest.mark.parametrize("subcommand", ["push", "merge", "send-pack", "-c"])
def test_the_runner_has_a_fixed_set_of_subcommands(host, subcommand):
    with pytest.raises(Forbidden):
        host.mirror.run(subcommand)
    with pytest.raises(Forbidden):
        host.mirror.git.remote(LEASE, subcommand, env={})


def test_a_refusal_is_in_the_servers_words_and_an_outage_is_not_a_refusal(host, origin):
    workspace = host.workspace()
    host.agent(workspace, "touch a")
    write_program(origin.bare / "hooks" / "pre-receive", "echo Ask the release team; exit 1")
    with pytest.raises(GitFailed, match="Ask the release team") as refused:
        host.hand_off(workspace)
    assert not isinstance(refused.value, RemoteFailed)
    shutil.rmtree(origin.bare)
    with pytest.raises(RemoteFailed):
        host.hand_off(workspace)


def test_submodules_are_checked_out_or_fail_by_name(host, origin, tmp_path):
    library = Origin(tmp_path / "library")
    git(origin.checkout, "submodule", "add", os.path.relpath(library.url, origin.url), "library")
    origin.commit({})
    assert (host.workspace("ops-1").tree / "library" / "README.md").exists()
    shutil.rmtree(library.bare)
    with pytest.raises(GitFailed, match=r"submodules could not be checked out.*library"):
        host.workspace("ops-2")


def test_a_remote_with_no_default_branch_fails_by_name(host, origin):
    git(origin.bare, "symbolic-ref", "HEAD", "refs/heads/gone")
    with pytest.raises(GitFailed, match="has no default branch"):
        host.workspace()


@pytest.mark.parametrize(
    "then", [":", "git -C app add .; git -C app commit -m x; git add -A; git commit -m x"]
)
def test_a_nested_repository_is_not_silently_left_out(host, then):
    workspace = host.workspace()
    host.agent(workspace, f"git init app; touch app/main.js; {then}")
    with pytest.raises(GitFailed, match="app/ is a git repository of its own"):
        host.hand_off(workspace)


def test_a_submodule_may_be_moved_to_a_published_commit_but_not_edited(host, origin, tmp_path):
    library = Origin(tmp_path / "library")
    git(origin.checkout, "submodule", "add", library.url, "deps/library")
    origin.commit({})
    newer = library.commit({"new": "x"})
    workspace = host.workspace()
    for step in ("echo edit >> README.md", "git commit -am Stranded"):
        host.agent(workspace, f"cd deps/library; {step}")
        with pytest.raises(GitFailed, match="submodule deps/library has changes"):
            host.hand_off(workspace)
    host.agent(workspace, f"git -C deps/library checkout {newer}")
    host.hand_off(workspace)
    assert git(origin.bare, "rev-parse", "ops-1:deps/library") == newer


def test_a_workers_file_beside_a_generated_one_is_still_work(host, origin):
    install = "mkdir gen deps; touch gen/version; cd deps; seq 300 | xargs touch"
    workspace = host.workspace(install=install)
    host.agent(workspace, "touch gen/mine deps/added-later")
    host.hand_off(workspace)
    assert origin.files("ops-1") == {"README.md", "gen/mine"}


def test_an_install_runs_again_only_if_it_failed_or_changed_and_spares_the_work(host, origin):
    failing, mended = "echo a >> ../runs; echo fail", "echo b >> ../runs; touch made"
    workspace = host.workspace(install=failing)
    host.agent(workspace, "touch mine; echo mine >> README.md")
    for script in (failing, mended, mended):
        host.install(workspace, script)
    host.hand_off(workspace)
    assert (workspace.path / "runs").read_text().split() == ["a", "a", "b"]
    assert git(origin.bare, "diff", "--name-only", "trunk", "ops-1").split() == [
        "README.md",
        "mine",
    ]


@pytest.mark.parametrize("change", ["mv d new", "rm -r d; mkdir new; echo other > new/f"])
def test_a_directory_may_become_a_link(host, origin, change):
    origin.commit({"d/f": "x"})
    workspace = host.workspace()
    host.agent(workspace, f"{change}; ln -s new d")
    host.hand_off(workspace)
    assert origin.files("ops-1") == {"README.md", "d", "new/f"}


def test_git_that_hangs_on_this_machine_is_ended(host, monkeypatch):
    workspace = host.workspace()
    host.agent(workspace, "mkdir z; mkfifo z/.gitignore")
    for module in (agent, runner):
        monkeypatch.setattr(module, "LOCAL_SECONDS", 1)
    with pytest.raises(GitFailed, match="did not finish"):
        host.collect(workspace)
    os.mkfifo(fifo := host.directory / "fifo")
    with pytest.raises(GitFailed, match="did not finish"):
        host.mirror.run("config", "--file", str(fifo), "--list")


def test_an_archived_workspace_keeps_its_work(host):
    workspace = host.workspace()
    host.agent(workspace, "git commit --allow-empty -m Unpushed")
    workspace.archive()
    host.workspace()
    [archived] = host.directory.glob("ops-1.archived-*")
    assert git(archived / "tree", "log", "-1", "--format=%s") == "Unpushed"


@pytest.mark.parametrize(("on_the_base", "merged"), [("ours", True), ("theirs", False)])
def test_a_branch_that_its_base_left_empty_is_merged_only_if_the_base_had_its_change(
    host, origin, on_the_base, merged
):
    workspace = host.workspace()
    host.agent(workspace, "echo ours > file; git add file; git commit -m Ours")
    base = origin.commit({"file": f"{on_the_base}\n"})
    host.mirror.fetch(LEASE, "trunk", base)
    host.agent(workspace, f"git merge -X theirs -m Restack {base}")
    assert has_reached(host.mirror, base, workspace.head()) == merged
