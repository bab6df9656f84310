"""Turning a row into a dataclass, so that the modules that receive it are type-checked."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Row

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Shape = TypeVar("Shape", bound="DataclassInstance")


def typed(shape: type[Shape], row: Row[Any], **converted: object) -> Shape:
    """Each field is the column of its name, unless it is given as `converted`."""
    values: dict[str, Any] = row._asdict() | converted
    return shape(**{field.name: values[field.name] for field in fields(shape)})
