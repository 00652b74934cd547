"""Steps a microscopic run over TraCI, to report its progress and to stop it at gridlock or at a time limit."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from traci.constants import VAR_ARRIVED_VEHICLES_NUMBER, VAR_MIN_EXPECTED_VEHICLES, VAR_PARAMETER, VAR_TIME

from trafficopt.sumo_tools.connection import connect_sumo

_STEP_S = 30
_STEP_VARIABLES = VAR_TIME, VAR_PARAMETER, VAR_ARRIVED_VEHICLES_NUMBER, VAR_MIN_EXPECTED_VEHICLES
_GRIDLOCK_FRACTION, _GRIDLOCK_OFFSET = 0.02, 30  # the teleport limit is this fraction of the trips plus the offset


def run_with_traci(
    arguments: Sequence[str],
    working_directory: Path,
    trip_count: int,
    end_s: float | None,
    report_progress: Callable[[float], None],
) -> bool:
    """Run sumo until the network is empty or the simulation time is `end_s`. Return whether it stopped at gridlock.

    Only a run without `end_s` is stopped at gridlock. `report_progress` receives each step's arrivals as a fraction
    of `trip_count`; the fractions add up to 1.
    """
    max_teleports = _GRIDLOCK_FRACTION * trip_count + _GRIDLOCK_OFFSET if end_s is None else math.inf
    stop_s, is_gridlocked, remaining_fraction = math.inf if end_s is None else end_s, False, 1.0
    with connect_sumo(arguments, working_directory, lambda: report_progress(0.0)) as sumo:
        # Subscribed variables are part of each step's response, so a step is one round trip.
        sumo.simulation.subscribe(_STEP_VARIABLES, parameters={VAR_PARAMETER: "stats.teleports.total"})
        values = sumo.simulation.getSubscriptionResults()
        while not is_gridlocked and values[VAR_TIME] < stop_s:
            sumo.advance_to(min(values[VAR_TIME] + _STEP_S, stop_s))
            values = sumo.simulation.getSubscriptionResults()
            is_gridlocked = int(values[VAR_PARAMETER]) > max_teleports
            report_progress(fraction := min(values[VAR_ARRIVED_VEHICLES_NUMBER] / trip_count, remaining_fraction))
            remaining_fraction -= fraction
            if not values[VAR_MIN_EXPECTED_VEHICLES]:
                break
    report_progress(remaining_fraction)
    return is_gridlocked
