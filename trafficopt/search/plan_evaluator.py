"""Paired evaluation of plans on the whole network in mesoscopic SUMO, in every period."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trafficopt.core.errors import RunError
from trafficopt.edits import Plan, apply_plan
from trafficopt.search.budget import SearchBudget
from trafficopt.traffic.equilibrium import Baseline, SeedPurpose, derive_sumo_seed, reassign_for_simulation
from trafficopt.traffic.objective import DEFAULT_OBJECTIVE, Objective
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.simulator import SimulationResult

_SEED_COUNT = 2
_LOSS_Z = 2.0  # each false rejection costs a bisection
_PRIOR_NOISE_PCT = 0.3  # the standard deviation of a gain between seeds, until it has been measured


@dataclass(eq=False)
class PlanState:
    """A plan with its assignment and its SUMO runs so far, in the order of the search's seeds."""

    plan: Plan
    assignment: Assignment
    runs: list[SimulationResult] = field(default_factory=list)
    other_peak: PlanState | None = None


class PlanEvaluator:
    """Holds the best plan so far, and compares other plans with it on the same seeds."""

    def __init__(
        self,
        baselines: Sequence[Baseline],
        budget: SearchBudget,
        on_improvement: Callable[[Plan], None] = lambda plan: None,
        kept_edits: Plan = (),
        objective: Objective = DEFAULT_OBJECTIVE,
    ) -> None:
        """The initial plan is `kept_edits`, and gains are relative to it."""
        self._baselines, self._budget, self.baseline = baselines, budget, baselines[0]
        self._on_improvement, self._objective = on_improvement, objective
        self.base = _build_plan_state((), baselines)
        self.initial = self.best = _build_plan_state(kept_edits, baselines) if kept_edits else self.base
        self.evaluation_log: list[tuple[int, float, bool]] = []  # runs used, gain over `initial`, whether accepted
        self.errors: list[str] = []
        self._variances = [_PRIOR_NOISE_PCT**2]

    @property
    def available_run_count(self) -> int:
        """For the first period. One run is reserved for the other peak, so that no plan is accepted without it."""
        return self._budget.sumo_runs - self._budget.used_run_count - bool(self.base.other_peak)

    def accept_plan(self, plan: Plan) -> bool:
        """Make `plan` the best plan and return True, unless it loses beyond the noise.

        It is compared with the best plan in the first period, and with the initial plan in the other peak. A user's
        SUMO model is calibrated microscopically, so a mesoscopic loss in its first period does not count.
        """
        self._budget.evaluated_plan_count += 1
        rng = np.random.default_rng([self.baseline.seed, self._budget.evaluated_plan_count])
        try:
            state = PlanState(plan, _reassign_routes(self.baseline, self.best.assignment, plan, rng))
            gains = self.measure_gains(self.best, state, min(_SEED_COUNT, self.available_run_count))
            is_accepted = bool(self.baseline.model.network.sumo) or not self._is_loss(gains)
            if is_accepted and self.initial.other_peak and self.best.other_peak:
                assignment = _reassign_routes(self._baselines[1], self.best.other_peak.assignment, plan, rng)
                state.other_peak, seed_count = (
                    PlanState(plan, assignment),
                    min(_SEED_COUNT, self.available_run_count + 1),
                )
                is_accepted = not self._is_loss(
                    self.measure_gains(self.initial.other_peak, state.other_peak, seed_count, peak_index=1)
                )
        except RunError as error:  # only this plan fails
            self.errors.append(str(error))
            return False
        total_gain = float(np.mean(self._compute_paired_gains(self.initial, state)))
        self.evaluation_log.append((self._budget.used_run_count, total_gain, is_accepted))
        if is_accepted:
            self._variances += [float(np.var(gains, ddof=1))] if len(gains) > 1 else []
            self.best = state
            self._on_improvement(plan)
        return is_accepted

    def measure_gains(self, before: PlanState, after: PlanState, seed_count: int, peak_index: int = 0) -> list[float]:
        """Return the gain on each seed that both states have, after running any of the first `seed_count` seeds."""
        baseline = self._baselines[peak_index]
        futures = [
            (
                state,
                baseline.worker_pool.executor.submit(
                    baseline.simulator.run_simulation,
                    state.assignment,
                    derive_sumo_seed(baseline.seed, SeedPurpose.SEARCH, seed_index),
                ),
            )
            for state in (before, after)
            for seed_index in range(len(state.runs), max(seed_count, 1))
        ]
        self._budget.used_run_count += len(futures)
        for state, future in futures:
            state.runs.append(future.result())
        return self._compute_paired_gains(before, after)

    def _is_loss(self, gains: Sequence[float]) -> bool:
        """Return whether the mean of `gains` is more than `_LOSS_Z` standard errors below zero."""
        return bool(-np.mean(gains) > _LOSS_Z * np.sqrt(np.mean(self._variances) / len(gains)))

    def _compute_paired_gains(self, before: PlanState, after: PlanState) -> list[float]:
        return [
            self._objective.compute_measured_gain(run_before.kpis, run_after.kpis)
            for run_before, run_after in zip(before.runs, after.runs, strict=False)
        ]


def _reassign_routes(baseline: Baseline, assignment: Assignment, plan: Plan, rng: np.random.Generator) -> Assignment:
    return reassign_for_simulation(baseline.model, assignment, apply_plan(baseline.model.network, plan), rng)


def _build_plan_state(plan: Plan, baselines: Sequence[Baseline]) -> PlanState:
    baseline, *other_baselines = baselines
    if plan:
        assignment = _reassign_routes(baseline, baseline.assignment, plan, np.random.default_rng(0))
        baseline = replace(baseline, assignment=assignment)
    other_peak = _build_plan_state(plan, other_baselines) if other_baselines else None
    return PlanState(plan, baseline.assignment, list(baseline.runs), other_peak)
