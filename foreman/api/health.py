"""gRPC's health and reflection services. They tell nothing of the fleet, so TCP serves anyone."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from foreman.db import migrate
from foreman.db.database import Database
from foreman.errors import ForemanError

OPEN_TO_ALL = ("/grpc.health.", "/grpc.reflection.")


class Registry:
    """Stands for the server while services are added, and notes their names."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self.names: list[str] = []
        self.add_generic_rpc_handlers = server.add_generic_rpc_handlers

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, Any]) -> None:
        self.names.append(service)
        self._server.add_registered_method_handlers(service, handlers)


def add_health_and_reflection(
    server: grpc.Server, services: Sequence[str], database: Database
) -> None:
    health_pb2_grpc.add_HealthServicer_to_server(_Health(services, database), server)
    names = [*services, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(_Reflection(names), server)  # type: ignore[no-untyped-call]


class _Health(health_pb2_grpc.HealthServicer):
    """Serving while Postgres answers with this release's schema."""

    def __init__(self, services: Sequence[str], database: Database) -> None:
        self._services = {"", *services}
        self._database = database

    def Check(self, request: Any, context: Any) -> Any:
        if request.service not in self._services:
            context.abort(grpc.StatusCode.NOT_FOUND, "There is no such service.")
        try:
            with self._database.transaction() as connection:
                serving = migrate.current_revision(connection) == migrate.REVISION
        except ForemanError:
            serving = False
        return health_pb2.HealthCheckResponse(status="SERVING" if serving else "NOT_SERVING")

    def Watch(self, request: Any, context: Any) -> Any:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "Call Check.")


class _Reflection(reflection.ReflectionServicer):
    def ServerReflectionInfo(self, request_iterator: Any, context: Any) -> Iterator[Any]:
        yield from super().ServerReflectionInfo(request_iterator, context)

    # A stream holds a thread for as long as its client likes, so it gets none of the API's.
    ServerReflectionInfo.experimental_thread_pool = ThreadPoolExecutor(4)  # type: ignore[attr-defined]
