"""YAML and JSON as one kind of tree, in which every value knows where it was written.

Every scalar stays the text that was typed, so `key: no`, `key: 010` and `test: true` mean what
they look like. Names are matched in any letter case.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from foreman.errors import BadInput
from foreman.text import clip, one_line, storable

LONGEST_LIST = 20_000
_MAX_DEPTH = 32
_MAX_ALIASED_CHARS = 20 * 1024 * 1024
_LONGEST_PATH = 120
_YAML_NULLS = ("", "~", "null", "Null", "NULL")
# By a line's first character, what the parser's own complaint does not name.
_UNSEEN = {
    "\t": " Indent with spaces, and not tabs.",
    "`": " Take out the Markdown code fence.",
}


@dataclass(frozen=True, slots=True)
class Node:
    place: str  # for errors: `line 7` in YAML, and `tasks[0].priority` in JSON
    value: "str | list[Node] | dict[str, Node] | None"


class ListTooLong(BadInput):
    """Raised at the first entry too many, so that no tree is built from the rest."""

    def __init__(self, entry: Node) -> None:
        super().__init__(f"{entry.place}: a list may have {LONGEST_LIST:,} entries at most.")
        self.entry = entry


def field_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def _mapping(pairs: list[tuple[str, Node]]) -> dict[str, Node]:
    mapping: dict[str, Node] = {}
    seen: set[str] = set()
    for name, node in pairs:
        if field_name(name) in seen:
            raise BadInput(f'{node.place}: "{name}" is given twice. Keep one.')
        seen.add(field_name(name))
        mapping[name] = node
    return mapping


def parse_json(text: str) -> Node:
    try:
        # Objects come as tuples of pairs, so that a name that is given twice can be refused.
        loaded = json.loads(
            text, object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str
        )
        return _json_node(loaded, "")
    except json.JSONDecodeError as error:
        cause = _json_slip(text, error.pos)
        raise BadInput(f"line {error.lineno}: not valid JSON: {error.msg}.{cause}") from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply.") from None


def _json_node(value: object, path: str) -> Node:
    path = clip(path, _LONGEST_PATH)
    place = path.removeprefix(".") or "the top level"
    if isinstance(value, tuple):
        pairs = [(name, _json_node(it, f"{path}.{one_line(name)}")) for name, it in value]
        return Node(place, _mapping(pairs))
    if isinstance(value, list):
        items = [_json_node(it, f"{path}[{n}]") for n, it in enumerate(value[: LONGEST_LIST + 1])]
        if len(items) > LONGEST_LIST:
            raise ListTooLong(items[-1])
        return Node(place, items)
    if isinstance(value, bool):
        return Node(place, str(value).lower())
    return Node(place, storable(value) if isinstance(value, str) else None)


def _json_slip(text: str, at: int) -> str:
    """What the parser's own complaint does not name."""
    found = text[at : at + 1]
    if found in ("}", "]") and text[:at].rstrip().endswith(","):
        return " Take out the comma after the last entry."
    return {"/": " JSON has no comments.", "`": _UNSEEN["`"]}.get(found, "")


def parse_yaml(text: str) -> Node:
    try:
        documents = _YamlReader(text).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        found = text.split("\n")[line - 1 : line]
        cause = _UNSEEN.get("".join(found).lstrip(" ")[:1], "")
        if not cause and (pasted := re.search(r"^[ -]*(?:[\w-]+:)?\xa0", text, re.MULTILINE)):
            where = text.count("\n", 0, pasted.start()) + 1
            cause = f" Line {where} has a no-break space. Type a plain one."
        raise BadInput(f"line {line}: not valid YAML: {error.problem}.{cause}") from None
    except yaml.YAMLError as error:
        raise BadInput(f"not valid YAML: {str(error).splitlines()[0]}.") from None
    if len(documents) > 1:
        raise BadInput(f"{documents[1].place}: a second YAML document starts here. Keep one.")
    return documents[0] if documents else Node("line 1", None)


class _YamlReader:
    """Builds the tree from libyaml's events, so that depth and aliases can be bounded."""

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._chars = 0
        self._char_limit = 2 * len(text) + _MAX_ALIASED_CHARS

    def documents(self) -> list[Node]:
        roots = (self._node(e, 0) for e in self._events if isinstance(e, yaml.NodeEvent))
        return [root for root in roots if root.value is not None]

    def _node(self, event: Any, depth: int) -> Node:
        place = f"line {event.start_mark.line + 1}"
        if depth > _MAX_DEPTH or self._chars > self._char_limit:
            raise BadInput(f"{place}: the YAML is too deep or too large once expanded.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise BadInput(f'{place}: "*{event.anchor}" names no anchor. Quote the text.')
            node, size = self._anchors[event.anchor]
            self._chars += size
            return node
        before = self._chars
        if isinstance(event, yaml.ScalarEvent):
            self._chars += len(event.value) + 1
            typed = event.value
            # YAML takes the start of `! grep …` or of `!docs/**` for a tag.
            if not event.style and (event.tag or "").startswith("!"):
                typed = f"{event.tag} {typed}".rstrip()
            is_null = not event.style and typed in _YAML_NULLS
            node = Node(place, None if is_null else storable(typed))
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(place, self._children(depth, LONGEST_LIST))
        else:
            node = Node(place, self._pairs(self._children(depth)))
        if event.anchor:
            self._anchors[event.anchor] = node, self._chars - before
        return node

    def _children(self, depth: int, limit: float = float("inf")) -> list[Node]:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, depth + 1))
            if len(children) > limit:
                raise ListTooLong(children[-1])
        return children

    @staticmethod
    def _pairs(children: list[Node]) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        pairs = []
        for name, node in zip(children[::2], children[1::2], strict=True):
            if not isinstance(name.value, str):
                raise BadInput(f"{name.place}: a field's name must be text.")
            if name.value == "<<" and isinstance(node.value, dict):
                merged |= node.value
            else:
                pairs.append((name.value, Node(name.place, node.value)))
        return merged | _mapping(pairs)
