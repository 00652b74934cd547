"""Caches the outputs of short SUMO programs, most of whose time is the loading of their shared libraries."""

import os
import platform
from collections.abc import Mapping
from functools import cache

import numpy as np

from trafficopt.files.array_cache import ArrayCache, compute_digest
from trafficopt.files.directories import get_cache_directory
from trafficopt.sumo_tools.programs import SUMO_VERSION, create_working_directory, run_program

_MAX_CACHED_BYTES = 10**6  # a city's network for every candidate plan would evict the simulation outputs


def run_cached_program(name: str, *arguments: str, output_name: str, files: Mapping[str, bytes] | None = None) -> bytes:
    """Return the file `output_name` that the SUMO program `name` writes in a directory that contains `files`.

    `arguments` and `files` must be its complete input. Raises `RunError` if the program fails.
    """
    files = files or {}
    command = repr((SUMO_VERSION, platform.system(), platform.machine(), name, arguments, output_name, list(files)))
    array_cache = _open_cache(get_cache_directory(), os.environ.get("TRAFFICOPT_CACHE_MB"))
    if arrays := array_cache.get(key := compute_digest(command, *files.values())):
        return arrays["output"].tobytes()
    with create_working_directory(files) as directory:
        run_program(name, *arguments, working_directory=directory)
        output = (directory / output_name).read_bytes()
    if len(output) <= _MAX_CACHED_BYTES:
        array_cache.put(key, {"output": np.frombuffer(output, np.uint8)})
    return output


@cache
def _open_cache(*settings: object) -> ArrayCache:
    """Return one instance for equal `settings`, because the first write of an instance lists the whole cache."""
    return ArrayCache()
