"""Tests proposed steps in SUMO against the incumbent plan, the most promising per CPU second first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from trafficopt.core.errors import RunError
from trafficopt.edits import Plan
from trafficopt.network.arrays import Flags
from trafficopt.search.gain_test import SEARCH_Z, GainTestResult, run_gain_test
from trafficopt.search.lane_sensitivity import compute_retained_share, estimate_variant_gains
from trafficopt.search.posterior import PRIOR_SHARE, Footprint, Gaussian, SharePosterior, build_footprint
from trafficopt.search.problem import MIN_GAIN_PCT, SearchProblem
from trafficopt.search.pruning import assign_plan
from trafficopt.traffic.micro.gain_sampling import GainSampler
from trafficopt.traffic.routing.model import CONVERGED, Assignment
from trafficopt.traffic.user_model.gain_sampler import UserModelSampler
from trafficopt.traffic.worker_pool import WorkerPool

_BATCH_SIZE = 4  # fixed, so that the result does not depend on the number of workers


@dataclass(frozen=True, eq=False)
class _Contender:
    step: Plan
    assignment: Assignment
    estimate_s: float
    footprint: Footprint


@dataclass(eq=False)
class Race:
    """A step is a few edits that are tested together. The results persist across calls of `select_steps`."""

    problem: SearchProblem
    sampler: GainSampler
    worker_pool: WorkerPool
    seeds: Sequence[int]  # common to all tests
    z: float = SEARCH_Z
    posterior: SharePosterior = field(default_factory=SharePosterior)
    results: dict[Plan, GainTestResult] = field(default_factory=dict)  # the last one of each step
    simulated_s: float = 0.0  # vehicle-seconds in all tests
    retained_shares: dict[Plan, float] = field(default_factory=dict)  # of each step's gain, under other lane counts
    # The prior share of a step, from the assignments before and after it and the junctions of its test.
    predict_share: Callable[[SearchProblem, Assignment, Assignment, Flags], Gaussian] = lambda *step: PRIOR_SHARE

    def build_footprint(self, before: Assignment, after: Assignment) -> Footprint:
        """Return the footprint of the step from `before` to `after`, with its prior share."""
        step = before, after, self.sampler.select_junctions(before, after)
        return replace(build_footprint(self.problem.model, *step), prior_share=self.predict_share(self.problem, *step))

    def select_steps(
        self,
        plan: Plan,
        assignment: Assignment,
        estimates_s: Mapping[Plan, float],
        has_budget: Callable[[], bool] = lambda: True,
    ) -> tuple[list[Plan], list[Plan]]:
        """Test the steps in `estimates_s` on top of `plan` and of those that pass. `assignment` is that of `plan`.

        The first batch is tested whatever `has_budget` returns. Returns the steps that passed, in an order in which
        each prefix is feasible, and those that failed or are infeasible.
        """
        pending, passed_steps, failed_steps = list(estimates_s), list[Plan](), list[Plan]()
        contenders = self._build_contenders(plan, assignment, pending, estimates_s)
        while batch := self._select_batch(contenders):
            results = self.worker_pool.map_concurrently(partial(self._run_test, assignment), batch)
            old_plan = plan
            for (contender, _), result in zip(batch, results, strict=True):
                self._record_result(contender, result)
                pending.remove(contender.step)
                contenders.remove(contender)
                if result.passed and (extended := self._assign_steps(plan, assignment, [contender.step])):
                    plan, assignment = plan + contender.step, extended[contender.step]
                    passed_steps.append(contender.step)
                else:
                    failed_steps.append(contender.step)
            if not has_budget():
                return passed_steps, failed_steps
            if plan != old_plan:
                contenders = self._build_contenders(plan, assignment, pending, estimates_s)
        return passed_steps, failed_steps + pending

    def _build_contenders(
        self, plan: Plan, assignment: Assignment, steps: Sequence[Plan], estimates_s: Mapping[Plan, float]
    ) -> list[_Contender]:
        """Return those of `steps` that may extend `plan`."""

        def build_contender(step: Plan, after: Assignment) -> _Contender:
            footprint = self.build_footprint(assignment, after)
            before_s, after_s = (
                self.problem.model.estimate_total_s(arm, counts_persons=self.problem.objective.counts_persons)
                for arm in (assignment, after)
            )
            return _Contender(step, after, max(before_s - after_s, estimates_s[step]), footprint)

        assignments = self._assign_steps(plan, assignment, steps)
        contenders = [build_contender(step, after) for step, after in assignments.items()]
        self._estimate_retained_shares(assignment, contenders)
        return contenders

    def _estimate_retained_shares(self, assignment: Assignment, contenders: Sequence[_Contender]) -> None:
        """Add the steps that `retained_shares` lacks."""
        new_contenders = [contender for contender in contenders if contender.step not in self.retained_shares]
        variant_gains = estimate_variant_gains(
            self.problem.model,
            [(assignment, contender.step) for contender in new_contenders],
            self.worker_pool.executor,
            counts_persons=self.problem.objective.counts_persons,
        )
        for contender, gains in zip(new_contenders, variant_gains, strict=True):
            self.retained_shares[contender.step] = compute_retained_share(contender.estimate_s, gains)

    def _assign_steps(self, plan: Plan, assignment: Assignment, steps: Sequence[Plan]) -> dict[Plan, Assignment]:
        """Return the assignment under `plan` and each of `steps`, except where that plan violates a rule."""

        def assign_step(step: Plan) -> Assignment | None:
            if self.problem.check_plan(plan + step).violations:
                return None
            after = assign_plan(self.problem.model, assignment, plan + step)
            return after and self.problem.model.solve(after, CONVERGED)

        assignments = self.worker_pool.executor.map(assign_step, steps)
        return {step: after for step, after in zip(steps, assignments, strict=True) if after}

    def _select_batch(self, contenders: Sequence[_Contender]) -> list[tuple[_Contender, Gaussian]]:
        """Return contenders with disjoint subareas, by upper confidence bound per cost, and their prior shares."""

        def compute_priority(entry: tuple[_Contender, Gaussian]) -> float:
            contender, share = entry
            retained_s = contender.estimate_s * self.retained_shares[contender.step]
            return retained_s * share.upper_bound / max(contender.footprint.run_cost_s, 1.0)

        shares = self.posterior.predict_shares([contender.footprint for contender in contenders])
        batch, is_occupied = [], np.zeros(len(self.problem.model.network.junctions), dtype=bool)
        for contender, share in sorted(zip(contenders, shares, strict=True), key=compute_priority, reverse=True):
            if not is_occupied[contender.footprint.tested_junctions].any():
                batch.append((contender, share))
                is_occupied |= contender.footprint.tested_junctions
        return batch[:_BATCH_SIZE]

    def _run_test(self, before: Assignment, entry: tuple[_Contender, Gaussian]) -> GainTestResult:
        contender, share = entry
        min_gain_s = MIN_GAIN_PCT / 100 * before.total_s * len(contender.step) / self.retained_shares[contender.step]
        samples = self.sampler.sample_gains(before, contender.assignment, self.seeds)
        try:
            result = run_gain_test(samples, contender.estimate_s, share, min_gain_s, self.z)
            # The route model has no times for a SUMO model's own buses, so `check_plan` cannot limit their delay.
            if result.passed and isinstance(self.sampler, UserModelSampler):
                times_s = self.sampler.measure_line_times(contender.assignment, self.seeds)
                check = self.problem.rule_engine.check_bus_delays(self.problem.check_plan(()), times_s)
                return replace(result, passed=not check.violations, violations=check.violations)
            return result
        except RunError as error:  # only this step fails
            return GainTestResult(False, contender.estimate_s, Gaussian(0.0, 0.0), error=str(error))

    def _record_result(self, contender: _Contender, result: GainTestResult) -> None:
        self.results[contender.step] = result
        self.simulated_s += result.simulated_s
        if result.measured_s:
            self.posterior.add_observation(contender.footprint, result.measured_s.multiply_by(1 / result.estimate_s))
