"""The microscopic model for a user's SUMO network: the user's own configuration, with and without a plan."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trafficopt.demand.expansion import get_end_s
from trafficopt.network.state import NetworkState
from trafficopt.network.sumo.configuration import Configuration
from trafficopt.sumo_tools.programs import write_files
from trafficopt.traffic.equilibrium import Baseline, reassign_for_simulation
from trafficopt.traffic.micro.samples import PairedSamples
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.simulator import build_route_file, format_buses, get_begin_s
from trafficopt.traffic.sumo.build import create_meso_builder
from trafficopt.traffic.sumo.patch import list_rebuilt_junctions
from trafficopt.traffic.sumo.run import SimulationJob, SimulationOutput
from trafficopt.traffic.sumo.signal_programs import edit_additional_logics
from trafficopt.traffic.user_model.demand_patch import find_rerouted_trips, patch_demand
from trafficopt.traffic.user_model.totals import compute_paired_kpis

UNTOUCHED, REASSIGNED, _AFTER = "untouched", "reassigned", "after"
_MIN_CLEARANCE_S = 7200  # after the last departure; the time limit of a configuration without an `end`
_NEVER_REROUTE_S = 1e9

type _Arm = tuple[bytes, Configuration]  # a network file, and the rest of the configuration


class UserMicroModel:
    """Simulates network states for a `baseline` whose network came from a SUMO file.

    There are two references. "untouched" is the user's model as plain sumo runs it, with any given edits.
    "reassigned" has all side effects of a plan without its edits: the drivers whom the plan reroutes take their fastest
    route on the unedited network, and netconvert has rebuilt the junctions at which the plan changes more than a signal
    program.
    """

    subarea_count, rerouting_inside_pct = 1, 100.0  # the whole network is simulated microscopically

    def __init__(self, baseline: Baseline) -> None:
        self._baseline, self._model = baseline, baseline.model
        self.inside = np.ones(len(baseline.model.network.junctions), dtype=bool)
        source, trips = baseline.model.network.sumo, baseline.model.trips
        assert source
        self._source, self._builder = source, create_meso_builder(baseline.model.junction_model)
        # None where the trips are not those of the user's route files.
        self._configuration = trips.sumo_vehicles.configuration if trips.sumo_vehicles else None
        departures_s = np.append(trips.window_s, [vehicle.depart_s for vehicle in trips.fixed_vehicles])
        self._end_s = get_end_s(self._configuration) if self._configuration else math.inf
        if math.isinf(self._end_s):
            self._end_s = float(departures_s.max() + max(np.ptp(departures_s), _MIN_CLEARANCE_S))

    def count_runs(self, seed_count: int) -> int:
        """Return the number of SUMO runs in a `sample_network_state` call with `seed_count` seeds."""
        return 3 * seed_count

    def sample_network_state(
        self, network_state: NetworkState, seeds: Sequence[int], *, untouched_only: bool = False
    ) -> PairedSamples:
        """Run `network_state` and the references once per seed. With `untouched_only`, "reassigned" is omitted.

        Blocks on the worker pool. Raises `RunError` if a signal is unsafe, a trip is unroutable or sumo fails.
        """
        names = [UNTOUCHED, _AFTER] if untouched_only else [UNTOUCHED, REASSIGNED, _AFTER]
        kpis = [
            compute_paired_kpis(self._model, runs, network_state)
            for runs in self._run_arms(network_state, seeds, names)
        ]
        samples = {name: [seed_kpis[index] for seed_kpis in kpis] for index, name in enumerate(names)}
        after = samples.pop(_AFTER)
        return PairedSamples(seeds, samples, after, self._model.trips.vehicle_count)

    def run_network_state(self, network_state: NetworkState, seeds: Sequence[int]) -> list[SimulationOutput]:
        """Return the output of `network_state` on each seed. Blocks and raises as `sample_network_state` does."""
        return [run for (run,) in self._run_arms(network_state, seeds, [_AFTER])]

    def export_pair(self, network_state: NetworkState, seed: int, output_directory: Path) -> None:
        """Write micro-before.sumocfg (untouched) and micro-after.sumocfg (`network_state`), with their inputs."""
        arms = self._build_arms(network_state, seed, [UNTOUCHED, _AFTER])
        for name, (network_xml, configuration) in zip(("micro-before", "micro-after"), arms, strict=True):
            write_files(output_directory, configuration.build_files(name, network_xml, seed))

    def _run_arms(
        self, network_state: NetworkState, seeds: Sequence[int], names: Sequence[str]
    ) -> list[list[SimulationOutput]]:
        """Return the outputs by seed, and then in the order of `names`."""
        worker_pool, vehicle_count = self._baseline.worker_pool, self._model.trips.vehicle_count
        arms, futures, digests_by_seed = None, {}, list[list[str]]()
        for seed in seeds:
            # The user's own files are the same on every seed.
            if arms is None or self._configuration is None or self._model.buses.timetabled_journey_count:
                arms = self._build_arms(network_state, seed, names)
            digests_by_seed.append([])
            for network_xml, configuration in arms:
                files = configuration.build_files("run", network_xml, seed)
                job = SimulationJob(
                    files, (), (), 1.0, is_micro=True, end_s=self._end_s, expected_trip_count=vehicle_count
                )
                if (digest := job.digest) not in futures:
                    futures[digest] = worker_pool.executor.submit(worker_pool.execute_job, job)
                digests_by_seed[-1].append(digest)
        try:
            return [[futures[digest].result() for digest in digests] for digests in digests_by_seed]
        finally:
            for future in futures.values():
                future.cancel()

    def _build_arms(self, network_state: NetworkState, seed: int, names: Sequence[str]) -> list[_Arm]:
        model, base_assignment, closed_edges = self._model, self._baseline.assignment, network_state.closed_edges
        initial_state = model.network.initial_state

        def assign_routes(start: Assignment, target: NetworkState) -> Assignment:
            return reassign_for_simulation(
                model, start, target, np.random.default_rng(0 if self._configuration else seed)
            )

        def add_buses(configuration: Configuration, state: NetworkState) -> Configuration:
            buses = format_buses(model, self._builder, state, seed)
            return configuration.add_route_file(buses.format_route_file()) if buses.vehicles_xml else configuration

        def build_configuration(assignment: Assignment, relocated_edges: list[int]) -> Configuration:
            configuration = (
                add_buses(patch_demand(model, assignment, relocated_edges), assignment.network_state)
                if self._configuration
                else self._generate_demand(assignment, seed)
            )
            return edit_additional_logics(configuration, assignment.network_state)

        if model.network.given_delta:
            untouched = build_configuration(base_assignment, initial_state.closed_edges)
        elif self._configuration:
            untouched = add_buses(self._configuration, initial_state)
        else:
            untouched = self._generate_demand(base_assignment, seed)
        arms = {UNTOUCHED: (self._builder.rebuild_junctions(()), untouched)}
        if not (edited_junctions := network_state.diff(initial_state).junctions):
            return [arms[UNTOUCHED]] * len(names)
        after = assign_routes(base_assignment, network_state)
        after_xml = self._builder.patch_network(network_state).to_xml().encode()
        arms[_AFTER] = after_xml, build_configuration(after, closed_edges)
        if REASSIGNED in names:
            if model.trips.sumo_vehicles:
                tolerance_s = np.where(find_rerouted_trips(model, after), 0.0, _NEVER_REROUTE_S)
                base_assignment = replace(base_assignment, tolerance_s=tolerance_s)
            control = assign_routes(
                base_assignment,
                replace(initial_state.build_control_state(network_state), retimed_junctions=frozenset()),
            )
            arms[REASSIGNED] = (
                self._builder.rebuild_junctions(
                    sorted(set(list_rebuilt_junctions(network_state)).intersection(edited_junctions))
                ),
                build_configuration(control, closed_edges),
            )
        return [arms[name] for name in names]

    def _generate_demand(self, assignment: Assignment, seed: int) -> Configuration:
        """Return the user's options and additional files, with the routes of `assignment` as the only demand."""
        routes_xml = build_route_file(self._model, self._builder, assignment, seed)
        return self._source.configuration.replace_demand(routes_xml, get_begin_s(self._model.trips))
