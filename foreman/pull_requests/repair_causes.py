"""What starts a repair, and what its Worker is told."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile

from foreman.forges import wording
from foreman.forges.errors import Refused
from foreman.forges.protocol import Forge
from foreman.model.forge import Check, Remark
from foreman.pull_requests.remarks import is_courtesy, is_question
from foreman.pull_requests.rows import OpenedRow
from foreman.text import clip, one_line, printable

MAX_LOGS = 4
_MAX_CHECKS = 20
_MAX_REMARKS_CHARS = 24_000
_LOG_LINES, _LINES_AFTER_ERROR, _LOG_CHARS = 80, 10, 5000

_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
# Where a runner's own tidying up begins, on GitHub and Gitea Actions and on GitLab.
_TIDYING = re.compile(
    r"Post job cleanup|Cleaning up (orphan processes|project directory|container)"
    r"|section_start:\d+:(after_script|upload_artifacts_on_failure|cleanup_file_variables)"
)
_ERROR = re.compile(r"##\[error\]|Failure - Main")


class Cause(StrEnum):
    CI = "ci"
    REVIEW = "review"
    CONFLICT = "conflict"
    CLASH = "clash"  # with another Task or the base, as a trial found
    QUESTION = "question"  # answered in words, when no repair is left


@dataclass(frozen=True)
class RepairNeed:
    """`subject` tells one occurrence of the cause from another. `text` is for the Worker."""

    cause: Cause
    subject: str
    title: str
    text: str
    remarks: tuple[str, ...] = ()
    only_asks: bool = False


def of_checks(sha: str, failed: Sequence[Check], logs: Mapping[str, str]) -> RepairNeed:
    parts = []
    for check in failed[:_MAX_CHECKS]:
        name = clip(one_line(check.name), 200)
        lines = [f'The check "{name}" failed on {sha[:10]}.', clip(check.summary, 1000)]
        if log := logs.get(check.name):
            lines += ["The end of its log:", relevant_end(log)]
        elif check.url:
            lines.append(f"Its log could not be fetched. It is at {clip(check.url, 500)}")
        parts.append("\n".join(filter(None, lines)))
    names = clip(one_line(", ".join(check.name for check in failed)), 200)
    title = f"the failed check{'s' if len(failed) > 1 else ''} {names}"
    return RepairNeed(Cause.CI, sha, title, printable("\n\n".join(parts)))


def relevant_end(log: str) -> str:
    """A log's last lines are the runner's. The failure is just before them."""
    lines = _TIMESTAMP.sub("", log).splitlines()
    lines = list(takewhile(lambda line: not _TIDYING.search(line), lines)) or lines
    if errors := [number for number, line in enumerate(lines) if _ERROR.search(line)]:
        lines = lines[: errors[-1] + 1 + _LINES_AFTER_ERROR]
    kept = (clip(printable(line[:2000]), 500) for line in lines[-_LOG_LINES:])
    return "\n".join(kept)[-_LOG_CHARS:]


def of_remarks(remarks: Sequence[Remark]) -> RepairNeed:
    share = max(_MAX_REMARKS_CHARS // len(remarks), 500)
    text = "\n\n".join(f"{it.author} wrote:\n{clip(it.text, share)}" for it in remarks)
    authors = clip(", ".join(dict.fromkeys(it.author for it in remarks)), 200)
    keys = tuple(it.key for it in remarks)
    only_asks = all(is_question(it.text) for it in remarks)
    title = f"the {'question' if only_asks else 'review'} by {authors}"
    return RepairNeed(Cause.REVIEW, keys[-1], title, printable(text), keys, only_asks)


def of_conflict(sha: str, base: str, files: Sequence[str]) -> RepairNeed:
    text = "\n".join([f'The branch conflicts with "{base}" in:', *files])
    return RepairNeed(Cause.CONFLICT, sha, f"the conflict with {base}", printable(text))


def conflict(row: OpenedRow) -> RepairNeed | None:
    """As a host found it with git. On Gitea, a draft's conflicts are hidden from the API."""
    found = row.conflict
    if found and (found["sha"], found["base"]) == (row.head_sha, row.base):
        return of_conflict(row.head_sha, row.base, found["files"])
    return None


def failed_checks(forge: Forge, row: OpenedRow, failed: Sequence[Check]) -> RepairNeed:
    logs = {}
    for check in [it for it in failed if it.job][:MAX_LOGS]:
        with suppress(Refused):  # it has expired, or an outside service ran the check
            logs[check.name] = forge.log(check.job or 0)
    return of_checks(row.pushed_sha, failed, logs)


def new_remarks(forge: Forge, row: OpenedRow) -> tuple[Sequence[Remark], Sequence[Remark]]:
    """Those in which a person with write access asks for something, and the rest."""
    remarks = [
        remark
        for remark in (*forge.comments(row.number), *forge.reviews(row.number))
        if remark.key not in row.heard and remark.text.strip() and not wording.is_ours(remark.text)
    ]
    asking = [remark for remark in remarks if not is_courtesy(remark.text)]
    by_author = {remark.author: remark for remark in asking}
    writers = {author for author, it in by_author.items() if forge.may_write(row.number, it)}
    heeded = [remark for remark in asking if remark.author in writers]
    return heeded, [remark for remark in remarks if remark not in heeded]
