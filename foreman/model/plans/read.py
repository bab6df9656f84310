"""The one way in for a plan's bytes."""

import re
from collections.abc import Collection

from foreman.errors import BadInput
from foreman.model.document import parse_json, parse_yaml
from foreman.model.plans.imported import records
from foreman.model.plans.imported.items import Imported, as_plan
from foreman.model.plans.imported.markdown_formats import read_checklist
from foreman.model.plans.imported.source import File, Source
from foreman.model.plans.markdown import read_markdown
from foreman.model.plans.plan import Plan, check_size, fits_no_format
from foreman.model.plans.structured import parsed, read_structured
from foreman.text import decode

_NOWHERE = Source()


def read_plan(
    data: bytes,
    plan_format: str,
    name: str,
    outside: Collection[str] = (),
    source: Source = _NOWHERE,
) -> Plan:
    """`outside` names Tasks that are not in the plan, and which its own may come after."""
    try:
        check_size(len(data) + sum(len(file.content) for file in source.files))
        found = _read(data, plan_format, name, outside, source)
        return as_plan(found, source) if isinstance(found, Imported) else found
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None


def _read(
    data: bytes, plan_format: str, name: str, outside: Collection[str], source: Source
) -> Plan | Imported:
    if plan_format == "folder":
        if found := records.read_backlog(source.files, source):
            return found
        raise fits_no_format("this folder has no Backlog.md task in it, so name the plan's file")
    if plan_format not in ("markdown", "yaml", "json"):
        raise BadInput(f'unknown format "{plan_format}". Use markdown, yaml or json.')
    text = decode(data)
    if not text.strip():
        raise BadInput("the plan is empty.")
    if plan_format == "markdown" and not re.match(r'\s*(\[\s*)?\{\s*"', text):
        if records.is_backlog_task(text):
            found = records.read_backlog([File(name, data)], source)
        else:
            found = read_checklist(text, source)
        return found or read_markdown(text, outside)
    if found := records.read_json_lines(text, source):
        return found
    root = parsed(text, parse_yaml if plan_format == "yaml" else parse_json)
    return records.read_document(root, source) or read_structured(root, outside)
