"""A worker's JSON-lines channel to the server. When it closes, the worker and its SUMO runs are killed."""

import json
import os
import re
import signal
import threading
from dataclasses import asdict
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from trafficopt.core.progress import ProgressUpdate
from trafficopt.service.errors import remove_command_line_text, replace_flags
from trafficopt.service.rules_file import FILE_PREFIX

_RULES_FILE_PATTERN = re.compile(rf"{re.escape(FILE_PREFIX)}\w+\.toml")


class Channel:
    def __init__(self, directory: Path) -> None:
        self._messages: SimpleQueue[dict[str, Any]] = SimpleQueue()
        self._output, self._lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
        os.dup2(2, 1)  # a library's output must not be parsed as a message
        self._server_path_pattern = re.compile(rf"{re.escape(str(directory.parent.parent))}/\w+/\w+/(inputs/)?")
        threading.Thread(target=self._read_messages, daemon=True).start()

    def receive_message(self) -> dict[str, Any]:
        return self._messages.get()

    def send_message(self, **message: object) -> None:
        with self._lock:
            self._output.write(json.dumps(message).encode() + b"\n")
            self._output.flush()

    def send_progress(self, update: ProgressUpdate) -> None:
        self.send_message(progress=asdict(update))

    def send_error(self, key: str, error: Exception) -> None:
        """Send the message of `error` under `key`, without the server's paths, and with fields in place of flags."""
        message = _RULES_FILE_PATTERN.sub("rules", self._server_path_pattern.sub("", str(error)))
        self.send_message(**{key: replace_flags(remove_command_line_text(message)).encode(errors="replace").decode()})

    def _read_messages(self) -> None:
        # Not sys.stdin, whose lock Python waits for as it exits.
        try:
            with os.fdopen(os.dup(0), "rb") as lines:
                for line in lines:
                    self._messages.put(json.loads(line))
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)
