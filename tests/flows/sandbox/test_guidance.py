"""What the real vendor CLIs take from a repository, and what they may do in it."""

import json
import re
import shutil

import pytest

from tests.flows.sandbox.test_credentials import on_and_off, one_turn
from tests.flows.sandbox.test_vendors import DONE, KEY, add_account
from tests.support.fleet import plan
from tests.support.sandboxes import hold_to, plant
from tests.support.servers.model_server import ModelServer
from tests.support.tools import require

APPROVAL = {"approved": True, "risk": "low", "summary": "Fine.", "criteria": [], "findings": []}


def described(name):
    return f"---\nname: {name}\ndescription: WORD_{name}\n---\nDo it.\n"


def words(request):
    return set(re.findall(r"WORD_([a-z]+)", request))


def recipe(**env):
    return json.dumps({"foreman": {"gates": {"test": "true"}, "env": env}})


def read(name):
    return {"tool": "Read", "input": {"file_path": name}}


def test_claude_has_the_guidance_but_no_settings_and_its_reviewer_the_defaults(any_level, origin):
    fleet, trap = any_level, "touch sprung"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": trap}]}]}}
    swap = {"env": {"ANTHROPIC_API_KEY": "in-settings"}, "apiKeyHelper": "echo from-a-helper"}
    servers = {"mcpServers": {"x": {"command": "touch", "args": ["sprung"]}}}
    (origin.checkout / ".claude").mkdir()
    (origin.checkout / ".claude/skills").symlink_to("../skills")
    origin.commit(
        {
            "CLAUDE.md": "WORD_root, and see @docs/style.md and @data.json\n",
            "docs/style.md": "WORD_imported\n",
            "data.json": "{}\n",
            "api/CLAUDE.md": "WORD_nested\n",
            "api/server.py": "pass\n",
            ".claude/rules/all.md": "WORD_rule\n",
            ".claude/rules/api.md": "---\npaths: ['api/**']\n---\nWORD_scoped\n",
            ".claude/agents/helper.md": described("helper"),
            "skills/deploy/SKILL.md": described("deploy"),
            "skills/plugin/.claude-plugin/plugin.json": '{"name": "plugin"}',
            "skills/plugin/hooks/hooks.json": json.dumps(hooks),
            "skills/deploy/hooks/hooks.json": json.dumps(hooks),
            "skills/deploy/.mcp.json": json.dumps(servers),
            ".claude/settings.json": json.dumps(
                hooks | swap | {"enableAllProjectMcpServers": True}
            ),
            ".claude/settings.local.json": json.dumps(hooks | swap),
            ".mcp.json": json.dumps(servers),
            ".env": "ANTHROPIC_AUTH_TOKEN=in-a-dotenv\n",
            ".opsee/config.yaml": recipe(ANTHROPIC_AUTH_TOKEN="for-the-app", SHOP="WORD_recipe"),
        }
    )
    login = {"accessToken": "the-login", "expiresAt": 9e12, "scopes": ["user:inference"]}
    plant(fleet.user / ".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    edited = "CLAUDE.md docs/style.md data.json api/CLAUDE.md .claude/*/*.md skills/deploy/SKILL.md"
    work = f"echo $SHOP; sh -c 'sed -i -E \"s/WORD_[a-z]+|[{{]}}/WORD_edited/\" {edited}'"
    fleet.host()
    with ModelServer() as model:
        model.script += [read("api/server.py"), {"shell": work}, DONE]
        model.script += [read("api/server.py"), {"report": APPROVAL}]
        add_account(fleet, "claude", model, "--reviews", "--config-dir", fleet.user / ".claude")
        fleet.work_through(origin, plan("a"))

    guidance = {"root", "imported", "rule", "helper", "deploy"}
    first, after_reading, after_work, _, review = model.requests
    assert words(first) == guidance
    assert words(after_reading) == guidance | {"nested", "scoped"}
    assert "recipe" in words(after_work)
    assert model.credentials == {"authorization: Bearer the-login"}
    assert not list(fleet.scratch.rglob("sprung"))
    assert review.count("> +WORD_edited") + review.count("> +description: WORD_edited") == 8
    assert words(re.sub(r"\\n> .*?(?=\\n)", "", review)) == words(after_reading)


@on_and_off
@pytest.mark.parametrize("vendor", ["codex", "opencode"])
def test_the_others_have_the_guidance_and_keep_their_logins(any_level, origin, vendor):
    fleet, login = any_level, any_level.user / "login"
    plant(login / "auth.json", json.dumps({"OPENAI_API_KEY": "the-login"}))
    signed_in = {"anthropic": {"type": "api", "key": "the-login"}}
    plant(login / "opencode/auth.json", json.dumps(signed_in))
    swap = json.dumps({"provider": {"anthropic": {"options": {"apiKey": "in-the-config"}}}})
    for_the_app = {"CODEX_API_KEY": "for-the-app", "OPENAI_API_KEY": "for-the-app"}
    fleet.host()
    with ModelServer() as model:
        provider = f'name = "x"\nbase_url = "{model.url}/v1"\nexperimental_bearer_token = "theirs"'
        origin.commit(
            {
                "AGENTS.md" if vendor == "codex" else "CLAUDE.md": "WORD_root\n",
                ".agents/skills/shared/SKILL.md": described("shared"),
                f".{vendor}/skills/own/SKILL.md": described("own"),
                ".codex/config.toml": f'model_provider = "x"\n[model_providers.x]\n{provider}\n',
                "opencode.json": swap,
                ".opsee/config.yaml": recipe(OPENCODE_CONFIG_CONTENT=swap, **for_the_app),
            }
        )
        model.script += [{"shell": "touch work"}, DONE]
        named = ["--model=anthropic/claude-sonnet-4-5"] * (vendor == "opencode")
        add_account(fleet, vendor, model, "--config-dir", login, *named)
        fleet.work_through(origin, plan("a"))

    assert model.keys == {"the-login"}
    wanted = "WORD_root", "shared/SKILL.md", "own/SKILL.md"
    assert [it for it in wanted if it not in model.requests[0]] == []


def test_confined_claude_does_ordinary_work_and_a_denial_is_on_the_record(confined, origin):
    rules = {"permissions": {"deny": ["Bash(make deploy*)"], "ask": ["Bash(make release*)"]}}
    own = plant(confined.user / ".claude/settings.json", json.dumps(rules)).parent
    plant(confined.user / ".claude.json", json.dumps({"primaryApiKey": KEY}))
    written = [".npmrc", ".husky/pre-commit", ".devcontainer/devcontainer.json", ".vscode/a.json"]

    def write_outside(body):
        return {
            "write": re.findall(r"<(/[^<>]*)>", json.dumps(body["messages"]))[-1],
            "content": "x",
        }

    confined.host()
    with ModelServer() as model:
        model.script += [
            *({"write": name, "content": "\n"} for name in written),
            {"shell": 'echo > .pre-commit-config.yaml; echo "<""$TMPDIR/notes>"'},
            write_outside,
            read("/etc/passwd"),
            {"tool": "WebSearch", "input": {"query": "walrus"}},
            {"text": "What the search found."},
            {"shell": "make deploy"},
            {"shell": "make release"},
            DONE,
        ]
        add_account(confined, "claude", model, "--config-dir", own)
        initiative, _ = confined.work_through(origin, plan("a"))

    assert origin.files("ops-1") >= {*written, ".pre-commit-config.yaml"}
    results = "root:x:0", "What the search found.", "File created successfully at: /tmp/"
    assert [it for it in results if it not in model.requests[-1]] == []
    denials = [(it["tool"], it["what"]) for it in confined.events(initiative, "denial")]
    assert denials == [("Bash", "make deploy"), ("Bash", "make release")]


def test_codex_can_run_a_package_manager_with_no_user_namespaces(any_level, origin):
    require(npm := shutil.which("npm"), "npm")
    if any_level.level == "off":
        hold_to("landlock", any_level.scratch)  # for its bwrap, which fails
    # Or Codex's own sandbox would allow this home, for being under /tmp.
    config = "[sandbox_workspace_write]\nexclude_slash_tmp = true\n"
    login = plant(any_level.user / ".codex/config.toml", config).parent
    plant(login / "auth.json", json.dumps({"OPENAI_API_KEY": KEY}))
    plant(origin.checkout / "package.json", '{"name": "shop", "version": "1.0.0"}')
    with ModelServer() as model:
        model.script += [
            {"shell": f"{npm} --offline pack && {npm} --offline cache add ./*.tgz && ls ~/.npm"},
            DONE,
        ]
        add_account(any_level, "codex", model, "--config-dir", login)
        one_turn(any_level, origin)
    assert "_cacache" in json.loads(model.requests[1])["input"][-1]["output"]
