"""Node records and runs as versioned JSON."""

import json
from typing import Any, TypeVar

from gpueff.base.errors import GpueffError
from gpueff.base.files import UnsafeFileError, read_regular
from gpueff.base.validation import build

T = TypeVar("T")
FORMAT = 1


class RecordError(GpueffError):
    """Bytes that are not a record."""


class NewerRecordError(RecordError):
    """A record that a later release wrote."""


def _fields(value: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = vars(value)
    if len(attributes) == len(value.__dataclass_fields__):  # Else it has cached some figures.
        return attributes
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def encode(record: object) -> bytes:
    content = {"format": FORMAT, **_fields(record)}
    return json.dumps(
        content, default=_fields, separators=(",", ":"), allow_nan=False, check_circular=False
    ).encode()


def decode(shape: type[T], content: bytes) -> T:
    try:
        data = json.loads(content)
        version = data.get("format") if isinstance(data, dict) else None
        if type(version) is not int:
            raise ValueError("it has no format version")
        if version > FORMAT:
            raise NewerRecordError(f"record format {version} needs a newer gpueff")
        return build(shape, data)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"not a gpueff record: {error}") from None


def load_record(shape: type[T], path: str) -> T | None:
    """None only where there is no such file. OSError and NewerRecordError may pass with time."""
    try:
        return decode(shape, read_regular(path))
    except FileNotFoundError:
        return None
    except UnsafeFileError as error:
        raise RecordError(str(error)) from None


def read_intact(shape: type[T], path: str) -> T | None:
    """For whoever would replace the file: None where there is nothing to lose, else it raises."""
    try:
        return load_record(shape, path)
    except NewerRecordError:
        raise
    except RecordError:
        return None


def read_record(shape: type[T], path: str) -> T | None:
    """None where there is no such record, or none that this user may read."""
    try:
        return decode(shape, read_regular(path))
    except (OSError, GpueffError):
        return None
