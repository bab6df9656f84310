"""Telling issues what became of their Tasks: in order, and once each."""

from typing import Any

import structlog
from sqlalchemy import Connection

from foreman.checks import results
from foreman.db import outbox
from foreman.db.database import Database
from foreman.errors import Unavailable
from foreman.forges.errors import Refused
from foreman.forges.escape import inert
from foreman.issues.clients.protocol import IssueTracker, understanding_replies
from foreman.issues.config import STATUS_NAMES
from foreman.issues.rules import MARKER, STATUS_OPENING
from foreman.model.checks.readiness import Standing
from foreman.model.task import STATUS_LABELS, TaskState
from foreman.queue.record import issue_updates
from foreman.queue.record.comments import FOREMAN
from foreman.text import clip, one_line, quote

log = structlog.get_logger()

_MAX_CHARS = 20_000
# The issue is gone, or will never take this write. Waiting would only hold up those behind it.
_FINAL = (404, 410, 412, 422)


def note_readiness(connection: Connection, mirror_id: int) -> None:
    """Readiness changes while a Task's state does not, so each round looks."""
    told = issue_updates.in_review(connection, mirror_id)
    found = results.of_tasks(connection, told)
    for task_id, told_ready in told.items():
        readiness = found[task_id].readiness
        if readiness and is_news(readiness.standing, told_ready):
            issue_updates.report_readiness(connection, task_id, readiness)


def is_news(standing: Standing, told_ready: bool | None) -> bool:
    """A wait that ends by itself is none."""
    return {
        Standing.READY: not told_ready,
        Standing.HELD: told_ready is not False,
        Standing.BEHIND: told_ready is True,
    }.get(standing, False)


def deliver_all(database: Database, tracker: IssueTracker) -> None:
    outage: list[Unavailable] = []

    def deliver(message: outbox.Message) -> None:
        if outage:  # so that each issue does not wait out a timeout of its own
            raise outage[0]
        try:
            with understanding_replies():
                _deliver(tracker, message.stream, message.payload)
        except Unavailable as error:
            outage.append(error)
            raise
        except Refused as refusal:
            if refusal.status not in _FINAL:
                raise
            # A token that has lost its access also gets 404, and then this fails too.
            next(iter(tracker.labelled()), None)
            log.warning("mirror.write_dropped", task=message.payload["task"], reason=str(refusal))

    outbox.drain(database, issue_updates.topic(tracker.sync.id), deliver)


def _deliver(tracker: IssueTracker, issue_id: str, facts: dict[str, Any]) -> None:
    """Each step can run twice. The comment goes first, so that a label is never unexplained."""
    text, once = _comment(facts, tracker.sync.label)
    if text and not any(once in MARKER.findall(it.body) for it in tracker.remarks(issue_id)):
        tracker.comment(issue_id, f"{text}\n\n{tracker.marker.format(f'opsee-write-{once}')}")
    if "state" in facts:
        state = TaskState(facts["state"]) if facts["state"] else None
        shown = {STATUS_LABELS[state]} if state in STATUS_LABELS else set()
        dispatch = {tracker.sync.label} if state else set()
        tracker.show(issue_id, state, shown, (STATUS_NAMES - shown) | dispatch)


def _comment(facts: dict[str, Any], label: str) -> tuple[str | None, str]:
    """Its text, and the key under which it is said once."""
    task, once = facts["task"], facts["once"]
    if "comment" in facts:
        by = "" if facts["author"] == FOREMAN else f", from {inert(one_line(facts['author']))}"
        return f"**Foreman, {task}{by}:**\n\n{_quoted(facts['comment'])}", once
    if "ready" in facts:
        where = facts["pull_request"] or f"the branch {inert(facts['branch'] or task.lower())}"
        if facts["ready"]:
            return f"{STATUS_OPENING}{task} is ready for review:** {where}", once
        why = _quoted(" ".join(filter(None, (facts["reason"], facts["remedy"]))))
        return f"{STATUS_OPENING}{task} is not ready:** {where}\n\n{why}", once
    if facts["state"] == TaskState.BLOCKED:
        paragraphs: tuple[str, ...] = (
            f"{STATUS_OPENING}{task} is blocked.**",
            _quoted(facts["reason"] or "No reason was given."),
            facts["pull_request"] and f"Its pull request: {facts['pull_request']}",
            f"To run it again, add the label `{label}` while this issue is open. "
            "If it only lacks an answer, a reply here is enough.",
        )
        return "\n\n".join(filter(None, paragraphs)), once
    if facts["state"] == TaskState.DROPPED:
        paragraphs = (
            f"{STATUS_OPENING}{task} was dropped.**",
            _quoted(facts["reason"]),
            f"Nobody is working on this issue now. To start afresh, add the label `{label}`.",
        )
        return "\n\n".join(paragraphs), once
    return None, once


def _quoted(text: str) -> str:
    return quote(inert(clip(text, _MAX_CHARS)))
