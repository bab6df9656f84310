"""Setting one member of a team's JSON file, which is written again in its own indentation."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from foreman.errors import BadInput


def read_object(text: str, **hooks: Any) -> dict[str, Any]:
    try:
        found = json.loads(text, **hooks) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise BadInput(f"it is not valid JSON ({error})") from None
    if not isinstance(found, dict):
        raise BadInput("it is not a JSON object")
    return found


def with_member(text: str, path: Sequence[str], value: object) -> str:
    # Numbers go through as marked text, or 3.10 would come back as 3.1.
    mark = sha256(text.encode()).hexdigest()
    marked = f"{mark}{{}}".format
    document = read_object(text, object_pairs_hook=_each_once, parse_int=marked, parse_float=marked)
    indent = _indent_of(text) if document else "  "
    ending = text[len(text.rstrip()) :] if document else "\n"
    holder = document
    for name in path[:-1]:
        holder[name] = holder.get(name) or {}
        if not isinstance(holder := holder[name], dict):
            raise BadInput(f'its "{name}" is not an object')
    holder[path[-1]] = value
    written = re.sub(
        f'"{mark}(.*?)"', r"\1", json.dumps(document, indent=indent, ensure_ascii=False)
    )
    # Half of a surrogate pair can be saved only as the escape that it came as.
    return written.encode(errors="backslashreplace").decode() + ending


def _indent_of(text: str) -> str | None:
    """None for a file that is all on one line."""
    first = re.search(r'\n([ \t]*)"', text)
    return first[1] if first else None


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise BadInput(f"it gives {json.dumps(name)} twice. Keep one")
    return dict(pairs)
