"""Writing a plan, such that reading it gives the same plan."""

import json
import re
from contextlib import suppress
from textwrap import indent
from typing import Any

import yaml

from foreman.errors import BadInput
from foreman.model.plans.markdown_values import as_code
from foreman.model.plans.outline import VERBATIM, is_plain_text
from foreman.model.plans.plan import Plan, PlannedTask
from foreman.model.plans.read import read_plan
from foreman.model.plans.stray_fields import has_stray
from foreman.model.task import SECTION_TITLES, Priority


def write_plan(plan: Plan, plan_format: str) -> str:
    match plan_format:
        case "json":
            return json.dumps(_document(plan), indent=2, ensure_ascii=False) + "\n"
        case "yaml":
            return yaml.dump(
                _document(plan), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100
            )
        case "markdown":
            return _as_markdown(plan)
    raise BadInput(f'Unknown format "{plan_format}". Use markdown, yaml or json.')


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # The emitter would write these line breaks bare, and a reader would make them "\n".
        odd = re.search("[\x85\u2028\u2029]", value)
        return super().represent_scalar(tag, value, '"' if odd else "|" if "\n" in value else style)


def _fields(task: PlannedTask) -> dict[str, str | list[str]]:
    fields: dict[str, str | list[str] | None] = {
        "key": task.key,
        "priority": task.priority.name.lower() if task.priority != Priority.MEDIUM else None,
        "after": sorted(task.after),
        "labels": list(task.labels),
        "repo": task.repo,
        "base": task.base,
        "ready": None if task.ready else "no",
        "check": task.check,
        "may_change": list(task.may_change),
    }
    return {name: value for name, value in fields.items() if value}


def _document(plan: Plan) -> dict[str, object]:
    def guarded(text: str) -> str:
        return _fenced(text) if has_stray(text) or VERBATIM.fullmatch(text.strip()) else text

    tasks = [
        {"title": task.title, **_fields(task)}
        | {name: guarded(text) for name, text in vars(task.contract).items() if text}
        for task in plan.tasks
    ]
    return {"title": plan.title, "idea": guarded(plan.idea), "tasks": tasks}


def _as_markdown(plan: Plan) -> str:
    """Fences only if some text would otherwise be read as a part of the plan's structure."""
    for guarded in (False, True):
        text = _markdown(plan, guarded=guarded)
        with suppress(BadInput):
            if read_plan(text.encode(), "markdown", "the export") == plan:
                return text
    raise BadInput(
        "A title, key, label or check in this Initiative would read differently in Markdown. "
        "Export it with --format yaml."
    )


def _markdown(plan: Plan, *, guarded: bool) -> str:
    def prose(text: str, *, risky: bool = False) -> str:
        risky = guarded and (risky or has_stray(text) or not is_plain_text(text))
        return _fenced(text) if risky and text else text

    parts = [f"# {plan.title}", prose(plan.idea)]
    for task in plan.tasks:
        fields = (_bullet(name, value) for name, value in _fields(task).items())
        notes = task.contract.notes
        # Above the first section, a line with a colon may be read as a field.
        parts += [f"## {task.title}\n" + "\n".join(fields), prose(notes, risky=":" in notes)]
        parts += [
            f"### {heading}\n{prose(text)}"
            for name, heading in SECTION_TITLES.items()
            if (text := getattr(task.contract, name))
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _bullet(name: str, value: str | list[str]) -> str:
    values = [value] if isinstance(value, str) else value
    if name == "check" and "\n" in values[0]:
        return f"- check:\n{indent(_fenced(values[0], 'sh'), '  ')}"
    is_code = name in ("check", "may_change")
    return f"- {name}: {', '.join(map(as_code, values) if is_code else values)}"


def _fenced(text: str, language: str = "verbatim") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
