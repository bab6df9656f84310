"""The Verifier's rounds: who gets one, their Defects and screenshots, and what follows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

from sqlalchemy import ColumnElement, Connection, func, insert, select

from foreman.checks.defects import await_pending, file_once
from foreman.db.tables import defects, tasks, verdicts
from foreman.model import ending as endings
from foreman.model.checks.verdict import (
    MAX_TITLE_CHARS,
    KeptDefect,
    Round,
    RoundResult,
    RoundStatus,
    Screenshot,
)
from foreman.model.dispatch import Claim
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import Recipe
from foreman.model.remedies import INSTRUCTIONS
from foreman.model.task import Kind
from foreman.queue.record import comments, events
from foreman.text import clip, one_line, plural, quote

Pictured = Literal["defect", "verdict"]

# Not route, URL, form, link or render: the prose of a Task with no screen uses those too.
_JOURNEY = re.compile(
    r"http://|\b(?:browser|page|screen|open|visit|go\s+to|(?:log|sign)\s+in|click|tap|select|type"
    r"|submit|toggle|hover|navigate|scroll|button|modal|dialog|dropdown|menu|dashboard|table|list"
    r"|tab|checkbox|input|field|label|sidebar|toast|banner|visible|localhost|web\s+app"
    r"|in\s+the\s+app)(?:s|es|ing)?\b",
    re.IGNORECASE,
)
_CODE = re.compile(r"^ *(`{3,}|~{3,})[^`\n]*$.*?(?:^ *\1|\Z)|(`{1,3})[^\n]+?\2", re.M | re.S)


def record(
    connection: Connection, claim: Claim, attempt: int, sha: str, finding: RoundResult
) -> None:
    """Stores a round, files its Defects, and tells the Task and the Run Record.

    A feature run's are not filed, since the run has them mended itself.
    """
    files = connection.scalar(select(tasks.c.kind).filter_by(id=claim.task_id)) == Kind.TASK
    facts: dict[str, object] = {"attempt": attempt, "sha": sha, "status": finding.status}
    facts |= {"summary": finding.summary, "duration_ms": finding.duration_ms}
    row = insert(verdicts).values(task_id=claim.task_id, **facts, **_columns(finding.screenshot))
    verdict_id = connection.execute(row.returning(verdicts.c.id)).scalar_one()
    for defect, image in finding.defects:
        connection.execute(
            insert(defects).values(
                verdict_id=verdict_id,
                fix_id=file_once(connection, claim.task_id, defect) if files else None,
                **_columns(image),
                **defect.model_dump(exclude={"screenshot"}),
            )
        )
    if finding.defects:
        await_pending(connection, verdict_id)
    [kept] = _rounds(connection, verdicts.c.id == verdict_id)
    comments.add(connection, claim.task_id, describe(kept))
    if kept.status != RoundStatus.SKIPPED:
        facts |= {"passed": kept.status == RoundStatus.PASSED, "app": finding.app}
        events.record(
            connection, claim.run_id, "verdict", claim.task_id, defects=listed(kept), **facts
        )


def on_branch_of(connection: Connection, task_id: int) -> list[Round]:
    """The Task's rounds and those of the fixes that land on its branch, oldest first."""
    return _rounds(connection, (tasks.c.id == task_id) | (tasks.c.lands_on_id == task_id))


def latest(connection: Connection, task_ids: Sequence[int]) -> dict[int, Round]:
    """The newest round of each of these Tasks that has had one."""
    newest = select(func.max(verdicts.c.id)).where(verdicts.c.task_id.in_(task_ids))
    found = _rounds(connection, verdicts.c.id.in_(newest.group_by(verdicts.c.task_id)))
    return {kept.task_id: kept for kept in found}


def screenshot(connection: Connection, of: Pictured, its_id: int) -> Screenshot | None:
    table = defects if of == "defect" else verdicts
    image = select(table.c.screenshot_type, table.c.screenshot)
    row = connection.execute(image.where(table.c.id == its_id)).one_or_none()
    return Screenshot(*row) if row and row.screenshot else None


def _columns(image: Screenshot | None) -> dict[str, object]:
    return {"screenshot": image.content, "screenshot_type": image.media_type} if image else {}


def _screenshot_name(of: Pictured, its_id: int, media_type: str | None) -> str | None:
    return f"{of}-{its_id}.{media_type.removeprefix('image/')}" if media_type else None


def _rounds(connection: Connection, wanted: ColumnElement[bool]) -> list[Round]:
    light = (column for column in verdicts.c if column is not verdicts.c.screenshot)
    named = select(*light, tasks.c.identifier).join_from(verdicts, tasks)
    rows = connection.execute(named.where(wanted).order_by(verdicts.c.id)).all()
    found = _defects(connection, [row.id for row in rows if row.status == RoundStatus.DEFECTS])
    return [
        Round(
            row.id,
            row.task_id,
            row.identifier,
            row.attempt,
            row.sha,
            RoundStatus(row.status),
            row.summary,
            row.duration_ms,
            row.at,
            tuple(found[row.id]),
            row.awaits_fixes,
            _screenshot_name("verdict", row.id, row.screenshot_type),
        )
        for row in rows
    ]


def _defects(connection: Connection, verdict_ids: Sequence[int]) -> dict[int, list[KeptDefect]]:
    light = (column for column in defects.c if column is not defects.c.screenshot)
    query = select(*light, tasks.c.identifier).outerjoin_from(defects, tasks)
    query = query.where(defects.c.verdict_id.in_(verdict_ids)).order_by(defects.c.id)
    found: dict[int, list[KeptDefect]] = defaultdict(list)
    for row in connection.execute(query):
        name = _screenshot_name("defect", row.id, row.screenshot_type)
        texts = row.title, row.steps, row.expected, row.observed
        found[row.verdict_id].append(KeptDefect(row.id, *texts, name, row.identifier))
    return found


def why_skipped(recipe: Recipe, verification: str) -> str | None:
    """None if the Task is to be verified in a browser."""
    if recipe.verify != "auto":
        return "the Run Recipe says verify: none" if recipe.verify == "none" else None
    if not _JOURNEY.search(_CODE.sub(" ", verification)):
        return "its Verification section names nothing to do in a browser"
    return None if recipe.start else 'the Run Recipe has no "start" command for the app'


def failure_of(kept: Round) -> Ending | None:
    if kept.status == RoundStatus.NO_VERDICT:
        return endings.blocked(Outcome.NO_VERDICT, f"verification gave no Verdict: {kept.summary}")
    if kept.status != RoundStatus.DEFECTS:
        return None
    found = f"the Verifier found {plural(len(kept.defects), 'Defect')}"
    filed = dict.fromkeys(str(defect.fix) for defect in kept.defects)
    if kept.awaits_fixes:
        others = ", ".join(fix for fix in filed if fix != kept.task)
        waits = f"It waits for {others}, and is then verified again."
        return endings.blocked(Outcome.DEFECTS, f"{found}. {waits}")
    tried = ", ".join(filed)
    remedy = f"Say what to try next with: opsee foreman retry {kept.task} {INSTRUCTIONS}"
    return endings.blocked(Outcome.DEFECTS_REMAIN, f"{found} that {tried} did not fix.", remedy)


def describe(kept: Round) -> str:
    """The comment on the Task."""
    if kept.status == RoundStatus.SKIPPED:
        return f"Verification skipped ({kept.summary})."
    lead = {
        RoundStatus.PASSED: f"passed in the browser after {kept.duration_ms} ms",
        RoundStatus.DEFECTS: f"found {plural(len(kept.defects), 'Defect')}",
        RoundStatus.NO_VERDICT: "gave no Verdict",
    }[kept.status]
    filed = (
        f"Filed as {it.fix}:\n{quote(it.title)}" if it.fix else quote(it.title)
        for it in kept.defects
    )
    return "\n\n".join([f"Verification {lead}, at {kept.sha[:10]}.", quote(kept.summary), *filed])


def listed(kept: Round) -> list[dict[str, object]]:
    """The Defects for the Run Record, where a round that did not pass always has one."""
    if kept.status != RoundStatus.NO_VERDICT:
        return [asdict(defect) for defect in kept.defects]
    title = clip(f"Verification round failed: {one_line(kept.summary)}", MAX_TITLE_CHARS)
    return [{"title": title, "steps": "", "expected": "", "observed": kept.summary, "fix": None}]
