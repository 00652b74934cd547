"""The decision process of one search iteration, as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from trafficopt.core.errors import InputError
from trafficopt.search.agent.features import ActionFeatureBuilder, compute_edge_features
from trafficopt.search.environment import SearchEnvironment

_FEATURE_BOUND = 100.0  # only the features of a gridlocked street approach it


class PlanEnv(gymnasium.Env):
    """The state is `node`: an edited network, with the edits and the money that remain. See `TrafficEnv`."""

    def __init__(self, space: SearchEnvironment) -> None:
        self.space, self.node, self._step_count = space, space.root, 0
        self.features, graph = ActionFeatureBuilder(space), space.context.problem.model.graph
        self._links = np.column_stack([graph.tail, graph.head[: len(graph.tail)]]).astype(np.int32)
        self.stop_action, observation = len(space.action_sizes), self._build_observation()
        self.action_space = spaces.Discrete(self.stop_action + 1)
        self.observation_space = spaces.Dict(
            graph=spaces.Graph(_create_box(observation["graph"].nodes.shape[1]), _create_box(1)),
            moves=_create_box(*observation["moves"].shape),
            action_mask=spaces.MultiBinary(self.stop_action + 1),
        )

    def action_masks(self) -> np.ndarray:
        """Return a Boolean array that is true for the feasible actions, which always include the last one (stop)."""
        return np.append(self.space.get_action_mask(self.node), True)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start an episode with no edits, or at the earlier `options["node"]`. Returns (observation, info)."""
        super().reset(seed=seed)
        self.node, self._step_count = (options or {}).get("node", self.space.root), 0
        return self._build_observation(), self._build_info(is_rejected=False)

    def step(self, action: int) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Return (observation, reward, terminated, truncated, info). Raises `InputError` for an invalid `action`."""
        if not self.action_space.contains(action):
            raise InputError(f"action is {action}, but must be from 0 to {self.stop_action}.")
        parent, is_stop, child = self.node, bool(action == self.stop_action), None
        if not is_stop and self.action_masks()[action]:
            child = self.space.expand_nodes([(parent, int(action))])[0]
        self.node, self._step_count = child or parent, self._step_count + 1
        terminated = is_stop or not self.action_masks()[:-1].any()
        truncated = not terminated and self._step_count >= 3 * self.space.context.options.max_edits
        info = self._build_info(is_rejected=not (is_stop or child))
        return self._build_observation(), self.node.gain - parent.gain, terminated, truncated, info

    def _build_observation(self) -> dict[str, Any]:
        assignment, mask = self.node.state.assignment, self.action_masks()
        edge_features, turn_flows, action_features = (
            features.clip(-_FEATURE_BOUND, _FEATURE_BOUND).astype(np.float32)
            for features in (
                compute_edge_features(self.features.model, assignment, self.space.assignment),
                assignment.flow[: len(self._links), None] / 1000,
                self.features.compute_action_features(self.node, mask[:-1]),
            )
        )
        graph = spaces.GraphInstance(edge_features, turn_flows, self._links.copy())
        return {"graph": graph, "moves": action_features, "action_mask": mask.astype(np.int8)}

    def _build_info(self, *, is_rejected: bool) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8), "gain_pct": self.node.gain, "refused": is_rejected}


def _create_box(*shape: int) -> spaces.Box:
    return spaces.Box(-_FEATURE_BOUND, _FEATURE_BOUND, shape, np.float32)
