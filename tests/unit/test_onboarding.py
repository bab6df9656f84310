"""What `opsee init` does to a repository's files."""

import json
import tomllib

import pytest

from foreman.errors import BadInput
from foreman.model.recipe.recipe import RECIPE_FILES, read_recipe
from foreman.onboarding.write import TRACKER_DOC, write_agent_files, write_recipe

PROJECT = {"key": "WEB", "id": 2}
SKILL = ".claude/skills/to-issues/SKILL.md"


def init(root, files=None, project=PROJECT, **given):
    for name, content in (files or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    results = [*write_recipe(root, given), *write_agent_files(root, project)]
    return {it.path: it for it in results}


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def recipe(root):
    files = {name: (root / name).read_bytes() for name in RECIPE_FILES if (root / name).exists()}
    found = read_recipe(files, ())
    commands = {"install": found.install, "start": found.start}
    return {k: v for k, v in commands.items() if v} | {it.name: it.command for it in found.gates}


def test_a_second_run_changes_nothing(tmp_path):
    assert {it.status for it in init(tmp_path, test="true").values()} == {"created"}
    before = snapshot(tmp_path)
    assert {it.status for it in init(tmp_path, test="other").values()} == {"unchanged"}
    assert snapshot(tmp_path) == before
    assert (tmp_path / SKILL).read_text().startswith("---\nname: to-issues\n")


def test_only_an_unedited_file_of_ours_is_updated(tmp_path):
    init(tmp_path, {".agents/skills/to-spec/SKILL.md": "Mine\n"})
    doc, skill = tmp_path / TRACKER_DOC, tmp_path / SKILL
    skill.write_text(skill.read_text() + "More\n")
    doc.write_bytes(doc.read_bytes().replace(b"\n", b"\r\n"))  # as git checks it out on Windows

    results = init(tmp_path, project={"key": "API", "id": 3})
    assert results[SKILL].reason == "edited since opsee init wrote it"
    assert skill.read_text().endswith("More\n")
    assert results[".agents/skills/to-spec/SKILL.md"].status == "kept"
    assert b"`API-12`.\r\n" in doc.read_bytes()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".mcp.json", '{\n\t"mcpServers": {\n\t\t"é": {\n\t\t\t"a": "}"\n\t\t}\n\t},\n\t"z": 1\n}'),
        (".mcp.json", '{"other": []}'),
        (".mcp.json", r'{"other": [3.10, 1e400, -0, 0.10000000000000000001, "\ud83d", "1"]}'),
        (
            ".codex/config.toml",
            "# mine\nmodel  = 'x' # why\n[mcp_servers.a]\ncommand='a'\n[z]\nk=1",
        ),
        (".codex/config.toml", "mcp_servers = {a = { command = 'a' }} # inline\n"),
        ("AGENTS.md", "mixed\r\nline\nends\n"),
        ("CLAUDE.md", "# Rules\n\nWrite `<!-- opsee:skills:begin -->` nowhere."),
        (".opsee/config.yaml", "# header\ncommands:\n    dev: serve   # why\n"),
        (".opsee/config.json", '{\n    "commands": {\n        "dev": "serve"\n    }\n}\n'),
    ],
)
def test_a_shared_file_is_only_added_to(tmp_path, name, text, ending):
    before = ("\ufeff" + text.replace("\n", ending)).encode()
    assert init(tmp_path, {name: before})[name].status == "updated"
    after = (tmp_path / name).read_bytes()

    assert any(after.startswith(before[:n]) and after.endswith(before[n:]) for n in range(200))
    parsed = after.decode("utf-8-sig")
    if name == ".mcp.json":
        assert json.loads(parsed)["mcpServers"]["opsee"]["args"] == ["mcp"]
    elif name.startswith(".codex"):
        assert tomllib.loads(parsed)["mcp_servers"]["opsee"]["args"] == ["mcp"]
    elif name.startswith(".opsee"):
        assert recipe(tmp_path) == {"start": "serve"}
    assert init(tmp_path)[name].status == "unchanged"


def test_a_json_file_is_written_again_in_its_own_indentation(tmp_path):
    init(tmp_path, {".mcp.json": '{\n\t"mcpServers": { "é": {"args": ["x"]} }\n}\n'})
    servers = {"é": {"args": ["x"]}, "opsee": {"command": "opsee", "args": ["mcp"]}}
    expected = json.dumps({"mcpServers": servers}, indent="\t", ensure_ascii=False) + "\n"
    assert (tmp_path / ".mcp.json").read_text() == expected


def test_our_entry_and_block_are_replaced_in_place(tmp_path):
    block = "<!-- opsee:skills:begin -->\nold\n<!-- opsee:skills:end -->"
    files = {
        "AGENTS.md": f"above\n{block}\nbelow\n",
        ".mcp.json": '{"mcpServers": {"opsee": {"url": "x"}, "b": {}}}',
        ".codex/config.toml": "[mcp_servers.opsee]\nurl = 'x'\n\n[b]\nk = 1 # why\n",
    }
    init(tmp_path, files)
    agents, claude, codex = ((tmp_path / name).read_text() for name in files)
    assert (agents[:6], agents[-7:], "\nold\n" in agents) == ("above\n", "\nbelow\n", False)
    assert claude == '{"mcpServers": {"opsee": {"command": "opsee", "args": ["mcp"]}, "b": {}}}'
    assert ("url" in codex, codex.endswith("[b]\nk = 1 # why\n")) == (False, True)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        (".mcp.json", b"{ // comment\n}", "not valid JSON"),
        (".mcp.json", b'{"mcpServers": [1]}', "not an object"),
        (".mcp.json", b'{"mcpServers": {"a": {}, "a": {}}}', '"a" twice'),
        (".codex/config.toml", b"a = ", "not valid TOML"),
        ("AGENTS.md", b"<!-- opsee:skills:begin -->\nmine\n", "markers"),
        ("AGENTS.md", "text".encode("utf-16"), "UTF-8"),
        (".opsee/config.yaml", b"foreman:\n  gate: x\n", "unknown key"),
        (".opsee/config.yaml", b"{commands: {dev: x}}", "by hand"),
    ],
)
def test_a_file_that_cannot_be_merged_is_kept_with_the_reason(tmp_path, name, content, reason):
    result = init(tmp_path, {name: content})[name]
    assert (result.status, (tmp_path / name).read_bytes()) == ("kept", content)
    assert reason in result.reason


def test_nothing_is_written_through_a_link_that_leaves_the_repository(tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "AGENTS.md").symlink_to(tmp_path / "outside")
    assert "outside" in init(root)["AGENTS.md"].reason
    assert not (tmp_path / "outside").exists()


def test_a_recipe_in_one_of_two_files_is_copied_to_the_other(tmp_path):
    init(tmp_path, {".opsee/config.json": "{}", ".opsee/config.yaml": "foreman: {start: go}"})
    assert json.loads((tmp_path / ".opsee/config.json").read_text()) == {"foreman": {"start": "go"}}


def test_a_flag_that_an_existing_block_overrules_is_named(tmp_path):
    name, flags = ".opsee/config.yaml", {"install": "make deps", "test": "make check"}
    first = init(tmp_path, {name: "commands:\n  dev: serve\n"}, **flags)[name]
    assert (first.status, first.reason[:19]) == ("updated", "--install not used:")
    again = init(tmp_path, **flags)[name]
    assert (again.status, again.reason[:27]) == ("unchanged", "--install, --test not used:")


def test_a_bad_flag_or_an_empty_repository_gives_no_recipe(tmp_path):
    with pytest.raises(BadInput, match="needs the name of a variable"):
        init(tmp_path, start="serve", port_env="no good")
    assert snapshot(tmp_path) == {}
    assert init(tmp_path)[".opsee/config.yaml"].status == "skipped"
