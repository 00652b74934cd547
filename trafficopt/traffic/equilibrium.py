"""The route model's static equilibrium, and its equilibration against SUMO's travel times."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial

import numpy as np
import pandas as pd

from trafficopt.core.errors import RunError
from trafficopt.core.offloading import mark_offloadable
from trafficopt.network.arrays import Floats
from trafficopt.network.state import NetworkState
from trafficopt.traffic.routing.model import REFINED, Assignment, RouteModel, StoppingRule
from trafficopt.traffic.simulator import SimulationResult, Simulator
from trafficopt.traffic.worker_pool import WorkerPool

_COLD_START = StoppingRule(1e-5, 14)
_CORRECTION_STEPS = (0.55, 0.45, 0.35, 0.35, 0.3, 0.3, 0.25, 0.2)


class SeedPurpose(IntEnum):
    """A namespace of SUMO seeds. Namespaces are disjoint, so the confirmation is independent of the search."""

    EQUILIBRATION = 0
    SEARCH = 1
    CONFIRMATION = 2


def derive_sumo_seed(seed: int, purpose: SeedPurpose, index: int) -> int:
    """Return SUMO seed number `index` for `purpose`, in a study with the random seed `seed`."""
    return (seed % 100_000 * len(SeedPurpose) + purpose) * 5000 + index


@dataclass(frozen=True, eq=False)
class Baseline:
    """The base network at equilibrium in SUMO, in one period."""

    simulator: Simulator
    assignment: Assignment
    seed: int
    worker_pool: WorkerPool

    @property
    def model(self) -> RouteModel:
        return self.simulator.model

    @cached_property
    def runs(self) -> tuple[SimulationResult, ...]:
        """The results of `assignment` on the search's first two seeds."""
        return self.run_seed_pair(SeedPurpose.SEARCH, 0)

    def run_seed_pair(self, purpose: SeedPurpose, first_index: int) -> tuple[SimulationResult, ...]:
        """Simulate `assignment` concurrently on the seeds `first_index` and `first_index + 1` of `purpose`."""
        seeds = [derive_sumo_seed(self.seed, purpose, first_index + offset) for offset in (0, 1)]
        return tuple(self.worker_pool.executor.map(partial(self.simulator.run_simulation, self.assignment), seeds))


@mark_offloadable
def compute_static_equilibrium(model: RouteModel) -> Assignment:
    """Return the uncorrected route model's equilibrium, with junction control set for its flows. It has no seed."""
    rng = np.random.default_rng(0)
    assignment = model.assign_initial_routes(rng)
    if model.trips.sumo_vehicles:  # the user's routes are the equilibrium; only those that use a closed edge change
        assignment = model.update_junction_control(assignment, model.find_busy_junctions(assignment))
        return model.solve(model.anchor_routes(assignment), REFINED, rng)
    flow = assignment.flow

    def update_control(current: Assignment, index: int) -> Assignment:
        nonlocal flow
        if index % 2:
            return current
        flow = (flow + 2 * current.flow) / 3  # damped, or the flows of two conflicting movements would oscillate
        return model.rebuild_trees(model.update_junction_control(current, model.find_busy_junctions(current), flow))

    return model.solve(model.solve(assignment, _COLD_START, rng, update_control), REFINED, rng)


def compute_equilibration_iterations(model: RouteModel, assignment: Assignment) -> int:
    """Return the number of iterations, of two SUMO runs each: 3 for a city, and up to 8 where runs are fast."""
    if model.trips.sumo_vehicles:  # the routes do not change, so further runs would measure the same times
        return 1
    run_cost = int(model.get_edge_counts(assignment).sum()) + 30 * len(model.trips)
    return min(max(round(6e6 / run_cost), 3), len(_CORRECTION_STEPS))


def equilibrate_baseline(
    simulator: Simulator, assignment: Assignment, seed: int, worker_pool: WorkerPool, iteration_count: int | None = None
) -> Baseline:
    """Correct the delay parameters of `assignment` towards SUMO's edge travel times, and reassign the trips.

    Each of the `iteration_count` iterations (default: 3 to 8) runs SUMO on two seeds derived from `seed`.
    """
    model, rng = simulator.model, np.random.default_rng([seed, SeedPurpose.EQUILIBRATION])
    if model.trips.sumo_vehicles:  # correct the delays, but keep the user's routes
        measured_s = compute_mean_edge_times(
            Baseline(simulator, assignment, seed, worker_pool).run_seed_pair(SeedPurpose.EQUILIBRATION, 0)
        )
        for step in _CORRECTION_STEPS:
            assignment = model.correct_delays(assignment, measured_s, step)
        return Baseline(simulator, model.anchor_routes(assignment), seed, worker_pool)
    steps = _CORRECTION_STEPS[: iteration_count or compute_equilibration_iterations(model, assignment)]
    for index, step in enumerate(steps):
        runs = Baseline(simulator, assignment, seed, worker_pool).run_seed_pair(SeedPurpose.EQUILIBRATION, 2 * index)
        assignment = model.correct_delays(assignment, compute_mean_edge_times(runs), step)
        if index < len(steps) - 1:
            # Update junction control for the corrected flows; otherwise retiming a junction at an edit counts as that
            # edit's gain.
            for _ in range(2):
                assignment = model.update_junction_control(
                    model.solve(assignment, REFINED, rng), model.find_busy_junctions(assignment)
                )
        assignment = model.solve(assignment, REFINED, rng)
    return Baseline(simulator, model.solve(assignment, REFINED, rng), seed, worker_pool)


def compute_mean_edge_times(runs: tuple[SimulationResult, ...]) -> Floats:
    """Return each edge's mean travel time in seconds over the `runs` that measured it; NaN if none did."""
    return pd.DataFrame(np.column_stack([run.edge_s for run in runs])).mean(axis=1).to_numpy()


@mark_offloadable
def reassign_for_simulation(
    model: RouteModel, assignment: Assignment, network_state: NetworkState, rng: np.random.Generator
) -> Assignment:
    """Return the refined equilibrium under `network_state`. Raises `RunError` if a trip has no route."""
    assignment = model.solve(model.reassign_with_warm_start(assignment, network_state, rng), REFINED, rng)
    if assignment.unroutable_count:
        raise RunError(f"The plan leaves {assignment.unroutable_count:,} trips without a route.")
    return assignment
