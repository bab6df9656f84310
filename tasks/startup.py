"""Waiting for the servers, which start beside the processes that need them."""

from collections.abc import Callable
from functools import partial
from urllib.parse import quote

import structlog
from celery import Celery
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_delay, wait_fixed

from foreman.db import migrate
from foreman.db.database import Database
from foreman.errors import NotAllowed, Unavailable
from foreman.home import Home
from foreman.local.servers import Addresses
from foreman.model.fleet.invite import CANNOT_START, REVOKED
from tasks.app import check_broker

log = structlog.get_logger()

# An embedded Postgres may be making its directory or recovering. A configured one should be up.
_EMBEDDED_SECONDS = 100
_CONFIGURED_SECONDS = 15
# A usual start is over by then, and anyone still watching should hear what the wait is for.
_SILENT_TRIES = 50


def await_servers(
    home: Home, addresses: Addresses, app: Celery, prepare_database: Callable[[], None]
) -> None:
    _await(home, "OPSEE_DATABASE_URL", addresses.database_url, prepare_database)
    await_broker(home, addresses, app)


def await_broker(home: Home, addresses: Addresses, app: Celery) -> None:
    _await(home, "OPSEE_BROKER_URL", addresses.broker_url, partial(check_broker, app))


def await_database(home: Home, addresses: Addresses, database: Database) -> None:
    _await(home, "OPSEE_DATABASE_URL", addresses.database_url, partial(require_schema, database))


def _await(home: Home, variable: str, url: str, check: Callable[[], None]) -> None:
    remedy = f"Check the server and {variable}."
    if quote(str(home.hosts)) in url:  # where an invited host keeps the certificate that it trusts
        remedy = "Check that the control plane is up with --api, and that its port is open."
    patience = _EMBEDDED_SECONDS if str(home.sockets) in url else _CONFIGURED_SECONDS

    def explain(state: RetryCallState) -> None:
        if state.attempt_number == _SILENT_TRIES and state.outcome:
            log.warning("server.awaited", reason=str(state.outcome.exception()), seconds=patience)

    try:
        Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_delay(patience),
            wait=wait_fixed(0.1),
            before_sleep=explain,
            reraise=True,
        )(check)
    except Unavailable as error:
        if not _may_pass(error):
            raise NotAllowed(CANNOT_START) from None
        raise Unavailable(f"{error} {remedy}") from error


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, Unavailable) and REVOKED not in str(error)


def require_schema(database: Database) -> None:
    with database.transaction() as connection:
        if migrate.current_revision(connection) != migrate.REVISION:
            raise Unavailable(
                "The database does not have this release's schema. On the control plane, run "
                "`opsee foreman down` and then this release's `up`, which migrates it."
            )
