"""The microscopic model of an imported city: the whole network if it is small, or else subareas."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trafficopt.network.arrays import Flags
from trafficopt.network.state import NetworkState
from trafficopt.traffic.equilibrium import Baseline
from trafficopt.traffic.micro.hybrid import HybridSimulator
from trafficopt.traffic.micro.samples import PairedSamples
from trafficopt.traffic.micro.selection import select_affected_junctions, split_subareas
from trafficopt.traffic.replication import (
    CHAIN_LENGTH,
    MICRO_WARM_UP_COUNT,
    CityReplication,
    assign_arms,
    run_paired_replications,
)

MAX_WHOLE_NETWORK_S = 3e6  # vehicle-seconds; a microscopic run of that much traffic takes about 20 s


class CityMicroModel:
    """Simulates one `network_state`, which determines the subareas, and the base network.

    `inside` flags the junctions that any replication so far has simulated microscopically.
    """

    def __init__(self, baseline: Baseline, network_state: NetworkState) -> None:
        self._baseline, self._replications = baseline, dict[int, tuple[CityReplication, CityReplication]]()  # by seed
        model, network = baseline.model, network_state.network
        before, after = assign_arms(baseline, network_state)
        self.inside = self._initial_inside = (
            select_affected_junctions(model, before, after)
            if before.total_s > MAX_WHOLE_NETWORK_S
            else np.ones(len(network.junctions), dtype=bool)
        )
        self._diverted_m = np.abs(model.get_edge_counts(after) - model.get_edge_counts(before)) * network.length_m
        self._simulators: dict[bytes, HybridSimulator] = {}  # by their `inside`
        self._process_slots = threading.Semaphore(baseline.worker_pool.worker_count)

    @property
    def subarea_count(self) -> int:
        return len(split_subareas(self._baseline.model.network, self.inside))

    @property
    def rerouting_inside_pct(self) -> float:
        """The share of `inside` in the distance that the plan diverts between streets."""
        outside_m = self._diverted_m[~self.inside[self._baseline.model.network.target]].sum()
        return float(100 * (1 - outside_m / max(float(self._diverted_m.sum()), 1.0)))

    def count_runs(self, seed_count: int) -> int:
        """Return the number of SUMO runs in the next `sample_network_state` call with `seed_count` seeds."""
        run_count = 2 * (seed_count + seed_count // CHAIN_LENGTH * MICRO_WARM_UP_COUNT)
        return run_count * (self.subarea_count + (not self.inside.all()))

    def sample_network_state(self, network_state: NetworkState, seeds: Sequence[int]) -> PairedSamples:
        """Replicate the base network and `network_state` on `seeds`, which come from `get_confirmation_seeds`.

        Blocks on the worker pool, so it must not be called from a worker.
        """
        model = self._baseline.model
        before, after = run_paired_replications(
            self._baseline,
            network_state,
            seeds,
            all_emissions=False,
            micro_junctions=self._initial_inside,
            get_simulator=self._get_simulator,
        )
        self.inside = np.logical_or.reduce([self.inside, *(replication.affected for replication in before)])
        self._replications |= dict(zip(seeds, zip(before, after, strict=True), strict=True))
        edges, starts = model.get_edge_routes(before[0].assignment)
        enters_subarea = np.logical_or.reduceat(self.inside[model.network.target][edges], starts[:-1])
        before_kpis, after_kpis = ([replication.run.kpis for replication in arm] for arm in (before, after))
        return PairedSamples(seeds, {"reassigned": before_kpis}, after_kpis, int(enters_subarea.sum()))

    def export_pair(self, network_state: NetworkState, seed: int, output_directory: Path) -> None:
        """Write the subareas as they were simulated on `seed`, as micro-before.sumocfg and micro-after.sumocfg."""
        for name, replication in zip(("micro-before", "micro-after"), self._replications[seed], strict=True):
            self._get_simulator(replication.affected).export_files(replication.assignment, seed, output_directory, name)

    def _get_simulator(self, affected: Flags) -> HybridSimulator:
        baseline, inside = self._baseline, self._initial_inside | affected
        simulator = HybridSimulator(
            *(baseline.model, baseline.simulator.builder, baseline.worker_pool.execute_job),
            inside=inside,
            worker_count=baseline.worker_pool.worker_count,
            process_slots=self._process_slots,
        )
        return self._simulators.setdefault(inside.tobytes(), simulator)  # the stored one has built its networks
