"""The kinds of value in a Run Recipe. Each reader takes a node and the key that it stands under."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from foreman.errors import BadInput
from foreman.model.document import Node, field_name
from foreman.model.duration import read_duration
from foreman.model.fleet.host import read_labels
from foreman.model.fleet.network import Destination
from foreman.model.recipe.naming import check_template
from foreman.model.roles import read_role
from foreman.model.scheduling.choice import read_choice
from foreman.text import one_line, suggest

Reader = Callable[[Node, str], Any]

_AS_A_SWITCH = {
    **dict.fromkeys(("true", "yes", "on"), "auto"),
    **dict.fromkeys(("false", "no", "off"), "none"),
}


def block(node: Node | None, what: str) -> dict[str, Node]:
    return {field_name(name): child for name, child in _as_written(node, what).items()}


def named(node: Node, what: str) -> dict[str, Node]:
    """Under names of the team's own choosing, which are shown to them again."""
    return {one_line(name).lower(): child for name, child in _as_written(node, what).items()}


def entries(written: Mapping[str, Node], readers: Mapping[str, Reader]) -> dict[str, Any]:
    """What each key says. One left blank says nothing."""
    for key, node in written.items():
        if key not in readers:
            raise BadInput(f'{node.place}: unknown key "{key}". {suggest(key, readers)}')
    read = {key: readers[key](node, key) for key, node in written.items() if not is_blank(node)}
    return {key: value for key, value in read.items() if value != ()}


def is_blank(node: Node) -> bool:
    return node.value is None or (isinstance(node.value, str) and not node.value.strip())


def each(read: Reader) -> Reader:
    """A list, or one line with commas."""

    def read_each(node: Node, key: str) -> tuple[Any, ...]:
        if isinstance(node.value, list):
            items = node.value
        else:
            items = [Node(node.place, item) for item in re.split("[,\n]", text(node, key))]
        return tuple(read(item, key) for item in items if not is_blank(item))

    return read_each


def text(node: Node, key: str) -> str:
    if not isinstance(node.value, str):
        raise _refusal(node, key, "must be text. Put it in quotes.")
    return node.value.strip()


def command(node: Node, key: str) -> str:
    if not isinstance(node.value, str):
        raise _refusal(node, key, "must be one shell command, as text.")
    if "\xa0" in node.value:
        raise _refusal(node, key, "has a no-break space in it. Retype its spaces.")
    return node.value.strip()


def word(node: Node, key: str, known: Collection[str]) -> str:
    written = text(node, key).lower()
    if written not in known:
        raise _refusal(node, key, f'cannot be "{written}". {suggest(written, known)}')
    return written


def switch(node: Node, key: str) -> bool:
    return word(node, key, ("true", "false", "yes", "no")) in ("true", "yes")


def auto_or_none(node: Node, key: str) -> str:
    """With only two values, it is also typed as a switch."""
    meant = _AS_A_SWITCH.get(text(node, key).lower())
    return meant or word(node, key, ("auto", "none"))


def seconds(node: Node, key: str) -> float:
    length = read_duration(text(node, key), bare="s")
    if length is None or not 1 <= length <= 86_400:
        raise _refusal(node, key, "must be from 1s to 24h, written like 90s or 20m.")
    return length


def variable(node: Node, key: str) -> str:
    name = text(node, key)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise _refusal(node, key, f'needs the name of a variable, such as PORT, and not "{name}".')
    return name


def variables(node: Node, key: str) -> dict[str, str]:
    return {
        variable(Node(value.place, name), key): "" if is_blank(value) else text(value, name)
        for name, value in _as_written(node, f'"{key}"').items()
    }


def labels(node: Node, key: str) -> tuple[str, ...]:
    written = each(text)(node, key)
    with _at(node):
        return tuple(sorted(read_labels(written)))


def destinations(node: Node, key: str) -> list[str]:
    """A list, since an empty one is not the same as none."""
    written = each(text)(node, key)
    with _at(node):
        return [str(Destination.parse(it)) for it in written]


def models(node: Node, key: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, child in _as_written(node, f'"{key}"').items():
        choices = () if is_blank(child) else each(text)(child, name)
        with _at(child):
            if (role := read_role(name)) in found:
                raise BadInput(f'"{role}" is given twice. Keep one.')
            found[role] = list(map(read_choice, choices))
    return {role: choices for role, choices in found.items() if choices}


def template(node: Node, key: str) -> str:
    written = text(node, key)
    with _at(node):
        check_template(key, written)
    return written


def url(node: Node, key: str) -> str:
    written = text(node, key)
    if not re.fullmatch(r"https?://[^\s/]\S*", written, re.IGNORECASE):
        raise _refusal(node, key, "must be a URL like http://localhost:{port}/")
    return written


def path(node: Node, key: str) -> str:
    written = PurePosixPath(text(node, key).replace("\\", "/"))
    if written.is_absolute() or {"..", ".git"} & {part.lower() for part in written.parts}:
        raise _refusal(node, key, "must be a path inside the repository.")
    return str(written)


def pattern(node: Node, key: str) -> str:
    """A glob from the repository's root. With `!` before it, what it matches does not count."""
    written = text(node, key)
    if re.search(r"\{.*,|,.*\}|^[^{]*\}|\{[^}]*$", written):
        raise _refusal(node, key, "has no {a,b} form. Write a pattern for each.")
    glob = path(Node(node.place, written.removeprefix("!").lstrip("/")), key)
    return f"!{glob}" if written.startswith("!") else glob


def _as_written(node: Node | None, what: str) -> dict[str, Node]:
    if node is None or node.value is None:
        return {}
    if not isinstance(node.value, dict):
        pasted = isinstance(node.value, str) and "\xa0" in node.value
        cause = " It has a no-break space in it. Retype its spaces." if pasted else ""
        raise BadInput(f"{node.place}: {what} must hold `name: value` entries.{cause}")
    for name, child in node.value.items():
        # YAML takes it for part of the name, so the key would land in the wrong block.
        if name.startswith("\xa0"):
            raise BadInput(f"{child.place} is indented with no-break spaces. Retype them.")
    return node.value


@contextmanager
def _at(node: Node) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{node.place}: {error}") from None


def _refusal(node: Node, key: str, problem: str) -> BadInput:
    return BadInput(f'{node.place}: "{key}" {problem}')
