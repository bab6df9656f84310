"""Celery's Redis transport, for a host that reaches Redis through the gateway."""

import socket
import ssl
from typing import Any

import redis
from kombu.transport import redis as transport


class _Connection(redis.SSLConnection):
    def __init__(self, ssl_server_name: str, **options: Any) -> None:
        super().__init__(**options)
        self._server_name = ssl_server_name

    def _wrap_socket_with_ssl(self, sock: socket.socket) -> ssl.SSLSocket:
        context = ssl.create_default_context(cafile=self.ca_certs)
        return context.wrap_socket(sock, server_hostname=self._server_name)


class _Channel(transport.Channel):
    connection_class_ssl = _Connection

    def _get_queue_expire(self, arguments: object) -> None:
        """kombu expires a queue with Lua scripts, which the gateway does not let through."""


class Transport(transport.Transport):
    Channel = _Channel
