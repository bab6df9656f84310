"""How one Hand-off reads in `review`. Its pull request has the same parts, in the same order.

Each line of an agent's stands beside a label or under one, so it can pass for nothing of ours.
"""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator

from cli.output import styled
from foreman.api.generated import views_pb2 as pb
from foreman.model.checks.evidence import Proof
from foreman.text import clip, one_line
from foreman.views import checks_text
from foreman.views.morning.review_text import checks_passed

# A line, and its style.
Line = tuple[str, str | None]

_INDENT = " " * 6
_LABEL_COLUMNS = 12
_WIDEST = 110
_MAX_CHARS = 2000
_MOST_FILES = 8
_COLOURS = {
    **dict.fromkeys(("high", "blocking", "failed"), "red"),
    **dict.fromkeys(("medium", "question", "overdue", "unreadable", "red_on_base"), "yellow"),
}


def lines(it: pb.ReviewedTask, *, full: bool) -> Iterator[str]:
    yield styled(f'  {it.task} "{clip(one_line(it.title), _MAX_CHARS)}"', "bold")
    where = one_line(it.pull_request or f"branch {it.branch}")
    if not full:
        yield from _in_brief(it, where)
        return
    yield styled(f"{_INDENT}{where} (attempt {it.attempts})", "dim")
    yield from _part("Ready" if it.ready else "Not ready", _readiness(it))
    yield from _part("Change", _with_breaks(it.summary))
    yield from _part("Doubts", ((doubt, "yellow") for doubt in it.doubts))
    yield from _part("Risk", _risk(it))
    yield from _part("Size", _size(it))
    yield from _part("Criteria", _criteria(it))
    yield from _part("New tests", [(it.proof, "yellow" if it.proof == Proof.PASSES else None)])
    yield from _part("Findings", _findings(it))
    yield from _part("CI", [(checks_text.ci(it.ci, it.ci_failed), _COLOURS.get(it.ci))])
    yield from _part("Boundaries", ((line, None) for line in it.boundaries.splitlines()))
    yield from _part("Reports", _reports(it))


def _in_brief(it: pb.ReviewedTask, where: str) -> Iterator[str]:
    """Its figures on one line, and then only what a person should not miss."""
    size = checks_text.size(it.diff.files, it.diff.added, it.diff.removed)
    facts = (
        it.risk and f"{it.risk} risk",
        it.HasField("diff") and size,
        it.ready and checks_passed(it.gates, it.verdict),
        it.criteria and checks_text.criteria_met([each.met for each in it.criteria]),
        it.proof and f"new tests: {it.proof}",
        f"CI: {checks_text.ci(it.ci, it.ci_failed)}",
    )
    yield _INDENT + styled(where, "dim")
    yield _INDENT + styled(
        one_line(" · ".join(map(str, filter(None, facts)))), _COLOURS.get(it.risk)
    )
    if not it.ready:
        yield from _part("Not ready", _readiness(it))
    elif it.not_reviewed:
        yield from _part("Criteria", _criteria(it))
    yield from _part("Doubts", ((doubt, "yellow") for doubt in it.doubts))
    yield from _part("Findings", _findings(it))


def _with_breaks(text: str, style: str | None = None) -> Iterator[Line]:
    return ((line, style) for line in clip(text, _MAX_CHARS).splitlines())


def _part(label: str, said: Iterable[Line]) -> Iterator[str]:
    for text, style in said:
        for line in _wrapped(clip(one_line(text), _MAX_CHARS)):
            yield _INDENT + styled(label.ljust(_LABEL_COLUMNS), "dim") + styled(line, style)
            label = ""


def _wrapped(text: str) -> list[str]:
    """Only for a terminal, and never a command, which is there to be copied."""
    if not sys.stdout.isatty() or ": opsee " in text:
        return [text] if text else []
    room = min(shutil.get_terminal_size().columns, _WIDEST) - len(_INDENT) - _LABEL_COLUMNS
    return textwrap.wrap(
        text, max(room, 30), subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _readiness(it: pb.ReviewedTask) -> Iterator[Line]:
    if it.ready:
        yield checks_passed(it.gates, it.verdict), "green" if it.gates else "yellow"
        yield it.reason, None
    else:
        yield from _with_breaks(it.reason, "yellow")
        yield it.remedy, None
    if it.merge_after:
        yield f"Merge after {', '.join(it.merge_after)}.", None


def _risk(it: pb.ReviewedTask) -> Iterator[Line]:
    if it.risk:
        by = f", says {it.reviewer}" if it.reviewer else ""
        yield f"{it.risk}{by}: {it.review_summary}", _COLOURS.get(it.risk)


def _size(it: pb.ReviewedTask) -> Iterator[Line]:
    if it.HasField("diff"):
        named = it.files[:_MOST_FILES]
        more = f" and {it.diff.files - len(named):,} more" if it.diff.files > len(named) else ""
        size = checks_text.size(it.diff.files, it.diff.added, it.diff.removed)
        yield f"{size}: {', '.join(named)}{more}" if named else size, None


def _criteria(it: pb.ReviewedTask) -> Iterator[Line]:
    if it.not_reviewed:
        yield f"not reviewed: {it.not_reviewed}", "yellow"
    for each in it.criteria:
        mark, style = ("✓", None) if each.met else ("✗ Not met:", "red")
        yield f"{mark} {each.criterion} ({each.evidence})", style


def _findings(it: pb.ReviewedTask) -> Iterator[Line]:
    for each in it.findings:
        said = checks_text.finding(each.path, each.line, each.text)
        yield f"[{each.severity}] {said}", _COLOURS.get(each.severity)


def _reports(it: pb.ReviewedTask) -> Iterator[Line]:
    for turn in it.reports:
        whose = "" if turn.task == it.task else f" of {turn.task}"
        outcome = "" if turn.outcome == "done" else f" ({turn.outcome})"
        yield from _with_breaks(f"{turn.step}{whose}{outcome}: {turn.summary}")
        yield from ((f"- evidence: {e.criterion}: {e.evidence}", None) for e in turn.evidence)
        yield from ((f"- ran: {ran.command} ({ran.result})", None) for ran in turn.commands)
        yield from ((f"- decided: {line}", None) for line in turn.decisions)
        yield from ((f"- blocker: {line}", "yellow") for line in turn.blockers)
