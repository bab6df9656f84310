"""What a change did to whatever decides how the checks run."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from foreman.errors import BadInput
from foreman.evidence.changes import Content, Edit, Reading
from foreman.evidence.setup import makefiles, manifests
from foreman.evidence.setup.reach import CHECKS, RUNNERS, Reach
from foreman.model.checks.finding import FindingKind as Kind
from foreman.model.recipe.recipe import read_recipe
from foreman.text import clip

_RUNS_CHECKS = re.compile(
    rf"{RUNNERS.pattern}|\b(?:npm|yarn|pnpm|make|just)\b.{{0,20}}\b(?:test|check)"
    r"|test[-\w/]{0,40}\.sh"
)
_EXCUSES = re.compile(
    r"(?:continue-on-error|allow_failure): *+true|\bif:[ ${]*+false|\|\| *+true"
    r"|when: *+(?:never|manual)"
)


def whole_file(edit: Edit, what: str, reading: Reading) -> None:
    done = "added" if edit.added else "deleted" if edit.deleted else "changed"
    _suspect(edit, f"{what} is {done}", _first_difference(edit), edit.old_entry, reading)


def manifest(edit: Edit, reaches: Sequence[Reach], reading: Reading) -> None:
    entries = {name for it in reaches for path, name in it.entries if path in (edit.path, "*")}
    name = posixpath.basename(edit.path)
    if name.lower().endswith(("makefile", "justfile", ".mk")):
        return _makefile(edit, entries, reading)
    if not edit.deleted:
        reading.dependencies[edit.path] = edit.new_entry
    if not edit.readable:
        return whole_file(edit, "a manifest that is too large to read", reading)
    tools = {tool for it in reaches for tool in it.tools}
    try:
        found = manifests.compare(edit.path, edit.old, edit.new, tools, entries)
    except manifests.UNREADABLE:
        return whole_file(edit, "a manifest that cannot be read", reading)
    reading.new_names |= manifests.scripts(edit.new).keys() - manifests.scripts(edit.old).keys()
    if found.dependencies_differ:
        reading.remark(Kind.DEPENDENCY, "its dependencies are changed", edit.path)
    # A new package brings its own scripts. A new Python file can steer the tests that exist.
    is_new_package = edit.added and name.endswith((".json", ".xml", ".csproj", "Cargo.toml"))
    if found.changed and not is_new_package:
        text = f"{clip(', '.join(found.changed), 200)} changed, which decides how checks run"
        content = edit.old_entry if edit.deleted else edit.holding(found.restored)
        word = re.escape(found.changed[0].rpartition(".")[2])
        line = _line_of(edit.new, rf"^\W{{0,20}}(?:tool.)?{word}\b")
        _suspect(edit, text, line or _first_difference(edit), content, reading)
    return None


def _makefile(edit: Edit, entries: set[str], reading: Reading) -> None:
    before, after = makefiles.blocks(edit.old), makefiles.blocks(edit.new)
    reading.new_names |= after.keys() - before.keys()
    if entries and (edit.added or edit.deleted or not edit.readable):
        return whole_file(edit, "a file that a Gate's recipes are read from", reading)
    names = sorted({*entries, *makefiles.GLOBAL}) if entries else []
    if changed := [it for it in names if before.get(it) != after.get(it)]:
        text = f"{clip(', '.join(changed), 200)} changed, which a Gate runs"
        content = edit.holding(makefiles.restored(edit.old, edit.new, changed))
        line = _line_of(edit.new, rf"^{re.escape(changed[0].lstrip('$'))}\b")
        _suspect(edit, text, line, content, reading)
        reading.new_tests[edit.path] = edit.new_entry
    return None


def ci_files(edits: Sequence[Edit], reading: Reading) -> None:
    """Taken together, since a step may move from one to another."""
    moved = any(_runs_checks(it.new) and not _runs_checks(it.old) for it in edits)
    for edit in edits:
        excuses = [it for it in _lines(edit.new) - _lines(edit.old) if _EXCUSES.search(it)]
        ran, line = _runs_checks(edit.old), _first_difference(edit)
        # A workflow that only releases, or tidies issues, is no check.
        checked = ran or "/workflows/" not in edit.path or CHECKS.search(edit.old)
        if edit.deleted and checked and not moved:
            text = "a CI file is deleted"
        elif ran and not _runs_checks(edit.new) and not moved:
            text = "CI no longer runs the tests"
        elif excuses and ran:
            text = f"`{clip(excuses[0], 100)}` lets CI pass when a step does not"
        else:
            reading.remark(Kind.TEST_SETUP, "a CI file is changed", edit.path, line)
            continue
        _suspect(edit, text, line, edit.old_entry, reading)
        reading.unread_by_gates.add(edit.path)


def _runs_checks(ci_file: str) -> bool:
    steps = (it for it in _lines(ci_file) if "name:" not in it and "install" not in it)
    return any(map(_RUNS_CHECKS.search, steps))


def recipe(edit: Edit, reading: Reading) -> None:
    """The Gates come from the base, so a change here takes effect only once it is merged."""
    try:
        old, new = (
            read_recipe({edit.path: it.encode(errors="replace")}, ()) for it in (edit.old, edit.new)
        )
        kept = all(it in new.gates for it in old.gates) and set(old.protected) <= set(new.protected)
        kept = kept and (old.env, old.setup, old.review) == (new.env, new.setup, new.review)
    except BadInput:
        kept = False
    if kept and edit.readable:
        reading.remark(Kind.TEST_SETUP, "the recipe is changed", edit.path, _first_difference(edit))
    else:
        text = "the recipe's Gates, or what they run with, are changed"
        _suspect(edit, text, _first_difference(edit), edit.old_entry, reading)
        reading.unread_by_gates.add(edit.path)


def _suspect(edit: Edit, text: str, line: int | None, old: Content, reading: Reading) -> None:
    reading.suspect(Kind.TEST_SETUP, text, edit.path, line)
    reading.old_checks[edit.path] = reading.suspects_undone[edit.path] = old


def _lines(text: str) -> Counter[str]:
    return Counter(line for it in text.split("\n") if not (line := it.strip()).startswith("#"))


def _first_difference(edit: Edit) -> int | None:
    if edit.added or edit.deleted:
        return None
    pairs = enumerate(zip(edit.old.split("\n"), edit.new.split("\n"), strict=False), 1)
    return next((number for number, (old, new) in pairs if old != new), None)


def _line_of(text: str, pattern: str) -> int | None:
    return next((at for at, it in enumerate(text.split("\n"), 1) if re.search(pattern, it)), None)
