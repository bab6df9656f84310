"""Watching pushed branches with git, which only a host has the copy and the credentials for.

It finds what no API says: a merge on a plain remote, a conflict, a push by a person, a
change to the recipe, and a base that has moved since a trial.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from pathlib import Path

import structlog

from foreman.checks import rechecks
from foreman.errors import BadInput, ForemanError
from foreman.fleet import code_hosts
from foreman.forges.errors import NoToken
from foreman.git import merge_detection
from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.mirror import Mirror
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.model.forge import Location, PullState
from foreman.model.recipe.recipe import Recipe, stored_recipe
from foreman.pull_requests import merges, polling
from foreman.pull_requests import records as pull_requests
from foreman.pull_requests.polling import Watch, WatchMethod, between_passes
from foreman.pull_requests.rows import PushedTask
from foreman.steps.code_host import authorise
from foreman.steps.host_context import HostContext
from foreman.text import storable
from foreman.trials import groups
from foreman.trials.groups import GroupKey
from foreman.worker.stack_bases import remove_spent_bases

log = structlog.get_logger()

_LONGEST_PASS_SECONDS = 900
_MAX_FILES = 50

# For each mirror, the base that each question about a commit was last asked against.
Answered = dict[tuple[object, ...], str]
_answered: dict[Path, Answered] = {}


def watch_branches(host: HostContext) -> None:
    with host.database.transaction() as connection:
        due = polling.due(connection, WatchMethod.GIT)
    for watch in due:
        with host.database.transaction() as connection:
            if not polling.claim(connection, watch):
                continue
            tasks = merges.pushed(connection, watch.repository_id)
            location = code_hosts.location_of(connection, watch.url)
        seen, problem = watch.seen, None
        try:
            if resting := [task for task in tasks if task.at_rest]:
                seen = _Pass(host, watch, location).run(resting)
            remove_spent_bases(host, watch.repository_id, partial(_mirror, host, watch, location))
        except ForemanError as error:
            if (problem := f"on host {host.name}, {error}") != watch.problem:
                log.warning("watch.failed", reason=problem)
        idle = watch.idle.total_seconds() if seen == watch.seen else 0
        with host.database.transaction() as connection:
            if not (tasks or problem):
                polling.stop(connection, watch)
            wait = between_passes(host.settings.watch_seconds, idle)
            polling.release(connection, watch, wait, seen, problem)


def _mirror(host: HostContext, watch: Watch, location: Location | None) -> Mirror:
    mirror = host.mirror(watch.repository_id, watch.url)
    if location:
        with suppress(NoToken):  # git may have credentials of its own
            authorise(host, mirror, location)
    return mirror


def _upper_first(tasks: Sequence[PushedTask]) -> Sequence[PushedTask]:
    """Finishing a Task restacks those on top of it, which may have been merged along with it."""
    by_id = {str(task.id): task for task in tasks}
    stack = TopologicalSorter[str](dict.fromkeys(by_id, ()))
    for key, task in by_id.items():
        for lower in by_id.keys() & task.stands_on.keys():
            stack.add(lower, key)
    with suppress(CycleError):  # links were turned round, and the restacking is yet to come
        return [by_id[key] for key in stack.static_order()]
    return tasks


class _Pass:
    def __init__(self, host: HostContext, watch: Watch, location: Location | None) -> None:
        self._host = host
        self._lease = Lease(now() + _LONGEST_PASS_SECONDS)
        self._mirror = _mirror(host, watch, location)
        self._has_api = location is not None
        self._remote = self._mirror.list_remote(self._lease, "")
        self._before = _answered.get(self._mirror.path, {})
        self._answered: Answered = {}
        # The heads that this pass has found merged, and into which branch.
        self._landed: list[tuple[str, str]] = []

    def run(self, tasks: Sequence[PushedTask]) -> str:
        """A digest of the branches that matter."""
        tips, matter = self._remote.branches, []
        self._fetch_the_new(tasks)
        try:
            for task in _upper_first(tasks):
                base = task.base_branch or self._remote.default_branch
                matter.append((tips.get(base), tips.get(task.branch)))
                try:
                    if base in tips:
                        self._judge(task, base)
                except RemoteFailed:
                    raise
                except GitFailed as error:
                    log.warning("watch.skipped", task=task.identifier, reason=str(error))
        except BaseException:
            self._answered |= self._before
            raise
        finally:
            _answered[self._mirror.path] = self._answered
        self._note_base_tips(tasks)
        return sha256(repr(matter).encode()).hexdigest()

    def _fetch_the_new(self, tasks: Sequence[PushedTask]) -> None:
        """Together: one by one, a large Run's branches would keep every host fetching."""
        tips = self._remote.branches
        known = {question[:3] for question in self._before}
        pushed = (it for it in tasks if it.branch in tips)
        new = (it.branch for it in pushed if (it.id, it.head_sha, tips[it.branch]) not in known)
        self._mirror.fetch_all(self._lease, {branch: tips[branch] for branch in new})

    def _note_base_tips(self, tasks: Sequence[PushedTask]) -> None:
        """After the merges that moved them have been noted, so that no trial includes those."""
        for key in {GroupKey(t.initiative_id, t.repository_id, t.base_branch or "") for t in tasks}:
            if tip := self._remote.branches.get(key.base_branch or self._remote.default_branch):
                with self._host.database.transaction() as connection:
                    groups.note_tip(connection, key, tip)

    def _judge(self, task: PushedTask, base: str) -> None:
        base_sha, tip = self._remote.branches[base], self._remote.branches.get(task.branch)
        seen = (
            task.state,
            task.pull_state,
            task.pull_base,
            self._has_api,
            self._has_older_recipe(task),
        )
        question = (task.id, task.head_sha, tip, *seen)
        earlier = self._before.get(question)
        if earlier != base_sha or self._landed:
            for branch, sha in ((base, base_sha), (task.branch, tip)):
                if sha and not self._mirror.has(sha):
                    self._mirror.fetch(self._lease, branch, sha)
            if not self._answer(task, base, earlier):
                return
        self._answered[question] = base_sha

    def _answer(self, task: PushedTask, base: str, earlier: str | None) -> bool:
        """False if the Task moved meanwhile, so that the answer was of no use."""
        mirror, head = self._mirror, task.head_sha
        base_sha, tip = self._remote.branches[base], self._remote.branches.get(task.branch)
        is_open = self._has_api and task.hosted and task.pull_state == PullState.OPEN
        # A branch that was reset to its base holds no change, and so must not pass for merged.
        moved = tip and tip != head and not mirror.contains(base_sha, tip)
        latest = tip if tip and moved else head
        # Deleted after a squash, and built on another host: there is nothing here to compare.
        comparable = not is_open and mirror.has(latest)
        merged = comparable and self._is_merged(task, latest, base, earlier)
        # Higher in a stack, a conflict is for the restacking to find.
        judged = is_open and tip == head and task.pull_base == base == (task.target or base)
        files = merge_detection.conflicts(mirror, base_sha, head)[:_MAX_FILES] if judged else []
        conflict = {"sha": head, "base": base, "files": [*map(storable, files)]} if files else None
        outdated = tip == head and self._has_older_recipe(task)
        if not (merged or moved or outdated or conflict != task.conflict):
            return True
        with self._host.database.transaction() as connection:
            if not merges.lock_unchanged(connection, task):
                return False
            if merged:
                merges.finish(connection, task.id, base, head)
            elif moved:
                merges.note_push(connection, task, latest)
            elif outdated:
                rechecks.start(connection, task.id)
            if task.hosted:
                pull_requests.change(connection, task.id, conflict=conflict)
                pull_requests.poll_soon(connection, task.id)
                polling.poll_soon(connection, task.repository_id)
        self._host.ask_for_tick()
        return True

    def _has_older_recipe(self, task: PushedTask) -> bool:
        """Whether it was checked by other rules than the default branch has now."""
        recipe = self._recipe if task.awaits_checks else None
        if recipe is None or not (recipe.gates or recipe.start or task.recipe["gates"]):
            return False
        return recipe.digest() != stored_recipe(task.recipe).digest()

    @cached_property
    def _recipe(self) -> Recipe | None:
        self._mirror.fetch(self._lease, self._remote.default_branch, self._remote.default_sha)
        try:
            return self._mirror.recipe(self._remote.default_sha)
        except BadInput:
            return None  # it blocks the next Task to start, and says why

    def _is_merged(self, task: PushedTask, head: str, base: str, earlier: str | None) -> bool:
        """By itself, or inside a branch that was stacked on it."""
        mirror, base_sha = self._mirror, self._remote.branches[base]
        if any(into == base and mirror.contains(upper, head) for upper, into in self._landed):
            return True
        built_on = list(task.stands_on.values())
        if merge_detection.has_reached(
            mirror, base_sha, head, built_on=built_on, absent_from=earlier
        ):
            if built_on:
                self._landed.append((head, base))
            return True
        return False
