"""Builds dataclasses from parsed JSON or TOML, and checks every value against its annotation."""

import dataclasses
import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
Check = Callable[[Any], Any]

_LARGEST_NUMBER = 1e15
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


class ShapeError(ValueError):
    """A value that does not fit its field."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.path) or 'the content'} {self.args[0]}"


def build(shape: type[T], data: object) -> T:
    """The data as that dataclass. Unknown keys are ignored, so later releases can add some."""
    return typing.cast(T, _check_for(typing.cast(Any, shape))(data))


@functools.cache
def _check_for(shape: Any) -> Check:
    origin, parts = typing.get_origin(shape), typing.get_args(shape)
    if dataclasses.is_dataclass(shape):
        return _dataclass_check(shape)
    if hasattr(shape, "_fields"):
        return _named_tuple_check(shape)
    if origin in (types.UnionType, typing.Union):
        inner = _check_for(parts[0])  # Only `X | None` is in use.
        return lambda value: None if value is None else inner(value)
    if isinstance(shape, enum.EnumMeta):
        return shape
    if origin is typing.Literal:
        return _choice_check(parts)
    if origin is list:
        return _list_check(parts[0])
    if origin is dict:
        item = _check_for(parts[1])
        return lambda table: {key: _at(key, item, value) for key, value in _table(table).items()}
    return _scalar_check(shape)


def _scalar_check(shape: type) -> Check:
    accepted = (int, float) if shape is float else (shape,)
    numeric = shape in (int, float)

    def check(value: Any) -> Any:
        if type(value) not in accepted:
            raise ShapeError(f"must be {_NAMES[shape]}, not {value!r:.40}")
        if numeric and not 0 <= value < _LARGEST_NUMBER:
            raise ShapeError(f"must be between 0 and {_LARGEST_NUMBER:g}, not {value!r:.40}")
        return value

    return check


def _choice_check(choices: tuple[str, ...]) -> Check:
    def check(value: Any) -> str:
        choice = str(value).lower()
        if choice not in choices:
            raise ShapeError(f"must be one of {', '.join(choices)}, not {value!r:.40}")
        return choice

    return check


def _list_check(item_shape: Any) -> Check:
    item = _check_for(item_shape)
    is_series = item_shape == int | None

    def check(values: Any) -> list[Any]:
        if type(values) is not list:
            raise ShapeError(f"must be a list in [brackets], not {values!r:.40}")
        # Timelines are most of a record, so they are checked without a call per value.
        if is_series and set(map(type, values)) <= {int, type(None)}:
            known = set(values) - {None}
            item(min(known, default=0))
            item(max(known, default=0))
            return values
        return [item(value) for value in values]

    return check


def _named_tuple_check(shape: Any) -> Check:
    checks = [_check_for(shape.__annotations__[name]) for name in shape._fields]

    def check(values: Any) -> Any:
        if type(values) is not list or len(values) != len(checks):
            raise ShapeError(f"must be a list of {len(checks)} values, not {values!r:.40}")
        return shape._make([item(value) for item, value in zip(checks, values, strict=True)])

    return check


def _dataclass_check(shape: Any) -> Check:
    fields = dataclasses.fields(shape)
    checks = {field.name: _check_for(typing.cast(Any, field.type)) for field in fields}
    required = {
        field.name
        for field in fields
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    }

    def check(table: Any) -> Any:
        if missing := required - _table(table).keys():
            raise ShapeError(f"lacks {min(missing)}")
        values = {}
        try:  # Not through `_at`: a list of runs has millions of fields.
            for key, value in table.items():
                if key in checks:
                    values[key] = checks[key](value)
        except ShapeError as error:
            error.path.insert(0, key)
            raise
        return shape(**values)

    return check


def _table(value: Any) -> dict[str, Any]:
    if type(value) is not dict:
        raise ShapeError(f"must be a table, not {value!r:.40}")
    return value


def _at(key: str, check: Check, value: Any) -> Any:
    """The checked value. An error's path gains the key."""
    try:
        return check(value)
    except ShapeError as error:
        error.path.insert(0, key)
        raise
