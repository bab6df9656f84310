"""The Celery consumer, on a real Redis."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

from foreman.home import Home
from foreman.local.servers import addresses, redis_command
from foreman.settings import Settings
from tests.support.waiting import until

# A late acknowledgement holds open the moment, between receipt and start, that every message has.
CONSUMER = """
import sys, threading
from pathlib import Path
from tasks.app import make_app
from tasks.consumer import start_consumer
from tasks.flower import show_to_flower

app = make_app(sys.argv[1])
show_to_flower(app)

@app.task(name="hold", acks_late=True)
def hold():
    with open("heard", "a") as file:
        file.write("x")
    threading.Event().wait()

start_consumer(app, "test", 4, lambda: {"q"}, lambda: app.send_task("hold", queue="q")).join()
"""


@contextmanager
def running(*argv, cwd):
    with subprocess.Popen(argv, cwd=cwd) as process:
        try:
            yield process
        finally:
            process.kill()


def test_it_reconnects_when_redis_dies_over_an_unacknowledged_message(tmp_path):
    home, heard = Home.open(tmp_path / "home"), tmp_path / "heard"
    redis, url = redis_command(home, Settings()), addresses(home, Settings()).broker_url
    with ExitStack() as started:
        with running(*redis, cwd=tmp_path):
            started.enter_context(running(sys.executable, "-c", CONSUMER, url, cwd=tmp_path))
            until(heard.exists, "the first message")
        started.enter_context(running(*redis, cwd=tmp_path))
        until(lambda: len(heard.read_text()) > 1, "a message on a new connection", seconds=30)
    assert heard.read_text() == "xx"
