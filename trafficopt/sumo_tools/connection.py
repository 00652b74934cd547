"""Runs sumo under TraCI control."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import traci
from traci.connection import Connection

from trafficopt.core.errors import RunError
from trafficopt.sumo_tools.programs import start_program

QUIET_OPTIONS = ("--no-warnings", "--no-step-log", "--xml-validation=never")
_COMMAND_TIMEOUT_S = 600  # wall clock, for one TraCI command
_EXIT_TIMEOUT_S = 10
_RETRY_INTERVAL_S = 0.02


class SumoConnection(Connection):
    """A running simulation, with the TraCI domains as attributes. It is closed if sumo stalls on a command."""

    def __init__(self, port: int, process: subprocess.Popen) -> None:
        super().__init__("127.0.0.1", port, process, None, False)
        self._socket.settimeout(_COMMAND_TIMEOUT_S)

    def advance_to(self, time_s: float) -> None:
        """Simulate until the simulation time `time_s`."""
        self.simulationStep(float(time_s))


@contextmanager
def connect_sumo(
    arguments: Sequence[str], working_directory: Path, check_cancelled: Callable[[], None] = lambda: None
) -> Iterator[SumoConnection]:
    """Start sumo with `arguments`. Its output files are complete once the block has ended.

    `check_cancelled` is called while sumo starts, and aborts by raising. Raises `RunError` if sumo fails.
    """
    port, is_complete = traci.getFreeSocketPort(), False
    # Nothing reads sumo's pipe before it exits, so warnings would fill the pipe and block it.
    with start_program(
        "sumo", *arguments, *QUIET_OPTIONS, f"--remote-port={port}", working_directory=working_directory
    ) as program:
        with suppress(traci.FatalTraCIError, ConnectionError):  # `start_program` reports sumo's own error message
            connection = _open_connection(port, program.process, check_cancelled)
            try:
                yield connection
                connection.close()
                is_complete = True
            except BaseException as error:
                if not isinstance(error, traci.FatalTraCIError):
                    program.process.kill()
                with suppress(traci.FatalTraCIError, OSError):
                    connection.close(wait=False)
                raise
        with suppress(subprocess.TimeoutExpired):
            program.process.wait(_EXIT_TIMEOUT_S)
    if not is_complete:
        raise RunError("sumo closed the TraCI connection before the simulation ended.")


def _open_connection(port: int, process: subprocess.Popen, check_cancelled: Callable[[], None]) -> SumoConnection:
    while process.poll() is None:
        check_cancelled()
        with suppress(ConnectionError):
            return SumoConnection(port, process)
        time.sleep(_RETRY_INTERVAL_S)
    raise ConnectionError
