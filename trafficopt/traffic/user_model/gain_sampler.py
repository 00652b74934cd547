"""Measures the gain of one step of a search in a user's own microscopic configuration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, repeat

import numpy as np
import pandas as pd

from trafficopt.network.arrays import Flags, Floats
from trafficopt.traffic.equilibrium import Baseline
from trafficopt.traffic.micro.samples import GainSample, compute_penalized_time_s
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.sumo.run import SimulationOutput
from trafficopt.traffic.sumo.signal_programs import PROGRAM_ARRAYS
from trafficopt.traffic.user_model.model import UserMicroModel
from trafficopt.traffic.user_model.totals import compute_paired_kpis

_NOISE_RANGE = (0.01, 0.02)  # of a paired difference, as shares of the travel time; a few seeds estimate it poorly
_GRIDLOCK_LOSS_SHARE = 0.05  # in mesoscopic SUMO
_MIN_DETECTABLE_GAIN = 0.4  # in standard deviations of one sample; a smaller estimate cannot pass a test
_SPILLOVER_SHARE = 0.5  # the prior standard deviation of the effect on remote trips, as a share of the local gain
_SIGNIFICANT_Z = 2.0
_NOISE_SEED_COUNT, _CONCURRENT_SEED_COUNT = 4, 2


@dataclass(frozen=True, eq=False)
class UserModelSampler:
    """Runs the whole model, but weights the trips that the step cannot affect directly by their precision.

    A trip is local if it passes an edited junction, changes its route, or is not one of the route model's (a bus or a
    person). The others are remote: they carry much of the noise and little of the effect.
    """

    baseline: Baseline
    micro_model: UserMicroModel
    car_occupancy: float | None = None  # as in `compute_penalized_time_s`

    def select_junctions(self, before: Assignment, after: Assignment) -> Flags:
        return self.micro_model.inside

    def sample_gains(self, before: Assignment, after: Assignment, seeds: Sequence[int]) -> Iterator[GainSample]:
        """Yield one sample per seed; only a mesoscopic one if the step gridlocks, and none if it is below the noise."""
        # Mesoscopic SUMO is no guide to signal control, so it neither rejects nor credits such a step.
        is_signal_step = bool(after.network_state.diff(before.network_state).arrays & PROGRAM_ARRAYS)
        mesoscopic_gain_s = 0.0 if is_signal_step else self._measure_mesoscopic_gain(before, after, seeds[0])
        if mesoscopic_gain_s < -_GRIDLOCK_LOSS_SHARE * before.total_s:  # a gridlocked run takes ten times as long
            yield GainSample(mesoscopic_gain_s, 0.0, 0.0)
            return
        remote_ids = self._list_remote_vehicles(before, after)
        local_noise_s, remote_noise_s = self._measure_noise(remote_ids, seeds[:_NOISE_SEED_COUNT])
        estimate_total_s = partial(self.baseline.model.estimate_total_s, counts_persons=bool(self.car_occupancy))
        if (
            max(estimate_total_s(before) - estimate_total_s(after), mesoscopic_gain_s)
            < _MIN_DETECTABLE_GAIN * local_noise_s
        ):
            return
        for seed_batch in batched(seeds, _CONCURRENT_SEED_COUNT, strict=False):
            # The runs of `before` are usually cached.
            arms = [self.micro_model.run_network_state(arm.network_state, seed_batch) for arm in (before, after)]
            pairs = [self._split_travel_times(runs, remote_ids) for runs in zip(*arms, strict=True)]
            simulated_s = float(sum(before_s.sum() for before_s, _ in pairs))
            for before_s, after_s in pairs:
                local_s, remote_s = before_s - after_s
                gain_s, noise_s = combine_gains(local_s, remote_s, local_noise_s, remote_noise_s)
                # A gain that stands out from the measured noise is credited even where the screening missed it.
                yield GainSample(gain_s, noise_s, simulated_s, max(mesoscopic_gain_s, gain_s - noise_s))
                simulated_s = 0.0

    def measure_line_times(self, assignment: Assignment, seeds: Sequence[int]) -> list[tuple[str, float, float]]:
        """Return each bus line's name and its mean journey time in the initial state and in that of `assignment`."""
        model = self.baseline.model
        if not model.buses.lines:
            return []
        before, after = (
            pd.DataFrame(
                compute_paired_kpis(model, [run])[0].line_times_s
                for run in self.micro_model.run_network_state(state, seeds[:_NOISE_SEED_COUNT])
            ).mean()
            for state in (model.network.initial_state, assignment.network_state)
        )
        return [
            (line.name, before[line], after[line]) for line in model.buses.lines if line in before and line in after
        ]

    def _measure_mesoscopic_gain(self, before: Assignment, after: Assignment, seed: int) -> float:
        baseline = self.baseline
        runs = baseline.worker_pool.executor.map(baseline.simulator.run_simulation, (before, after), repeat(seed))
        before_s, after_s = (compute_penalized_time_s(run.kpis, self.car_occupancy) for run in runs)
        return before_s - after_s

    def _list_remote_vehicles(self, before: Assignment, after: Assignment) -> np.ndarray:
        """Return the ids of the vehicles that have one route in both assignments, and pass no edited junction."""
        model, network = self.baseline.model, self.baseline.model.network
        junctions = after.network_state.diff(before.network_state).junctions
        is_adjacent = np.isin(network.source, junctions) | np.isin(network.target, junctions)
        old_routes, new_routes = (
            np.split(edges, offsets[1:-1]) for edges, offsets in map(model.get_edge_routes, (before, after))
        )
        is_remote = [
            np.array_equal(old, new) and not is_adjacent[old].any()
            for old, new in zip(old_routes, new_routes, strict=True)
        ]
        vehicles = model.trips.sumo_vehicles
        return np.array(vehicles.ids if vehicles else range(len(model.trips))).astype(str)[is_remote]

    def _measure_noise(self, remote_ids: np.ndarray, seeds: Sequence[int]) -> Floats:
        """Return the standard deviation of a difference in the local and in the remote time.

        It comes from the untouched model on `seeds`, whose runs all steps share.
        """
        runs = self.micro_model.run_network_state(self.baseline.model.network.initial_state, seeds)
        times_s = np.concatenate([self._split_travel_times([run], remote_ids) for run in runs])
        deviation_s = times_s.std(axis=0, ddof=1) if len(runs) > 1 else np.inf
        return np.clip(np.sqrt(2) * deviation_s, *np.outer(_NOISE_RANGE, times_s.mean(axis=0)))

    def _split_travel_times(self, runs: Sequence[SimulationOutput], remote_ids: np.ndarray) -> Floats:
        """Return the local and the remote vehicle-seconds of each of the paired `runs`. All penalties are local."""
        times_s = []
        for run, kpis in zip(runs, compute_paired_kpis(self.baseline.model, runs), strict=True):
            # The user's `end` may truncate trips.
            total_s = compute_penalized_time_s(replace(kpis, unfinished=0), self.car_occupancy)
            remote_s = (run.driving_s + run.waiting_s)[np.isin(run.vehicle_ids, remote_ids)].sum()
            times_s.append((total_s - remote_s, remote_s))
        return np.array(times_s)


def combine_gains(local_s: float, remote_s: float, local_noise_s: float, remote_noise_s: float) -> tuple[float, float]:
    """Return the whole model's gain and its standard deviation.

    `remote_s` is shrunk towards zero by the ratio of its plausible size to its noise. A significant loss is not.
    """
    prior_variance = (_SPILLOVER_SHARE * local_s) ** 2
    is_significant_loss = remote_s < -_SIGNIFICANT_Z * remote_noise_s
    weight = 1.0 if is_significant_loss else prior_variance / max(prior_variance + remote_noise_s**2, 1e-9)
    return float(local_s + weight * remote_s), float(np.hypot(local_noise_s, weight * remote_noise_s))
