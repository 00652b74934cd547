"""The search space of a street network: evaluates actions on top of the best plan, before SUMO evaluates a batch."""

import sys
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from trafficopt.core.errors import RunError
from trafficopt.core.progress import Progress
from trafficopt.edits import Plan
from trafficopt.network.arrays import Flags, Floats
from trafficopt.search.action_set import Action, ActionSetBuilder
from trafficopt.search.budget import SearchBudget
from trafficopt.search.options import SearchOptions
from trafficopt.search.plan_evaluator import PlanEvaluator, PlanState
from trafficopt.search.posterior import PRIOR_SHARE, Footprint
from trafficopt.search.problem import (
    MIN_GAIN_PCT,
    SearchProblem,
    compute_edge_flows,
    reassign_plan,
    weight_other_peak_gain,
)
from trafficopt.search.race import Race
from trafficopt.search.space import ActionIndices, SearchNode, SearchSpace
from trafficopt.traffic.equilibrium import Baseline, compute_mean_edge_times
from trafficopt.traffic.routing.model import CONVERGED, EXACT, REFINED, Assignment, RouteModel

_CORRECTION_STEP = 0.2
_TEST_RUNS_PER_EDIT = 16  # about two tests of four pairs for each edit that enters the plan
_NODE_CACHE_SIZE = 30  # each node holds a complete assignment


@dataclass
class SearchHistory:
    """The results of earlier evaluations, which persist across iterations."""

    rewards: dict[Action, float] = field(default_factory=dict)  # a running mean
    screening_gains_pct: dict[Action, float] = field(default_factory=dict)  # at the action's last evaluation
    footprints: dict[Action, Footprint] = field(default_factory=dict)  # of improving actions, if there is a race
    excluded_actions: set[Action] = field(default_factory=set)  # failed in SUMO, or in the full check of the rules
    overloading_actions: list[Action] = field(default_factory=list)  # their diverted traffic violates a rule


@dataclass(frozen=True, eq=False)
class SearchContext:
    """The dependencies that all iterations of a search share."""

    problem: SearchProblem
    evaluator: PlanEvaluator
    budget: SearchBudget
    executor: Executor
    options: SearchOptions
    race: Race | None = None  # tests each step before it enters the plan; None where a method only explores
    history: SearchHistory = field(default_factory=SearchHistory)

    @property
    def remaining_test_s(self) -> float:
        """The vehicle-seconds that further tests of steps may simulate."""
        return self.budget.test_limit_s - (self.race.simulated_s if self.race else 0.0)

    @cached_property
    def action_set_builder(self) -> ActionSetBuilder:
        return ActionSetBuilder(self.problem)


class SearchEnvironment(SearchSpace):
    """One iteration of a search. The state of a node is a `PlanState`."""

    min_gain = MIN_GAIN_PCT

    def __init__(self, context: SearchContext, step_budget: int) -> None:
        self.context, self.step_budget = context, step_budget
        best, history, problem, other_peak_future = context.evaluator.best, context.history, context.problem, None
        if (other_state := best.other_peak) and (other_model := problem.other_peak_model):
            other_peak_future = context.executor.submit(
                lambda: PlanState(best.plan, other_model.solve(_correct_by_runs(other_model, other_state), EXACT))
            )
        assignment = _correct_by_runs(problem.model, best)
        convergence_future = context.executor.submit(problem.model.solve, assignment, EXACT)
        tabu_rewards = dict.fromkeys(history.excluded_actions, -np.inf)
        self.action_set = context.action_set_builder.build_action_set(
            best.plan, assignment, history.rewards | tabu_rewards, history.screening_gains_pct
        )
        for action in self.action_set.reactivated_actions:
            del history.rewards[action]
        self.assignment = convergence_future.result()
        state = best if context.options.reward_from_sumo else PlanState(best.plan, self.assignment)
        self.root = SearchNode(replace(state, other_peak=other_peak_future.result()) if other_peak_future else state)
        self.restore_rewards()
        self.reserved_step_count = min(step_budget // 3, 4 * (self.count_remaining_edits(self.root) + 2))
        self.action_sizes = np.array([len(action) for action in self.action_set.actions], dtype=int)
        self.is_rejected = np.zeros(len(self.action_sizes), dtype=bool)
        self._test_weights: dict[Action, float] = {}
        self._node_cache: dict[ActionIndices, SearchNode] = {}
        self._mask_cache = {self.root.action_indices: np.ones(len(self.action_sizes), dtype=bool)}

    @property
    def is_exhausted(self) -> bool:
        if self.context.budget.is_timed_out:  # only the steps for building the proposal remain
            self.step_budget = min(self.step_budget, self.reserved_step_count)
        reserved_run_count = 2 if self.context.options.reward_from_sumo else 0
        return self.step_budget <= 0 or self.context.evaluator.available_run_count <= reserved_run_count

    @property
    def budget_weights(self) -> Floats:
        return self._money_weights * self.test_weights

    @property
    def test_weights(self) -> Floats:
        """By action: the upper confidence bound of its share, per cost where that exceeds an even part of a budget."""
        context, footprints = self.context, self.context.history.footprints
        if context.race and (actions := [action for action in footprints if action not in self._test_weights]):
            even_share_s = (
                max(context.remaining_test_s, 1) / _TEST_RUNS_PER_EDIT / max(self.count_remaining_edits(self.root), 1)
            )
            shares = context.race.posterior.predict_shares([footprints[action] for action in actions])
            self._test_weights |= {
                action: max(share.upper_bound, 0)
                / PRIOR_SHARE.upper_bound
                / max(footprints[action].run_cost_s / even_share_s, 1)
                for action, share in zip(actions, shares, strict=True)
            }
        return np.array([self._test_weights.get(action, 1.0) for action in self.action_set.actions])

    @cached_property
    def _money_weights(self) -> Floats:
        problem = self.context.problem
        if not problem.settings.budget_eur:
            return np.ones(len(self.action_sizes))
        costs_eur = np.array([sum(problem.rule_engine.estimate_costs(edits)) for edits in self.action_set.edits])
        even_share_eur = problem.settings.budget_eur / max(self.context.options.max_edits, 1)
        return 1 / np.maximum(costs_eur / self.action_sizes / even_share_eur, 1.0)

    def restore_rewards(self) -> None:
        """Discard the rewards that were measured on top of other proposed actions, which may never be accepted."""
        rewards = self.context.history.rewards
        self.last_rewards = np.array([rewards.get(action, np.nan) for action in self.action_set.actions])

    def release_assignments(self) -> None:
        """Free the assignments that only further steps would need: gigabytes in a large city."""
        self._node_cache, self.root = {}, SearchNode(replace(self.root.state, other_peak=None))

    def count_remaining_edits(self, node: SearchNode) -> int:
        return self.context.options.max_edits - len(node.state.plan)

    def build_plan(self, action_indices: ActionIndices) -> Plan:
        """Return the root's plan extended by these actions."""
        return self.root.state.plan + tuple(edit for index in action_indices for edit in self.action_set.edits[index])

    def get_action_mask(self, node: SearchNode) -> Flags:
        if (key := node.action_indices) not in self._mask_cache:
            mask, is_single = self._mask_cache.get(key[:-1], self._mask_cache[()]).copy(), self.action_sizes == 1
            candidates = np.array([action[0] for action in self.action_set.actions], dtype=int)[is_single]
            mask[is_single] = self.context.problem.rule_engine.compute_mask(node.state.plan, candidates)
            # A pair requires a full check, so only improving pairs remain available below the root.
            for index in np.flatnonzero(mask & ~is_single).tolist():
                mask[index] = self.last_rewards[index] > self.min_gain and self.is_feasible((*key, index))
            self._mask_cache[key] = mask
        return self._mask_cache[key] & ~self.is_rejected & (self.action_sizes <= self.count_remaining_edits(node))

    def is_feasible(self, action_indices: ActionIndices) -> bool:
        plan = self.build_plan(action_indices)
        resources = [resource for edit in plan for resource in edit.resources]
        return (
            len(plan) <= self.context.options.max_edits
            and len(set(resources)) == len(resources)
            and not self.is_rejected[list(action_indices)].any()
            and not self.context.problem.rule_engine.check(plan).violations
        )

    def exclude_actions(self, action_indices: ActionIndices) -> None:
        """Remove actions that failed from this and all later iterations, and rank the others by the new posterior."""
        self.context.history.excluded_actions.update(self.action_set.actions[index] for index in action_indices)
        self.is_rejected[list(action_indices)], self._test_weights = True, {}

    def expand_nodes(self, expansions: Sequence[tuple[SearchNode, int]]) -> list[SearchNode | None]:
        history, keys = self.context.history, [(*node.action_indices, index) for node, index in expansions]
        uncached = {key: node for key, (node, _) in zip(keys, expansions, strict=True) if key not in self._node_cache}
        children = {key: self._node_cache.pop(key, None) for key in dict.fromkeys(keys)}
        states = self._assign_plans([(parent.state, parent.state, key) for key, parent in uncached.items()])
        for (key, parent), state in zip(uncached.items(), states, strict=True):
            index, action = key[-1], self.action_set.actions[key[-1]]
            if (gain := self.compute_gain(parent, state)) is None:
                self.last_rewards[index] = -self.min_gain
                if parent is self.root or action not in history.rewards:
                    self.is_rejected[index], history.rewards[action] = True, -self.min_gain
                    history.overloading_actions.append(action)
                continue
            children[key] = SearchNode(state, key, parent.gain + gain, gain / len(action), parent)
            if all(map(self.is_improving, parent.path)):  # otherwise the gain refers to a plan that is never proposed
                self._record_gain(index, gain, is_persistent=parent is self.root)
            if (race := self.context.race) and gain / len(action) > self.min_gain:
                history.footprints[action] = race.build_footprint(parent.state.assignment, state.assignment)
        self._node_cache |= {key: node for key, node in children.items() if node and self.is_improving(node)}
        self._node_cache = dict(list(self._node_cache.items())[-_NODE_CACHE_SIZE:])
        return [children[key] for key in keys]

    def evaluate_action_sets(self, requests: Sequence[tuple[SearchNode, ActionIndices]]) -> list[SearchNode | None]:
        nodes = []
        states = self._assign_plans([(start.state, self.root.state, indices) for start, indices in requests])
        for (start, indices), state in zip(requests, states, strict=True):
            gain = self.compute_gain(self.root, state)
            node = None if gain is None else SearchNode(state, indices, gain)
            nodes.append(node)
            added_indices = set(indices) - set(start.action_indices)
            if len(added_indices) == 1 and len(indices) == len(start.action_indices) + 1:
                added_gain = node.gain - start.gain if node else -self.min_gain
                self._record_gain(added_indices.pop(), added_gain, is_persistent=True)
        return nodes

    def compute_gain(self, parent: SearchNode, state: PlanState) -> float | None:
        """Return the gain of `state` over `parent` in percent, or None if it is infeasible or cannot be simulated."""
        problem, evaluator, other_peak_gain = self.context.problem, self.context.evaluator, 0.0
        if self._violates_traffic_rules(problem.model, evaluator.base, state):
            return None
        if (other_model := problem.other_peak_model) and evaluator.base.other_peak and state.other_peak:
            if self._violates_traffic_rules(other_model, evaluator.base.other_peak, state.other_peak):
                return None
            # A non-improving step has no assignment in the other peak, so its successor is charged for both.
            reference = next(filter(None, (node.state.other_peak for node in (*parent.path[::-1], self.root))))
            other_peak_gain = weight_other_peak_gain(self._estimate_gain(other_model, reference, state.other_peak))
        if not self.context.options.reward_from_sumo:
            return self._estimate_gain(problem.model, parent.state, state) + other_peak_gain
        if evaluator.available_run_count < 2:
            return None
        self.context.budget.evaluated_plan_count += 1
        try:
            return evaluator.measure_gains(parent.state, state, 1)[0] + other_peak_gain
        except RunError as error:
            evaluator.errors.append(str(error))
            return None

    def _record_gain(self, action_index: int, gain: float, *, is_persistent: bool) -> None:
        history, action = self.context.history, self.action_set.actions[action_index]
        reward, old_reward = gain / len(action), self.last_rewards.item(action_index)
        history.screening_gains_pct[action] = self.action_set.screening_gain_pct.item(action_index)
        # An earlier loss, under other flows, is not averaged in.
        self.last_rewards[action_index] = mean_reward = (old_reward + 2 * reward) / 3 if old_reward > 0 else reward
        if is_persistent or mean_reward > history.rewards.get(action, -np.inf):
            history.rewards[action] = mean_reward

    def _assign_plans(self, requests: Sequence[tuple[PlanState, PlanState, ActionIndices]]) -> list[PlanState]:
        """Call `_assign_plan` concurrently with each tuple of arguments."""
        # The last exploration batch must leave one step for the proposal.
        min_step_budget = int(self.step_budget > self.reserved_step_count > 0)
        self.step_budget = max(self.step_budget - max(len(requests), 1), min_step_budget)
        self.context.budget.record_estimates(len(requests))
        if len(requests) == 1 and self.context.problem.other_peak_model:  # a core is idle: use it for the other peak
            ((start, reference, action_indices),) = requests
            future = self.context.executor.submit(self._assign_other_peak, start, self.build_plan(action_indices))
            state = self._assign_plan(start, reference, action_indices, future)
            future.cancel()
            return [state]
        return list(self.context.executor.map(lambda request: self._assign_plan(*request), requests))

    def _assign_plan(
        self,
        start: PlanState,
        reference: PlanState,
        action_indices: ActionIndices,
        other_peak_future: Future[PlanState | None] | None = None,
    ) -> PlanState:
        """Reassign from `start`. Only a plan that gains over `reference` is converged and assigned in the other peak.

        An unconverged assignment overestimates the gain, and the next step would be charged the difference.
        """
        model, plan, rng = self.context.problem.model, self.build_plan(action_indices), np.random.default_rng(0)
        state = PlanState(plan, reassign_plan(model, start.assignment, plan, rng))
        if not state.assignment.unroutable_count and (
            self.context.options.reward_from_sumo or self._estimate_gain(model, reference, state) > self.min_gain
        ):
            state.assignment = model.solve(state.assignment, CONVERGED, rng)
            state.other_peak = other_peak_future.result() if other_peak_future else self._assign_other_peak(start, plan)
        return state

    def _assign_other_peak(self, start: PlanState, plan: Plan) -> PlanState | None:
        if not (model := self.context.problem.other_peak_model):
            return None
        rng = np.random.default_rng(0)
        assignment = reassign_plan(model, (start.other_peak or self.root.state.other_peak).assignment, plan, rng)
        return PlanState(plan, model.solve(assignment, CONVERGED, rng))

    def _estimate_gain(self, model: RouteModel, before: PlanState, after: PlanState) -> float:
        time_share = self.context.evaluator.best.runs[0].time_dependent_fuel_share
        return self.context.problem.objective.compute_estimated_gain(
            model, before.assignment, after.assignment, time_share
        )

    def _violates_traffic_rules(self, model: RouteModel, base: PlanState, state: PlanState) -> bool:
        return bool(
            state.assignment.unroutable_count
            or self.context.problem.rule_engine.find_traffic_violations(
                compute_edge_flows(model, base.assignment, state.assignment)
            )
        )


def create_environment(
    problem: SearchProblem, baselines: Sequence[Baseline], options: SearchOptions, step_budget: int
) -> SearchEnvironment:
    """Return a standalone environment on the base network, with no limit on SUMO runs or time."""
    budget, executor = SearchBudget(sys.maxsize, None, Progress()), baselines[0].worker_pool.executor
    return SearchEnvironment(
        SearchContext(
            problem, PlanEvaluator(baselines, budget, objective=problem.objective), budget, executor, options
        ),
        step_budget,
    )


def _correct_by_runs(model: RouteModel, state: PlanState) -> Assignment:
    """Return the assignment of `state`, corrected towards its SUMO runs and with exact shortest-path trees."""
    assignment = state.assignment
    if state.runs:
        assignment = model.correct_delays(assignment, compute_mean_edge_times(tuple(state.runs)), _CORRECTION_STEP)
    return model.rebuild_trees(model.solve(assignment, REFINED, np.random.default_rng(0)))
