"""Carrying what was read in a tracker over to the Tasks, in one transaction."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from foreman.db.tables import NOW
from foreman.errors import BadInput
from foreman.issues import records
from foreman.issues.config import IssueSync
from foreman.issues.rules import Link, Move, SeenIssue, as_task, decide, heard
from foreman.model.plans.diff import as_synced
from foreman.model.plans.edits import free_key
from foreman.model.plans.plan import PlannedTask, refuse_cycle
from foreman.model.task import Block, BlockedOn, Contract, TaskState
from foreman.queue import blockers, controls, dispatches, lifecycle, tasks
from foreman.queue.record import comments, issue_updates
from foreman.text import clip, one_line, storable
from foreman.tracker import edits

_MAX_REMARK_CHARS = 60_000


def apply(
    connection: Connection, sync: IssueSync, seen: Sequence[SeenIssue], began: datetime
) -> None:
    """`began` is when the reading started."""
    existing = edits.lock_tasks(connection, sync.initiative_id)
    if not records.exists(connection, sync.id):
        return
    assert existing.home, "an issue sync is added with a repository"
    keys, linked = set(existing.tasks), records.links(connection, sync.id)
    for issue in (it.issue for it in seen if it.issue.id not in linked):
        # Empty, so that no text is stored before it is known who wrote it.
        key = free_key(issue.key.rpartition("/")[2], keys)
        blank = PlannedTask(key, issue.key, Contract(), ready=False)
        named = {"issue_key": issue.key, "issue_url": issue.url}
        task_id = tasks.create(connection, sync.initiative_id, existing.home, blank, **named)
        records.add_link(connection, sync.id, issue.id, task_id)
        keys.add(key)
    follower = _Follower(connection, sync, existing.home)
    for each in seen:
        follower.take(each, began)
    edits.admit(connection, sync.initiative_id)


class _Follower:
    def __init__(self, connection: Connection, sync: IssueSync, url: str) -> None:
        self._connection, self._sync, self._url = connection, sync, url
        self._links = records.links(connection, sync.id)
        stored = tasks.by_key(connection, sync.initiative_id).values()
        self._tasks = {it.id: it.planned for it in stored}
        self._task_ids = {link.issue_key: link.task_id for link in self._links.values()}

    def take(self, seen: SeenIssue, began: datetime) -> None:
        row = self._links[seen.issue.id]
        link = records.link_of(row)
        # While write-backs wait, its labels are out of date and would be misread.
        if row.behind and seen.issue.open:
            self._note(link, fingerprint=None)
            if link.refreshing:
                records.ask_for_sync(self._connection, self._sync.id)
            return
        self._note(link, fingerprint=seen.issue.fingerprint, seen_at=NOW, waits_for=seen.blockers)
        if row.look_at and row.look_at <= began:
            self._note(link, look_at=None)
        move, reason = decide(self._sync, seen, link, self._hear(seen, link))
        if move == Move.CANCEL:
            self._cancel(link, reason)
        elif move == Move.FORGET:
            records.remove_link(self._connection, link.task_id)
            records.ask_for_sync(self._connection, self._sync.id)
        elif move == Move.HOLD:
            self._hold(link, reason)
        elif move == Move.REFUSE:
            self._refuse(seen, link, reason)
        elif move != Move.NOTHING and not (move == Move.ANSWER and self._is_a_request(link)):
            try:
                self._follow(seen, link, move)
            except BadInput as error:
                self._refuse(seen, link, f"its issue cannot be run as it is: {error}")

    def _is_a_request(self, link: Link) -> bool:
        """A remark on an issue that a feature run is building must not start a Worker too."""
        return tasks.get(self._connection, link.task_id).blocked_on == BlockedOn.FEATURE_RUN

    def _hear(self, seen: SeenIssue, link: Link) -> set[str]:
        """Copies the team's remarks to the Task, and returns the ids of the new ones."""
        return {
            remark.id
            for remark in heard(self._sync, seen)
            if comments.keep(
                self._connection,
                link.task_id,
                clip(storable(remark.body), _MAX_REMARK_CHARS),
                author=one_line(remark.by),
                once=f"remark:{remark.id}",
            )
        }

    def _follow(self, seen: SeenIssue, link: Link, move: Move) -> None:
        assert seen.history
        connection, old = self._connection, self._tasks[link.task_id]
        after = [self._task_ids[key] for key in seen.blockers if key in self._task_ids]
        outside = [key for key in seen.blockers if key not in self._task_ids]
        new = replace(
            as_synced(as_task(self._sync, seen.issue, old.key), old),
            after=frozenset(self._tasks[task_id].key for task_id in after),
            ready=not outside,
        )
        if new.after - old.after:
            refuse_cycle((self._tasks | {link.task_id: new}).values(), {})
        if move != Move.FOLLOW and (refusal := new.contract.refusal()):
            raise BadInput(refusal.reason)
        self._note(link, labelling=seen.history.labelled.id, approved=seen.issue.wording)
        if new != old:
            self._set_aside(link)
            tasks.rewrite(connection, self._sync.initiative_id, self._url, [new])
            blockers.replace(connection, {link.task_id: after})
            self._tasks[link.task_id] = new
        if move == Move.RELABEL:
            self._note(link, taken=False)
            issue_updates.clear_state(connection, link.task_id)
        if move != Move.FOLLOW:
            controls.retry(connection, link.task_id, who=self._sync.name)
        if outside or not old.ready:
            reason = f"waits for {', '.join(outside)} to be closed." if outside else None
            lifecycle.set_reason(connection, tasks.get(connection, link.task_id), reason)

    def _hold(self, link: Link, reason: str) -> None:
        self._set_aside(link)
        lifecycle.hold(self._connection, link.task_id, reason)

    def _refuse(self, seen: SeenIssue, link: Link, reason: str) -> None:
        assert seen.history
        if link.state == TaskState.RUNNING:
            # Its host gives it up first, and the next sync blocks it.
            self._hold(link, reason)
            self._note(link, fingerprint=None)
            return
        self._set_aside(link)
        if seen.history.labelled.id != link.labelling:
            self._note(link, labelling=seen.history.labelled.id, approved="")
        tasks.set_columns(self._connection, [link.task_id], held=False)
        if (link.state, tasks.get(self._connection, link.task_id).reason) == (
            TaskState.BLOCKED,
            reason,
        ):
            issue_updates.report_state(self._connection, [link.task_id])
        else:
            block = Block(BlockedOn.PERSON, reason)
            lifecycle.block(self._connection, self._sync.initiative_id, {link.task_id: block})

    def _cancel(self, link: Link, reason: str) -> None:
        task = tasks.get(self._connection, link.task_id)
        if controls.can_be_cancelled(task):
            controls.record(self._connection, task, "cancel", self._sync.name, message=reason)
            block = controls.cancelled(reason)
            lifecycle.block(self._connection, task.initiative_id, {task.id: block})

    def _set_aside(self, link: Link) -> None:
        """No Dispatch goes ahead with the Task as it was."""
        if link.state == TaskState.RUNNING:
            self._note(link, outdated=True)
        else:
            dispatches.withdraw(self._connection, [link.task_id])

    def _note(self, link: Link, **values: object) -> None:
        records.change_link(self._connection, link.task_id, **values)
