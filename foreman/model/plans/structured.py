"""Plans in YAML or JSON."""

from collections.abc import Callable, Collection

from foreman.errors import BadInput
from foreman.model.document import ListTooLong, Node, field_name
from foreman.model.plans.outline import VERBATIM, section_named
from foreman.model.plans.plan import FIELDS, Draft, Plan, assemble, fits_no_format, one_too_many
from foreman.model.plans.stray_fields import read_strays
from foreman.model.task import SECTION_TITLES
from foreman.text import suggest

_PLAN_FIELDS = ("title", "idea", "tasks")
_SINGLE = set(FIELDS) - {"labels", "after", "check", "may_change"}
_TASK_FIELDS = ("title", *FIELDS, *SECTION_TITLES, "notes")


def parsed(text: str, parse: Callable[[str], Node]) -> Node:
    try:
        return parse(text)
    except ListTooLong as error:
        if isinstance(error.entry.value, dict):
            title = error.entry.value.get("title", error.entry).value
            draft = Draft(error.entry.place, title if isinstance(title, str) else "")
            raise one_too_many(draft) from None
        raise


def read_structured(root: Node, outside: Collection[str] = ()) -> Plan:
    given = root.value if isinstance(root.value, dict) else {}
    top = {field_name(name): node for name, node in given.items()}
    if not top.keys() & {"title", "tasks"}:
        raise fits_no_format(f'{root.place}: a plan must have a "title" and a list of "tasks"')
    for name, node in top.items():
        if name not in _PLAN_FIELDS:
            remedy = suggest(name, _PLAN_FIELDS)
            raise BadInput(f'{node.place}: the plan has the unknown field "{name}". {remedy}')
    absent = Node(root.place, None)
    tasks = top.get("tasks", absent)
    if not isinstance(tasks.value, list) or not tasks.value:
        raise BadInput(f'{tasks.place}: the plan has no Tasks. List them under "tasks".')
    drafts = [_draft(node) for node in tasks.value]
    title, idea = _prose(top.get("title", absent)), _prose(top.get("idea", absent))
    read_strays(drafts, [idea], outside)
    return assemble(title, _unfenced(idea), drafts, outside=outside)


def _draft(task: Node) -> Draft:
    if not isinstance(task.value, dict):
        raise BadInput(f"{task.place}: a Task must have fields, such as title and goal.")
    given = {field_name(name): node for name, node in task.value.items()}
    title = given.pop("title", Node(task.place, None))
    if not isinstance(title.value, str):
        key = given["key"].value if "key" in given else None
        which = f'Task "{key}"' if isinstance(key, str) else "this Task"
        raise BadInput(f'{title.place}: {which} needs a "title", as text.')
    draft = Draft(task.place, title.value)
    for name, node in given.items():
        section = "notes" if name == "notes" else section_named(name)
        if section is None and name not in FIELDS:
            remedy = suggest(name, _TASK_FIELDS)
            raise draft.refusal(f'has the unknown field "{name}". {remedy}', node.place)
        if section in draft.sections:
            raise draft.refusal(f'gives "{section}" twice. Keep one.', node.place)
        if not _is_text(node) or (name in _SINGLE and isinstance(node.value, list)):
            raise draft.refusal(f'needs "{name}" as text. Put it in quotes.', node.place)
        if section:
            text = _prose(node)
            draft.sections[section] = _unfenced(text)
            draft.prose.append(text)
        else:
            draft.fields[name] = node.place, _items(node)
    return draft


def _unfenced(text: str) -> str:
    fenced = VERBATIM.fullmatch(text.strip())
    return fenced[2] if fenced else text


def _is_text(node: Node) -> bool:
    """Text, or a list of it. YAML reads the item `- Returns: 404` as a one-entry mapping."""
    if not isinstance(node.value, list):
        return not isinstance(node.value, dict)
    return all(_item(child) is not None for child in node.value)


def _item(node: Node) -> str | None:
    if isinstance(node.value, dict) and len(node.value) == 1:
        [(name, child)] = node.value.items()
        if not isinstance(child.value, list | dict):
            return f"{name}: {child.value or ''}".strip()
    return None if isinstance(node.value, list | dict) else node.value or ""


def _items(node: Node) -> list[str]:
    children = node.value if isinstance(node.value, list) else [node]
    return [text for child in children if (text := _item(child))]


def _prose(node: Node) -> str:
    if not _is_text(node):
        raise BadInput(f"{node.place}: this must be text. Put it in quotes.")
    if isinstance(node.value, list):
        return "\n".join("- " + item.strip().replace("\n", "\n  ") for item in _items(node))
    return "".join(_items(node))
