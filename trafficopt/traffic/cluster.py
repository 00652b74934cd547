"""Runs SUMO jobs and assignments on a Ray cluster. A task contains its inputs, so no file system is shared."""

import logging
import socket
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from trafficopt.core.errors import InputError, RunError, TrafficoptError
from trafficopt.core.offloading import CallRunner
from trafficopt.files.array_cache import compute_digest
from trafficopt.files.value_cache import read_package_sources
from trafficopt.traffic.remote_calls import CallClient, RemoteCall, execute_call
from trafficopt.traffic.sumo.run import SimulationJob, SimulationOutput, compute_runtime_digest, run_job

_MAX_RETRIES = 5  # of a task whose node failed
_CONNECT_TIMEOUT_S, _POLL_INTERVAL_S = 5.0, 0.2
_CONNECT_LOCK = threading.Lock()


class RayCluster:
    """A connection to a Ray cluster. A process connects to one cluster and stays connected."""

    def __init__(self, address: str) -> None:
        try:
            import ray
        except ImportError:
            raise InputError('--ray needs the extra: pip install "trafficopt[ray]".') from None
        with _CONNECT_LOCK:
            if not ray.is_initialized():
                _check_connection(address)
                try:
                    ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
                except (ConnectionError, ValueError, RuntimeError) as error:
                    raise InputError(f"The connection to the Ray cluster at {address} failed: {error}") from None
        self._ray = ray
        self._task: Any = ray.remote(num_cpus=1, max_retries=_MAX_RETRIES)(_run_on_node)
        self.core_count = int(ray.cluster_resources().get("CPU", 0))

    def run_job(self, job: SimulationJob, report_progress: Callable[[float], None]) -> SimulationOutput:
        """Run `job` on a node of the cluster. An exception from `report_progress` cancels it."""
        output = self._run_task("SUMO", partial(run_job, job), lambda: report_progress(0.0))
        report_progress(1.0)
        return output

    def create_call_runner(self, check_cancelled: Callable[[], None]) -> CallRunner:
        """Return a runner of route-model calls on the nodes. `check_cancelled` is polled, and aborts by raising."""
        return CallClient(
            self._ray.put, lambda call: self._run_task("an assignment", partial(_execute_call, call), check_cancelled)
        ).run_call

    def _run_task[Output](
        self, name: str, function: Callable[[], Output], check_cancelled: Callable[[], None]
    ) -> Output:
        ray, future = self._ray, self._task.remote(function, _compute_release_digest())
        try:
            while not ray.wait([future], timeout=_POLL_INTERVAL_S)[0]:
                check_cancelled()
        except BaseException:
            ray.cancel(future)
            raise
        try:
            output = ray.get(future)
        except ray.exceptions.RayError as error:
            raise RunError(f"The cluster could not run {name}: {str(error).strip().splitlines()[-1]}") from None
        if isinstance(output, Exception):
            raise output
        return output


def _run_on_node[Output](function: Callable[[], Output], expected_digest: str) -> Output | Exception:
    if _compute_release_digest() != expected_digest:  # otherwise a result would depend on which node ran each task
        return InputError(
            f"{socket.gethostname()} has another release of trafficopt, SUMO, NumPy or numba. Install the same release "
            "on each node."
        )
    try:
        return function()
    except TrafficoptError as error:
        return error


def _execute_call(call: RemoteCall) -> bytes:
    import ray

    return execute_call(call, ray.get)


@cache
def _compute_release_digest() -> str:
    return compute_digest(compute_runtime_digest(), version("numpy"), version("numba"), *read_package_sources())


def _check_connection(address: str) -> None:
    """Raise `InputError` if `address` accepts no TCP connection. Ray itself would retry for several minutes."""
    if address == "auto":
        return
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if not (url.hostname and url.port):
            raise ValueError("expected HOST:PORT, ray://HOST:PORT or auto")
        socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(f"No Ray cluster responds at {address}: {error}. Check --ray.") from None
