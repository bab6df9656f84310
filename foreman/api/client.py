"""Calling the API. Light on imports, because every command pays for them."""

import os
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import grpc

from foreman.api.login import Remote
from foreman.errors import BadInput, ForemanError, NotAllowed, Unavailable

Request = TypeVar("Request")
Reply = TypeVar("Reply")
Stub = TypeVar("Stub")

_TIMEOUT_SECONDS = 120
# How long a call waits, in all, for its token's rate limit.
_PATIENCE_SECONDS = 5.0
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
)
_NO_PROXY = ("grpc.enable_http_proxy", 0)


class Client:
    def __init__(self, address: str | Remote, secret: str = "") -> None:
        """A fleet on another machine, or else a home's socket and that home's secret."""
        self._remote = address if isinstance(address, Remote) else None
        token = self._remote.token if self._remote else secret
        self._metadata: tuple[tuple[str, str], ...] = (("authorization", f"Bearer {token}"),)
        if re.fullmatch(r"[0-9a-f-]{55}", parent := os.environ.get("TRACEPARENT", "")):
            self._metadata += (("traceparent", parent),)
        if isinstance(address, Remote):
            os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # or it narrates a failed handshake
            trust = grpc.ssl_channel_credentials(address.authority.encode() or None)
            pinned = (("grpc.ssl_target_name_override", address.server_name), _NO_PROXY)
            options = (*_OPTIONS, *(pinned if address.server_name else ()))
            self._channel = grpc.secure_channel(f"dns:///{address.address}", trust, options)
        else:
            self._channel = grpc.insecure_channel(address, (*_OPTIONS, _NO_PROXY))

    def stub(self, kind: Callable[[grpc.Channel], Stub]) -> Stub:
        """A service's methods, for `call`."""
        return kind(self._channel)

    def call(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request
    ) -> Reply:
        patience = _PATIENCE_SECONDS
        while True:
            try:
                return method(request, timeout=_TIMEOUT_SECONDS, metadata=self._metadata)
            except grpc.RpcError as error:
                wait = _retry_after(error)
                if wait > patience:
                    raise self._translate(error) from None
            time.sleep(wait)
            patience -= wait

    def close(self) -> None:
        self._channel.close()

    def _translate(self, error: Any) -> ForemanError:
        match error.code():
            case grpc.StatusCode.INVALID_ARGUMENT:
                return BadInput(error.details())
            case grpc.StatusCode.RESOURCE_EXHAUSTED if "larger than max" in error.details():
                return BadInput(f"The request is too large for the API. {error.details()}")
            case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED if self._remote:
                return Unavailable(_unreachable(self._remote, error.details()))
            case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.CANCELLED:
                return Unavailable(error.details())
            case grpc.StatusCode.UNAUTHENTICATED | grpc.StatusCode.PERMISSION_DENIED:
                return NotAllowed(error.details())
        return ForemanError(error.details())


def _unreachable(remote: Remote, said: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return (
            f"The certificate of {remote.url} is expired or not trusted. If the fleet made it, "
            "give `opsee login` the --fingerprint that `up` prints. If a private authority signed "
            "it, name that with --ca-file or OPSEE_API_CA_FILE."
        )
    if "Hostname Verification" in said:
        return (
            f"The certificate of {remote.url} is for another name. Use the name that it was made "
            "for, or make one that has this name."
        )
    return f"The fleet at {remote.url} is unavailable: {said.rpartition('UNKNOWN: ')[2]}"


def _retry_after(error: Any) -> float:
    # With a floor, so that patience always runs out.
    return max(0.01, float(dict(error.trailing_metadata() or ()).get("retry-after", "inf")))
