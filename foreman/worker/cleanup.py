"""Collecting a host's Workspaces and kept installs, and the Checkpoints of which it has a copy."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from foreman.git import bundles
from foreman.git.errors import GitFailed
from foreman.git.unpushed import unpushed_work
from foreman.git.workspace import snapshots
from foreman.git.workspace.agent import AgentGit
from foreman.git.workspace.workspace import Workspace
from foreman.guard.running import Command
from foreman.maintenance import retention
from foreman.maintenance.retention import Collectable, Owner, is_throwaway, task_of
from foreman.model.task import FINISHED
from foreman.queue.record import checkpoints
from foreman.sandbox.sandbox import Sandbox
from foreman.steps.host_context import HostContext
from foreman.steps.sandbox import site_of
from foreman.text import storable

log = structlog.get_logger()

_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class GarbageCollection:
    host: HostContext
    dry_run: bool = False
    # Takes the place of the host's settings.
    older_than_days: float | None = None

    def run(self) -> list[Collectable]:
        with _one_at_a_time:
            findings = [*self._checkpoints(), *self._workspaces(), *self._installs()]
            if not self.dry_run:
                self.host.trash.empty()
        gone = [finding.size_bytes for finding in findings if not finding.kept_because]
        if gone and not self.dry_run:
            log.info("retention.collected", count=len(gone), bytes=sum(gone))
        return findings

    def _days(self, setting: float) -> float:
        return setting if self.older_than_days is None else self.older_than_days

    def _checkpoints(self) -> Iterator[Collectable]:
        host = self.host
        with host.database.transaction() as connection:
            stored = retention.checkpoints_from(connection, host.id)
            owners = retention.owners(connection, [row.task_id for row in stored])
        for row in stored:
            owner = owners[row.task_id]
            if owner.is_past(self._days(host.settings.checkpoint_retention_days)):
                found = Collectable("checkpoint", owner.identifier, row.size, host.name)
                yield self._collect_checkpoint(found, owner, row.tip_sha)

    def _collect_checkpoint(self, found: Collectable, owner: Owner, tip_sha: str) -> Collectable:
        if owner.state not in FINISHED:
            return replace(found, kept_because=f"its Task is {owner.state}")
        mirror = self.host.mirror(owner.repository_id, owner.repository_url)
        with self.host.database.transaction() as connection:
            stored = checkpoints.load(connection, owner.id)
        with suppress(GitFailed):
            if stored and not mirror.has(tip_sha):
                bundles.unpack(mirror, stored.bundle)
        if not mirror.has(tip_sha):
            return replace(found, kept_because="it is the only copy of its work")
        ref = f"refs/collected/{owner.identifier.lower()}.checkpoint"
        if not self.dry_run:
            mirror.run("update-ref", ref, tip_sha)
            with self.host.database.transaction() as connection:
                retention.drop_checkpoint(connection, owner.id, tip_sha)
        return replace(found, saved_as=ref)

    def _installs(self) -> Iterator[Collectable]:
        cache, days = self.host.installs, self._days(self.host.settings.workspace_retention_days)
        for kept in cache.all():
            where = storable(str(cache.path / kept.name))
            first_for = kept.workspace.partition(".")[0].upper()
            found = Collectable("install", first_for, kept.size_bytes, self.host.name, where)
            if cache.idle_seconds(kept) < days * 86_400:
                found = replace(found, kept_because="it was used recently")
            elif not self.dry_run:
                cache.remove(kept)
            yield found

    def _workspaces(self) -> Iterator[Collectable]:
        host = self.host
        paths = [
            (task_id, path)
            for path in host.directory.glob("workspaces/*")
            if (task_id := task_of(path.name))
        ]
        with host.database.transaction() as connection:
            owners = retention.owners(connection, {task_id for task_id, _ in paths})
        for task_id, path in sorted(paths):
            owner = owners.get(task_id)
            if owner and owner.is_past(self._days(host.settings.workspace_retention_days)):
                where = storable(str(path))
                found = Collectable("workspace", owner.identifier, _size(path), host.name, where)
                mirror = host.mirror(owner.repository_id, owner.repository_url)
                try:
                    with _git_in(host, Workspace(mirror, path)) as git:
                        found = self._collect_workspace(found, owner, git)
                    yield found
                except (GitFailed, OSError) as error:
                    yield replace(found, kept_because=storable(str(error)).rstrip("."))

    def _collect_workspace(self, found: Collectable, owner: Owner, git: AgentGit) -> Collectable:
        if owner.unfinished:
            return replace(found, kept_because=owner.unfinished)
        workspace, name = git.workspace, git.workspace.path.name
        work = None if is_throwaway(name) else unpushed_work(git, owner.pushed)
        if work and owner.has_superseded(name, self.host.id):
            found = replace(found, saved_as=f"refs/collected/{name}")
            work = None if self.dry_run else _save(git, f"refs/collected/{name}", owner)
        if work:
            return replace(found, kept_because=f"it holds {work}", saved_as=None)
        if self.dry_run:
            return found
        # Moved under the Run's lock, so that no Dispatch starts in a half-deleted Workspace.
        with self.host.database.transaction() as connection:
            if not retention.hold_still(connection, owner):
                return replace(found, kept_because="its Task has just moved on")
            self.host.trash.take(workspace.path)
        return found


@contextmanager
def _git_in(host: HostContext, workspace: Workspace) -> Iterator[AgentGit]:
    env = {name: host.environ[name] for name in ("PATH", "HOME") if name in host.environ}

    def confine(argv: Sequence[str]) -> Command:
        sandbox.network.narrow(())
        return sandbox.confine(
            Command(argv, workspace.tree, env | workspace.env), site_of(workspace)
        )

    with closing(Sandbox(host.confinement, lambda _: None)) as sandbox:
        yield AgentGit(workspace, confine)


def _save(git: AgentGit, ref: str, owner: Owner) -> str | None:
    """Puts its files and their history into the mirror. Returns what that does not cover."""
    head = git.workspace.head()
    git.workspace.mirror.run("update-ref", ref, snapshots.of_files(git, head) or head)
    return unpushed_work(git, [head, *owner.pushed], but_files=True)


def _size(path: Path) -> int:
    total = 0
    for directory, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                total += Path(directory, name).lstat().st_size
    return total
