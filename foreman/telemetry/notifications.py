"""Delivering the outbox's notifications through apprise. A target's URL is a secret."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import structlog

from foreman.db import outbox
from foreman.db.database import Database
from foreman.errors import BadInput, Unavailable
from foreman.settings import Settings
from foreman.text import clip, one_line, printable

log = structlog.get_logger()

# About an hour, with the outbox's backoff. News that is older is in `status` and `review`.
MAX_TRIES = 60
_MAX_BODY_CHARS = 8000


def check_targets(settings: Settings) -> None:
    for number, url in enumerate(settings.notify_urls.split(), start=1):
        _target(number, url)


def deliver_due(database: Database, settings: Settings) -> None:
    outbox.drain(database, outbox.NOTIFY, partial(_deliver, database, settings.notify_urls.split()))


def _deliver(database: Database, urls: Sequence[str], message: outbox.Message) -> None:
    if message.stream == outbox.NOTIFY:
        # A stream to each target, so that one that is down neither delays nor repeats the others.
        with database.transaction() as connection:
            for number in range(1, len(urls) + 1):
                outbox.put(connection, outbox.NOTIFY, str(number), message.payload)
    elif (number := int(message.stream)) <= len(urls) and not _send(number, urls, message):
        facts = {"target": number, "kind": message.payload["kind"], "tries": message.tries + 1}
        if message.tries + 1 < MAX_TRIES:
            log.warning("notification.failed", **facts)
            raise Unavailable(f"Target {number} of notify_urls did not take the notification.")
        log.error("notification.dropped", **facts)


def _send(number: int, urls: Sequence[str], message: outbox.Message) -> bool:
    sent = _target(number, urls[number - 1]).notify(
        title=one_line(message.payload["title"]),
        body=clip(printable(message.payload["body"]), _MAX_BODY_CHARS),
        notify_type="info" if "summary" in message.payload["kind"] else "warning",
        # So that it is escaped for a service that speaks HTML.
        body_format="text",
    )
    return bool(sent)


def _target(number: int, url: str) -> Any:
    import apprise

    logging.getLogger("apprise").disabled = True  # its warnings may quote the URL
    target = apprise.Apprise()
    if not target.add(url):
        raise BadInput(
            f"URL {number} of notify_urls (OPSEE_NOTIFY_URLS) is not one that apprise knows. "
            "Write each like slack://… or mailto://…, with spaces between them."
        )
    return target
