"""Simulates one subarea in microscopic SUMO, on the traffic that another model sends through it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from trafficopt.demand.fleet import BUS
from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.roundabouts import compute_ring_detour_m
from trafficopt.traffic.buses.totals import remove_dwell_times
from trafficopt.traffic.kpis import EMISSION_NAMES, Kpis, compute_kpis
from trafficopt.traffic.micro.build import MicroBuilder
from trafficopt.traffic.micro.cordon import SubareaTrips, TimedRoutes, cut_routes
from trafficopt.traffic.routing.model import Assignment, RouteModel
from trafficopt.traffic.simulator import build_run_files, list_type_indices
from trafficopt.traffic.sumo.inputs import format_routes
from trafficopt.traffic.sumo.plain import format_bay_id
from trafficopt.traffic.sumo.run import SimulationJob, SimulationOutput

_MIN_EMISSION_SAMPLE = 1000  # vehicles, so that each type's emissions can be fitted
# docs/microscopic.md gives the reason for each. `tau` would also scale the headways of a mesoscopic run.
_DRIVER_ATTRIBUTES = (
    'tau="1.2" sigma="0.2" lcKeepRight="0" lcCooperativeRoundabout="0" lcStrategicLookahead="300" lcAssertive="2"'
)


@dataclass(frozen=True, eq=False)
class SubareaResult:
    """The measurements of microscopic SUMO on the edges that end in a subarea."""

    trips: SubareaTrips
    kpis: Kpis
    trip_s: Floats  # per vehicle of `trips`, including the insertion delay
    edge_s: Floats  # per edge of the city: the mean time on it, or NaN


class SubareaModel:
    """The junctions `inside`, as a microscopic model."""

    def __init__(self, model: RouteModel, inside: Flags) -> None:
        self.model, self.inside, self.builder = model, inside, MicroBuilder(model.junction_model, inside)

    def build_files(self, assignment: Assignment, trips: SubareaTrips, seed: int, name: str) -> dict[str, bytes]:
        """Return the network, the routes and `name`.sumocfg, by file name."""
        state, model, cars = assignment.network_state, self.model, trips.trips
        encoding, length_m = self.builder.get_route_encoding(state), self.builder.get_edge_lengths(state)
        buses = trips.buses.format_vehicles(encoding, model.graph.head, model.network.edge_ids, length_m)
        is_displaced = np.zeros(len(cars), bool)
        routes = format_routes(cars, encoding, trips.arcs, trips.starts, is_displaced, seed, buses, _DRIVER_ATTRIBUTES)
        departures_s = np.append(cars.window_s, trips.buses.depart_s)
        begin_s = int(departures_s.min()) if len(departures_s) else 0
        return build_run_files(self.builder, assignment, begin_s, routes, seed, name)

    def run_simulation(
        self,
        assignment: Assignment,
        routes: TimedRoutes,
        seed: int,
        execute_job: Callable[[SimulationJob], SimulationOutput],
        emission_share: float,
    ) -> SubareaResult | None:
        """Run the part of `routes` that lies inside. Returns None if no trip enters the subarea."""
        network, trips = self.model.network, cut_routes(self.model, assignment, routes, self.inside)
        if not (trip_count := len(trips.city_trip)):
            return None
        files = self.build_files(assignment, trips, seed, "run")
        if emission_share:
            emission_share = min(max(emission_share, _MIN_EMISSION_SAMPLE / trip_count), 1.0)
        state, graph = assignment.network_state, self.model.graph
        bay_edges = self.builder.get_bay_edges(state)
        edge_ids = network.edge_ids + [format_bay_id(network, edge) for edge in bay_edges]
        output = execute_job(SimulationJob(files, trips.vehicle_ids, edge_ids, emission_share, True))
        edge_s = output.edge_s[: graph.edge_count].copy()
        edge_s[bay_edges] += np.nan_to_num(output.edge_s[graph.edge_count :])
        detour_m = np.zeros(len(network.junctions))
        for junction in state.overrides.get("ring_lanes", ()):
            detour_m[junction] = compute_ring_detour_m(state, junction)
        arcs = np.append(trips.arcs, trips.buses.arcs)
        first_arcs = np.append(trips.starts[:-1], len(trips.arcs) + trips.buses.starts[:-1])
        arc_detour_m = np.where(arcs < len(graph.tail), detour_m[network.source[graph.head[arcs]]], 0)
        detour_ratio = 1 + np.add.reduceat(arc_detour_m, first_arcs) / trips.distance_m
        # Minimum edge lengths and exit stubs make a route longer than in the street model. That distance is subtracted
        # at the free-flow speed, so that traffic which a plan moves across the cordon neither gains nor loses by it.
        # The detour round a new roundabout is real, so it is not subtracted.
        ratio = np.where(output.arrived, output.distance_m / (trips.distance_m * detour_ratio), 1.0).clip(1e-3)
        output = replace(
            output,
            driving_s=output.driving_s - (ratio - 1) * trips.free_flow_s * detour_ratio,
            distance_m=output.distance_m / ratio,
            **{name: getattr(output, name) / ratio for name in EMISSION_NAMES},
        )
        missing_m = network.length_m + detour_m[network.target] - self.builder.get_edge_lengths(state)
        type_indices, edge_s = (
            list_type_indices(trips.trips, len(trips.buses)),
            remove_dwell_times(self.model, assignment, edge_s),
        )
        return SubareaResult(
            trips,
            compute_kpis(output, (*trips.trips.fleet, BUS), type_indices, trips.free_flow_s, trips.distance_m),
            output.driving_s + output.waiting_s,
            np.where(self.inside[network.target], edge_s + missing_m / state.speed_mps, np.nan),
        )
