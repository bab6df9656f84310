"""What the tracker's commands and tools share: the call, the writer, and text from files."""

import sys
from typing import Any

import click

from cli.output import as_data, print_json, say
from cli.plan_file import repository_of
from cli.session import Session, user_name
from foreman.api.generated import tracker_pb2 as pb
from foreman.errors import BadInput
from foreman.text import decode

_MAX_FILE_BYTES = 4_000_000

project_option = click.option("--project", metavar="KEY", help="The project [the only one].")


def call(session: Session, method: str, request: object) -> Any:
    from foreman.api.generated.tracker_pb2_grpc import TrackerStub

    return session.api.call(getattr(session.api.stub(TrackerStub), method), request)


def show(data: Any, text: str, as_json: bool) -> None:
    """`data` is a message or a list of them."""
    if not as_json:
        say(text)
    elif hasattr(data, "DESCRIPTOR"):
        print_json(as_data(data))
    else:
        print_json([as_data(item) for item in data])


def writer(*, agent: bool = False) -> pb.Writer:
    return pb.Writer(name=user_name(), agent=agent)


def checkout() -> str | None:
    """The origin of the checkout that this runs in, if there is one."""
    try:
        return repository_of(None)
    except BadInput:
        return None


def text_or_file(text: str | None, path: str | None) -> str | None:
    if path is None:
        return text
    if text is not None:
        raise BadInput("Give the text or a file, not both.")
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise BadInput(f"it is over {_MAX_FILE_BYTES // 1000**2} MB.")
        # As a failed pipeline leaves it. Taken at its word, it would wipe what is stored.
        if not (text := decode(content)).strip():
            raise BadInput("it is empty.")
        return text
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except BadInput as error:
        raise BadInput(f"{'stdin' if path == '-' else path}: {error}") from None
