"""Which commit a Reviewer is shown."""

from foreman.git import history
from foreman.git.mirror import Mirror
from foreman.git.runner import Git
from foreman.guard.lease import Lease
from foreman.steps.review.guidance import with_the_defaults_guidance
from tests.support.origin import git
from tests.support.tools import bare_environment


def test_only_guidance_is_put_back_also_what_a_lower_branch_edited(origin, tmp_path):
    (origin.checkout / "CLAUDE.md").symlink_to("guide.txt")
    kept = {"guide.txt": "old", "web/AGENTS.md": "See @../docs/a.md.", "docs/a.md": "@b.md @c.md"}
    origin.commit(kept | {"docs/b.md": "old", "docs/other.md": "old"})
    git(origin.checkout, "checkout", "-b", "work")
    for name in (*kept, "docs/b.md", "docs/c.md", "docs/other.md", "Agents.MD"):
        (origin.checkout / name).write_text("new")
    git(origin.checkout, "add", "--all")
    git(origin.checkout, "commit", "-m", "The lower branch")
    sha = origin.commit({"code.py": "new"}, "upper")
    mirror = Mirror(Git(tmp_path, bare_environment(tmp_path)), tmp_path / "mirror", origin.url)
    remote = mirror.update(lease := Lease(float("inf")), "upper")
    mirror.fetch(lease, "upper", sha)

    shown = with_the_defaults_guidance(mirror, remote.default_sha, sha)

    changed = [it.path for it in history.differences(mirror, remote.default_sha, shown)]
    assert changed == ["code.py", "docs/other.md"]
