"""What a Worker host lets Flower see. It answers questions, and takes no orders."""

from celery import Celery
from celery.worker.control import Panel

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


def show_to_flower(app: Celery) -> None:
    app.conf.update(worker_enable_remote_control=True, worker_send_task_events=True)
    # Whoever can write to Redis could otherwise shut a host down, or change what it takes.
    for command in Panel.data.keys() - _QUESTIONS:
        del Panel.data[command]
