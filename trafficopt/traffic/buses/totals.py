"""The buses' part in the results of a SUMO run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from trafficopt.demand.fleet import BUS
from trafficopt.network.arrays import Floats
from trafficopt.network.state import NetworkState
from trafficopt.sumo_tools.programs import create_working_directory, run_program
from trafficopt.traffic.buses.lines import BusLine
from trafficopt.traffic.buses.model import BusModel, BusRoutes
from trafficopt.traffic.kpis import EMISSION_NAMES, TELEPORT_PENALTY_H, Kpis
from trafficopt.traffic.routing.model import Assignment, RouteModel

_CRUISING_SPEED_MPS = 8
_MG_PER_UNIT = {"fuel": 836_000, "CO2": 1e6, "NOx": 1e6, "PMx": 1e6}  # a litre of diesel, and kilograms


def compute_line_times(buses: BusModel, routes: BusRoutes, vehicle_s: Floats) -> dict[BusLine, float]:
    """Return the mean journey time in seconds of each line that has a measurement.

    `vehicle_s` has the times of the fixed vehicles and then of the runs, or NaN for one that the run lacks.
    """
    groups = pd.Series(vehicle_s).groupby(np.append(buses.fixed_vehicle_lines, routes.run_lines))
    simulated_s = (groups.mean() * groups.size()).reindex(range(len(buses.lines)), fill_value=0.0).to_numpy()
    times_s = (simulated_s + routes.unsimulated_s) / buses.journey_counts
    return {line: time_s for line, time_s in zip(buses.lines, times_s.tolist(), strict=True) if np.isfinite(time_s)}


def add_bus_totals(model: RouteModel, state: NetworkState, kpis: Kpis, trip_s: Floats) -> Kpis:
    """Return `kpis` with the lines' times, and with the parts of their journeys that SUMO did not simulate.

    `trip_s` is by vehicle of the run. `kpis.delay_h` must include the whole time of the runs.
    """
    if not (buses := model.buses).lines:
        return kpis
    routes = buses.get_routes(state)
    kpis = add_unsimulated_parts(buses, routes, kpis)
    return replace(
        kpis,
        delay_h=kpis.delay_h - float(buses.free_flow_s.sum()) / 3600,
        line_times_s=compute_line_times(buses, routes, trip_s[len(model.trips) :]),
    )


def add_unsimulated_parts(buses: BusModel, routes: BusRoutes, kpis: Kpis) -> Kpis:
    """Return `kpis` with the closed streets that buses still use, and with the shortcuts of their diversions."""
    added_h, added_m = float(routes.unsimulated_s.sum()) / 3600, float(routes.unsimulated_m.sum())
    emissions = added_m * _compute_emissions_per_m() if added_m else np.zeros(len(EMISSION_NAMES))
    return replace(
        kpis,
        travel_time_h=kpis.travel_time_h + added_h,
        delay_h=kpis.delay_h + added_h,
        person_time_h=kpis.person_time_h + float(routes.unsimulated_s @ buses.occupancies) / 3600,
        distance_km=kpis.distance_km + added_m / 1000,
        **{name: getattr(kpis, name) + added for name, added in zip(EMISSION_NAMES, emissions.tolist(), strict=True)},
    )


def add_paired_bus_totals(
    buses: BusModel, states: Sequence[NetworkState], run_kpis: Sequence[Kpis], vehicle_s: Floats
) -> list[Kpis]:
    """Return `run_kpis`, those of a user's configuration in `states` on one seed, with the buses' part.

    `vehicle_s` has a row for each run, as in `compute_line_times`; the last is the plan's. A bus that sumo discarded
    takes its longest time in another run, and under the plan also the teleport penalty. `run_kpis` must have charged it
    as a vehicle of the mean occupancy, so only its other passengers are added.
    """
    if not buses.lines:
        return list(run_kpis)
    paired_kpis = []
    for index, (state, kpis, run_s) in enumerate(zip(states, run_kpis, vehicle_s, strict=True)):
        routes = buses.get_routes(state)
        lines = np.append(buses.fixed_vehicle_lines, routes.run_lines)
        charged_s = np.fmax.reduce(vehicle_s) + 3600 * TELEPORT_PENALTY_H * (index == len(states) - 1)
        is_discarded = np.isnan(run_s) & np.isfinite(charged_s) & (lines >= 0)
        persons = buses.occupancies[lines[is_discarded]] - kpis.person_time_h / max(kpis.travel_time_h, 1e-9)
        kpis = replace(
            kpis,
            person_time_h=kpis.person_time_h + float(persons.clip(0) @ charged_s[is_discarded]) / 3600,
            line_times_s=compute_line_times(buses, routes, np.where(is_discarded, charged_s, run_s)),
        )
        paired_kpis.append(add_unsimulated_parts(buses, routes, kpis))
    return paired_kpis


def remove_dwell_times(model: RouteModel, assignment: Assignment, edge_s: Floats) -> Floats:
    """Return SUMO's mean times `edge_s` without the buses' time at stops, which is no delay to the cars."""
    if not len(runs := model.buses.get_routes(assignment.network_state).runs):
        return edge_s
    edges, edge_count = model.graph.head[runs.arcs], model.graph.edge_count
    vehicle_counts = model.get_edge_counts(assignment) + np.bincount(edges, minlength=edge_count)
    return (edge_s - np.bincount(edges, runs.dwell_s, edge_count) / vehicle_counts.clip(1)).clip(0)


@cache
def _compute_emissions_per_m() -> Floats:
    """Return a cruising bus's emissions per metre, in the order and the units of `EMISSION_NAMES`."""
    values = {"v": _CRUISING_SPEED_MPS, "a": 0, "s": 0}
    ranges = [f"--{axis}-{end}={value}" for axis, value in values.items() for end in ("min", "max")]
    with create_working_directory() as directory:
        run_program("emissionsMap", "-e", BUS.emission_class, *ranges, "-o", "map.csv", working_directory=directory)
        rates_mg_per_s = pd.read_csv(directory / "map.csv", sep=";", header=None, index_col=3)[4]
    return np.array([rates_mg_per_s[name] / mg for name, mg in _MG_PER_UNIT.items()]) / _CRUISING_SPEED_MPS
