"""The real, pinned Codex in a repository that `opsee init` has set up."""

import subprocess

from tests.support.fleet import OPSEE
from tests.support.servers.model_server import ModelServer
from tests.support.tools import bare_environment, link_vendor


def test_it_sees_the_skills_and_writes_through_the_registered_server(live, origin, tmp_path):
    live.cwd = origin.checkout
    live.opsee("init --project ops")
    env = bare_environment(tmp_path) | {"OPSEE_HOME": str(live.home), "CODEX_API_KEY": "made-up"}
    link_vendor(tmp_path, "codex")
    (tmp_path / "bin" / "opsee").symlink_to(OPSEE)
    home = tmp_path / "user" / ".codex"
    home.mkdir()
    with ModelServer() as model:
        idea = {"title": "Filed by Codex", "projectId": "OPS"}
        model.script.append({"server": "opsee", "tool": "opsee_create_initiative", "input": idea})
        (home / "config.toml").write_text(f"""
            openai_base_url = "{model.url}/v1"
            analytics.enabled = false
            projects."{origin.checkout}".trust_level = "trusted"
            # In place of a person's approval, and of the time that a real model takes.
            mcp_servers.opsee = {{ default_tools_approval_mode = "approve", required = true }}
        """)
        argv = [tmp_path / "bin" / "codex", "exec", "-"]
        options = {"cwd": origin.checkout, "env": env, "capture_output": True, "text": True}
        done = subprocess.run(argv, input="$to-issues", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    for words in ("wayfinder/SKILL.md", "to-spec/SKILL.md", "Cut by behaviour"):
        assert words in model.requests[0]
    [filed] = live.json("initiative list --search", idea["title"])
    assert filed["by_agent"]
