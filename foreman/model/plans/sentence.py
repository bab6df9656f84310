"""`submit -m`: a plan of one Task, made from a sentence."""

from hashlib import sha256

from foreman.errors import BadInput
from foreman.model.plans.plan import Draft, Plan, assemble
from foreman.text import clip, one_line

_TITLE_CHARS = 72


def plan_from(sentence: str) -> Plan:
    """It has no Verification, so a Triage turn drafts one."""
    text = sentence.strip()
    if not (line := one_line(text).strip()):
        raise BadInput('-m takes what you want done, such as -m "Fix the typo in the README".')
    title = clip(line, _TITLE_CHARS)
    task = Draft(
        place="line 1",
        title=title,
        fields={"key": ("line 1", ["task"])},
        sections={"goal": text, "acceptance": f"The change does all of this:\n\n{text}"},
    )
    # The title finds the Initiative again, so two requests that begin alike must not share one.
    mark = "" if title == line else f" ({sha256(line.encode()).hexdigest()[:6]})"
    return assemble(title + mark, "", [task])
