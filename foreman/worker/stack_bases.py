"""Removing the `-base` branch of a Task that has been merged."""

from collections.abc import Callable

import structlog

from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.mirror import Mirror
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.queue.record import branches
from foreman.steps.host_context import HostContext

log = structlog.get_logger()

_PATIENCE_SECONDS = 120


def remove_spent_bases(host: HostContext, repository_id: int, mirror: Callable[[], Mirror]) -> None:
    """Raises `RemoteFailed` if the remote did not answer, so that it is tried again."""
    with host.database.transaction() as connection:
        spent = branches.spent_bases(connection, repository_id)
    for name, ours in spent.items():
        try:
            mirror().remove_stack_base(Lease(now() + _PATIENCE_SECONDS), name, ours)
        except GitFailed as error:  # a server may forbid deleting branches
            if isinstance(error, RemoteFailed) and not error.denied:
                raise
            log.warning("stack_base.kept", branch=name, reason=str(error))
        with host.database.transaction() as connection:
            branches.retire(connection, repository_id, name)
