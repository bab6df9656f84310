"""A repository's templates for branch names, commit subjects and pull request titles."""

import re
import unicodedata
from collections.abc import Mapping

from foreman.errors import BadInput
from foreman.text import one_line, suggest

_PLACEHOLDER = re.compile(r"\{\s*(\w*)\s*\}")
_OF_A_TASK = ("id", "id_lower", "project", "number", "key", "slug", "title")
_NUMBERED = {"id", "id_lower", "number"}
_OF_ONE_TASK = {*_NUMBERED, "key", "slug"}
_BRANCH = re.compile(r"(?!refs/|heads/)(?=.*[-/_])[A-Za-z0-9]+(?:[-/_.][A-Za-z0-9]+)+(?<!\.lock)")
_LONGEST_SLUG = 40
# For a title with no Latin letter or digit in it.
_NO_SLUG = "task"
# After a Task's branch, the name of the one that combines its blockers.
STACK_BASE = "-base"


def names_of(identifier: str, key: str, title: str) -> dict[str, str]:
    project, _, number = identifier.rpartition("-")
    values = (identifier, identifier.lower(), project, number, _slug(key), _slug(title), title)
    return dict(zip(_OF_A_TASK, values, strict=True))


def branch_name(template: str | None, names: Mapping[str, str]) -> str:
    if not has_task_number(template):
        nameless = (it for it in ("key", "slug") if names[it] == _NO_SLUG)
        names = {**names, **dict.fromkeys(nameless, f"{_NO_SLUG}-{names['number']}")}
    return _fill(template or "{id_lower}", names)


def has_task_number(template: str | None) -> bool:
    """Whether a template for branches gives each Task a name of its own."""
    return not template or bool(_placeholders(template) & _NUMBERED)


def pull_request_title(template: str | None, names: Mapping[str, str]) -> str:
    return _fill(template or "{id}: {title}", names)


def commit_subject(template: str | None, names: Mapping[str, str], subject: str) -> str:
    return _fill(template or "{id}: {subject}", {**names, "subject": subject})


def conform(message: str, template: str, names: Mapping[str, str]) -> str:
    """A commit message whose subject fits the template. Nothing that it said is dropped."""
    subject, _, rest = message.partition("\n")
    shape = re.escape(commit_subject(template, names, "\ue000")).replace("\ue000", ".+")
    if re.fullmatch(shape, subject):
        return message
    if "subject" in _placeholders(template):
        return f"{commit_subject(template, names, subject)}\n{rest}"
    return f"{_fill(template, names)}\n\n{message}"


def check_template(name: str, template: str) -> None:
    """`name` is the recipe's key."""
    known = [it for it in _OF_A_TASK if (name, it) != ("branch", "title")]
    known += ["subject"] if name == "commit_subject" else []
    used = _placeholders(template)
    for unknown in sorted(used - set(known)):
        raise BadInput(f'"{name}" cannot use {{{unknown}}}. {suggest(unknown, known)}')
    if set("{}") & set(_PLACEHOLDER.sub("", template)):
        raise BadInput(f'"{name}" has a stray brace. Write a placeholder like {{id}}.')
    if name != "branch":
        return
    if not used & _OF_ONE_TASK:
        raise BadInput('"branch" would be the same for every Task. Put {id} or {key} in it.')
    if not _BRANCH.fullmatch(branch_name(template, names_of("OPS-1", "key", "title"))):
        raise BadInput(
            '"branch" must be words of letters and digits joined by "/", "-", "_" or ".", such as '
            "agent/{id}-{slug}. A single word could be mistaken for a branch of the team's."
        )


def _placeholders(template: str) -> set[str]:
    return {name.lower() for name in _PLACEHOLDER.findall(template)}


def _fill(template: str, names: Mapping[str, str]) -> str:
    return one_line(_PLACEHOLDER.sub(lambda match: names[match[1].lower()], template))


def _slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).casefold().encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain))[:_LONGEST_SLUG].rstrip("-") or _NO_SLUG
