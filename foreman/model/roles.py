"""Roles: the parts that agents play. Each has a file in `templates/roles/`."""

import re

from foreman.errors import BadInput
from foreman.model.task import Kind
from foreman.resources import ROLE_TEXTS
from foreman.text import clip, one_line, suggest

WORKER = "worker"
TRIAGE = "triage"
VERIFIER = "verifier"
REVIEWER = "work-reviewer"
ESCALATION = "escalation"
BUILDER = "builder"
REPLY = "reply"

# Each has a prompt of its own, but is a further turn of the Worker's, with the Worker's model.
_FOLLOW_UPS = ("fix", "repair", REPLY)
ROLES = tuple(role for role in ROLE_TEXTS if role not in _FOLLOW_UPS)

_OF_STEPS = {
    **dict.fromkeys(("implement", "gate", "revise", "repair", "restack", "attend"), WORKER),
    "triage": TRIAGE,
    "verify": VERIFIER,
    "review": REVIEWER,
}
_ALSO_CALLED = {"implement": WORKER, "verify": VERIFIER, "review": REVIEWER, "reviewer": REVIEWER}


def read_role(written: str) -> str:
    """One that can be given a model."""
    name = re.sub(r"[\s_]+", "-", written.strip().lower())
    if name in _FOLLOW_UPS:
        raise BadInput(f'a {name} turn is the Worker\'s own, so choose its model as "{WORKER}".')
    if (role := _ALSO_CALLED.get(name, name)) not in ROLES:
        raise BadInput(f'there is no role "{clip(one_line(written), 80)}". {suggest(name, ROLES)}')
    return role


def role_of(kind: str, key: str, step: str) -> str | None:
    """Who takes the turn of this step, for a Task of this kind and key."""
    if step == "factory":
        named = key.removeprefix("factory/").partition("/")[0]  # factory/ROLE/SUBJECT
        return named if named in ROLES else None
    role = None if kind == Kind.PLANNING else _OF_STEPS.get(step)
    return BUILDER if role == WORKER and kind != Kind.TASK else role
