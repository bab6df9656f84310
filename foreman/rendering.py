"""Prompts and summaries, from `templates/`. Outside text goes through `quote` or `one_line`."""

import threading

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from foreman.resources import TEMPLATES
from foreman.text import clip, dollars, one_line, quote

_environment = Environment(
    loader=FileSystemLoader(TEMPLATES),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters.update(clip=clip, dollars=dollars, one_line=one_line, quote=quote)
# Or each of the turns that start together on a new host would compile the same templates.
_one_at_a_time = threading.RLock()


def render(template: str, **values: object) -> str:
    with _one_at_a_time:
        return _environment.get_template(f"{template}.md.j2").render(values)
