"""Saving and loading the Q-network and its transitions, across format versions and sets of edit kinds."""

import numpy as np
import pytest
import torch

import trafficopt
from trafficopt.edits import EDIT_KINDS
from trafficopt.search.agent.dqn import DqnAgent
from trafficopt.search.agent.features import ACTION_NAMES_KEY, EDGE_NAMES_KEY
from trafficopt.search.agent.learner import Transition
from trafficopt.search.agent.observation import build_neighborhood, extract_observation
from trafficopt.search.agent.plan_env import PlanEnv
from trafficopt.search.agent.qnetwork import QNetwork, load_q_network
from trafficopt.search.agent.weights import DEFAULT_WEIGHTS_PATH, read_arrays, write_arrays
from trafficopt.study.learning.experience import Experience, read_experience, write_experience

pytestmark = pytest.mark.slow


class FirstEditKind:
    """Sorts before every other kind, so that its feature shifts all later columns."""

    kind, order, changes_bus_lanes = "first", 0, False


def build_observations(environment):
    observation, model = PlanEnv(environment).reset()[0], environment.context.problem.model
    return [
        extract_observation(observation, action, build_neighborhood(model.network, edits))
        for action, edits in enumerate(environment.action_set.edits[:5])
    ]


def create_version_1_weights(width=32, action_feature_count=23):
    """Format version 1 has no feature names and no gain model."""
    rng, shapes = np.random.default_rng(0), {key: tensor.shape for key, tensor in QNetwork(width).state_dict().items()}
    shapes["head.0.weight"] = (2 * width, 2 * width + action_feature_count)
    return {key: rng.normal(size=shape).astype(np.float32) for key, shape in shapes.items()}


def test_weights_and_transitions_round_trip_through_files(environment_factory, tmp_path):
    agent = DqnAgent(np.random.default_rng(0))
    agent.propose_actions(environment_factory(24))
    expected = agent.learner.replay_buffer
    write_arrays(tmp_path / "agent.npz", agent.export_weights())
    write_experience(tmp_path / "experience.npz", Experience("town", expected, []))
    weights = read_arrays(tmp_path / "agent.npz")
    transitions = read_experience(tmp_path / "experience.npz").transitions
    assert [(step.reward, len(step.next_observations)) for step in transitions] == [
        (step.reward, len(step.next_observations)) for step in expected
    ]
    assert torch.equal(
        load_q_network(weights)([step.observation for step in transitions]),
        agent.learner.online_network([step.observation for step in expected]),
    )


def test_export_weights_names_every_input_column(shared_environment):
    weights, observation = QNetwork().export_weights(), build_observations(shared_environment)[0]
    assert len(set(weights[EDGE_NAMES_KEY])) == observation.x.shape[1]
    assert len(set(weights[ACTION_NAMES_KEY])) == observation.action_features.shape[1]
    kind_counts = dict(zip(weights[ACTION_NAMES_KEY], observation.action_features[0].tolist(), strict=True))
    for kind in (kind for kind, edit_class in EDIT_KINDS.items() if not edit_class.changes_bus_lanes):
        assert kind_counts[f"kind/{kind}"] == sum(edit.kind == kind for edit in shared_environment.action_set.edits[0])


def test_load_q_network_gives_zero_weight_to_inputs_that_version_1_lacks(shared_environment):
    """The first agents had width 24, no `along` layers, and only the first 16 action features."""
    network = load_q_network(
        {key: array for key, array in create_version_1_weights(24, 16).items() if "along" not in key}
    )
    assert network.gain_model is None
    observations = build_observations(shared_environment)
    expected = network(observations)
    for observation in observations:
        observation.action_features[:, -10:-1], observation.edge_weight[:] = 3.0, 1.0
    assert torch.equal(network(observations), expected)
    assert len(set(expected.tolist())) == 5


@pytest.mark.parametrize("has_names", [False, True])
def test_stored_arrays_are_aligned_by_name_after_a_kind_is_registered(
    shared_environment, monkeypatch, tmp_path, has_names
):
    network = load_q_network(weights := create_version_1_weights())
    weights = network.export_weights() if has_names else weights
    old_observations = build_observations(shared_environment)
    expected = network(old_observations)
    transitions = [Transition(observation, 0.0) for observation in old_observations]
    write_experience(path := tmp_path / "experience.npz", Experience("town", transitions, []))
    monkeypatch.setitem(EDIT_KINDS, FirstEditKind.kind, FirstEditKind)
    network, observations = load_q_network(weights), build_observations(shared_environment)
    for transition, observation in zip(read_experience(path).transitions, observations, strict=True):
        assert torch.equal(transition.observation.action_features, observation.action_features)
        observation.action_features[0, network.feature_names[ACTION_NAMES_KEY].index("kind/first")] = 2.0
    torch.testing.assert_close(network(observations), expected)


def test_load_q_network_omits_feature_of_unregistered_kind(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(EDIT_KINDS, FirstEditKind.kind, FirstEditKind)
        weights = QNetwork().export_weights()
    column = 64 + weights[ACTION_NAMES_KEY].tolist().index("kind/first")
    expected = np.delete(weights["head.0.weight"], column, axis=1)
    assert np.array_equal(load_q_network(weights).export_weights()["head.0.weight"], expected)


@pytest.mark.parametrize(
    "replacement",
    [
        {"head.0.weight": np.zeros((64, 200), np.float32)},
        {"head.0.weight": np.zeros(87, np.float32)},
        {"head.0.bias": np.zeros(3, np.float32)},
        {"unknown": np.zeros(3, np.float32)},
        {ACTION_NAMES_KEY: np.array("prior_reward")},
        {EDGE_NAMES_KEY: np.array(["length"])},
    ],
)
def test_load_q_network_rejects_inconsistent_arrays(replacement):
    with pytest.raises(trafficopt.InputError, match="Invalid agent weights"):
        load_q_network(read_arrays(DEFAULT_WEIGHTS_PATH) | replacement)


@pytest.mark.parametrize(
    "arrays",
    [None, {"x": np.zeros(3)}, {"layers.0.lin_l.bias": np.full(8, np.nan, np.float32)}, {"x": np.array([print])}],
)
def test_optimize_rejects_file_that_is_not_an_agent(town_scenario, tmp_path, arrays):
    path = tmp_path / "agent.npz"
    np.savez(path, **arrays) if arrays else path.write_text("no")
    with pytest.raises(trafficopt.InputError, match="train or optimize wrote"):
        trafficopt.optimize(town_scenario, agent=path)
