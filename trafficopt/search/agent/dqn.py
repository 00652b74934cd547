"""The Double DQN search method. It acts only through `PlanEnv`, whose mask leaves the actions that the rules allow.

Implementation details that matter:
- Q is a learned correction to the feature `prior_value`, so that an untrained agent is already a lazy greedy search.
- The network scores all actions on the graphs of the root, and a shortlist again on those of the edited network.
- While there are unevaluated actions, most episodes try one of them and are truncated. Their targets still bootstrap.
- A proposal is the best state of an episode, so a step's reward is its gain over that state.
- After a step without a gain, the episode returns to its best state. If the loss was known, it first tries one nearby
  action, since two edits may gain only together.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from trafficopt.network.arrays import Flags
from trafficopt.search.agent.advice import AdviceScheduler
from trafficopt.search.agent.learner import Learner, Transition
from trafficopt.search.agent.observation import build_neighborhood, extract_observation
from trafficopt.search.agent.plan_env import PlanEnv
from trafficopt.search.agent.qnetwork import QNetwork, load_q_network
from trafficopt.search.agent.step_graph import build_step_graph
from trafficopt.search.agent.weights import DEFAULT_WEIGHTS_PATH, read_arrays
from trafficopt.search.environment import SearchEnvironment
from trafficopt.search.methods import SearchMethod
from trafficopt.search.posterior import PRIOR_SHARE, Gaussian
from trafficopt.search.problem import SearchProblem
from trafficopt.search.space import SearchNode, rank_indices
from trafficopt.traffic.routing.model import Assignment


@dataclass(frozen=True)
class Hyperparameters:
    """The discount is `features.DISCOUNT`, because stored weights depend on it."""

    learning_rate: float = 3e-4  # 0 disables learning
    batch_size: int = 16
    update_interval: int = 8  # transitions per gradient step
    target_update_interval: int = 25  # gradient steps
    epsilon: float = 0.05
    shortlist_size: int = 3  # actions that are scored on the edited network, and stored for the target's maximum
    full_episode_interval: int = 60  # while there are unevaluated actions; the other episodes have one step
    full_episode_count: int = 1  # once all actions are evaluated


class DqnAgent(SearchMethod):
    """Starts from `weights`: the bundled ones if None, and a random initialization if empty."""

    def __init__(
        self,
        rng: np.random.Generator,
        weights: Mapping[str, np.ndarray] | None = None,
        hyperparameters: Hyperparameters | None = None,
    ) -> None:
        super().__init__(rng)
        self.hyperparameters = hyperparameters or Hyperparameters()
        weights = read_arrays(DEFAULT_WEIGHTS_PATH) if weights is None else weights
        torch.set_num_threads(1)  # assignment uses the other cores, and one thread is deterministic
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(rng.integers(2**31)))
            network = load_q_network(weights) if weights else QNetwork()
        self.learner = Learner(network, rng, self.hyperparameters.target_update_interval)
        self._env: PlanEnv | None = None

    def export_weights(self) -> dict[str, np.ndarray]:
        return self.learner.online_network.export_weights()

    def predict_share(self, problem: SearchProblem, before: Assignment, after: Assignment, tested: Flags) -> Gaussian:
        if not (gain_model := self.learner.online_network.gain_model) or problem.model.network.sumo:
            return PRIOR_SHARE  # a user's SUMO model is tested as a whole, and the labels are from subareas
        return gain_model.predict_share(build_step_graph(problem.model, before, after, tested))

    def propose_actions(self, space: SearchEnvironment) -> SearchNode:
        parameters = self.hyperparameters
        env = self._env if self._env and self._env.space is space else self.attach_env(PlanEnv(space))
        best, full_episode_count, get_return = space.root, 0, partial(_compute_return, space)
        while space.is_exploring and full_episode_count < parameters.full_episode_count:
            has_unevaluated = (np.isnan(space.last_rewards) & space.get_action_mask(space.root)).any()
            is_probe = has_unevaluated and (len(self.episode_gains) + 1) % parameters.full_episode_interval > 0
            best = max(best, self.run_episode(env, is_exploring=True, is_probe=bool(is_probe)), key=get_return)
            full_episode_count += not has_unevaluated
        for uses_network in False, True:  # the prior's policy limits the harm of weights that do not fit this city
            best = max(best, self.run_episode(env, uses_network=uses_network), key=get_return)
        return best

    def run_episode(
        self, env: PlanEnv, *, is_exploring: bool = False, is_probe: bool = False, uses_network: bool = True
    ) -> SearchNode:
        """Act and learn for one episode of the attached `env`, and return its best state."""
        parameters, space, learner, best = self.hyperparameters, env.space, self.learner, env.space.root
        observation, _ = env.reset()
        is_allowed = np.isnan(space.last_rewards) if is_probe else np.ones(env.stop_action, dtype=bool)
        for _ in range(1 if is_probe else 3 * space.count_remaining_edits(best)):
            mask = observation["action_mask"][:-1].astype(bool) & is_allowed
            if env.node is not best:
                mask &= space.action_set.is_nearby[env.node.action_indices[-1]]
            if not mask.any() or (not space.is_exploring if is_exploring else space.is_exhausted):
                break

            # Select an action: the supervisor's, a random one, or the one with the highest Q. That of stop is 0.
            action = self._advice.request_action(space, mask) if is_probe else None
            if action is None and is_exploring and self.rng.random() < parameters.epsilon:
                action = int(self.rng.choice(np.flatnonzero(mask)))
            if action is None:
                action, q_value = self._find_best_action(observation, mask, uses_network)
                if q_value <= 0 and not is_probe:
                    break

            # Take it, store the transition, and learn.
            is_known_loss = env.node is best and space.last_rewards[action] <= space.min_gain
            action_graph = self._extract_graph(observation, action)
            observation, _, _, _, info = env.step(action)
            gain = -np.inf if info["refused"] else _compute_return(space, env.node) - _compute_return(space, best)
            size, next_mask = space.action_sizes.item(action), observation["action_mask"][:-1].astype(bool)
            next_graphs = tuple(self._build_shortlist(observation, next_mask).values())
            reward = size * float(env.features.normalize_reward(gain / size))
            learner.replay_buffer.append(Transition(action_graph, reward, next_graphs))
            self._advice.record_step(space.action_set.edits[action][0], gain > 0)
            if parameters.learning_rate and not len(learner.replay_buffer) % parameters.update_interval:
                learner.update_weights(parameters.batch_size, parameters.learning_rate)

            # Keep the step, follow it up, or undo it.
            if gain > 0:
                best = env.node
            elif not is_probe:
                is_allowed[action] = False
                has_follow_up = (next_mask & is_allowed & space.action_set.is_nearby[action]).any()
                if info["refused"] or not (is_known_loss and has_follow_up):
                    observation, _ = env.reset(options={"node": best})
        self.episode_gains.append(best.gain)
        return best

    @torch.no_grad()
    def attach_env(self, env: PlanEnv) -> PlanEnv:
        """Encode the graphs of all actions at the root of `env`, and return `env`."""
        problem = env.space.context.problem
        if not self._env or self._env.space.context.problem is not problem:
            self._advice = AdviceScheduler(problem, self.rng)
            self._get_neighborhood = cache(partial(build_neighborhood, problem.model.network))
        self._env, self._action_edits, observation = env, env.space.action_set.edits, env.reset()[0]
        graphs = [self._extract_graph(observation, action) for action in range(env.stop_action)]
        self._embeddings = self.learner.online_network.encode_graphs(Batch.from_data_list(graphs))
        return env

    @torch.no_grad()
    def estimate_q_values(self, observation: Mapping[str, Any]) -> np.ndarray:
        """Return the Q-value of each action, from the features in `observation` and the graphs at the root."""
        return self.learner.online_network.score_actions(self._embeddings, torch.tensor(observation["moves"])).numpy()

    def _extract_graph(self, observation: Mapping[str, Any], action: int) -> Data:
        return extract_observation(observation, action, self._get_neighborhood(self._action_edits[action]))

    def _build_shortlist(self, observation: Mapping[str, Any], mask: Flags) -> dict[int, Data]:
        actions = rank_indices(mask, self.estimate_q_values(observation))[: self.hyperparameters.shortlist_size]
        return {action: self._extract_graph(observation, action) for action in actions}

    @torch.no_grad()
    def _find_best_action(self, observation: Mapping[str, Any], mask: Flags, uses_network: bool) -> tuple[int, float]:
        if uses_network:
            shortlist = self._build_shortlist(observation, mask)
            actions, q_values = list(shortlist), self.learner.online_network(list(shortlist.values())).numpy()
        else:
            actions, q_values = np.flatnonzero(mask).tolist(), observation["moves"][mask, -1]
        return actions[q_values.argmax()], float(q_values.max())


def _compute_return(space: SearchEnvironment, node: SearchNode) -> float:
    """Return the net gain of `node` in percent, with each gain weighted by the prospects of its test in SUMO."""
    actions = list(node.action_indices)
    gains = np.array([step.reward - space.min_gain for step in node.path]) * space.action_sizes[actions]
    return float(np.where(gains > 0, gains * space.test_weights[actions], gains).sum())
