"""Roles: the parts that agents play. Each has a file in `templates/roles/`."""

import re

from foreman.errors import BadInput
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


def role_of(step: str, own: str | None = None) -> str | None:
    """Who takes this step's turn, for a Task that may have a role of its `own`."""
    role = _OF_STEPS.get(step)
    return (own or role) if role == WORKER or step == "factory" else role


def names_of(role: str) -> tuple[str, ...]:
    """Those that it can be chosen for by, the closest first. A stack's builder is a builder."""
    return (role, BUILDER) if role.endswith(f"-{BUILDER}") else (role,)
