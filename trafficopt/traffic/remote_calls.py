"""Serializes the calls of a route model for another process, so that a model or a large array is sent only once.

The data is pickled. It passes only between the processes of one study, and is never read from a file.
"""

import copyreg
import io
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

_MIN_STORED_BYTES = 200_000  # a smaller array is sent with each call
_CACHED_MODEL_COUNT = 8  # in each worker process; `validate` has that many scenarios


@dataclass(frozen=True)
class StoredValue:
    """A value in the cluster's object store."""

    key: str
    reference: Any = field(compare=False)


@dataclass(frozen=True)
class RemoteCall:
    """A pickled `functools.partial`, and the stored values to which it refers."""

    data: bytes
    model: StoredValue
    arrays: list[StoredValue]


class CallClient:
    """Executes calls through `execute`, which must return the result of `execute_call`. `put` stores a value."""

    def __init__(self, put: Callable[[Any], Any], execute: Callable[[RemoteCall], bytes]) -> None:
        self._put, self._execute, self._lock = put, execute, threading.Lock()
        self._stored: dict[int, StoredValue] = {}  # by the id of an object, until that is garbage collected

    def run_call(self, call: partial[Any]) -> Any:
        """Return the result of `call`, and advance its random generators as a local call would."""
        model = call.args[0]
        shared, arrays = _list_shared_objects(model), list[StoredValue]()

        def share_array(array: np.ndarray) -> str:
            arrays.append(self._store_once(array, lambda: array))
            shared[arrays[-1].key] = array
            return arrays[-1].key

        data = _dump_value(call, shared, share_array)
        remote_call = RemoteCall(data, self._store_once(model, lambda: _dump_value(model, {})), arrays)
        output, generator_states = _load_value(self._execute(remote_call), shared)
        for generator, state in zip(_list_generators(call), generator_states, strict=True):
            generator.bit_generator.state = state
        return output

    def _store_once(self, owner: object, get_value: Callable[[], object]) -> StoredValue:
        with self._lock:
            if id(owner) not in self._stored:
                self._stored[id(owner)] = StoredValue(uuid.uuid4().hex, self._put(get_value()))
                weakref.finalize(owner, self._stored.pop, id(owner))
            return self._stored[id(owner)]


def execute_call(remote_call: RemoteCall, get: Callable[[Any], Any]) -> bytes:
    """Execute `remote_call` in this process, and return its pickled output. `get` reads from the object store."""
    # The store's arrays are read-only, for which numba would compile every kernel again.
    arrays = {array.key: np.array(get(array.reference)) for array in remote_call.arrays}
    shared = _list_shared_objects(_load_model(remote_call.model, get)) | arrays
    call = _load_value(remote_call.data, shared)
    output = call()
    return _dump_value((output, [generator.bit_generator.state for generator in _list_generators(call)]), shared)


@lru_cache(_CACHED_MODEL_COUNT)
def _load_model(model: StoredValue, get: Callable[[Any], Any]) -> Any:
    return _load_value(get(model.reference), {})


def _list_shared_objects(model: Any) -> dict[str, Any]:
    network = model.network
    return {"model": model, "network": network, "base": network.base_state, "initial": network.initial_state}


def _list_generators(call: partial[Any]) -> list[np.random.Generator]:
    return [value for value in (*call.args, *call.keywords.values()) if isinstance(value, np.random.Generator)]


def _dump_value(
    value: object, shared: Mapping[str, Any], share_array: Callable[[np.ndarray], str] | None = None
) -> bytes:
    """Pickle `value` without cached properties. An object in `shared` is replaced by its key.

    `share_array` returns the key of a large array that is not in `shared`.
    """
    keys = {id(shared_value): key for key, shared_value in shared.items()}

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> str | None:
            if share_array and type(item) is np.ndarray and item.nbytes >= _MIN_STORED_BYTES and id(item) not in keys:
                keys[id(item)] = share_array(item)
            return keys.get(id(item))

        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, type) or not (is_dataclass(item) and hasattr(item, "__dict__")):
                return NotImplemented
            state = {field.name: getattr(item, field.name) for field in fields(item)}
            return copyreg.__newobj__, (type(item),), state  # type: ignore[attr-defined]

    Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def _load_value(data: bytes, shared: Mapping[str, Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> Any:
            return shared[key]

    return Unpickler(io.BytesIO(data)).load()
