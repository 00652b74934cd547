"""Encodes nested values as plain arrays, from which they are restored without running any code that they name.

The encoding is by column: a list of records becomes one list per field, recursively, so that the work is done in
`json` and NumPy. A column is described by a JSON list whose first element names its form.
"""

import json
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from itertools import accumulate, chain, pairwise, repeat
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import shapely

from trafficopt.core.messages import Message, decode_message, encode_message

_PACKAGE = __name__.partition(".")[0]
_LAYOUT_NAME = "layout"
_SCALAR_TYPES = frozenset((type(None), bool, int, float, str))
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list, "frozenset": frozenset}


class UnsupportedTypeError(TypeError):
    """A value, or a part of it, has a type that `encode_value` does not support."""


def encode_value(value: object) -> dict[str, np.ndarray]:
    """Return `value` as named arrays. They do not depend on the process, so their digest identifies the value.

    Supported are scalars, messages, bytes, tuples, lists, frozen sets, dicts, NumPy arrays, data frames, geometries,
    and this package's enums, named tuples and dataclasses. Raises `UnsupportedTypeError` for any other type.
    """
    arrays: list[np.ndarray] = []
    layout = json.dumps(_encode_column([value], arrays), separators=(",", ":")).encode()
    return {_LAYOUT_NAME: np.frombuffer(layout, np.uint8)} | {str(index): array for index, array in enumerate(arrays)}


def decode_value(arrays: Mapping[str, np.ndarray]) -> Any:
    """Return the value that `encode_value` encoded as `arrays`. Raises `ValueError` if they are malformed."""
    try:
        [value] = _decode_column(json.loads(arrays[_LAYOUT_NAME].tobytes()), arrays)
    except (LookupError, TypeError, AttributeError, RecursionError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"The arrays do not encode a value: {error!r}") from error
    return value


def _encode_column(values: Sequence[Any], arrays: list[np.ndarray]) -> list[Any]:
    """Return the layout of `values`, and append their binary data to `arrays`."""

    def encode(column: Sequence[Any]) -> list[Any]:
        return _encode_column(column, arrays)

    def store(array: np.ndarray) -> str:
        arrays.append(array)
        return str(len(arrays) - 1)

    if (types := set(map(type, values))) <= _SCALAR_TYPES:
        return ["scalar", values]
    is_array = types == {np.ndarray}
    keys = [(value.dtype, value.shape[1:]) for value in values] if is_array else list(map(type, values))
    if len(distinct_keys := list(dict.fromkeys(keys))) > 1:
        groups = ([value for value, other in zip(values, keys, strict=True) if other == key] for key in distinct_keys)
        return ["union", list(map(distinct_keys.index, keys)), list(map(encode, groups))]
    [cls] = types
    if is_array and values[0].ndim and not values[0].dtype.hasobject:
        return ["array", list(map(len, values)), store(values[0] if len(values) == 1 else np.concatenate(values))]
    if cls in _CONTAINERS.values():
        items = chain.from_iterable(map(sorted, values) if cls is frozenset else values)
        return ["container", cls.__name__, list(map(len, values)), encode(list(items))]
    if cls is dict:
        return ["dict", encode([list(value) for value in values]), encode([list(value.values()) for value in values])]
    if cls is Message:
        return ["message", list(map(encode_message, values))]
    if cls is bytes:
        return ["bytes", encode([np.frombuffer(value, np.uint8) for value in values])]
    if issubclass(cls, np.number | np.bool_):
        return ["number", store(np.array(values))]
    if issubclass(cls, shapely.Geometry):
        return ["geometry", encode([value.wkb for value in values])]
    if cls is pd.DataFrame:
        return ["frame", encode(list(map(_split_frame, values)))]
    if cls.__module__.partition(".")[0] == _PACKAGE:
        class_name = [cls.__module__, cls.__qualname__]
        if issubclass(cls, Enum):
            return ["enum", class_name, list(map(attrgetter("_name_"), values))]
        if issubclass(cls, tuple):
            return ["named tuple", class_name, encode(list(map(tuple, values)))]
        if is_dataclass(cls):
            columns = [encode(list(map(attrgetter(field.name), values))) for field in fields(cls)]
            return ["dataclass", class_name, len(values), columns]
    raise UnsupportedTypeError(f"Cannot encode this {cls.__module__}.{cls.__qualname__}.")


def _decode_column(layout: list[Any], arrays: Mapping[str, np.ndarray]) -> list[Any]:
    def decode(column: list[Any]) -> list[Any]:
        return _decode_column(column, arrays)

    match layout:
        case ["scalar", values]:
            return list(values)
        case ["union", group_indices, groups]:
            queues = [deque(decode(group)) for group in groups]
            return [queues[index].popleft() for index in group_indices]
        case ["array", lengths, name]:
            return _split_sequence(arrays[name], lengths)
        case ["container", name, lengths, items]:
            return list(map(_CONTAINERS[name], _split_sequence(tuple(decode(items)), lengths)))
        case ["dict", keys, values]:
            return [dict(zip(*pair, strict=True)) for pair in zip(decode(keys), decode(values), strict=True)]
        case ["message", messages]:
            return list(map(decode_message, messages))
        case ["bytes", buffers]:
            return [buffer.tobytes() for buffer in decode(buffers)]
        case ["number", name]:
            return list(arrays[name])
        case ["geometry", buffers]:
            return list(map(shapely.from_wkb, decode(buffers)))
        case ["frame", frames]:
            return list(map(_join_frame, decode(frames)))
        case ["enum", class_name, member_names]:
            return list(map(_find_class(*class_name).__members__.__getitem__, member_names))
        case ["named tuple", class_name, rows]:
            return list(map(tuple.__new__, repeat(_find_class(*class_name)), decode(rows)))
        case ["dataclass", class_name, count, columns]:
            cls = _find_class(*class_name)
            instances = list(map(object.__new__, repeat(cls, count)))
            for field, column in zip(fields(cls), columns, strict=True):
                deque(map(object.__setattr__, instances, repeat(field.name, count), decode(column), strict=True), 0)
            return instances
    raise ValueError("The layout has a column of an unknown form.")


def _split_sequence(sequence: Any, lengths: list[int]) -> list[Any]:
    return [sequence[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]


def _find_class(module_name: str, name: str) -> Any:
    """Return a class that an already imported module of this package defines."""
    cls = vars(sys.modules[module_name])[name]
    if module_name.partition(".")[0] != _PACKAGE or not isinstance(cls, type) or cls.__module__ != module_name:
        raise ValueError(f"{module_name}.{name} is not a class of {_PACKAGE}.")
    return cls


def _split_frame(frame: pd.DataFrame) -> dict[str, Any]:
    """Return each numeric column as an array, and each text column as a list."""
    is_supported = all(dtype == "str" or (isinstance(dtype, np.dtype) and dtype.kind != "O") for dtype in frame.dtypes)
    if not is_supported or not frame.index.equals(pd.RangeIndex(len(frame))):
        raise UnsupportedTypeError("Cannot encode a data frame with its own index, or with a column of objects.")
    return {name: column.tolist() if column.dtype == "str" else column.to_numpy() for name, column in frame.items()}


def _join_frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: pd.array(values, "str") if isinstance(values, list) else values for name, values in columns.items()}
    )
