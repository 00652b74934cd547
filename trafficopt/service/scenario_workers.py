"""The loaded scenarios, each in a worker process that serves what-if requests."""

import json
import threading
import time
from importlib.metadata import version
from queue import SimpleQueue
from typing import Any, NamedTuple

from trafficopt.service.database import Database
from trafficopt.service.errors import RequestError
from trafficopt.service.worker_process import WorkerProcess

MAX_OPEN_SCENARIOS = 2  # a city needs 1 to 2 GB
_LOCK_TIMEOUT_S = 10
_READY_TIMEOUT_S, _POLL_INTERVAL_S = 600, 0.1
# A map is compatible only with the scripts of the release that rendered it. The suffix is the format of its data.
_MAP_VERSION = f"{version('trafficopt')}-3"
MAP_FILE = f"map-{_MAP_VERSION}.html"
METADATA_FILE = f"facts-{_MAP_VERSION}.json"  # written last, so it marks a scenario as prepared


class WorkerStatus(NamedTuple):
    state: str  # "closed", "loading", "ready" or "failed"
    progress: dict[str, Any] | None = None
    error: str | None = None


def build_scenario_task(database: Database, scenario_id: str, workers: int | None) -> dict[str, Any]:
    """Return the message from which a worker process loads the scenario."""
    input_directory = database.get_scenario_directory(scenario_id) / "inputs"
    scenario = database.get_scenario(scenario_id)
    return {
        "source": scenario.source,
        "corrections": scenario.corrections,
        "inputs": str(input_directory),
        "workers": workers,
    }


class _ScenarioWorker:
    def __init__(self, process: WorkerProcess) -> None:
        self.process, self.status = process, WorkerStatus("loading")
        self._request_lock = threading.Lock()
        self._responses: SimpleQueue[dict[str, Any]] = SimpleQueue()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def send_request(self, request: dict[str, Any]) -> dict[str, Any]:
        if not self._request_lock.acquire(timeout=_LOCK_TIMEOUT_S):
            raise RequestError(429, f"Timed out after {_LOCK_TIMEOUT_S} s waiting for the scenario worker. Retry.")
        try:
            self.process.send_message(request)
            message = self._responses.get()
        finally:
            self._request_lock.release()
        if not message:
            self._responses.put(message)  # the end marker is also needed by the requests that wait for the lock
            raise RequestError(409, "The scenario was closed before it responded. Open it again.")
        if "request_error" in message:
            raise RequestError(422, message["request_error"])
        return message["response"]

    def _read_messages(self) -> None:
        error = None
        for message in self.process.read_messages():
            if "progress" in message:
                self.status = WorkerStatus("loading", message["progress"])
            elif "ready" in message:
                self.status = WorkerStatus("ready")
            elif "error" in message:
                error = message["error"]
            else:
                self._responses.put(message)
        self.process.kill()
        self.status = WorkerStatus("failed", error=error or f"The scenario is not usable. {self.process.exit_reason}")
        self._responses.put({})


class ScenarioWorkerPool:
    """A least-recently-used pool of at most `MAX_OPEN_SCENARIOS` workers, each with `workers` concurrent SUMO runs."""

    def __init__(self, database: Database, workers: int | None) -> None:
        self._database, self._sumo_worker_count, self._lock = database, workers, threading.Lock()
        self._workers: dict[str, _ScenarioWorker] = {}  # by scenario id, the least recently used first

    def get_status(self, scenario_id: str) -> WorkerStatus:
        worker = self._workers.get(scenario_id)
        return worker.status if worker else WorkerStatus("closed")

    def read_metadata(self, scenario_id: str) -> dict[str, Any] | None:
        """Return the fields of `schemas.ScenarioMetadata`, or None if the scenario has not been prepared."""
        try:
            return json.loads((self._database.get_scenario_directory(scenario_id) / METADATA_FILE).read_bytes())
        except FileNotFoundError:
            return None

    def require_prepared(self, scenario_id: str) -> None:
        """Raise `RequestError` unless the scenario has been prepared, which also sanitises its upload."""
        if not self.read_metadata(self._database.get_scenario(scenario_id).id):
            raise RequestError(409, "The scenario has not been prepared. Open it, and wait until it is 'ready'.")

    def wait_until_ready(self, scenario_id: str) -> None:
        """Open the scenario, and block while it loads. Raises `RequestError` if that fails or times out."""
        deadline = time.monotonic() + _READY_TIMEOUT_S
        self.open_scenario(scenario_id)
        while (status := self.get_status(scenario_id)).state != "ready":
            if status.state == "failed" or time.monotonic() > deadline:
                raise RequestError(409, status.error or "The scenario is still loading. Retry when it is 'ready'.")
            if status.state == "closed":
                self.open_scenario(scenario_id)
            time.sleep(_POLL_INTERVAL_S)

    def open_scenario(self, scenario_id: str) -> None:
        """Start loading the scenario, evicting the least recently used. It stays closed if all others are loading."""
        with self._lock:
            task = build_scenario_task(self._database, scenario_id, self._sumo_worker_count)
            if self.get_status(scenario_id).state in ("loading", "ready"):
                return
            self._workers.pop(scenario_id, None)
            states = {
                key: worker.status.state for key, worker in self._workers.items() if worker.status.state != "failed"
            }
            if len(states) >= MAX_OPEN_SCENARIOS:
                if not (ready_ids := [key for key, state in states.items() if state == "ready"]):
                    return
                self._workers.pop(ready_ids[0]).process.kill()
            directory = self._database.get_scenario_directory(scenario_id)
            self._workers[scenario_id] = _ScenarioWorker(WorkerProcess("scenario", directory, task))

    def send_request(self, scenario_id: str, request: dict[str, Any]) -> dict[str, Any]:
        """Return the worker's response. Raises `RequestError` if the scenario is unknown, not ready or busy."""
        self._database.get_scenario(scenario_id)
        with self._lock:
            if (state := self.get_status(scenario_id).state) != "ready":
                raise RequestError(409, f"The scenario's state is '{state}'. Open it, and wait until it is 'ready'.")
            worker = self._workers[scenario_id] = self._workers.pop(scenario_id)
        return worker.send_request(request)

    def close(self, scenario_id: str | None = None) -> None:
        """Kill the worker of `scenario_id`, or by default all workers."""
        with self._lock:
            for key in [key for key in self._workers if scenario_id in (key, None)]:
                self._workers.pop(key).process.kill()
