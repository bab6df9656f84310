"""A Workshop's Dashboard."""

import threading
from contextlib import contextmanager

import httpx

from foreman.model.fleet.endpoint import Endpoint
from foreman.web.links import link
from foreman.web.server import listen


@contextmanager
def dashboard(workshop, host="127.0.0.1", trust=None, signed_in=True):
    server, listener = listen(workshop.plane, Endpoint(host, 0))
    thread = threading.Thread(target=server.run, args=[[listener]])
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    url = f"{'https' if trust else 'http'}://{address}"
    thread.start()
    try:
        with httpx.Client(
            base_url=url, trust_env=False, verify=trust or True, timeout=60
        ) as client:
            client.link = lambda: link(workshop.plane.home, "dashboard", address)
            client.stop = lambda: setattr(server, "should_exit", True)
            if signed_in:
                client.get(client.link())
            yield client
    finally:
        server.should_exit = True
        thread.join()
