"""Writes a result as JSON, including the common values that `json` refuses."""

import json
import os
import sys
from typing import Any


def encode(value: object) -> str:
    try:
        return _encode(value)
    except TypeError:
        # The encoder offers no way to convert a key.
        return _encode(_with_natural_keys(value))


def _natural(value: Any) -> object:
    """A value can be of a module's type only if that module is loaded, so none is imported here."""
    numpy, datetime, dataclasses = map(sys.modules.get, ("numpy", "datetime", "dataclasses"))
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        # `tolist` would turn a time with nanoseconds into a bare number.
        is_time = value.dtype.kind == "M"
        return (numpy.datetime_as_string(value) if is_time else value).tolist()
    if datetime and isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if dataclasses and dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a value of the type {type(value).__name__} cannot be written as JSON")


def _with_natural_keys(value: object) -> object:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, dict):
        return {_with_natural_keys(key): _with_natural_keys(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return tuple(map(_with_natural_keys, value))
    return _with_natural_keys(_natural(value))


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_natural
).encode
