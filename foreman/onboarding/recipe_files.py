"""Adding a Run Recipe to `.opsee/config`, once, beside whatever is there."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from foreman.errors import BadInput
from foreman.model.document import field_name, parse_json, parse_yaml
from foreman.model.recipe.recipe import Gate, Recipe, read_recipe
from foreman.onboarding.detect.folder import plain
from foreman.onboarding.detect.programs import GATES
from foreman.onboarding.json_files import with_member

Blocks = dict[str, Any]


def blocks_in(name: str, text: str) -> Blocks:
    """The file's top level. Raises `BadInput` unless a host could read it as a recipe."""
    read_recipe({name: text.encode()}, ())
    parse = parse_json if name.endswith(".json") and text.strip() else parse_yaml
    return {field_name(key): value for key, value in (plain(parse(text)) or {}).items()}


def stated_commands(blocks: Blocks) -> dict[str, str]:
    """What a `commands` block says, by the names that `propose` uses."""
    given = (blocks.get("commands") or {}).items()
    stated = {field_name(name): text for name, text in given if text and isinstance(text, str)}
    return stated | ({"start": stated["dev"]} if "dev" in stated else {})


def foreman_block(
    answers: Mapping[str, str], env: Mapping[str, str], gates_below: Sequence[Gate]
) -> dict[str, Any]:
    block: dict[str, Any] = {}
    if answers.get("start"):
        block["start"] = answers["start"]
        block["readiness_url"] = answers.get("readiness_url") or Recipe.readiness_url
        block["port_env"] = answers.get("port_env") or Recipe.port_env
    gates: dict[str, Any] = {name: answers[name] for name in GATES if answers.get(name)}
    gates |= {it.name: {"command": it.command, "directory": it.directory} for it in gates_below}
    if gates:
        block["gates"] = gates
    return {"env": dict(env), **block} if block and env else block


def with_blocks(name: str, old: str | None, wanted: Blocks) -> str:
    """Adds those that the file lacks. One that is there is never rewritten."""
    text = old or ""
    before = blocks_in(name, text)
    if "foreman" in before:
        return text
    new = {key: block for key, block in wanted.items() if key not in before}
    if name.endswith(".json"):
        for key, block in new.items():
            text = with_member(text, [key], block)
        return text
    indent = re.search(r"^( +)[^\s#-]", text, re.MULTILINE)
    written = yaml.safe_dump(
        new, indent=len(indent[1]) if indent else 2, sort_keys=False, allow_unicode=True, width=1000
    )
    text += ("\n" if text and not text.endswith("\n") else "") + written
    try:
        # Spliced as text, so that comments survive, and therefore checked.
        if blocks_in(name, text).keys() == {*before, *new}:
            return text
    except BadInput:
        pass
    raise BadInput("a block cannot be added at the end of it as it is laid out. Add one by hand")
