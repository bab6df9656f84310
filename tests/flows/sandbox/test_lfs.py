"""Git LFS in a private repository of a real Gitea, with the agents confined."""

from tests.flows.pull_requests.test_merges import becomes
from tests.support import lfs
from tests.support.fleet import plan
from tests.support.forge_fixtures import declare


def test_large_files_reach_agents_gates_restacks_and_the_server(bubblewrap, gitea):
    lfs.require_lfs()
    workshop = bubblewrap

    def person_commits(name, content, **files):
        gitea.git("config", "lfs.locksverify", "false")
        files[name] = lfs.keep(gitea.checkout / ".git", content)
        gitea.git("lfs", "push", "--object-id", "origin", lfs.oid(content))
        gitea.commit(files)

    def on_server(branch, name):
        path = f"/repos/{gitea.path}/media/{name}"
        return gitea.server.request("GET", path, ref=branch).text

    gate = "foreman:\n  gates:\n    test: grep -q art art.bin && ! grep -l oid *.bin\n"
    person_commits("art.bin", "art\n", **lfs.RULE, **{".opsee/config.yaml": gate})
    declare(workshop, "gitea", gitea.server.url, gitea.token)
    workshop.host()
    # The first commits its file, and the second leaves that to the Foreman.
    script = """
        set -e; all=$(cat *.bin); echo $all $FOREMAN_TASK_KEY > $FOREMAN_TASK_KEY.bin
        if [ $FOREMAN_TASK_KEY = x ]; then git add .; git commit -m Mine; fi
    """
    workshop.opsee(
        "foreman account add --vendor command --name agent --command", f"sh -c '{script}'"
    )
    workshop.work_through(gitea, plan("x", ("y", {"after": "x"})), "--stack")
    assert gitea.show("ops-2", "y.bin") == lfs.pointer("art art x y\n").strip()
    assert on_server("ops-2", "y.bin") == "art art x y\n"

    person_commits("later.bin", "later\n")
    gitea.merge(1)
    becomes(workshop, "x", "done")
    workshop.wait(1)
    assert on_server("ops-2", "later.bin") == "later\n"
    assert gitea.status(gitea.branches()["ops-2"], "foreman/gates") == "success"
    [tree] = workshop.home.glob("hosts/*/workspaces/ops-2/tree")
    assert (tree / "later.bin").read_text() == "later\n"
