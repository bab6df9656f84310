"""The Dashboard's addresses. Each page is one read-only transaction."""

from collections.abc import Callable, Iterable, Mapping

from sqlalchemy import Connection
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from foreman.checks import diffs, verdicts
from foreman.db.database import Database
from foreman.errors import BadInput
from foreman.home import Home
from foreman.queue import tasks
from foreman.telemetry import metrics
from foreman.text import printable
from foreman.vendors.transcript import Entry, Voice
from foreman.views.snapshot import snapshot
from foreman.views.task import transcripts
from foreman.web import pages
from foreman.web.access import Access
from foreman.web.pages import Asked, number
from foreman.web.rendering import HERE, page, problem

_ENTRIES = 1000


def make_app(home: Home, database: Database) -> Starlette:
    def shown(path: str, read: Callable[[Connection, Asked], Mapping[str, object]]) -> Route:
        def endpoint(request: Request) -> Response:
            with snapshot(database) as connection:
                values = read(connection, {**request.query_params, **request.path_params})
            return page(read.__name__, values)

        return Route(path, endpoint)

    def transcript(request: Request) -> Response:
        start = number(request.query_params, "start", None)
        with database.transaction() as connection:
            found = transcripts.read(connection, request.path_params["turn"], start, _ENTRIES)
        entries = [{"voice": it.voice, "text": printable(it.text)} for it in found.entries]
        if found.skipped:
            whole = "Some lines are left out here. The link below has the whole transcript."
            entries.insert(0, {"voice": "notice", "text": whole})
        return JSONResponse(
            {"entries": entries, "next": found.next, "outcome": found.outcome or ""}
        )

    def whole_transcript(request: Request) -> Response:
        with database.transaction() as connection:
            turn = transcripts.turn(connection, request.path_params["turn"])
        pages = transcripts.whole(database, str(turn.id))
        return StreamingResponse(map(_as_text, pages), media_type="text/plain")

    def patch(request: Request) -> Response:
        with database.transaction() as connection:
            task = tasks.named(connection, request.path_params["task"], internal=True)
            if not (diff := diffs.of(connection, task.id)):
                raise BadInput(f"No diff of {task.identifier} is kept.")
        return PlainTextResponse(printable(diff.patch))

    def screenshot(request: Request) -> Response:
        of: verdicts.Pictured = "defect" if "defect" in request.path_params else "verdict"
        with database.transaction() as connection:
            image = verdicts.screenshot(connection, of, number(request.path_params, of, 0))
        if image is None:
            raise BadInput(f"That {of.capitalize()} has no screenshot.")
        return Response(image.content, media_type=image.media_type)

    def exposition(_: Request) -> Response:
        return Response(metrics.exposition(database), media_type=metrics.CONTENT_TYPE)

    return Starlette(
        routes=[
            shown("/", pages.fleet),
            shown("/timeline", pages.timeline),
            shown("/initiatives", pages.initiatives),
            shown("/initiatives/{initiative}", pages.initiative),
            shown("/tasks/{task}", pages.task),
            shown("/review", pages.review),
            shown("/spend", pages.spend),
            Route("/turns/{turn}", transcript),
            Route("/turns/{turn}/whole", whole_transcript),
            Route("/tasks/{task}/diff", patch),
            Route("/screenshots/{defect}", screenshot),
            Route("/screenshots/verdicts/{verdict}", screenshot),
            Route("/metrics", exposition),
            Mount("/static", StaticFiles(directory=HERE / "static")),
        ],
        middleware=[
            Middleware(GZipMiddleware, compresslevel=3),
            Middleware(BaseHTTPMiddleware, Access(home, database)),
        ],
        exception_handlers={
            BadInput: lambda _, error: problem(404, str(error)),
            404: lambda *_: problem(404, "There is no such page."),
        },
    )


def _as_text(entries: Iterable[Entry]) -> str:
    return "".join(
        f"{'' if it.voice == Voice.OUTPUT else f'[{it.voice}] '}{printable(it.text)}\n"
        for it in entries
    )
