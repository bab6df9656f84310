"""Serving the API: on the home's Unix socket to its owner, and over TLS to those with a token."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
import structlog
from google.protobuf.message import DecodeError

from foreman.api import health
from foreman.api.auth import AccessControl, CallRefused, bearer, is_same
from foreman.api.generated.access_pb2_grpc import add_AccessServicer_to_server
from foreman.api.generated.features_pb2_grpc import add_FeaturesServicer_to_server
from foreman.api.generated.fleet_pb2_grpc import add_ForemanServicer_to_server
from foreman.api.generated.issues_pb2_grpc import add_IssuesServicer_to_server
from foreman.api.generated.maintenance_pb2_grpc import add_MaintenanceServicer_to_server
from foreman.api.generated.runs_pb2_grpc import add_RunsServicer_to_server
from foreman.api.generated.tasks_pb2_grpc import add_TasksServicer_to_server
from foreman.api.generated.tracker_pb2_grpc import add_TrackerServicer_to_server
from foreman.api.generated.views_pb2_grpc import add_ViewsServicer_to_server
from foreman.api.roles import only_reads
from foreman.api.services.access import Access
from foreman.api.services.features import Features
from foreman.api.services.fleet import Foreman
from foreman.api.services.issues import Issues
from foreman.api.services.maintenance import Maintenance
from foreman.api.services.runs import Runs
from foreman.api.services.tasks import Tasks
from foreman.api.services.tracker import Tracker
from foreman.api.services.views import Views
from foreman.db import migrate
from foreman.errors import BadInput, ForemanError, NotAllowed, Unavailable
from foreman.model.plans.plan import MAX_BYTES
from foreman.plane import ControlPlane
from foreman.telemetry import tracing
from foreman.text import clip

log = structlog.get_logger()

MAX_REQUEST_BYTES = MAX_BYTES + 1_000_000
MAX_CALLS_AT_ONCE = 256
# A status travels in a header, and clients refuse large ones.
_MAX_DETAIL_CHARS = 800
SERVICES: dict[Callable[[ControlPlane], object], Callable[[Any, Any], None]] = {
    Access: add_AccessServicer_to_server,
    Features: add_FeaturesServicer_to_server,
    Foreman: add_ForemanServicer_to_server,
    Issues: add_IssuesServicer_to_server,
    Maintenance: add_MaintenanceServicer_to_server,
    Runs: add_RunsServicer_to_server,
    Tasks: add_TasksServicer_to_server,
    Tracker: add_TrackerServicer_to_server,
    Views: add_ViewsServicer_to_server,
}
_CODES = (
    (BadInput, grpc.StatusCode.INVALID_ARGUMENT),
    (NotAllowed, grpc.StatusCode.UNAUTHENTICATED),
    (Unavailable, grpc.StatusCode.UNAVAILABLE),
    (ForemanError, grpc.StatusCode.FAILED_PRECONDITION),
)


def start_server(address: str, plane: ControlPlane) -> grpc.Server:
    server = _server(plane, None, _OwnerOnly(plane.home.secret("api")))
    server.add_insecure_port(address)
    server.start()
    return server


def start_remote_server(plane: ControlPlane) -> grpc.Server:
    """Behind the gateway. It has threads of its own, so that no flood keeps the home's owner from
    revoking a token."""
    server = _server(plane, AccessControl(plane))
    server.add_insecure_port(f"unix://{plane.home.remote_api_socket}")
    server.start()
    return server


def _server(
    plane: ControlPlane, access_control: AccessControl | None, *first: grpc.ServerInterceptor
) -> grpc.Server:
    server = grpc.server(
        ThreadPoolExecutor(8),
        interceptors=[*first, _Edge(plane, access_control)],
        options=[("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)],
        maximum_concurrent_rpcs=MAX_CALLS_AT_ONCE if access_control else None,
    )
    registry = health.Registry(server)
    for servicer, add_to_server in SERVICES.items():
        add_to_server(servicer(plane), registry)
    health.add_health_and_reflection(server, registry.names, plane.database)
    return server


class _OwnerOnly(grpc.ServerInterceptor):
    """Before every call on the home's socket, which a confined process may be able to reach."""

    def __init__(self, secret: str) -> None:
        self._secret = secret

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: Any
    ) -> Any:
        if is_same(bearer(handler_call_details.invocation_metadata), self._secret):
            return continuation(handler_call_details)
        return grpc.stream_unary_rpc_method_handler(self._refuse)

    def _refuse(self, _: object, context: Any) -> None:
        context.abort(
            grpc.StatusCode.UNAUTHENTICATED,
            "This socket demands the secret in the home's secrets/api. If that has changed since "
            "the fleet started, run `opsee foreman down` and start it again.",
        )


class _Edge(grpc.ServerInterceptor):
    """Around each of our methods: who may call it, and what its failures become."""

    def __init__(self, plane: ControlPlane, access_control: AccessControl | None) -> None:
        self._database = plane.database
        self._admittance = access_control
        self._collector = tracing.collector(plane.settings, plane.environ)

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: Any
    ) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or handler_call_details.method.startswith(health.OPEN_TO_ALL):
            return handler
        # As a stream, so that a stranger is refused before their request is waited for or read.
        answer = partial(self._answer, handler_call_details.method.rpartition("/")[2], handler)
        return grpc.stream_unary_rpc_method_handler(answer, None, handler.response_serializer)

    def _answer(self, method: str, handler: Any, sent: Iterator[bytes], context: Any) -> Any:
        try:
            caller = self._admittance.admit(method, context) if self._admittance else context
            return self._call(method, handler, _read(handler, sent), caller)
        except CallRefused as refusal:
            code, detail = refusal.code, str(refusal)
        except ForemanError as error:
            code, detail = next(c for kind, c in _CODES if isinstance(error, kind)), str(error)
        except Exception:
            log.exception("api.crashed", method=method)
            code = grpc.StatusCode.INTERNAL
            detail = "The API failed, and changed nothing. See logs/api.log in the home."
        return context.abort(code, clip(detail, _MAX_DETAIL_CHARS))

    def _call(self, method: str, handler: Any, request: Any, context: Any) -> Any:
        if not only_reads(method):
            with self._database.transaction() as connection:
                migrate.current_revision(connection)  # which refuses a newer release's schema
        parent = dict(context.invocation_metadata()).get("traceparent")
        with tracing.span(self._collector if method == "Submit" else None, "submit", parent):
            return handler.unary_unary(request, context)


def _read(handler: Any, sent: Iterator[bytes]) -> Any:
    try:
        return handler.request_deserializer(next(sent))
    except (DecodeError, StopIteration, grpc.RpcError):
        raise BadInput("The request cannot be read.") from None
