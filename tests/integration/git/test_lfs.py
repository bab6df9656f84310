import pytest

from foreman.git import bundles, history
from foreman.git.errors import GitFailed
from foreman.git.lfs import transfer
from foreman.git.workspace import snapshots
from foreman.git.workspace.filters import decrypted_secrets
from foreman.git.workspace.leaks import find_leaks
from foreman.git.workspace.workspace import Workspace
from foreman.model.secrets.known import as_a_whole
from tests.integration.git.test_git import LEASE, Host
from tests.support import lfs
from tests.support.origin import git
from tests.support.servers.code_hosts import LocalServer


@pytest.fixture
def host(tmp_path, origin):
    lfs.require_lfs()
    origin.commit({**lfs.RULE, "art.bin": lfs.keep(origin.bare, "the art\n")})
    return Host(tmp_path, origin)


def another(tmp_path, origin):
    (tmp_path / "south").mkdir()
    return Host(tmp_path / "south", origin)


def test_large_files_are_checked_out_and_pushed_and_are_no_secrets(host, origin):
    origin.commit({"fixture.txt": lfs.pointer("on no server"), "raw.bin": "never converted\n"})
    workspace = host.workspace()
    assert host.agent(workspace, "cat art.bin raw.bin") == "the art\nnever converted"
    assert not decrypted_secrets(host.git_in(workspace), host.base)
    # A hard link would let one agent spoil every other Workspace's copy.
    assert lfs.stored_at(host.mirror.path, "the art\n").stat().st_ino not in {
        file.stat().st_ino for file in workspace.path.rglob("*")
    }
    host.agent(workspace, "echo new > new.bin")
    host.hand_off(workspace)
    assert git(origin.bare, "diff", "--name-only", "trunk", "ops-1") == "new.bin"
    assert origin.show("ops-1", "new.bin") == lfs.pointer("new\n").strip()
    assert lfs.stored_at(origin.bare, "new\n").read_text() == "new\n"


def test_a_host_without_git_lfs_is_stopped_only_by_a_file_that_needs_it(tmp_path, origin):
    origin.commit(lfs.RULE)
    host = Host(tmp_path, origin)
    host.mirror.git.lfs_program = None
    assert host.workspace().is_ready
    origin.commit({"art.bin": lfs.pointer("art")})
    with pytest.raises(GitFailed, match=r"art\.bin is kept in Git LFS, and git-lfs is not on"):
        host.workspace("ops-2")


def test_a_file_that_the_server_lacks_is_named_unless_the_team_excludes_it(host, origin):
    origin.commit({"lost.bin": lfs.pointer("lost")})
    with pytest.raises(GitFailed, match=r"server does not have lost\.bin"):
        host.workspace()
    origin.commit({".lfsconfig": "[lfs]\nfetchexclude = lost.bin\n"})
    tree = host.workspace().tree
    assert (tree / "art.bin").read_text() == "the art\n"
    assert (tree / "lost.bin").read_text() == lfs.pointer("lost")


def test_an_agent_cannot_choose_the_server_or_what_the_gates_see(host, origin, tmp_path):
    workspace = host.workspace()
    with LocalServer() as elsewhere:
        host.agent(
            workspace,
            f"""
            git config -f .lfsconfig lfs.url {elsewhere.url}; git config lfs.url {elsewhere.url}
            git config -f .lfsconfig lfs.fetchexclude '*'; echo new > new.bin
            """,
        )
        sha, south = host.hand_off(workspace), another(tmp_path, origin)
        remote = south.mirror.update(LEASE)
        south.mirror.fetch(LEASE, "ops-1", sha)
        checkout = Workspace(south.mirror, south.directory / "gates")
        checkout.create(LEASE, remote, "ops-1", sha)
    assert (checkout.tree / "new.bin").read_text() == "new\n"
    assert not elsewhere.requests


def test_content_that_is_missing_or_is_not_what_its_pointer_says_is_found_out(host):
    workspace = host.workspace()
    host.agent(workspace, "echo a > a.bin; echo b > b.bin; git mv art.bin moved.bin; git add .")
    (workspace.tree / "typed.bin").write_text(lfs.pointer("nowhere"))
    host.agent(workspace, "git add .; git commit -m Mine")
    lfs.stored_at(workspace.clone, "a\n").write_text("x\n")
    found = transfer.without_content(host.mirror, LEASE, workspace.head(), ())
    assert found == ["a.bin", "typed.bin"]


def test_secrets_are_looked_for_in_the_content(host):
    workspace = host.workspace()
    host.agent(workspace, "printf 'one\\nmade-up-value-1234\\n' > dump.bin; echo k3y > copy.bin")
    secrets = {"made-up-value-1234": "the value of KEY"} | as_a_whole("master.key", b"k3y\n")
    leaks = find_leaks(host.mirror, [host.collect(workspace)], secrets)
    assert [leak.describe() for leak in leaks] == [
        "the value of KEY in dump.bin, line 2",
        "a copy of master.key in copy.bin",
    ]


def test_a_checkpoint_carries_the_content_that_fits_to_another_host(host, origin, tmp_path):
    workspace = host.workspace()
    host.agent(
        workspace,
        """
        echo done > committed.bin; head -c 90000 /dev/zero > huge.bin; git add .; git commit -m Mine
        echo half > uncommitted.bin
        """,
    )
    agent = host.git_in(workspace)
    with workspace.with_mirror() as both:
        plan = snapshots.plan(agent, both, "ops-1", [host.base], 50_000)
        start, tip = snapshots.write(agent, both, plan, [host.base], {}, ())
        bundle = bundles.pack(both, tip, [host.base], 60_000)
    assert plan.too_large == ["huge.bin"]

    south = another(tmp_path, origin)
    remote = south.mirror.update(LEASE)
    bundles.unpack(south.mirror, bundle)
    rescued = Workspace(south.mirror, south.directory / "ops-1")
    rescued.create(LEASE, remote, "ops-1", start)
    snapshots.restore(south.git_in(rescued), start, tip)
    assert south.agent(rescued, "cat *.bin") == "the art\ndone\nhalf"
    south.base = host.base
    sha = south.hand_off(rescued)
    assert len(history.between(south.mirror, [sha], [host.base])) == 2
    assert all(lfs.stored_at(origin.bare, it).exists() for it in ("done\n", "half\n"))
