"""The Foreman's part of a Task's description: all that a reviewer needs, within the limit."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection

from foreman.checks import results
from foreman.checks.results import Results, TurnReport
from foreman.errors import BadInput
from foreman.forges import wording
from foreman.forges.protocol import MAX_BODY_CHARS
from foreman.model.plans.markdown import read_contract
from foreman.model.task import NO_CRITERIA
from foreman.pull_requests import statuses
from foreman.pull_requests.rows import PullRequestRow
from foreman.queue import stacks
from foreman.tracker import drafts

_MOST_TURNS = 40
_SUMMARY_CHARS = (16_000, 4000, 1000)


def describe(connection: Connection, row: PullRequestRow, found: Results) -> str:
    row = replace(row, acceptance=criteria(row.acceptance, drafts.stored(connection, row.task_id)))
    turns = results.turn_reports(connection, row.task_id)
    return write(row, found, turns, stacks.place(connection, row.task_id))


def criteria(own: str, draft: str | None) -> str:
    """Triage's where the plan had none: all of its draft, unless that sets them apart."""
    if own != NO_CRITERIA or not draft:
        return own
    with suppress(BadInput):
        draft = read_contract(draft).acceptance or draft
    return f"The plan gave none, so an agent drafted these:\n\n{draft}"


def write(
    row: PullRequestRow, found: Results, turns: Sequence[TurnReport], stack: Sequence[object]
) -> str:
    """Every other part has a limit of its own, and the turns get the room that is left."""
    facts = {
        "task": row,
        "found": found,
        "ready": statuses.of_readiness(row, found),
        "stack": stack,
        "doubts": results.doubts_in(turns),
    }

    def written(size: tuple[int, int]) -> str:
        shown, chars = size
        left_out = len(turns) - shown
        room = {"left_out": left_out, "chars": chars, "roomy": chars > _SUMMARY_CHARS[-1]}
        return wording.write("description", turns=turns[left_out:], **room, **facts)

    fullest, *shorter = _ever_shorter(min(len(turns), _MOST_TURNS))
    if len(text := written(fullest)) < MAX_BODY_CHARS:
        return text
    fits = bisect_left(shorter[:-1], True, key=lambda it: len(written(it)) < MAX_BODY_CHARS)
    return written(shorter[fits])


def _ever_shorter(turns: int) -> Iterator[tuple[int, int]]:
    """How many of the latest turns to show, and how much of each."""
    yield from ((turns, chars) for chars in _SUMMARY_CHARS)
    yield from ((fewer, _SUMMARY_CHARS[-1]) for fewer in reversed(range(turns)))
