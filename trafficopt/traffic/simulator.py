"""Simulates an assignment of the route model in SUMO."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from trafficopt.demand.fleet import BUS, list_occupancies
from trafficopt.demand.trips import Trips
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.state import NetworkState
from trafficopt.sumo_tools.programs import write_files
from trafficopt.traffic.buses.totals import add_bus_totals, remove_dwell_times
from trafficopt.traffic.kpis import Kpis, compute_kpis, compute_time_dependent_fuel_share
from trafficopt.traffic.routing.model import Assignment, RouteModel
from trafficopt.traffic.sumo.departure_speeds import scale_departure_speeds
from trafficopt.traffic.sumo.inputs import RouteEncoding, VehicleElements, format_configuration, format_routes
from trafficopt.traffic.sumo.run import SimulationJob, SimulationOutput, run_job
from trafficopt.traffic.sumo.signal_programs import edit_logic_xml

EMISSION_SAMPLE_SIZE = 4000  # vehicles; measuring the emissions of all makes a run 50% slower


class NetworkBuilder(Protocol):
    """Builds the SUMO network of a mesoscopic or microscopic model."""

    @property
    def options(self) -> Mapping[str, object]: ...
    @property
    def additional(self) -> str: ...
    def get_route_encoding(self, network_state: NetworkState) -> RouteEncoding: ...
    def build_network_xml(self, assignment: Assignment) -> str: ...


@dataclass(frozen=True, eq=False)
class SimulationResult:
    """The KPIs and travel times of one SUMO run."""

    kpis: Kpis
    edge_s: Floats
    trip_s: Floats  # by trip, then by fixed vehicle, then by bus run
    time_dependent_fuel_share: float  # the rest depends on distance
    exit_s: Floats | None = None  # simulation time at the end of each edge of each route, if it was recorded


@dataclass(frozen=True, eq=False)
class Simulator:
    """Runs or exports the assignments of `model` on the networks of `builder`."""

    model: RouteModel
    builder: NetworkBuilder
    execute_job: Callable[[SimulationJob], SimulationOutput] = run_job

    def export_files(self, assignment: Assignment, seed: int, output_directory: Path, name: str) -> Path:
        """Write a network, routes and a configuration that `sumo -c` runs. Return the configuration's path."""
        write_files(output_directory, self._build_files(assignment, seed, name))
        return output_directory / f"{name}.sumocfg"

    def run_simulation(
        self, assignment: Assignment, seed: int, *, all_emissions: bool = False, exit_times: bool = False
    ) -> SimulationResult:
        """Run SUMO once. Emissions are sampled unless `all_emissions`; `exit_times` sets `exit_s`."""
        result = self._simulate_vehicles(assignment, seed, all_emissions, exit_times)
        return replace(result, kpis=add_bus_totals(self.model, assignment.network_state, result.kpis, result.trip_s))

    def _simulate_vehicles(
        self, assignment: Assignment, seed: int, all_emissions: bool, exit_times: bool
    ) -> SimulationResult:
        """Return the result before `add_bus_totals`."""
        trips, network, fixed_vehicles = self.model.trips, self.model.network, self.model.trips.fixed_vehicles
        runs = self.model.buses.get_routes(assignment.network_state).runs
        vehicle_ids, fleet = [*self._vehicle_ids, *runs.ids], (*trips.fleet, BUS)
        sample_share = 1.0 if all_emissions else min(EMISSION_SAMPLE_SIZE / len(trips), 1.0)
        files = self._build_files(assignment, seed, "run")
        output = self.execute_job(
            SimulationJob(files, vehicle_ids, network.edge_ids, sample_share, _is_micro(self.builder), exit_times)
        )
        edges, offsets = self.model.get_edge_routes(assignment)
        route_m = np.append(
            np.add.reduceat(network.length_m[edges], offsets[:-1]), [vehicle.route_m for vehicle in fixed_vehicles]
        )
        type_indices = list_type_indices(trips, len(runs))
        free_flow_s = np.append(self.model.free_flow_s, [vehicle.free_flow_s for vehicle in fixed_vehicles])
        route_m, free_flow_s = (np.pad(values, (0, len(runs))) for values in (route_m, free_flow_s))
        return SimulationResult(
            kpis=compute_kpis(output, fleet, type_indices, free_flow_s, route_m, network.occupancies),
            edge_s=remove_dwell_times(self.model, assignment, output.edge_s),
            trip_s=output.driving_s + output.waiting_s,
            time_dependent_fuel_share=compute_time_dependent_fuel_share(output, type_indices),
            exit_s=output.exit_s if exit_times else None,
        )

    def compute_mean_occupancy(self, trip_s: Floats) -> float:
        """Return the persons per vehicle, weighted by the travel times `trip_s` of all vehicles of a run."""
        trips = self.model.trips
        occupancies = list_occupancies((*trips.fleet, BUS), self.model.network.occupancies)
        type_indices = list_type_indices(trips, len(trip_s) - trips.vehicle_count)
        return float(np.average(occupancies[type_indices], weights=trip_s))

    def _build_files(self, assignment: Assignment, seed: int, name: str) -> dict[str, bytes]:
        routes_xml = build_route_file(self.model, self.builder, assignment, seed)
        return build_run_files(self.builder, assignment, get_begin_s(self.model.trips), routes_xml, seed, name)

    @cached_property
    def _vehicle_ids(self) -> list[str]:
        trips = self.model.trips
        routed_ids = trips.sumo_vehicles.ids if trips.sumo_vehicles else map(str, range(len(trips)))
        return [*routed_ids, *(vehicle.id for vehicle in trips.fixed_vehicles)]


def list_type_indices(trips: Trips, bus_run_count: int) -> Ints:
    """Return the type of each trip, fixed vehicle and bus run, as an index into `trips.fleet` followed by `BUS`."""
    fixed_indices = [vehicle.type_index for vehicle in trips.fixed_vehicles]
    return np.concatenate([trips.type_index, fixed_indices, np.full(bus_run_count, len(trips.fleet))]).astype(int)


def format_buses(model: RouteModel, builder: NetworkBuilder, network_state: NetworkState, seed: int) -> VehicleElements:
    """Return the timetabled buses of the whole network. Raises `RunError` if a line has no route."""
    network, encoding = model.network, builder.get_route_encoding(network_state)
    runs = model.buses.draw_runs(network_state, seed)
    return runs.format_vehicles(encoding, model.graph.head, network.edge_ids, network.length_m)


def build_route_file(model: RouteModel, builder: NetworkBuilder, assignment: Assignment, seed: int) -> bytes:
    """Return the SUMO route file of `assignment`. `seed` determines the departure times."""
    trips, network_state = model.trips, assignment.network_state
    arcs, offsets = model.get_arc_routes(assignment)
    trip_ends = trips.end_edges
    route_ends = model.graph.head[arcs[[offsets[:-1], offsets[1:] - 1]]]
    is_displaced = (np.isin(trip_ends, network_state.changes.edges) | (route_ends != trip_ends)).any(axis=0)
    encoding, buses = builder.get_route_encoding(network_state), format_buses(model, builder, network_state, seed)
    routes_xml = format_routes(
        model.buses.divert_trips(network_state), encoding, arcs, offsets, is_displaced, seed, buses
    )
    return scale_departure_speeds(routes_xml, network_state) if trips.sumo_vehicles else routes_xml


def get_begin_s(trips: Trips) -> float:
    """Return the simulation's begin time: that of the user's SUMO model, or else the first departure."""
    return trips.sumo_vehicles.begin_s if trips.sumo_vehicles else int(trips.window_s.min())


def build_run_files(
    builder: NetworkBuilder, assignment: Assignment, begin_s: float, routes_xml: bytes, seed: int, name: str
) -> dict[str, bytes]:
    """Return the input files of a SUMO run by file name. The configuration is `name`.sumocfg."""
    additional = edit_logic_xml(builder.additional, assignment.network_state)
    additional_file = (
        f"{'micro-' * _is_micro(builder)}both.add.xml" if additional == builder.additional else f"{name}.add.xml"
    )
    inputs = {"net-file": f"{name}.net.xml", "route-files": f"{name}.rou.xml", "additional-files": additional_file}
    return {
        inputs["net-file"]: builder.build_network_xml(assignment).encode(),
        inputs["route-files"]: routes_xml,
        additional_file: f"<additional>\n{additional}\n</additional>\n".encode(),
        f"{name}.sumocfg": format_configuration({**inputs, "begin": begin_s, "seed": seed, **builder.options}),
    }


def _is_micro(builder: NetworkBuilder) -> bool:
    return "mesosim" not in builder.options
