"""The thread pool of a study, with its cache of SUMO outputs."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from trafficopt.core.errors import InputError, RunError
from trafficopt.core.offloading import create_executor, offload_calls
from trafficopt.core.progress import Progress
from trafficopt.files.array_cache import ArrayCache
from trafficopt.traffic.cluster import RayCluster
from trafficopt.traffic.sumo.run import SimulationJob, SimulationOutput, run_job

MAX_WORKERS = 256
_M_ARENA_MAX = -8  # a parameter of glibc's mallopt


@dataclass(frozen=True, eq=False)
class WorkerPool:
    """Workers are threads: the work is done in SUMO processes, and in kernels that release the GIL."""

    executor: Executor
    worker_count: int
    progress: Progress
    run_job: Callable[[SimulationJob, Callable[[float], None]], SimulationOutput] = run_job
    cache: ArrayCache = field(default_factory=ArrayCache)

    def execute_job(self, job: SimulationJob) -> SimulationOutput:
        """Return the cached output of `job`, or else run it in the calling thread. Progress advances by 1."""
        if arrays := self.cache.get(key := job.digest):
            fields: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in arrays.items()}
            self.progress.advance(1)
            return SimulationOutput(**fields)
        output = self.run_job(
            job, lambda work: self.progress.advance(work) if work else self.progress.raise_if_cancelled()
        )
        self.cache.put(key, vars(output))
        return output

    def map_concurrently[Item, Output](self, function: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
        """Map `function` over `items` outside `executor`, so that it can wait for `executor` without a deadlock."""
        with create_executor(max(min(self.worker_count, 2 * count_available_cores()), 2)) as outer_executor:
            try:
                return list(outer_executor.map(function, items))
            except RunError:  # the caller may recover from it, so the study is not cancelled
                raise
            except BaseException:
                self.progress.cancel()
                raise


def count_available_cores() -> int:
    """Return the number of logical CPUs that this process may use."""
    return os.process_cpu_count() or 1


def check_worker_count(worker_count: int | None) -> None:
    """Raise `InputError` unless `worker_count` is None or from 1 to `MAX_WORKERS`."""
    if worker_count is not None and not 1 <= worker_count <= MAX_WORKERS:
        raise InputError(f"--workers is {worker_count}, but must be from 1 to {MAX_WORKERS}.")


@contextmanager
def open_worker_pool(
    worker_count: int | None, progress: Progress, ray_address: str | None = None
) -> Iterator[WorkerPool]:
    """Yield a pool that runs SUMO and assignments locally, or on the cluster at `ray_address`.

    No SUMO process outlives the block.
    """
    check_worker_count(worker_count)
    cluster = RayCluster(ray_address) if ray_address is not None else None
    worker_count = worker_count or (
        min(max(cluster.core_count, 1), MAX_WORKERS) if cluster else min(count_available_cores(), 8)
    )
    if platform.libc_ver()[0] == "glibc":
        # With one malloc arena per thread, memory freed by one thread is unavailable to the others. That wastes 40% of
        # the memory on a large city.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    with offload_calls(cluster.create_call_runner(progress.raise_if_cancelled)) if cluster else nullcontext():
        executor = create_executor(worker_count)
        try:
            yield WorkerPool(executor, worker_count, progress, cluster.run_job if cluster else run_job)
        except BaseException:
            progress.cancel()
            raise
        finally:
            executor.shutdown(cancel_futures=True)
