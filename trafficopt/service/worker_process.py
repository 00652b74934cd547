"""Starts a worker process, exchanges JSON lines with it, and kills its process group."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

LOG_FILE, TEMPORARY_DIRECTORY = "log.txt", "scratch"


class WorkerProcess:
    """Runs the module `role` of `worker/` in a new process group, with its log and temporary files in `directory`."""

    def __init__(self, role: str, directory: Path, task: dict[str, Any]) -> None:
        self._directory, self._lock, self.start_time = directory, threading.Lock(), time.time()
        directory.mkdir(parents=True, exist_ok=True)
        with (directory / LOG_FILE).open("wb") as log:
            self._process: Any = subprocess.Popen(  # Popen's own type has optional pipes
                [sys.executable, "-P", "-m", "trafficopt.service.worker", role, str(directory)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"TMPDIR": str(directory / TEMPORARY_DIRECTORY), "PROJ_NETWORK": "OFF"},
                process_group=0,
            )
        self.send_message(task)

    def send_message(self, message: dict[str, Any]) -> None:
        """Write `message`. It is discarded if the process has exited, which ends `read_messages`."""
        with suppress(BrokenPipeError, ValueError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def read_messages(self) -> Iterator[dict[str, Any]]:
        with self._process.stdout as lines:
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))

    def kill(self) -> None:
        """Send SIGKILL to the group. A run directory is always consistent, so no graceful shutdown is needed."""
        with self._lock:
            if self._process.returncode is not None:  # after it is reaped, its pid may be reused
                return
            with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a group that has exited
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            with suppress(BrokenPipeError):
                self._process.stdin.close()
            shutil.rmtree(self._directory / TEMPORARY_DIRECTORY, ignore_errors=True)

    @property
    def received_sigterm(self) -> bool:
        """A system shutdown sends SIGTERM to every process, and may reach this one before the server."""
        return self._process.returncode == -signal.SIGTERM

    @property
    def exit_reason(self) -> str:
        """The error message for a process that exited without sending one. Valid after `kill`."""
        if self._process.returncode == -signal.SIGALRM:
            return "Its process timed out. Try a smaller network, or simpler rules."
        if self._process.returncode == -signal.SIGKILL:
            return "Its process was killed, possibly because it ran out of memory."
        return f"Its process failed. See {self._directory.parent.name}/{self._directory.name}/{LOG_FILE} on the server."
