"""Making an open pull request say what the Run Record does.

It is worked out from Postgres alone, so any process can finish what another began. Each part is
written once, and again only when its wording changes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from typing import Protocol, TypeVar

import structlog
from sqlalchemy import Connection

from foreman.checks import results, verdicts
from foreman.forges import wording
from foreman.forges.errors import Paced, Refused
from foreman.forges.protocol import Forge
from foreman.model.checks.review import ReviewStatus
from foreman.model.checks.verdict import Round, RoundStatus
from foreman.model.forge import OUR_CHECKS, PullRequest, PullState, Remark
from foreman.model.task import FEATURE_BRANCH, BlockedOn, Kind
from foreman.pull_requests import records, repairs, statuses
from foreman.pull_requests.description import describe
from foreman.pull_requests.rows import PullRequestRow
from foreman.pull_requests.statuses import Status
from foreman.queue.record import comments
from foreman.text import plural

log = structlog.get_logger()

Found = TypeVar("Found")

_HEADLINES = {
    RoundStatus.PASSED: "Passed in the browser",
    RoundStatus.NO_VERDICT: "No Verdict, which is not a pass,",
}


class Transact(Protocol):
    """Runs a query in a transaction, having checked that the caller still has the right to."""

    def __call__(self, query: Callable[[Connection], Found], /) -> Found: ...


def says_ready(row: PullRequestRow) -> bool:
    return row.said.get(f"ready-{row.pushed_sha}") == _digest(statuses.READY.summary)


class Publication:
    def __init__(
        self, forge: Forge, pull: PullRequest, task_id: int, read: Transact, write: Transact
    ) -> None:
        self._forge = forge
        self._pull = pull
        self._read, self._write = read, write
        self._row = read(lambda c: records.get(c, task_id))
        self._results = read(lambda c: results.of_task(c, task_id))

    def run(self) -> None:
        """Raises `ServerDown`. A part that is refused is noted on the Task, and the rest go on."""
        paced = None
        try:
            if self._row.kind == Kind.TASK:
                self._report_task()
        except Paced as error:  # which holds back no status, so a stale "ready" can still go
            paced = error
        if self._pull.state == PullState.OPEN:
            self._report_readiness()
        if paced:
            raise paced
        self._write(lambda c: records.note_published(c, self._row))

    def close(self) -> None:
        """For a Task that was dropped. Its branch stays. Raises `Refused` too."""
        self._comment("dropped", wording.write("dropped", task=self._row))
        self._report_readiness()
        self._forge.close(self._pull.number)

    def _report_task(self) -> None:
        if self._pull.state == PullState.OPEN:
            self.retarget()
            if self._row.key != FEATURE_BRANCH:  # whose description a person has approved
                self._describe()
        self._report_gates()
        self._report_verdicts()
        self._report_evidence_and_review()
        self._report_repairs()
        self._report_dropped_blocker()

    def _report_readiness(self) -> None:
        row = self._row
        if status := statuses.of_readiness(row, self._results):
            self._status(row.pushed_sha, "ready", status)
            if status.passed or status == statuses.CI_UNREAD:
                self._request_reviews()
        self._write(lambda c: records.note_ready_status(c, row, status))

    def retarget(self) -> None:
        """Only when our own target has changed, so that a person's choice stands."""
        row, target = self._row, self._row.wanted_target
        if target != row.target:
            with self._attempting(f"retarget it to {target}"):
                if target != self._pull.base:
                    self._forge.retarget(self._pull.number, target)
                self._write(lambda c: records.change(c, row.task_id, target=target))

    def _describe(self) -> None:
        ours = self._read(lambda c: describe(c, self._row, self._results))
        body = wording.description(ours, self._pull.body)
        with self._attempting("update its description"):
            if body == self._pull.body:
                self._note("description", ours)
            elif self._is_new("description", ours):
                self._forge.describe(self._pull.number, body)
                self._note("description", ours)

    def _request_reviews(self) -> None:
        """Once each, so that a reviewer who has answered is not asked again."""
        for reviewer in self._row.reviewers:
            if self._is_new(f"reviewer-{reviewer}"):
                with self._attempting(f"ask {reviewer} for a review"):
                    self._forge.request_review(self._pull.number, reviewer.removeprefix("@"))
                self._note(f"reviewer-{reviewer}")

    def _report_gates(self) -> None:
        if (sha := self._row.gated_sha) is None:
            return
        ran = self._read(lambda c: records.gate_results(c, self._row))
        rounds = wording.gate_rounds(ran)
        # A later round may have been cut short.
        while rounds and rounds[-1][0]["sha"] != sha:
            rounds.pop()
        if ran and not rounds:
            return
        self._comment("gates", wording.write("gates", rounds=rounds, sha=sha))
        if rounds:
            failed = [it["gate"] for it in rounds[-1] if not it["passed"]]
            passed = f"{plural(len(rounds[-1]), 'Gate')} passed"
            summary = f"{failed[0]} failed" if failed else passed
            self._status(sha, "gates", Status.of(not failed, summary))

    def _report_verdicts(self) -> None:
        rounds = self._read(lambda c: verdicts.on_branch_of(c, self._row.task_id))
        judged = [it for it in rounds if it.status != RoundStatus.SKIPPED]
        for kept in judged:
            images = {
                it.id: self._image("defect", it.id, it.screenshot_name) for it in kept.defects
            }
            shown = {
                "images": images,
                "image": self._image("verdict", kept.id, kept.screenshot_name),
            }
            text = wording.write(
                "verdict", task=self._row, round=kept, headline=_headline(kept), **shown
            )
            self._comment(f"verdict-{kept.id}", text)
        for sha, kept in {it.sha: it for it in judged}.items():
            passed = kept.status == RoundStatus.PASSED
            self._status(sha, "verifier", Status.of(passed, _headline(kept).rstrip(",")))

    def _report_evidence_and_review(self) -> None:
        evidence, review = self._results.evidence, self._results.review
        if evidence is None:
            return
        self._status(evidence.sha, "evidence", statuses.of_evidence(evidence))
        # A green mark would read as an approval, so a skip gets one only to replace another.
        if review and (
            review.status != ReviewStatus.SKIPPED or f"review-{evidence.sha}" in self._row.said
        ):
            self._status(evidence.sha, "review", statuses.of_review(review))

    def _image(self, of: verdicts.Pictured, its_id: int, name: str | None) -> str | None:
        key = f"image-{its_id}" if of == "defect" else f"{of}-image-{its_id}"
        url: str | None = self._row.said.get(key)
        if url or not name:
            return url
        if image := self._read(lambda c: verdicts.screenshot(c, of, its_id)):
            with self._attempting(f"attach {name}"):
                url = self._forge.attach(self._pull.number, name, image.content)
                self._keep(key, url)
        return url

    def _report_repairs(self) -> None:
        made = self._read(lambda c: repairs.of_task(c, self._row.task_id))
        numbers = {it.id: number for number, it in enumerate(repairs.counted(made), 1)}
        for repair in made:
            if repair.ended_at:
                text = wording.write("repair", repair=repair, number=numbers.get(repair.id))
                self._comment(f"repair-{repair.id}", text)
        if self._row.blocked_on == BlockedOn.REPAIR_CAP:
            self._comment(f"capped-{len(made)}", wording.write("blocked", task=self._row))

    def _report_dropped_blocker(self) -> None:
        """Its checks have passed, and it still holds a change that was given up."""
        if self._row.blocked_on == BlockedOn.DROPPED_TASK:
            self._comment("dropped-blocker", wording.write("blocked", task=self._row))

    def _status(self, sha: str, name: str, status: Status) -> None:
        part, summary = f"{name}-{sha}", wording.line(status.summary, 130)
        if self._is_new(part, summary):
            with self._attempting("set a commit status"):
                pull, name = self._pull, OUR_CHECKS + name
                try:
                    if not self._forge.set_status(pull, sha, name, status.state, summary):
                        return
                except Refused:
                    # Only upstream's writers may set one there. The description says as much.
                    if not self._row.from_fork:
                        raise
                self._note(part, summary)

    def _comment(self, part: str, text: str) -> None:
        if not self._is_new(part, text):
            return
        number, body = self._pull.number, f"{wording.marker(part)}\n{text}"
        with self._attempting("comment"):
            # It may have been posted by a process that died before it could say so.
            earlier = (it for it in self._comments if it.text.startswith(wording.marker(part)))
            if (found := next(filter(self._is_mine, earlier), None)) is None:
                self._forge.comment(number, body)
            elif found.text != body:
                self._forge.edit_comment(number, found.id, body)
            self._note(part, text)

    @cached_property
    def _comments(self) -> list[Remark]:
        return self._forge.comments(self._pull.number)

    def _is_mine(self, comment: Remark) -> bool:
        with suppress(Refused):  # a ready-made App token has no user, and its comments are a bot's
            return comment.author == self._forge.whoami()
        return comment.author.endswith("[bot]")

    def _is_new(self, part: str, text: str = "") -> bool:
        return bool(self._row.said.get(part) != _digest(text))

    def _note(self, part: str, text: str = "") -> None:
        if self._is_new(part, text):
            self._keep(part, _digest(text))

    def _keep(self, part: str, what: str | None) -> None:
        self._write(lambda c: records.note_said(c, self._row.task_id, part, what))

    @contextmanager
    def _attempting(self, action: str) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            log.warning("pull_request.refused", action=action, reason=str(refusal))
            said = f"On {self._pull.url}, the Foreman could not {action}: {refusal}."
            self._write(lambda c: comments.add(c, self._row.task_id, said, once=action))


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def _headline(kept: Round) -> str:
    return _HEADLINES.get(kept.status) or f"{plural(len(kept.defects), 'Defect')} found"
