"""What becomes of a Task whose Gate also fails without its change."""

from collections.abc import Iterable, Mapping

from foreman.model import endings
from foreman.model.dispatches import RECHECK, GateResult, Stage, Step
from foreman.model.endings import Ending, Successor
from foreman.model.text import one_line

FIXES_BASE = "foreman:fixes-base"
RED_BASE = "red_base"  # the outcome of a Task that goes on by itself


def fixes_base(labels: Iterable[str]) -> bool:
    return FIXES_BASE in map(str.lower, labels)


def failure_on_base(result: GateResult) -> str:
    output = f', and its output ended: "{one_line(result.output)}"' if result.output else ""
    return f"There, {result.describe()}{output}."


def wait(
    task: str,
    failed: GateResult,
    base: str,
    tip: str,
    there: str,
    brief: Mapping[str, object],
    seconds: float,
) -> Ending:
    """A red base is often mended in minutes. Only after `seconds` is it a matter for a person.

    `there` is how it failed on the base.
    """
    reason = (
        f'{failed.describe()}, but it also fails on the base branch "{base}" at {tip[:10]}, '
        f"without this change, so no fix turn was spent. {there} The Task waits for a green base, "
        "and then goes on by itself. If it is this Task's job to make that Gate pass, say so with: "
        f"opsee task label {task} {FIXES_BASE}"
    )
    if not seconds or brief.get(RED_BASE) == tip:
        return endings.blocked(RED_BASE, reason)
    again = Successor(stage=Stage.GATES, delay_seconds=seconds, brief={**brief, RED_BASE: tip})
    return Ending(RED_BASE, reason, again)


def catch_up(base: str, tip: str, brief: Mapping[str, object]) -> Ending:
    reason = f'the base branch "{base}" is green at {tip[:10]}, so this branch takes that in.'
    kept = {name: value for name, value in brief.items() if name == RECHECK}
    restack = Successor(Step.RESTACK, Stage.HANDOFF, brief={**kept, "green_base": tip})
    return Ending("green_base", reason, restack)
