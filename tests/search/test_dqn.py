"""The agent's policy and learning, on a few actions of a small town."""

import itertools

import numpy as np
import pytest

from trafficopt.edits.reverse import Reverse
from trafficopt.search.agent.dqn import DqnAgent, Hyperparameters
from trafficopt.search.agent.plan_env import PlanEnv
from trafficopt.search.environment import SearchEnvironment
from trafficopt.search.methods import GreedySearch
from trafficopt.study.learning.fitting import fit_q_network

pytestmark = pytest.mark.slow

DETERMINISTIC = Hyperparameters(learning_rate=0, epsilon=0)


def restrict_actions(environment, action_indices):
    environment.is_rejected[:] = True
    environment.is_rejected[list(action_indices)] = False


class ExclusionEnvironment(SearchEnvironment):
    """Three actions are feasible. The first gains most, but excludes the other two, which gain more together."""

    def __init__(self, context, step_budget):
        super().__init__(context, step_budget)
        is_overlapping, singles = self.action_set.is_overlapping, np.flatnonzero(self.action_sizes == 1).tolist()
        self.triple = next(
            (first, *others)
            for first in singles
            for others in itertools.combinations([index for index in singles if is_overlapping[first, index]], 2)
            if self.is_feasible(others)
        )
        restrict_actions(self, self.triple)

    def compute_gain(self, parent, state):
        return 3.0 if state.plan[-1:] == self.action_set.edits[self.triple[0]] else 2.0


def test_agent_learns_the_optimum_of_complementary_edits_that_greedy_misses(environment_factory, monkeypatch):
    """On the route model, two consecutive segments gain when both are reversed, and neither does alone."""
    environment = environment_factory(10_000, max_edits=2)
    pair = {environment.action_set.edits.index((Reverse((edge,)),)) for edge in (8, 10)}
    singles = np.flatnonzero(environment.action_sizes == 1).tolist()[:20]
    environment.expand_nodes([(environment.root, index) for index in singles])
    losing_indices = [index for index in singles if environment.last_rewards[index] < 0 and index not in pair]
    restrict_actions(environment, action_indices := [*pair, *losing_indices[:3]])
    plans = [plan for size in (1, 2) for plan in itertools.combinations(action_indices, size)]
    nodes = environment.evaluate_action_sets(
        [(environment.root, plan) for plan in plans if environment.is_feasible(plan)]
    )
    assert set(max(nodes, key=environment.compute_net_gain).action_indices) == pair
    assert set(GreedySearch(np.random.default_rng(0)).propose_actions(environment).action_indices) != pair

    monkeypatch.setattr("trafficopt.search.agent.features._REWARD_UNIT_H", 0.1)  # for the gains of so small a town
    monkeypatch.setattr("trafficopt.study.learning.fitting._BATCH_SIZE", 16)
    hyperparameters = Hyperparameters(learning_rate=0, epsilon=1.0, shortlist_size=4)
    agent = DqnAgent(np.random.default_rng(0), {}, hyperparameters)
    env = agent.attach_env(PlanEnv(environment))
    assert set(agent.run_episode(env).action_indices) != pair
    for _ in range(20):
        agent.run_episode(env, is_exploring=True)
    fit_q_network(agent.learner.online_network, agent.learner.replay_buffer, 200, np.random.default_rng(0))
    trained_agent = DqnAgent(np.random.default_rng(1), agent.export_weights(), DETERMINISTIC)
    assert set(trained_agent.run_episode(trained_agent.attach_env(env)).action_indices) == pair


def test_agent_prefers_two_actions_to_a_better_one_that_excludes_them(environment_factory):
    environment = environment_factory(60, ExclusionEnvironment)
    assert GreedySearch(np.random.default_rng(0)).propose_actions(environment).action_indices == environment.triple[:1]
    agent = DqnAgent(np.random.default_rng(0), None, DETERMINISTIC)
    proposal = agent.propose_actions(environment_factory(60, ExclusionEnvironment))
    assert set(proposal.action_indices) == set(environment.triple[1:])
