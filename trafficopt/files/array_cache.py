"""A disk cache of arrays, keyed by a digest of their inputs. Concurrent runs may share it.

Every entry can be recomputed, so a failure to read or write one is treated as a cache miss.
"""

import hashlib
import io
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.files.atomic import is_partial_file, write_atomically
from trafficopt.files.directories import get_cache_directory

_DEFAULT_SIZE_MB = 2000
# Eviction runs this often per cache size written. Listing the directory on every write takes longer than a small run.
_EVICTIONS_PER_FILL = 50


def compute_digest(*parts: bytes | str) -> str:
    """Return a hexadecimal SHA-256 digest of `parts` that also depends on the boundaries between them."""
    part_digests = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts)
    return hashlib.sha256(b"".join(part_digests)).hexdigest()


class ArrayCache:
    """Evicts the least recently used entries when its size exceeds `TRAFFICOPT_CACHE_MB`."""

    def __init__(self) -> None:
        size_mb = os.environ.get("TRAFFICOPT_CACHE_MB") or str(_DEFAULT_SIZE_MB)
        if not size_mb.isdecimal():
            raise InputError(f"TRAFFICOPT_CACHE_MB is {size_mb!r}, but must be a non-negative integer (megabytes).")
        self._directory = get_cache_directory() / ".results"
        self._max_bytes = self._bytes_since_eviction = int(size_mb) * 10**6  # so that the first write evicts

    @property
    def is_enabled(self) -> bool:
        """Whether the size limit is above zero."""
        return self._max_bytes > 0

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        """Return the arrays stored under `key`, or None if the entry is absent or unreadable."""
        path = self._directory / f"{key}.npz"
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
            path.touch()
            return arrays
        return None

    def put(self, key: str, arrays: Mapping[str, Any]) -> None:
        """Store `arrays` under `key`, unless they exceed the size limit."""
        np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
        if content.tell() > self._max_bytes:
            return
        with suppress(OSError):
            self._directory.mkdir(parents=True, exist_ok=True)
            write_atomically(self._directory / f"{key}.npz", content.getvalue())
            self._bytes_since_eviction += content.tell()
            if self._bytes_since_eviction > self._max_bytes / _EVICTIONS_PER_FILL:
                self._evict_entries()

    def _evict_entries(self) -> None:
        self._bytes_since_eviction, entries, free_bytes = 0, [], self._max_bytes * (1 - 1 / _EVICTIONS_PER_FILL)
        for path in self._directory.iterdir():
            if path.suffix == ".npz" or is_partial_file(path):
                with suppress(FileNotFoundError):  # a concurrent run has removed it
                    entries.append((path.stat().st_mtime_ns, path.stat().st_size, path))
        for _, size, path in sorted(entries, reverse=True):
            if (free_bytes := free_bytes - size) < 0:
                path.unlink(missing_ok=True)
