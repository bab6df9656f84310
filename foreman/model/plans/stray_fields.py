"""A dependency or a priority that stands in a plan's text, and not among a Task's fields."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches

from foreman.errors import BadInput
from foreman.model.plans.plan import Draft, as_key, slug
from foreman.model.task import Priority
from foreman.text import clip

_STRAY = re.compile(
    r"^[ \t#>*_+-]{0,12}(?P<name>after|depends[ _-]on|dependenc(?:y|ies)|blocked[ _-]by|priority)"
    r"[*_`]{0,2}(?P<colon> ?:[*_]{0,2})?(?:[ \t]+(?P<value>\S.{0,999})|[ \t]*)$"
    r"(?(value)|\n{1,3}(?P<below>(?:[^#\n].{0,999}(?:\n|\Z)){1,200}))",
    re.IGNORECASE | re.MULTILINE,
)
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,}).*?(?:\n[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)
_PRIORITY = re.compile(
    r"[\W_]*(low|medium|high|critical|urgent|p\d)(?:[\W_]*$|\s*[(,;\u2013—]| - )"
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
                or (name != "after" and words & keys.keys())
            )
        ):
            raise BadInput(
                f'"{said}" belongs to no Task. Write it under the heading of each Task that it is '
                f'for, as the field "{"priority" if name == "priority" else "after"}".'
            )
    for draft in drafts:
        for said, name, values, labelled in _strays(draft.prose):
            if name == "priority":
                _read_priority(draft, said, values[0].lower())
                continue
            names = [
                part
                for value in values
                for part in ([value] if _key(value, keys) else re.split(r",| and ", value))
                if part.strip()
            ]
            found = [_key(part, keys) for part in names]
            if all(found):
                draft.fields.setdefault("after", (draft.place, []))[1].extend(found)
            elif labelled and (any(found) or _nearly_names(name, names, keys)):
                raise draft.refusal(
                    f'has "{said}" in its text. Write the keys of the Tasks that it waits for as '
                    'the field "after", or put this in a code fence if it is no dependency.'
                )


def _strays(texts: Sequence[str]) -> Iterator[tuple[str, str, list[str], bool]]:
    """Each as it was written, its name, its values, and whether a colon or a heading marks it."""
    for match in (it for text in texts for it in _STRAY.finditer(_FENCED.sub("", text))):
        lines = (match["value"] or match["below"]).strip().split("\n")
        values = [re.sub(r"^\s*(?:[-*+]|\d+[.)])\s+", "", line) for line in lines]
        labelled = bool(match["colon"] or match["below"])
        yield clip(f"{match['name']}: {values[0]}", 80), match["name"].lower(), values, labelled


def _key(written: str, keys: Mapping[str, str]) -> str:
    return keys.get(as_key(written).strip("`*.[]\"'")) or keys.get(slug(written), "")


def _nearly_names(label: str, names: Sequence[str], keys: Collection[str]) -> bool:
    """ "After:" also starts sentences, and "Dependencies:" also lists libraries."""
    words = {slug(word) for name in names for word in name.split()}
    if label != "after" and any(word in keys for word in words if len(word) > 2):
        return True
    if label.startswith(("depends", "blocked")) and re.search(r"(?i)\btask\s*#?\d", names[0]):
        return True
    few = keys if len(keys) <= _MOST_TO_COMPARE else ()
    return any(get_close_matches(slug(name), few, cutoff=0.8) for name in names)


def _read_priority(draft: Draft, said: str, value: str) -> None:
    if not (match := _PRIORITY.match(value)):
        return
    given = " ".join(draft.values("priority")).lower()
    if given and given != match[1]:
        raise draft.refusal(f'has the priority "{given}", and "{said}" in its text. Keep one.')
    if match[1].upper() not in Priority.__members__:
        raise draft.refusal(f'has "{said}" in its text. Use low, medium, high or critical.')
    draft.fields["priority"] = draft.place_of("priority"), [match[1]]
