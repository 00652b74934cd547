"""Paired replications of the base network and an edited state, with the same reassignment effort in both arms."""

from collections.abc import Callable, Sequence
from itertools import batched

import numpy as np

from trafficopt.network.arrays import Flags
from trafficopt.network.state import NetworkState
from trafficopt.traffic.chain import PairedChain, Replication
from trafficopt.traffic.equilibrium import Baseline, SeedPurpose, derive_sumo_seed, reassign_for_simulation
from trafficopt.traffic.micro.selection import select_affected_junctions
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.simulator import SimulationResult, Simulator

type CityReplication = Replication[SimulationResult]

CHAIN_COUNT, CHAIN_LENGTH = 2, 5
MESO_WARM_UP_COUNT, MICRO_WARM_UP_COUNT = 1, 3  # pairs at the start of a chain; the baseline is a mesoscopic one
RUNS_PER_CHAIN = 2 * (CHAIN_LENGTH + MESO_WARM_UP_COUNT)  # mesoscopic, in both arms together
_STAGES_PER_ATTEMPT = 3


def get_confirmation_seeds(seed: int, chain_count: int, *, attempt: int = 1, stage: int = 0) -> list[int]:
    """Return `CHAIN_LENGTH` seeds per chain. They differ by `attempt` and `stage` (0: mesoscopic; then microscopic).

    The seeds before each chain's first are reserved for its warm-up runs.
    """
    first_chain = ((attempt - 1) * _STAGES_PER_ATTEMPT + stage) * CHAIN_COUNT
    return [
        derive_sumo_seed(seed, SeedPurpose.CONFIRMATION, chain * (CHAIN_LENGTH + MICRO_WARM_UP_COUNT) + index)
        for chain in range(first_chain, first_chain + chain_count)
        for index in range(MICRO_WARM_UP_COUNT, MICRO_WARM_UP_COUNT + CHAIN_LENGTH)
    ]


def assign_arms(baseline: Baseline, network_state: NetworkState) -> tuple[Assignment, Assignment]:
    """Return the route model's equilibria without and with the plan that leads to `network_state`."""
    before, after = (
        reassign_for_simulation(baseline.model, baseline.assignment, state, np.random.default_rng(0))
        for state in (baseline.model.network.initial_state, network_state)
    )
    return before, after


def run_paired_replications(
    baseline: Baseline,
    network_state: NetworkState,
    seeds: Sequence[int],
    *,
    all_emissions: bool = True,
    micro_junctions: Flags | None = None,
    get_simulator: Callable[[Flags], Simulator] | None = None,
) -> tuple[list[CityReplication], list[CityReplication]]:
    """Return the replications without and with `network_state`, on `seeds` from `get_confirmation_seeds`.

    Each `CHAIN_LENGTH` seeds form an independent `PairedChain`, so the replications sample different equilibria. The
    routes of a user's SUMO model are not corrected. In a microscopic confirmation, `get_simulator` returns the
    simulator that runs the affected junctions and `micro_junctions` microscopically. Do not call this from a pool
    worker.
    """
    model, control_state = baseline.model, baseline.model.network.initial_state.build_control_state(network_state)
    warm_up_count = MESO_WARM_UP_COUNT if micro_junctions is None else MICRO_WARM_UP_COUNT
    chain = PairedChain(
        *(model, baseline.worker_pool.executor, baseline.assignment),
        states=[control_state, network_state] if network_state.diff(control_state) else [control_state],
        affected=select_affected_junctions(model, *assign_arms(baseline, network_state)),
        micro_junctions=micro_junctions,
        extension_count=warm_up_count,
    )

    def simulate_assignment(assignment: Assignment, seed: int, affected: Flags) -> SimulationResult:
        simulator = get_simulator(affected) if get_simulator else baseline.simulator
        return simulator.run_simulation(assignment, seed, all_emissions=all_emissions and seed in seeds)

    def run_chain(chain_seeds: Sequence[int]) -> list[list[CityReplication]]:
        if model.trips.sumo_vehicles:
            return [next(chain.iterate_pairs([seed], simulate_assignment)) for seed in chain_seeds]
        warm_up_seeds = range(chain_seeds[0] - warm_up_count, chain_seeds[0])
        return list(chain.iterate_pairs([*warm_up_seeds, *chain_seeds], simulate_assignment))[warm_up_count:]

    chains = baseline.worker_pool.map_concurrently(run_chain, batched(seeds, CHAIN_LENGTH, strict=True))
    return [pair[0] for pairs in chains for pair in pairs], [pair[-1] for pairs in chains for pair in pairs]
