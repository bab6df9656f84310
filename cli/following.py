"""Following a Run: its events as they are recorded, and its going quiet."""

import json
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from cli.session import Session
from foreman.api import foreman_pb2 as pb
from foreman.errors import ForemanError, Unavailable
from foreman.model.text import clip, one_line

POLL_SECONDS = 0.2


def event_data(event: pb.Event) -> dict[str, Any]:
    task = event.task if event.HasField("task") else None
    head = {"id": event.id, "at": event.at, "kind": event.kind, "task": task}
    facts: dict[str, Any] = json.loads(event.data_json)
    return head | facts


def events_after(session: Session, initiative: int, after: int) -> Iterator[pb.Event]:
    api = session.api
    while page := api.call(
        api.rpc.ListEvents, pb.ListEventsRequest(initiative=initiative, after=after)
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
    while True:
        try:
            run = api.call(api.rpc.GetRun, pb.RunRequest(initiative=initiative))
            after = run.last_event if after is None else after
            for event in events_after(session, initiative, after) if run.last_event > after else ():
                after = event.id
                if line := describe(event_data(event)):
                    clock = datetime.fromisoformat(event.at).astimezone()
                    show(f"{clock:%H:%M:%S}  {event.task}  {clip(one_line(line), 300)}")
        except Unavailable as error:
            ride_out(session, error)
        if run.quiet or time.monotonic() >= deadline:
            return run
        time.sleep(POLL_SECONDS)


def describe(event: dict[str, Any]) -> str | None:
    """One line of progress, for the events that a person would want to see go by."""
    match event:
        case {"kind": "dispatch", "step": step, "host": host, "account": account}:
            doing = "fixing the Gate" if step == "gate" else f"attempt {event['attempt']}"
            session = ", in the same session" if event["resumed"] else ""
            return f"{doing} on host {host} as {account}{session}"
        case {"kind": "install", "exit_code": code, "command": command}:
            return f"install failed with exit code {code}: {command}" if code else "installed"
        case {"kind": "handoff", "branch": branch, "sha": sha}:
            return f"pushed {branch} at {sha[:7]}"
        case {"kind": "gate", "gate": gate, "passed": passed}:
            return f'Gate "{gate}" ' + (
                "passed" if passed else f"failed, exit {event['exit_code']}"
            )
        case {"kind": "account", "account": account, "state": state, "until": until}:
            return f'Account "{account}" is {state}' + (f" until {until}" if until else "")
        case {"kind": "task", "state": "in_review"}:
            return "ready to review"
        case {"kind": "task", "state": "blocked", "reason": reason}:
            return f"blocked: {reason}"
        case {"kind": "task", "reason": str(reason)} if not reason.startswith('Gate "'):
            return f"will go on: {reason}"
    return None
