"""A chain of paired runs, along which each arm approaches its own equilibrium in SUMO with the same effort."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.state import NetworkState
from trafficopt.traffic.equilibrium import reassign_for_simulation
from trafficopt.traffic.micro.selection import select_affected_junctions
from trafficopt.traffic.routing.model import CONVERGED, EXACT, Assignment, RouteModel

_CORRECTION_STEPS = (0.55, 0.4, 0.3)  # the last one repeats


class MeasuredRun(Protocol):
    @property
    def edge_s(self) -> Floats:
        """The mean time on each edge, or NaN where it was not measured."""


@dataclass(frozen=True, eq=False)
class Replication[Run: MeasuredRun]:
    """The assignment for one seed, and SUMO's result for it."""

    seed: int
    assignment: Assignment
    run: Run
    affected: Flags  # the junctions at which its arm has its own corrections


@dataclass(frozen=True, eq=False)
class PairedChain:
    """Compares `states`, the first of which is the reference, starting from the routes and delays of `start`.

    At the junctions `affected`, each arm accumulates the corrections from its own runs, so that its drivers learn to
    avoid the queues that it causes. Elsewhere all arms share the corrections from the reference's runs: separate ones
    would shift traffic at random across the network, with a noise larger than most gains.
    """

    model: RouteModel
    executor: Executor
    start: Assignment
    states: Sequence[NetworkState]
    affected: Flags
    # Microscopic flows differ from those of `start`, so the assumed control of these follows the reference's flows.
    micro_junctions: Flags | None = None
    # Corrections divert traffic to other junctions, so after each of this many first pairs those join `affected`.
    extension_count: int = 0

    def iterate_pairs[Run: MeasuredRun](
        self, seeds: Iterable[int], simulate: Callable[[Assignment, int, Flags], Run]
    ) -> Iterator[list[Replication[Run]]]:
        """Yield, lazily, one replication per state for each seed. Do not iterate in a worker of `executor`.

        `simulate` receives an assignment, its seed and the affected junctions, which are the same within a pair.
        """
        common, affected, pair = self.start, self.affected, list[Replication[Run]]()
        for index, seed in enumerate(seeds):
            starts = [common] * len(self.states)
            if pair:
                step = _CORRECTION_STEPS[min(index, len(_CORRECTION_STEPS)) - 1]
                if index <= self.extension_count:
                    affected = affected | select_affected_junctions(self.model, pair[0].assignment, pair[-1].assignment)
                common = self.executor.submit(self._correct_common, common, pair[0], affected, step).result()
                starts = [self._correct_arm(common, replication, affected, step) for replication in pair]
            pair = list(
                self.executor.map(partial(self._run_replication, simulate, seed, affected), starts, self.states)
            )
            yield pair

    def _correct_common[Run: MeasuredRun](
        self, common: Assignment, reference: Replication[Run], affected: Flags, step: float
    ) -> Assignment:
        model = self.model
        measured_s = np.where(affected[model.network.target], np.nan, reference.run.edge_s)
        if self.micro_junctions is not None:
            is_micro = self.micro_junctions | affected
            junctions = [index for index in model.find_busy_junctions(common) if is_micro[index]]
            common = model.update_junction_control(common, junctions, reference.assignment.flow)
        if np.isnan(measured_s).all():
            return common
        common = model.correct_delays(common, measured_s, step, reference.assignment)
        return model.solve(common, EXACT, np.random.default_rng(reference.seed))

    def _correct_arm[Run: MeasuredRun](
        self, common: Assignment, previous: Replication[Run], affected: Flags, step: float
    ) -> Assignment:
        is_affected = affected[self.model.network.target]
        measured_s = np.where(is_affected, previous.run.edge_s, np.nan)
        corrected = self.model.correct_delays(previous.assignment, measured_s, step)
        return self.model.copy_corrections(common, corrected, is_affected)

    def _run_replication[Run: MeasuredRun](
        self,
        simulate: Callable[[Assignment, int, Flags], Run],
        seed: int,
        affected: Flags,
        start: Assignment,
        state: NetworkState,
    ) -> Replication[Run]:
        rng = np.random.default_rng(seed)
        assignment = self.model.solve(reassign_for_simulation(self.model, start, state, rng), CONVERGED, rng)
        run = simulate(assignment, seed, affected)
        return Replication(seed, replace(assignment, trees=self.start.trees), run, affected)  # shares the trees
