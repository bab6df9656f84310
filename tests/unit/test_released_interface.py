"""All that commit d69e5b0 showed its users still exists. Its own code wrote the list.

In a command's entry, `--flag=` takes a value, `--flag=a|b` one of those, and `!` marks a flag that
had to be given. Arguments are in capitals.
"""

import asyncio
import json
from pathlib import Path

import click
import pytest

from cli.main import opsee
from cli.mcp_tools import build_server
from foreman.model.recipe.recipe import read_recipe
from foreman.settings import load_settings

RELEASED = json.loads(Path(__file__).with_name("released_interface.json").read_text())
_VALUES = {"gates": {"test": "true"}, "env": {"A": "b"}, "verify": "none", "stack": True} | {
    "readiness_url": "http://localhost:{port}/ready",
    "timeout": "5s",
    "branch": "bot/{id}",
    "commit_subject": "feat: {subject}",
    "pull_request_title": "[{id}] {title}",
}


def command_at(path):
    """Found as a person's words find it, so that one which is hidden by now still counts."""
    command = opsee
    for word in path.split()[1:]:
        command = command.get_command(click.Context(command), word)
        assert command, f"{path} is gone"
    return command


def recipe(content):
    return read_recipe({".opsee/config.json": json.dumps(content).encode()}, [])


def test_every_command_takes_its_flags():
    for path, words in RELEASED["commands"].items():
        options = [it for it in command_at(path).params if isinstance(it, click.Option)]
        by_flag = {flag: it for it in options for flag in (*it.opts, *it.secondary_opts)}
        for word in (word for word in words.split() if word[0] in "-!"):
            flag, takes_value, choices = word.removeprefix("!").partition("=")
            assert flag in by_flag, f"{path} {flag} is gone"
            option = by_flag[flag]
            assert option.is_flag != bool(takes_value), f"{path} {word}"
            for choice in filter(None, choices.split("|")):
                option.type.convert(choice, option, None)
        needed = {by_flag[word[1:].partition("=")[0]] for word in words.split() if word[0] == "!"}
        assert {it for it in options if it.required} <= needed, f"{path} needs a new flag"


def test_every_command_takes_its_arguments():
    for path, words in RELEASED["commands"].items():
        old = [word for word in words.split() if word[0] not in "-!"]
        new = [it for it in command_at(path).params if isinstance(it, click.Argument)]
        assert len(new) >= len(old), path
        for word, argument in zip(old, new, strict=False):
            assert argument.nargs == -1 or "..." not in word, f"{path} {word}"
        assert sum(it.required for it in new) <= sum(word[0] != "[" for word in old), path


def test_every_setting_is_read_from_the_file_and_from_its_variable(tmp_path):
    absent, file = tmp_path / "absent.toml", tmp_path / "config.toml"
    for name, value in (RELEASED["settings"] | {"sandbox": "false"}).items():
        file.write_text(f'{name} = "{value}"')
        by_variable = load_settings(absent, {f"OPSEE_{name.upper()}": value})
        assert load_settings(file, {}) == by_variable != load_settings(absent, {}), name


@pytest.mark.parametrize("key", RELEASED["recipe_keys"].split())
def test_every_recipe_key_is_read(key):
    assert recipe({"foreman": {key: _VALUES.get(key, "x")}}) != recipe({})


def test_the_install_command_and_every_key_of_a_gate_are_read():
    def gate(**keys):
        return recipe({"foreman": {"gates": {"test": {"command": "true"} | keys}}})

    assert recipe({"commands": {"install": "x"}}) != recipe({})
    for key in RELEASED["gate_keys"].split():
        assert gate(**{key: _VALUES.get(key, "x")}) != gate(), key


def test_every_mcp_tool_takes_its_arguments():
    tools = {it.name: it.input_schema for it in asyncio.run(build_server(None).list_tools())}
    for name, arguments in RELEASED["tools"].items():
        assert name in tools
        schema = tools[name]
        assert set(schema.get("required", ())) <= set(arguments.split()), name
        assert set(arguments.split()) <= set(schema["properties"]), name
