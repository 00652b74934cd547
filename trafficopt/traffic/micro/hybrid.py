"""Simulates a city microscopically inside its subareas and mesoscopically outside them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.state import NetworkState
from trafficopt.sumo_tools.programs import write_files
from trafficopt.traffic.kpis import EMISSION_NAMES, Kpis
from trafficopt.traffic.micro.cordon import TimedRoutes, compute_route_times, cut_routes
from trafficopt.traffic.micro.selection import split_subareas
from trafficopt.traffic.micro.subarea import SubareaModel, SubareaResult
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.simulator import EMISSION_SAMPLE_SIZE, SimulationResult, Simulator
from trafficopt.traffic.sumo.build import MesoBuilder
from trafficopt.traffic.sumo.inputs import RouteEncoding

_FREE_FLOW_TYPE = '<type id="free"><meso tauff="0.1" tlsPenalty="0" tlsFlowPenalty="0" minorPenalty="0"/></type>'


class _OutsideBuilder:
    """Builds the mesoscopic network with no bottleneck or junction delay at the junctions `inside`.

    Their queues are microscopic. A mesoscopic one would spill back across the cordon, and be counted as well.
    """

    def __init__(self, builder: MesoBuilder, inside: Flags) -> None:
        self._builder, network = builder, builder.network
        self.options, self.additional = builder.options, f"{builder.additional}\n{_FREE_FLOW_TYPE}"
        self._edge_ids = [network.edge_ids[edge] for edge in np.flatnonzero(inside[network.target])]

    def get_route_encoding(self, network_state: NetworkState) -> RouteEncoding:
        return self._builder.get_route_encoding(network_state)

    def build_network_xml(self, assignment: Assignment) -> str:
        edge_types = dict.fromkeys(self._edge_ids, "free")
        return self._builder.build_controlled_network(assignment.network_state, assignment.control, edge_types)


@dataclass(frozen=True, eq=False, kw_only=True)
class HybridSimulator(Simulator):
    """`builder` is the mesoscopic network. Its run gives the time at which each vehicle crosses a cordon.

    Each second of each trip is counted once: by the microscopic run on the edges that end at a junction `inside`, and
    by the mesoscopic run on the others.
    """

    inside: Flags
    worker_count: int
    process_slots: threading.Semaphore  # limits the concurrent SUMO processes of all simulators that share it
    subareas: list[SubareaModel] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.subareas.extend(
            SubareaModel(self.model, inside) for inside in split_subareas(self.model.network, self.inside)
        )

    def _simulate_vehicles(
        self, assignment: Assignment, seed: int, all_emissions: bool, exit_times: bool
    ) -> SimulationResult:
        """Return the whole city's totals and times. The subareas run in parallel."""
        meso_result, routes = self._run_mesoscopic(assignment, seed, all_emissions)
        emission_share = 1.0 if all_emissions else min(EMISSION_SAMPLE_SIZE / len(self.model.trips), 1.0)

        def run_subarea(subarea: SubareaModel) -> SubareaResult | None:
            with self.process_slots:
                return subarea.run_simulation(assignment, routes, seed, self.execute_job, emission_share)

        with ThreadPoolExecutor(self.worker_count) as executor:
            results = [result for result in executor.map(run_subarea, self.subareas) if result]
        trip_s, edge_s = meso_result.trip_s.copy(), meso_result.edge_s.copy()
        for result in results:
            np.add.at(trip_s, result.trips.city_trip, result.trip_s - result.trips.source_model_s)
            edge_s = np.where(np.isnan(result.edge_s), edge_s, result.edge_s)
        return replace(
            meso_result,
            kpis=self._combine_kpis(assignment, meso_result, results, trip_s),
            edge_s=edge_s,
            trip_s=trip_s,
            exit_s=None,
        )

    def export_files(self, assignment: Assignment, seed: int, output_directory: Path, name: str) -> Path:
        """Write all subareas as one model that plain `sumo -c` runs. Return the path of its configuration."""
        trips = cut_routes(self.model, assignment, self._run_mesoscopic(assignment, seed, False)[1], self.inside)
        write_files(output_directory, SubareaModel(self.model, self.inside).build_files(assignment, trips, seed, name))
        return output_directory / f"{name}.sumocfg"

    def _run_mesoscopic(
        self, assignment: Assignment, seed: int, all_emissions: bool
    ) -> tuple[SimulationResult, TimedRoutes]:
        if self.inside.all():  # every second is replaced, so the route model's times replace the mesoscopic run
            routes = compute_route_times(self.model, assignment, seed)
            trip_s = routes.exit_s[routes.starts[1:] - 1] - routes.enter_s[routes.starts[:-1]]
            total_h = (assignment.total_s + float(trip_s[len(self.model.trips) :].sum())) / 3600
            delay_h = float(total_h - self.model.free_flow_s.sum() / 3600)
            kpis = Kpis(
                total_h, delay_h, 0.0, 0.0, self._compute_distance_m(assignment) / 1000, teleports=0, unfinished=0
            )
            return SimulationResult(kpis, np.full(self.model.graph.edge_count, np.nan), trip_s, 0.0), routes
        assert isinstance(self.builder, MesoBuilder)
        outside_simulator = Simulator(self.model, _OutsideBuilder(self.builder, self.inside), self.execute_job)
        with self.process_slots:
            meso_result = outside_simulator._simulate_vehicles(assignment, seed, all_emissions, exit_times=True)
        return meso_result, compute_route_times(self.model, assignment, seed, meso_result.exit_s)

    def _compute_distance_m(self, assignment: Assignment) -> float:
        model = self.model
        bus_edges = model.graph.head[model.buses.get_routes(assignment.network_state).runs.arcs]
        return model.compute_distance_m(assignment) + float(model.network.length_m[bus_edges].sum())

    def _combine_kpis(
        self, assignment: Assignment, meso_result: SimulationResult, results: list[SubareaResult], trip_s: Floats
    ) -> Kpis:
        meso_kpis, time_weight = meso_result.kpis, meso_result.time_dependent_fuel_share
        replaced_h = sum(float(result.trips.source_model_s.sum()) for result in results) / 3600
        replaced_m = sum(float(result.trips.distance_m.sum()) for result in results)
        replaced_distance_share = replaced_m / self._compute_distance_m(assignment)
        # The mesoscopic emissions are split by time and distance, in the proportion that fits the trips' own.
        replaced_time_share = replaced_h / meso_kpis.travel_time_h
        outside_share = max(1 - time_weight * replaced_time_share - (1 - time_weight) * replaced_distance_share, 0.0)
        added_h = sum(result.kpis.travel_time_h for result in results) - replaced_h
        return replace(
            meso_kpis,
            travel_time_h=meso_kpis.travel_time_h + added_h,
            delay_h=meso_kpis.delay_h + added_h,
            person_time_h=(meso_kpis.travel_time_h + added_h) * self.compute_mean_occupancy(trip_s),
            **{
                name: getattr(meso_kpis, name) * outside_share + sum(getattr(result.kpis, name) for result in results)
                for name in EMISSION_NAMES
            },
            teleports=sum(result.kpis.teleports for result in results),  # mesoscopic ones are tested separately
            unfinished=meso_kpis.unfinished + sum(result.kpis.unfinished for result in results),
        )
