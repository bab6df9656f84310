"""Calling the API. Light on imports, because every command pays for them."""

from collections.abc import Callable
from typing import Any, TypeVar

import grpc

from foreman.api.foreman_pb2_grpc import ForemanStub
from foreman.errors import BadInput, ForemanError, Unavailable

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_TIMEOUT_SECONDS = 120
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
)
# Long enough for the supervisor to restart the API.
_CONNECT_SECONDS = 20


class Client:
    def __init__(self, address: str) -> None:
        self._channel = grpc.insecure_channel(address, _OPTIONS)
        self.rpc = ForemanStub(self._channel)

    def call(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request
    ) -> Reply:
        try:
            return method(request, timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise _translate(error) from None

    def connect(self, still_expected: Callable[[], bool]) -> None:
        """Waits for the API to answer, for as long as there is reason to think that it will."""
        ready = grpc.channel_ready_future(self._channel)
        for _ in range(_CONNECT_SECONDS * 2):
            try:
                ready.result(timeout=0.5)
                return
            except grpc.FutureTimeoutError:
                if not still_expected():
                    break
        ready.cancel()
        raise Unavailable("The API does not answer. See logs/api.log in the home.")

    def close(self) -> None:
        self._channel.close()


def _translate(error: Any) -> ForemanError:
    kinds = {
        grpc.StatusCode.INVALID_ARGUMENT: BadInput,
        grpc.StatusCode.UNAVAILABLE: Unavailable,
        grpc.StatusCode.CANCELLED: Unavailable,
    }
    return kinds.get(error.code(), ForemanError)(error.details())
