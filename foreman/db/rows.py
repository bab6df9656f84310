"""Turning a row into a dataclass, so that the modules that receive it are type-checked."""

from collections import namedtuple
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Result, Row

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Shape = TypeVar("Shape", bound="DataclassInstance")


def typed(shape: type[Shape], row: Row[Any], **converted: object) -> Shape:
    """Each field is the column of its name, unless it is given as `converted`."""
    values: dict[str, Any] = row._asdict() | converted
    return shape(**{field.name: values[field.name] for field in fields(shape)})


def quick_rows(result: Result[Any]) -> list[Any]:
    """For many wide rows. A column of these is several times quicker to read than a `Row`'s."""
    kind = _row_type(tuple(result.keys()))
    return [kind._make(row) for row in result]


@cache
def _row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("QuickRow", columns)
