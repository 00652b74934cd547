"""A disk cache of computed values, keyed by the content of their inputs and by the code that computes them."""

import hashlib
import logging
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from trafficopt.core.garbage_collection import pause_garbage_collection
from trafficopt.files.array_cache import ArrayCache, compute_digest
from trafficopt.files.value_codec import UnsupportedTypeError, decode_value, encode_value

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_MAX_HASHED_BYTES = 400_000_000  # no reader accepts a larger file


def compute_value_digest(value: object) -> str:
    """Return a hexadecimal digest of `value`, which `encode_value` must support."""
    with pause_garbage_collection():
        arrays = encode_value(value).values()
    return compute_digest(*(part for array in arrays for part in (f"{array.dtype.str}{array.shape}", array.tobytes())))


def compute_file_digests(paths: Iterable[Path]) -> list[tuple[str, str]]:
    """Return the name and the content digest of each file. Raises `OSError` if one is unreadable or too large."""
    digests = []
    for path in paths:
        if not path.is_file() or path.stat().st_size > _MAX_HASHED_BYTES:
            raise OSError(f"{path} is not a regular file of at most {_MAX_HASHED_BYTES:,} bytes.")
        with path.open("rb") as file:
            digests.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return digests


def read_package_sources() -> Iterator[bytes]:
    """Yield the content of each module of this package, in the order of their paths."""
    return (path.read_bytes() for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")) if path.is_file())


def compute_code_digest() -> str:
    """Return a digest of this package's source, and of the versions of Python and of all installed distributions."""
    # The name of a metadata directory has the version. Parsing the metadata would take longer than a cached load.
    distributions = sorted(path.name for path in Path(np.__file__).parents[1].glob("*.dist-info"))
    return compute_digest(sys.version, platform.machine(), *distributions, *read_package_sources())


_IMPORTED_CODE_DIGEST = compute_code_digest()


class ValueCache:
    """The named values that are functions of the result of `get_inputs`, which `encode_value` must support.

    While `get_inputs` raises `OSError`, nothing is read or stored. The entries share the size limit of `ArrayCache`.
    """

    def __init__(self, get_inputs: Callable[[], object]) -> None:
        self._arrays, self._get_inputs = ArrayCache(), get_inputs
        self._inputs_digest = self._compute_inputs_digest()

    def get(self, name: str) -> Any:
        """Return the value stored under `name`, or None if it is absent or unreadable."""
        if self._inputs_digest and (arrays := self._arrays.get(_compute_key(self._inputs_digest, name))):
            with suppress(ValueError), pause_garbage_collection():
                return decode_value(arrays)
        return None

    def put(self, name: str, value: object) -> None:
        """Store `value` under `name`, unless the inputs or the code have changed while it was computed."""
        inputs_digest = self._compute_inputs_digest()
        # Inputs that were unavailable at first have been downloaded by the computation.
        if inputs_digest and self._inputs_digest in (None, inputs_digest):
            with _skip_caching_on_error(), pause_garbage_collection():
                if compute_code_digest() == _IMPORTED_CODE_DIGEST:
                    self._arrays.put(_compute_key(inputs_digest, name), encode_value(value))

    def get_or_compute[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """Return the value stored under `name`, or else the result of `compute`, which is then stored."""
        if (value := self.get(name)) is None:
            self.put(name, value := compute())
        return value

    def _compute_inputs_digest(self) -> str | None:
        with _skip_caching_on_error():
            return compute_value_digest(self._get_inputs()) if self._arrays.is_enabled else None
        return None


@contextmanager
def _skip_caching_on_error() -> Iterator[None]:
    try:
        with suppress(OSError):
            yield
    except UnsupportedTypeError as error:
        logging.getLogger(__name__).warning("A value is not cached, and will be computed again. %s", error)


def _compute_key(inputs_digest: str, name: str) -> str:
    return compute_digest(_IMPORTED_CODE_DIGEST, inputs_digest, name)
