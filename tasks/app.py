"""The Celery app, and the wake-ups that it carries. Any may be lost or doubled."""

import os
import ssl
from collections.abc import Iterable

import structlog
from celery import Celery
from kombu.exceptions import OperationalError
from kombu.utils.url import parse_url
from redis import RedisError

from foreman.errors import BadInput, Unavailable
from foreman.model.scheduling.schedule import CONTROL_QUEUE, Reservation

TICK = "foreman.tick"
BEAT = "foreman.beat"
DISPATCH = "foreman.dispatch"
PING = "foreman.ping"

log = structlog.get_logger()

_TO_VERIFY = (
    " The server must have a trusted certificate for its name. In the broker URL, name a private "
    "authority with ssl_ca_certs=FILE."
)


def make_app(broker_url: str) -> Celery:
    # These would outrank our settings, and belong to some project of the operator's.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    _check_url(broker_url)
    app = Celery("foreman", broker=broker_url)
    app.conf.update(
        # Celery's default takes any certificate. The URL's own ssl_ options replace this.
        broker_use_ssl=broker_url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        broker_transport="tasks.gateway:Transport" if "ssl_server_name=" in broker_url else None,
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        task_default_queue=CONTROL_QUEUE,
        # A full host must leave a message for one that has room.
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "socket_connect_timeout": 2,
            "socket_timeout": 5,
            "max_retries": 0,
            # A wake-up may be lost, so Redis need keep no copy of one that has been taken.
            "ack_emulation": False,
        },
    )
    return app


def _check_url(broker_url: str) -> None:
    """The library's own errors come later, as tracebacks, and quote a part of the password."""
    if broker_url.startswith("redis+socket:"):
        return
    try:
        int((parse_url(broker_url)["virtual_host"] or "").strip("/") or 0)
    except (KeyError, ValueError):
        raise BadInput(
            "OPSEE_BROKER_URL cannot be read. Write it like "
            "rediss://:PASSWORD@HOST:6379/0?ssl_cert_reqs=required, and percent-encode any / # "
            "or ? in the password."
        ) from None


def check_broker(app: Celery) -> None:
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        remedy = _TO_VERIFY if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
        raise Unavailable(f"Redis is unavailable: {error}{remedy}") from error


def ask_for_tick(app: Celery) -> None:
    _send(app, TICK, CONTROL_QUEUE)


def ping(app: Celery, queue: str) -> None:
    _send(app, PING, queue)


def announce(app: Celery, reservations: Iterable[Reservation]) -> None:
    for reservation in reservations:
        if not _send(app, DISPATCH, reservation.queue, reservation.dispatch_id):
            return


def _send(app: Celery, task: str, queue: str, *args: int) -> bool:
    """A failure costs only time: beat ticks again, and an unclaimed reservation is made again."""
    try:
        app.send_task(task, args, queue=queue)
    except (OperationalError, RedisError) as error:
        log.warning("broker.unavailable", reason=str(error))
        return False
    return True
