"""Serving the Dashboard."""

import socket
from collections.abc import Callable

import uvicorn

from foreman.api.tls import web_certificate
from foreman.errors import ForemanError
from foreman.model.fleet.endpoint import Endpoint
from foreman.plane import ControlPlane
from foreman.web.app import make_app


def serve(plane: ControlPlane, endpoint: Endpoint, on_ready: Callable[[], None]) -> None:
    """Until SIGTERM."""
    server, listener = listen(plane, endpoint)
    on_ready()
    server.run([listener])


def listen(plane: ControlPlane, endpoint: Endpoint) -> tuple[uvicorn.Server, socket.socket]:
    chain, key = web_certificate(plane.home, plane.settings, endpoint) or (None, None)
    config = uvicorn.Config(
        make_app(plane.home, plane.database),
        ssl_certfile=chain,
        ssl_keyfile=key,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    try:
        config.load()
        listener = socket.create_server((endpoint.host, endpoint.port), family=family)
    except OSError as error:
        raise ForemanError(
            f"The Dashboard cannot listen on {endpoint}: {error.strerror}. Check --dashboard."
        ) from None
    return uvicorn.Server(config), listener
