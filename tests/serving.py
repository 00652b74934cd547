"""A real `trafficopt serve` on loopback, for the tests and the benchmark."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import psutil


def wait_until(predicate, timeout_s=240, interval_s=0.05):
    """Poll `predicate`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_s
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"Timed out after {timeout_s} s."
        time.sleep(interval_s)
    return result


def filter_running(processes, name=None):
    """Return the `processes` that have not exited, optionally only those with this `name`."""
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE and name in (None, process.name()):
                running.append(process)
    return running


@contextmanager
def serve_tiles():
    """Yield a tile server on loopback: its `url` for TRAFFICOPT_BASEMAP, and its `requested_paths`."""
    requested_paths, tile = [], b'<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256"/>'

    class TileHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "image/svg+xml")
            self.end_headers()
            self.wfile.write(tile)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), TileHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}"
        yield SimpleNamespace(url=url, requested_paths=requested_paths)
        server.shutdown()


class ServiceClient(httpx.Client):
    """Starts a server with downloads disabled, and sends requests to it."""

    def __init__(self, data_directory, **environment):
        super().__init__(trust_env=False, timeout=120)
        self.data_directory, self._environment = data_directory, os.environ | environment
        self.start_server()

    def start_server(self, port=0):
        options = [f"--port={port}", "--no-download", f"--folder={self.data_directory}"]
        command = [sys.executable, "-m", "trafficopt", "serve", *options]
        self.process = subprocess.Popen(command, env=self._environment, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as stdout:
            self.base_url = self.url = stdout.readline().split()[3]

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()
        super().__exit__(*error)

    def list_descendants(self, name=None):
        return filter_running(psutil.Process(self.process.pid).children(recursive=True), name)

    def call_api(self, method, path, body=None, **options):
        """Assert that the request succeeds, and return its JSON."""
        response = self.request(method, f"/api{path}", json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def prepare_scenario(self, *extra_paths, **source):
        """Create a scenario, and return it once it is ready or has failed. Paths are uploaded."""
        paths = [(key, path) for key, path in source.items() if isinstance(path, os.PathLike)]
        paths += [("files", path) for path in extra_paths]
        files = [(key, (path.name, path.read_bytes())) for key, path in paths]
        fields = {key: value for key, value in source.items() if not isinstance(value, os.PathLike)}
        return self.wait_for_scenario(self.call_api("POST", "/scenarios", data=fields, files=files)["id"])

    def wait_for_scenario(self, scenario_id):
        return self._wait_for_state(f"/scenarios/{scenario_id}", ("ready", "failed"))

    def wait_for_job(self, job):
        return self._wait_for_state(f"/jobs/{job['id']}", ("done", "failed", "cancelled"))

    def _wait_for_state(self, path, states):
        return wait_until(lambda: (resource := self.call_api("GET", path))["state"] in states and resource, 900, 0.25)
