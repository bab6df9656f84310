"""Following a Run: its events as they are recorded, and its going quiet."""

import json
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from cli.progress import LiveProgress
from cli.session import Session
from foreman.api.generated import runs_pb2 as pb
from foreman.api.generated.runs_pb2_grpc import RunsStub
from foreman.errors import ForemanError, Unavailable
from foreman.text import clip, one_line
from foreman.views.event_text import describe

POLL_SECONDS = 0.2


def event_data(event: pb.Event) -> dict[str, Any]:
    task = event.task if event.HasField("task") else None
    head = {"id": event.id, "at": event.at, "kind": event.kind, "task": task}
    facts: dict[str, Any] = json.loads(event.data_json)
    return head | facts


def events_after(session: Session, initiative: int, after: int) -> Iterator[pb.Event]:
    api = session.api
    while page := api.call(
        api.stub(RunsStub).ListEvents, pb.ListEventsRequest(initiative=initiative, after=after)
    ).events:
        yield from page
        after = page[-1].id


def ride_out(session: Session, error: Unavailable) -> None:
    """A restart of the API or of Postgres must not end a night's wait. `down` does."""
    if not session.fleet.is_expected():
        raise ForemanError("The fleet was stopped. The Run goes on at the next `up`.") from error


def await_quiet(
    session: Session,
    initiative: int,
    after: int | None,
    timeout: float | None,
    show: Callable[[str], None],
) -> pb.Run:
    """Shows the events later than `after`, or than now. The Run is not quiet only on a timeout."""
    api = session.api
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    run = pb.Run(initiative=initiative)
    with LiveProgress(session, initiative) as progress:
        while True:
            try:
                run = api.call(api.stub(RunsStub).GetRun, pb.RunRequest(initiative=initiative))
                after = run.last_event if after is None else after
                for event in (
                    events_after(session, initiative, after) if run.last_event > after else ()
                ):
                    after = event.id
                    if line := _line(event):
                        progress.clear()
                        show(line)
                progress.draw()
            except Unavailable as error:
                ride_out(session, error)
            if run.quiet or time.monotonic() >= deadline:
                return run
            time.sleep(POLL_SECONDS)


def _line(event: pb.Event) -> str | None:
    if not (said := describe(event_data(event))):
        return None
    clock = datetime.fromisoformat(event.at).astimezone()
    return "  ".join(filter(None, (f"{clock:%H:%M:%S}", event.task, clip(one_line(said), 300))))
