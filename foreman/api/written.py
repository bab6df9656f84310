"""Text that people and agents send to the tracker, as it may be stored."""

import re
from typing import Any, TypeVar

from google.protobuf.message import Message

from foreman.errors import BadInput
from foreman.text import storable

Request = TypeVar("Request", bound=Message)


def tidied(request: Request) -> Request:
    """With uniform line ends and no NUL, in every string at any depth."""
    for field, value in request.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            value.update({name: _tidy(item) for name, item in value.items()})
        elif field.message_type:
            for child in value if field.is_repeated else [value]:
                tidied(child)
        elif field.is_repeated:
            value[:] = map(_tidy, list(value))
        else:
            setattr(request, field.name, _tidy(value))
    return request


def _tidy(value: Any) -> Any:
    return re.sub(r"\r\n?", "\n", storable(value)) if isinstance(value, str) else value


def within(what: str, text: str, limit: int, *, required: bool = False) -> str:
    if required and not text.strip():
        raise BadInput(f"{what} is empty.")
    if len(text) > limit:
        raise BadInput(f"{what} may have {limit:,} characters at most.")
    return text.strip()
