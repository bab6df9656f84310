"""A dependency or a priority that stands in a plan's text, and not among a Task's fields."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches

from foreman.errors import BadInput
from foreman.model.plans.plan import Draft, as_key, slug
from foreman.model.task import Priority
from foreman.text import clip

_NAMES = r"after|depends[ _-]on|blocked[ _-]by|dependenc(?:y|ies)|prerequisites?|priority"
_LABELS = rf"(?:{_NAMES}|depends|deps|requires|needs|blocks)[*_`]{{0,2}} ?:"
_STRAY = re.compile(
    rf"^(?:[^\w\n]|[\d_]){{0,12}}(?P<name>{_NAMES}|(?={_LABELS})[a-z]+)[*_`]{{0,2}}"
    r"(?:(?P<colon> ?:[*_]{0,2})|(?!\S))[ \t]*(?:(?P<value>\S.{0,999})|)$"
    r"(?(value)|\n{1,3}(?P<below>(?:(?:[^#\n]|\n(?= *[-*+] )).{0,999}(?:\n|\Z)){1,200}))",
    re.IGNORECASE | re.MULTILINE,
)
# One that shares its line. "(priority: high)" in a sentence is likelier about the product.
_CLAUSE = re.compile(
    rf"(?:[.;,] |[|·]) ?(?=[*_]{{0,2}}(?:{_LABELS}|depends on))(?![*_]*priority)"
    r"|\bthis(?: task)?(?: is)? (?=depends on|blocked by)"
    rf"|(?: [|·]) (?=[*_]{{0,2}}priority)|\((?!priority)((?:{_LABELS}|depends on)[^()\n]+)\)",
    re.IGNORECASE,
)
# These also start sentences, which may well mention something that is a key.
_EVERYDAY = ("after", "requires", "needs", "blocks")
_NOTHING = re.compile(r"[\W_]*($|(none|nothing|no|n/a)\b(?!-))", re.IGNORECASE)
_REFERENCE = re.compile(r"\btasks?[ #-]*\d|(?<!\w)#\d|\bt\d{3}\b", re.IGNORECASE)
_BEFORE = re.compile(r"\bbefore[*_]{0,2}:", re.IGNORECASE)
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,}).*?(?:\n[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)
_LEVELS = ("low", "medium", "high", "critical", "urgent", "normal")
_PRIORITY = re.compile(
    rf"[\W_]*({'|'.join(_LEVELS)}|p\d|\d$)(?: priority)?(?:[\W_]*$|\s*[(,;\u2013—]| - )"
)
_MOST_TO_COMPARE = 200


def has_stray(text: str) -> bool:
    return next(_strays([text]), None) is not None


def read_strays(drafts: Sequence[Draft], idea: Sequence[str], outside: Collection[str]) -> None:
    """Moves each to its field if its meaning is plain, and otherwise refuses the plan."""
    keys = {as_key(name): name for name in outside}
    own = [as_key(" ".join(it.values("key"))) or slug(it.title) for it in drafts]
    keys |= {slug(it.title): key for it, key in zip(drafts, own, strict=True)}
    keys |= {key: key for key in own}
    keys.pop("", None)
    for said, name, values, labelled in _strays(idea):
        words = {slug(word) for value in values for word in (value, *value.split())}
        if (
            _PRIORITY.match(values[0].lower())
            if name == "priority"
            else labelled
            and (
                any(it in keys for it in map(slug, values))
                or (name not in _EVERYDAY and words & keys.keys())
            )
        ):
            raise BadInput(
                f'"{said}" belongs to no Task. Write it under the heading of each Task that it is '
                f'for, as the field "{"priority" if name == "priority" else "after"}".'
            )
    for draft in drafts:
        for said, name, values, labelled in _strays(draft.prose):
            if name == "priority":
                _read_priority(draft, said, values[0].lower(), labelled=labelled)
                continue
            names = [
                part
                for value in values
                for part in ([value] if _key(value, keys) else re.split(r",| and ", value))
                if part.strip()
            ]
            found = [_key(part, keys) for part in names]
            if name == "blocks":
                if any(found):
                    raise draft.refusal(
                        f'has "{said}" in its text. Give each Task that waits for it the field '
                        '"after", or put this in a code fence if it is no dependency.'
                    )
            elif all(found):
                draft.fields.setdefault("after", (draft.place, []))[1].extend(found)
            elif _means_a_task(name, names, keys, labelled=labelled):
                raise draft.refusal(
                    f'has "{said}" in its text. Write the keys of the Tasks that it waits for as '
                    'the field "after", or put this in a code fence if it is no dependency.'
                )


def _strays(texts: Sequence[str]) -> Iterator[tuple[str, str, list[str], bool]]:
    """Each as it was written, its name, its values, and whether a colon or a heading marks it."""
    for text in texts:
        clauses = _CLAUSE.sub(r"\n\1\n", _FENCED.sub("", text).replace("\xa0", " "))
        compares = _BEFORE.search(clauses)
        for match in _STRAY.finditer(clauses):
            name = match["name"].lower()
            lines = filter(None, (match["value"] or match["below"]).strip().split("\n"))
            values = [re.sub(r"^\s*(?:[-*+]|\d+[.)])\s+", "", line) for line in lines] or [""]
            labelled = bool(match["colon"] or match["below"]) and not (name == "after" and compares)
            yield clip(f"{match['name']}: {values[0]}", 80), name, values, labelled


def _key(written: str, keys: Mapping[str, str]) -> str:
    return keys.get(as_key(written).strip("`*.[]\"'")) or keys.get(slug(written), "")


def _means_a_task(
    label: str, names: Sequence[str], keys: Mapping[str, str], *, labelled: bool
) -> bool:
    """ "After" also starts sentences, and "Dependencies:" also lists libraries."""
    named = any(_key(name, keys) or _REFERENCE.search(name) for name in names)
    if label.startswith(("depends", "blocked")):
        return named or (labelled and not _NOTHING.match(names[0]))
    if named or not labelled:
        return named and labelled
    is_word = re.fullmatch(r"`?[^\W\d][\w-]*`?", names[0].strip())
    if label == "after" and is_word and not _NOTHING.match(names[0]):
        return True
    words = {slug(word) for name in names for word in name.split() if len(word) > 2}
    if label not in _EVERYDAY and words & keys.keys():
        return True
    few = keys if len(keys) <= _MOST_TO_COMPARE else ()
    return any(get_close_matches(slug(name), few, cutoff=0.8) for name in names)


def _read_priority(draft: Draft, said: str, value: str, *, labelled: bool) -> None:
    remedy = f'has "{said}" in its text. Use low, medium, high or critical.'
    if not (match := _PRIORITY.match(value)):
        words = slug(value).split("-")
        if labelled and len(words) <= 2 and get_close_matches(words[-1], _LEVELS, cutoff=0.7):
            raise draft.refusal(remedy)
        return
    given = " ".join(draft.values("priority")).lower()
    if given and given != match[1]:
        raise draft.refusal(f'has the priority "{given}", and "{said}" in its text. Keep one.')
    if match[1].upper() not in Priority.__members__:
        raise draft.refusal(remedy)
    draft.fields["priority"] = draft.place_of("priority"), [match[1]]
