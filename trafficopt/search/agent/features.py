"""The agent's named input features, by edge and by action. This module does not import torch.

Gains are scaled in vehicle-hours, not percent, because a junction is worth the same in a town and in a metropolis.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from trafficopt.edits import Edit, apply_plan, list_edit_kinds
from trafficopt.network.arrays import Flags, Floats
from trafficopt.search.environment import SearchEnvironment
from trafficopt.search.space import SearchNode, rank_indices
from trafficopt.traffic.routing.assignment_iteration import FREE_FLOW_TIME, INVERSE_CAPACITY
from trafficopt.traffic.routing.model import Assignment, RouteModel

EDGE_NAMES_KEY, ACTION_NAMES_KEY = "feature_names/edge", "feature_names/action"
"""The arrays of agent.npz that name the input features. Format version 1 has neither."""

_VERSION_1_NAMES = {
    EDGE_NAMES_KEY: (
        *("length", "speed", "road_class", "has_signal", "lanes", "flow", "saturation", "queue_delay", "added_flow"),
        *("added_lanes", "is_edited"),
    ),
    ACTION_NAMES_KEY: (
        *("prior_reward", "is_evaluated", "relief", "shortcut", "displaced_flow", "length"),
        *("kind/reverse", "kind/make_one_way", "kind/make_two_way", "kind/shift_lane", "kind/add_lane"),
        *("kind/remove_lane", "remaining_edits", "plan_gain", "congestion", "depth", "max_similarity"),
        *("similar_reward", "similar_residual", "best_similar_reward", "nearby_residual", "screening_gain"),
        "is_near_non_improving",
    ),
}
DISCOUNT = 0.9
_REWARD_UNIT_H = 2.0  # vehicle-hours per hour of demand: the gain of a modest edit
_MIN_REWARD = -0.25  # in reward units; an action that loses is never proposed, so the size of its loss is irrelevant
_SCREENING_DISCOUNT = 0.7  # the expected reward of an unevaluated action, as a fraction of its screening gain
_MAX_FUTURE_ACTION_COUNT = 50


def _list_feature_kinds() -> list[type[Edit]]:
    """Return the kinds that have a column. The agent is trained on vehicle time, which proposes no bus lane."""
    return [edit_class for edit_class in list_edit_kinds() if not edit_class.changes_bus_lanes]


def list_feature_names() -> dict[str, list[str]]:
    """Return the names of the current columns, by their key in agent.npz."""
    action_names = _VERSION_1_NAMES[ACTION_NAMES_KEY]
    kind_names = [f"kind/{edit_class.kind}" for edit_class in _list_feature_kinds()]
    added_names = "spent_money", "edited_junctions", "prior_value"
    return {
        EDGE_NAMES_KEY: list(_VERSION_1_NAMES[EDGE_NAMES_KEY]),
        ACTION_NAMES_KEY: [*action_names[:6], *kind_names, *action_names[12:], *added_names],
    }


def align_columns(matrix: np.ndarray, weights: Mapping[str, np.ndarray], names_key: str) -> np.ndarray:
    """Reorder the columns of `matrix` from the features that `weights[names_key]` names to the current ones.

    A feature that `matrix` lacks is zero, and one that no longer exists is omitted. Without names, the columns are the
    first ones of version 1. Raises `ValueError` if there are more columns than names.
    """
    stored_names: Sequence[str] = list(weights.get(names_key, _VERSION_1_NAMES[names_key]))[: matrix.shape[-1]]
    columns = dict(zip(stored_names, matrix.T, strict=True))
    zeros = np.zeros(len(matrix), matrix.dtype)
    return np.column_stack([columns.get(name, zeros) for name in list_feature_names()[names_key]])


def compute_edge_features(model: RouteModel, assignment: Assignment, reference: Assignment) -> Floats:
    """Return, by edge, the features from "length" to "added_flow". The added flow is relative to `reference`."""
    network, edge_slice = model.network, slice(len(model.graph.head), None)
    lanes, flow = assignment.network_state.lanes, assignment.flow[edge_slice]
    parameters = assignment.delay_parameters[edge_slice]
    queue_s = np.subtract(
        assignment.cost[edge_slice], parameters[:, FREE_FLOW_TIME], out=np.zeros(len(flow)), where=lanes > 0
    )
    return np.column_stack(
        [
            np.log1p(network.length_m) / 5,
            network.base_state.speed_mps / 14,
            network.rank / 5,
            np.isin(network.target, list(assignment.control.programs)),
            lanes / 2,
            flow / 1000,
            flow * parameters[:, INVERSE_CAPACITY],
            np.log1p(queue_s.clip(0)) / 3,
            (flow - reference.flow[edge_slice]) / 300,
        ]
    ).astype(np.float32)


class ActionFeatureBuilder:
    """Computes the action features at the nodes of one environment."""

    def __init__(self, environment: SearchEnvironment) -> None:
        self.environment, self.model = environment, environment.context.problem.model
        action_edits, estimates = environment.action_set.edits, environment.action_set.estimates
        units_per_s = 1 / (3600 * _REWARD_UNIT_H * self.model.trips.duration_h)
        self._units_per_pct = environment.assignment.total_s / 100 * units_per_s
        self._similarity = environment.action_set.similarity * ~np.eye(len(action_edits), dtype=bool)
        self._junctions = [set(apply_plan(self.model.network, edits).changes.junctions) for edits in action_edits]
        edge_length_m = self.model.network.length_m
        length_m = [2 * sum(edge_length_m[list(edit.edges)].sum() for edit in edits) for edits in action_edits]
        self._static_features = np.column_stack(
            [
                np.arcsinh(estimates.relief_s * units_per_s),
                np.arcsinh(estimates.shortcut_s * units_per_s),
                np.log1p(estimates.displaced_count / self.model.trips.duration_h) / 6,
                np.log1p(np.array(length_m)) / 6,
                *(
                    [sum(edit.kind == edit_class.kind for edit in edits) for edits in action_edits]
                    for edit_class in _list_feature_kinds()
                ),
            ]
        )

    def normalize_reward(self, gain_pct: Floats | float) -> Floats:
        """Convert to reward units. Losses are clipped, and rare large gains compressed so as not to dominate."""
        return np.arcsinh(np.maximum(np.multiply(gain_pct, self._units_per_pct), _MIN_REWARD))

    def compute_action_features(self, node: SearchNode, mask: Flags) -> Floats:
        """Return one row per action. `mask` flags the feasible ones."""
        environment, action_set = self.environment, self.environment.action_set
        is_evaluated, screening_pct = ~np.isnan(environment.last_rewards), action_set.screening_gain_pct
        screening_rewards = self.normalize_reward(_SCREENING_DISCOUNT * screening_pct.clip(0))
        prior_pct = np.where(is_evaluated, environment.last_rewards, _SCREENING_DISCOUNT * screening_pct.clip(0))
        prior_rewards, problem = self.normalize_reward(prior_pct), environment.context.problem
        state_features = [
            min(environment.count_remaining_edits(node) / 10, 1),
            0.1 * float(self.normalize_reward(node.gain)),
            np.log(node.state.assignment.total_s / self.model.free_flow_s.sum()),
            min(len(node.action_indices), 5) / 10,
        ]
        similarity, is_neighbor = self._similarity[:, is_evaluated], action_set.is_nearby[:, is_evaluated]
        weights, rewards = similarity * similarity * similarity, prior_rewards[is_evaluated]
        residuals = rewards - screening_rewards[is_evaluated]
        non_improving_indices = [step.action_indices[-1] for step in node.path if not environment.is_improving(step)]
        edited_junctions = set(node.state.assignment.network_state.changes.junctions)
        budget_eur = problem.settings.budget_eur
        spent_share = sum(problem.rule_engine.estimate_costs(node.state.plan)) / budget_eur if budget_eur else 0.0
        net_rewards = self.normalize_reward((prior_pct - environment.min_gain) * environment.budget_weights)
        return np.column_stack(
            [
                prior_rewards,
                is_evaluated,
                self._static_features,
                np.tile(state_features, (len(mask), 1)),
                similarity.max(axis=1, initial=0),
                *((weights @ values) / (weights.sum(axis=1) + 0.02) for values in (rewards, residuals)),
                (similarity * rewards).max(axis=1, initial=0),
                is_neighbor @ residuals / (is_neighbor.sum(axis=1) + 2),
                np.arcsinh(screening_pct * self._units_per_pct) / 2,
                action_set.is_nearby[:, non_improving_indices].any(axis=1),
                np.full(len(mask), spent_share),
                [len(junctions & edited_junctions) for junctions in self._junctions],
                self._compute_prior_values(net_rewards, mask, environment.count_remaining_edits(node)),
            ]
        )

    def _compute_prior_values(self, rewards: Floats, mask: Flags, remaining_edit_count: int) -> Floats:
        """Return, by action, its return if the best compatible actions followed, with additive `rewards` per edit."""
        sizes, is_overlapping = self.environment.action_sizes, self.environment.action_set.is_overlapping
        best = np.array(rank_indices(mask & (rewards > 0), rewards)[:_MAX_FUTURE_ACTION_COUNT], dtype=int)
        values, remaining_counts, conflicts = rewards * sizes, remaining_edit_count - sizes, is_overlapping[:, best]
        is_available = ~conflicts
        for step in range(1, min(remaining_edit_count, len(best) + 1)):
            is_available &= sizes[best] <= remaining_counts[:, None]
            actions, has_action = best[is_available.argmax(axis=1)], is_available.any(axis=1)
            values += DISCOUNT**step * has_action * rewards[actions] * sizes[actions]
            remaining_counts -= sizes[actions]
            is_available &= ~conflicts[actions]
        return values
