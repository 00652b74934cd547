"""The interface of a search method, with greedy and random search."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from trafficopt.network.arrays import Flags
from trafficopt.search.posterior import PRIOR_SHARE, Gaussian
from trafficopt.search.problem import SearchProblem
from trafficopt.search.space import SearchNode, SearchSpace
from trafficopt.traffic.routing.model import Assignment

CONCURRENT_STEP_COUNT = 4  # fixed, so that the result does not depend on the number of workers


class SearchMethod(ABC):
    """Proposes actions that extend the best plan."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.episode_gains: list[float] = []

    @abstractmethod
    def propose_actions(self, space: Any) -> SearchNode:
        """Return a node of `space` whose `path` adds the proposed actions, in descending order of gain."""

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the learned parameters, if they transfer to other networks."""
        return {}

    def predict_share(self, problem: SearchProblem, before: Assignment, after: Assignment, tested: Flags) -> Gaussian:
        """Return the prior of a step's test, as `Race.predict_share`."""
        return PRIOR_SHARE


class GreedySearch(SearchMethod):
    """Evaluates the actions in screening order, then adds the best ones, re-evaluating only the top few."""

    def propose_actions(self, space: SearchSpace) -> SearchNode:
        node = space.root
        while space.is_exploring and len(
            unevaluated_indices := np.flatnonzero(np.isnan(space.last_rewards) & space.get_action_mask(node))
        ):
            _expand_best(space, node, unevaluated_indices)
        while not space.is_exhausted:
            rewards = np.where(space.get_action_mask(node), np.nan_to_num(space.last_rewards), 0.0)
            if not (
                improving_indices := [
                    index for index in np.argsort(-rewards * space.budget_weights) if rewards[index] > space.min_gain
                ]
            ):
                break
            node = _expand_best(space, node, improving_indices)
        return node


class RandomSearch(SearchMethod):
    """Evaluates random actions, and adds those that improve."""

    def propose_actions(self, space: SearchSpace) -> SearchNode:
        node = space.root
        while not space.is_exhausted and len(feasible_indices := np.flatnonzero(space.get_action_mask(node))):
            node = _expand_best(space, node, self.rng.permutation(feasible_indices))
        return node


def build_proposal(space: SearchSpace, action_indices: Iterable[int]) -> SearchNode:
    """Return the node that adds `action_indices` one at a time, in descending order of their last reward."""
    node = space.root
    for index in sorted(action_indices, key=lambda index: -np.nan_to_num(space.last_rewards[index])):
        if space.is_feasible((*node.action_indices, index)):
            node = space.expand_nodes([(node, index)])[0] or node
    return node


def _expand_best(space: SearchSpace, parent: SearchNode, action_indices: Iterable[Any]) -> SearchNode:
    """Expand `parent` by the first few of `action_indices`. Return the best improving child, or else `parent`."""
    children = space.expand_nodes([(parent, int(index)) for index in list(action_indices)[:CONCURRENT_STEP_COUNT]])
    improving_children = (child for child in children if child and space.is_improving(child))
    return max(
        improving_children,
        key=lambda child: child.reward * space.budget_weights[child.action_indices[-1]],
        default=parent,
    )
