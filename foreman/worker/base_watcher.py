"""Sends a Task that waits for a green base back to its Gates, if that base may now pass."""

from functools import cache

import structlog

from foreman.checks import red_base
from foreman.errors import ForemanError
from foreman.fleet import code_hosts
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.model.task import FINISHED, TaskState
from foreman.steps.change.red_base import find_base_tip
from foreman.steps.code_host import authorise
from foreman.steps.host_context import HostContext

log = structlog.get_logger()

_PATIENCE_SECONDS = 60


def watch_red_bases(host: HostContext) -> None:
    @cache
    def tip_of(repository_id: int, url: str, base_branch: str | None) -> str | None:
        mirror = host.mirror(repository_id, url)
        with host.database.transaction() as connection:
            location = code_hosts.location_of(connection, url)
        try:
            if location:
                authorise(host, mirror, location)
            return find_base_tip(mirror, Lease(now() + _PATIENCE_SECONDS), base_branch)[2]
        except ForemanError as error:
            log.warning("base.unread", reason=str(error))
            return None

    with host.database.transaction() as connection:
        due = red_base.waits_due(connection, host.settings.watch_seconds)
    for wait in due:
        gone_on = wait.state in (TaskState.IN_REVIEW, *FINISHED)
        if wait.known_red and not (gone_on or red_base.fixes_base(wait.labels)):
            tip = tip_of(wait.repository_id, wait.repository_url, wait.base_branch)
            if tip in (None, wait.red_sha):
                continue
        with host.database.transaction() as connection:
            red_base.stop_waiting(connection, wait.task_id, wait.red_sha)
        host.ask_for_tick()
