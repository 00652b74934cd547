"""Measures the gain of one step of a search in microscopic SUMO, one seed at a time.

The mesoscopic model gives each junction a capacity in isolation. It has no blocking between close junctions and no
queue for one turn that holds up an approach, and a search selects exactly the edits that such errors favour.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Protocol

import numpy as np

from trafficopt.network.arrays import Flags, Floats
from trafficopt.traffic.chain import PairedChain, Replication
from trafficopt.traffic.equilibrium import Baseline
from trafficopt.traffic.micro.cordon import compute_route_times
from trafficopt.traffic.micro.samples import GainSample, compute_penalized_time_s
from trafficopt.traffic.micro.selection import select_affected_junctions
from trafficopt.traffic.micro.subarea import SubareaModel
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.user_model.gain_sampler import UserModelSampler
from trafficopt.traffic.user_model.model import UserMicroModel

# The prior standard deviation of a run, as shares of the simulated travel time, of each edge's time in overflow queues
# and of the whole network's travel time (reassignment).
_TRAVEL_TIME_NOISE, _QUEUE_NOISE, _REASSIGNMENT_NOISE = 0.01, 0.2, 2e-4
_MESOSCOPIC_NOISE = 0.005  # of a paired difference, as a share of the travel time
_QUEUE_THRESHOLD_S = 30.0  # a mean delay above this on one edge is an overflow queue, not a wait for one green or gap
_UNRECOVERABLE_LOSS_FACTOR = 3.0  # times the estimated gain; rerouting does not recover a larger loss
_MAX_WARM_UP_COUNT = 2
_WARM_UP_SEED_OFFSET = 1000  # stays within the namespace of the search's seeds


class GainSampler(Protocol):
    """Measures the gain of one assignment over another."""

    def select_junctions(self, before: Assignment, after: Assignment) -> Flags:
        """Flag the junctions that `sample_gains` simulates. Steps with none in common can be tested independently."""

    def sample_gains(self, before: Assignment, after: Assignment, seeds: Sequence[int]) -> Iterator[GainSample]:
        """Yield the gain of `after` over `before` on each seed, lazily. Do not iterate in a worker of the pool."""


@dataclass(frozen=True, eq=False)
class _SubareaRun:
    edge_s: Floats
    total_s: float  # of the whole network: microscopic in the subarea, and by the route model outside
    simulated_s: float


@dataclass(frozen=True, eq=False)
class SubareaSampler:
    """For an imported city: microscopic SUMO on every junction that the step affects, and the route model elsewhere."""

    baseline: Baseline
    counts_persons: bool = False

    def select_junctions(self, before: Assignment, after: Assignment) -> Flags:
        return select_affected_junctions(self.baseline.model, before, after)

    def sample_gains(self, before: Assignment, after: Assignment, seeds: Sequence[int]) -> Iterator[GainSample]:
        """Yield the pairs of a `PairedChain`, as in the confirmation.

        On the first routes, a queue that only microscopic SUMO has grows without limit, and a few vehicles more or less
        in it outweigh the step. While there is one, the first pairs are a warm-up.
        """
        model, inside = self.baseline.model, self.select_junctions(before, after)
        states = before.network_state.build_control_state(after.network_state), after.network_state
        chain = PairedChain(model, self.baseline.worker_pool.executor, before, states, inside, inside)
        chain_seeds = [*seeds, *(seed + _WARM_UP_SEED_OFFSET for seed in seeds[:_MAX_WARM_UP_COUNT])]
        before_s, after_s = (model.estimate_total_s(arm, counts_persons=self.counts_persons) for arm in (before, after))
        estimate_s, warm_up_s, sample_count = abs(before_s - after_s), 0.0, 0
        for index, pair in enumerate(
            chain.iterate_pairs(chain_seeds, partial(self._simulate_subarea, SubareaModel(model, inside)))
        ):
            noise_s = float(np.sqrt(sum(map(self._compute_variance, pair))))
            sample = GainSample(
                pair[0].run.total_s - pair[1].run.total_s, noise_s, sum(arm.run.simulated_s for arm in pair)
            )
            if (
                not sample_count
                and index < _MAX_WARM_UP_COUNT
                and max(map(self._sum_unexpected_queues, pair)) > estimate_s
                and sample.gain_s + noise_s > -_UNRECOVERABLE_LOSS_FACTOR * estimate_s
            ):
                warm_up_s += sample.simulated_s
                continue
            yield replace(sample, simulated_s=sample.simulated_s + warm_up_s)
            warm_up_s, sample_count = 0.0, sample_count + 1
            if sample_count == len(seeds):
                return

    def _simulate_subarea(
        self, subarea: SubareaModel, assignment: Assignment, seed: int, affected: Flags
    ) -> _SubareaRun:
        model, execute_job = self.baseline.model, self.baseline.worker_pool.execute_job
        run = subarea.run_simulation(assignment, compute_route_times(model, assignment, seed), seed, execute_job, 0.0)
        total_s = model.estimate_total_s(assignment, counts_persons=self.counts_persons)
        if not run:
            return _SubareaRun(np.full(model.graph.edge_count, np.nan), total_s, 0.0)
        replaced_s = float(run.trips.source_model_s.sum())
        if self.counts_persons and len(run.trips.buses):  # the run's travel time counts each bus as one car
            bus_error_s = (run.trip_s - run.trips.source_model_s)[len(run.trips.trips) :].sum()
            total_s += float((model.buses.get_line_weights(True)[-1] - 1) * bus_error_s)
        return _SubareaRun(run.edge_s, total_s + compute_penalized_time_s(run.kpis) - replaced_s, replaced_s)

    def _compute_variance(self, arm: Replication[_SubareaRun]) -> float:
        free_flow_s = self.baseline.model.network.length_m / arm.assignment.network_state.speed_mps
        return (
            float(np.square(_QUEUE_NOISE * self._compute_queue_times(arm, free_flow_s)).sum())
            + (_TRAVEL_TIME_NOISE * arm.run.simulated_s) ** 2
            + (_REASSIGNMENT_NOISE * arm.run.total_s) ** 2
        )

    def _sum_unexpected_queues(self, arm: Replication[_SubareaRun]) -> float:
        """Return the vehicle-seconds of the queues in the run that the route model does not have."""
        model = self.baseline.model
        expected_s = model.compute_edge_vehicle_seconds(arm.assignment) / model.get_edge_counts(arm.assignment).clip(1)
        return float(self._compute_queue_times(arm, expected_s).sum())

    def _compute_queue_times(self, arm: Replication[_SubareaRun], reference_s: Floats) -> Floats:
        """Return each edge's vehicle-seconds in overflow queues, measured from the travel times `reference_s`."""
        excess_s = np.nan_to_num(arm.run.edge_s - reference_s - _QUEUE_THRESHOLD_S).clip(0)
        return excess_s * self.baseline.model.get_edge_counts(arm.assignment)


@dataclass(frozen=True, eq=False)
class MesoscopicSampler:
    """Runs the whole network in mesoscopic SUMO."""

    baseline: Baseline
    car_occupancy: float | None = None  # as in `compute_penalized_time_s`

    def select_junctions(self, before: Assignment, after: Assignment) -> Flags:
        return np.ones(len(self.baseline.model.network.junctions), dtype=bool)

    def sample_gains(self, before: Assignment, after: Assignment, seeds: Sequence[int]) -> Iterator[GainSample]:
        executor, run_simulation = self.baseline.worker_pool.executor, self.baseline.simulator.run_simulation
        for seed in seeds:
            runs = executor.map(run_simulation, (before, after), repeat(seed))
            before_s, after_s = (compute_penalized_time_s(run.kpis, self.car_occupancy) for run in runs)
            yield GainSample(before_s - after_s, _MESOSCOPIC_NOISE * before_s, before_s)


def create_gain_sampler(baseline: Baseline, *, micro: bool = True, counts_persons: bool = False) -> GainSampler:
    """Return the sampler for the network of `baseline`. With `counts_persons` it measures person time.

    A test on a user's SUMO model is a run of the whole model, so without `micro` it is mesoscopic.
    """
    if not baseline.model.network.sumo:
        return SubareaSampler(baseline, counts_persons)
    car_occupancy = baseline.model.buses.car_occupancy if counts_persons else None
    if micro:
        return UserModelSampler(baseline, UserMicroModel(baseline), car_occupancy)
    return MesoscopicSampler(baseline, car_occupancy)
