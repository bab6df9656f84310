"""Serving the Dashboard."""

import socket
from collections.abc import Callable

import uvicorn

from foreman.errors import ForemanError
from foreman.model.endpoint import Endpoint
from foreman.plane import ControlPlane
from foreman.web.app import make_app


def serve(plane: ControlPlane, endpoint: Endpoint, on_ready: Callable[[], None]) -> None:
    """Until SIGTERM."""
    server, listener = listen(plane, endpoint)
    on_ready()
    server.run([listener])


def listen(plane: ControlPlane, endpoint: Endpoint) -> tuple[uvicorn.Server, socket.socket]:
    """Off loopback it speaks TLS if the API has a certificate, so that no token is sent bare."""
    settings, local = plane.settings, endpoint.is_loopback
    config = uvicorn.Config(
        make_app(plane.database, open_to_loopback=local),
        ssl_certfile=None if local else settings.api_tls_cert or None,
        ssl_keyfile=None if local else settings.api_tls_key or None,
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
            f"The Dashboard cannot listen on {endpoint}: {error.strerror}. "
            "Check --dashboard, and api_tls_cert if it is set."
        ) from None
    return uvicorn.Server(config), listener
