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
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def encode(record: object) -> bytes:
    content = {"format": FORMAT, **_fields(record)}
    return json.dumps(content, default=_fields, separators=(",", ":"), allow_nan=False).encode()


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
    """The file's record, or None if there is no file. Any other failure raises."""
    try:
        return decode(shape, read_regular(path))
    except FileNotFoundError:
        return None
    except UnsafeFileError as error:
        raise RecordError(str(error)) from None


def read_intact(shape: type[T], path: str) -> T | None:
    """The file's record, or None if replacing the file would lose nothing. Else it raises."""
    try:
        return load_record(shape, path)
    except NewerRecordError:
        raise
    except RecordError:
        return None


def read_record(shape: type[T], path: str) -> T | None:
    """The file's record, or None if this user cannot read one there."""
    try:
        return load_record(shape, path)
    except (OSError, GpueffError):
        return None
