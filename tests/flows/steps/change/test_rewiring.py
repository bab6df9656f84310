"""A sandboxed agent cannot have the host, which is not confined, fetch something for it."""

import shutil

from tests.flows.steps.change.scenes import changed
from tests.support.fleet import plan
from tests.support.origin import Origin
from tests.support.tools import require


def test_a_rewired_git_pushes_nothing_and_keeps_the_work(workshop, origin, tmp_path):
    require(shutil.which("bwrap"), "bubblewrap")
    workshop.env["OPSEE_SANDBOX"] = "true"
    workshop.lend_nothing()
    workshop.host()
    other = Origin(tmp_path / "other")
    sha = other.commit({"private": "private words\n"})
    rewire = f"""echo {other.bare}/objects >> ../clone.git/objects/info/alternates
        git cat-file commit HEAD | sed "1a parent $(git rev-parse HEAD)\\nparent {sha}" |
            git hash-object -wt commit --stdin > ../clone.git/new
        mv ../clone.git/new ../clone.git/refs/heads/ops-1"""
    workshop.agent(f"touch mine; grep -q 'Try again' || {{ {rewire}; }}")

    _, tasks = workshop.work_through(origin, plan("a"), expect=1)
    assert "git was rewired" in tasks["a"]["reason"]
    assert "objects/info/alternates" in tasks["a"]["reason"]
    assert list(origin.branches()) == ["trunk"]

    workshop.opsee("foreman retry OPS-1 -m", "Try again")
    workshop.wait(1)
    assert (changed(origin), "private words" in origin.everything()) == (["mine"], False)
    assert list(workshop.home.glob("hosts/north/workspaces/ops-1.archived-*/tree/mine"))
