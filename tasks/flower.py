"""What a Worker host lets Flower see. It answers questions, and takes no orders."""

from typing import Any

from celery import Celery
from celery.worker.control import Panel
from kombu.utils.url import maybe_sanitize_url

_QUESTIONS = {
    "active",
    "active_queues",
    "conf",
    "heartbeat",
    "ping",
    "registered",
    "reserved",
    "revoked",
    "scheduled",
    "stats",
}
_CELERYS_STATS = Panel.data["stats"]


def show_to_flower(app: Celery) -> None:
    app.conf.update(worker_enable_remote_control=True, worker_send_task_events=True)
    # Whoever can write to Redis could otherwise shut a host down, or change what it takes.
    for command in Panel.data.keys() - _QUESTIONS:
        del Panel.data[command]
    Panel.data["stats"] = _stats


def _stats(state: Any, **options: Any) -> Any:
    """Celery leaves out Redis's password, except from the address of a socket."""
    found = _CELERYS_STATS(state, **options)
    found["broker"]["hostname"] = maybe_sanitize_url(found["broker"]["hostname"])
    return found
