"""Bringing each of a repository's files up to date, and saying what became of it."""

import codecs
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache, partial
from pathlib import Path

from foreman.errors import BadInput
from foreman.model.fleet.account import VENDORS
from foreman.model.recipe.recipe import RECIPE_FILES, read_recipe
from foreman.onboarding import recipe_files, shared_files
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.proposal import propose
from foreman.onboarding.owned_files import managed
from foreman.rendering import render
from foreman.resources import SKILLS
from foreman.text import decode

TRACKER_DOC = "docs/agents/issue-tracker.md"
SKILL_FOLDERS = (".claude/skills", ".agents/skills")

_NEW_RECIPE = ".opsee/config.yaml"
_MAX_BYTES = 10_000_000

Ask = Callable[[dict[str, str]], dict[str, str]]


@dataclass(frozen=True)
class Result:
    path: str
    status: str  # created, updated, unchanged, kept or skipped
    reason: str | None = None


def write_agent_files(root: Path, project: Mapping[str, object]) -> Iterator[Result]:
    for folder in SKILL_FOLDERS:
        for source in sorted(SKILLS.rglob("*.md")):
            wanted = source.read_text(encoding="utf-8")
            name = f"{folder}/{source.relative_to(SKILLS)}"
            yield _update(root, name, partial(managed, wanted=wanted))
    doc = render("issue-tracker", project=project, vendors=VENDORS)
    yield _update(root, TRACKER_DOC, partial(managed, wanted=doc))
    yield _update(root, ".mcp.json", shared_files.with_claude_server)
    yield _update(root, ".codex/config.toml", shared_files.with_codex_server)
    only_claude = (root / "CLAUDE.md").exists() and not (root / "AGENTS.md").exists()
    pointer = partial(shared_files.with_pointer, pointer=render("pointer", doc=TRACKER_DOC))
    yield _update(root, "CLAUDE.md" if only_claude else "AGENTS.md", pointer)


def write_recipe(root: Path, given: dict[str, str], ask: Ask = dict) -> list[Result]:
    """`ask` may change the proposed commands. It is called only if there is no recipe yet."""
    names = [name for name in RECIPE_FILES if (root / name).exists()]
    found: recipe_files.Blocks = {}
    for name in reversed(names):
        try:
            found |= recipe_files.blocks_in(name, _read(root / name))
        except (BadInput, OSError) as error:
            return [Result(name, "kept", _why(error).removeprefix(f"{name}: "))]
    wanted = {"foreman": found.get("foreman")}
    notes: list[str] = []
    if "foreman" not in found:
        wanted, notes = _proposed(root, found, given, ask)
        if "foreman" not in wanted:
            notes.append("nothing here says how to test or start it. Give --test or --start")
            return [Result(next(iter(names), _NEW_RECIPE), "skipped", ". ".join(notes))]
        _check(wanted)
    first, *others = (
        _update(root, name, partial(recipe_files.with_blocks, name, wanted=wanted))
        for name in names or [_NEW_RECIPE]
    )
    said = ". ".join(filter(None, (_overruled(given, found), *notes)))
    return [replace(first, reason=first.reason or said or None), *others]


def _proposed(
    root: Path, found: recipe_files.Blocks, given: dict[str, str], ask: Ask
) -> tuple[recipe_files.Blocks, list[str]]:
    """The blocks to add, and what to say about them."""
    proposal = propose(Folder(cache(partial(_names, root)), cache(partial(_text, root))))
    stated = recipe_files.stated_commands(found)
    answers = ask(proposal.commands | stated) | given
    install = answers.get("install") if "commands" not in found else None
    # The variables say where the proposed install puts things.
    env = proposal.env if install == proposal.commands.get("install") else {}
    below = [it for it in proposal.gates_below if it.name.split("-")[0] not in stated | given]
    blocks = {
        "commands": {"install": install} if install else None,
        "foreman": recipe_files.foreman_block(answers, env, below),
    }
    return {key: block for key, block in blocks.items() if block}, proposal.notes


def _overruled(given: dict[str, str], found: recipe_files.Blocks) -> str | None:
    """A block that is already there is never edited, whatever the flags say."""
    flags = [
        "--" + name.replace("_", "-")
        for name in given
        if "foreman" in found or (name == "install" and "commands" in found)
    ]
    return f"{', '.join(flags)} not used: edit what the file already says" if flags else None


def _check(blocks: recipe_files.Blocks) -> None:
    try:
        read_recipe({RECIPE_FILES[0]: json.dumps(blocks).encode()}, ())
    except BadInput as error:
        _file, _place, problem = str(error).split(": ", 2)
        raise BadInput(f"Nothing was written: {problem}") from None


def _update(root: Path, name: str, next_text: Callable[[str | None], str]) -> Result:
    """The file keeps its BOM, and each line that stays keeps its line end."""
    path = root / name
    try:
        if not _is_inside(root, path):
            raise BadInput("it is a link to somewhere outside the repository")
        old = _read(path) if path.exists() else None
        new = next_text(old)
        if new == old:
            return Result(name, "unchanged")
        saved = path.read_bytes() if old is not None else b""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_saved_like(saved, new))
    except (BadInput, OSError) as error:
        return Result(name, "kept" if path.exists() else "skipped", _why(error))
    return Result(name, "created" if old is None else "updated")


def _saved_like(saved: bytes, text: str) -> bytes:
    bom = codecs.BOM_UTF8 if saved.startswith(codecs.BOM_UTF8) else b""
    usual = b"\r\n" if saved.count(b"\r\n") * 2 > saved.count(b"\n") else b"\n"
    old = saved.removeprefix(bom).splitlines(keepends=True)
    new = text.encode().splitlines(keepends=True)
    lines = [line.replace(b"\n", usual) for line in new]
    uniform = [re.sub(rb"\r\n?", b"\n", line) for line in old]
    for was, now, size in SequenceMatcher(None, uniform, new).get_matching_blocks():
        lines[now : now + size] = old[was : was + size]
    return bom + b"".join(lines)


def _read(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise BadInput(f"it is not a file of under {_MAX_BYTES // 1000**2} MB")
    return decode(path.read_bytes())


def _names(root: Path, name: str) -> frozenset[str]:
    with suppress(OSError, ValueError):
        if _is_inside(root, root / name):
            return frozenset(os.listdir(root / name))
    return frozenset()


def _text(root: Path, name: str) -> str:
    return (
        _read(root / name) if os.path.isfile(root / name) and _is_inside(root, root / name) else ""
    )


def _is_inside(root: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root.resolve())


def _why(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")
