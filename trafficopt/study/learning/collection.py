"""Collects the training data of one network: transitions on the route model, and labels from SUMO."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from trafficopt.demand.trips import Trips
from trafficopt.scenario.loading import Scenario, load_scenario
from trafficopt.search.agent.dqn import DqnAgent, Hyperparameters
from trafficopt.search.environment import create_environment
from trafficopt.search.options import SearchOptions
from trafficopt.study.learning.experience import Experience
from trafficopt.study.learning.labels import LabelOptions, collect_labels
from trafficopt.study.pipeline import build_problem
from trafficopt.traffic.equilibrium import equilibrate_baseline
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import create_meso_builder
from trafficopt.traffic.worker_pool import WorkerPool

_EXPLORATION = Hyperparameters(learning_rate=0, epsilon=0.15, full_episode_interval=40)
_STEP_BUDGET, _EQUILIBRATION_ITERATIONS = 150, 2
_PERIOD_DIVISOR = 3  # a town's period lasts 20 minutes at the same flows, which triples the labels per CPU second


def load_training_town(number: int) -> Scenario:
    """Return the generated town with this `number`. Three in four are dense, and the peaks alternate."""
    family, period = "town" if number % 4 == 3 else "dense-town", ("morning", "evening")[number // 2 % 2]
    scenario = load_scenario(city=f"{family}-{number}", period=period)
    trips, selection = scenario.model.trips, slice(None, None, _PERIOD_DIVISOR)
    begin_s = trips.window_s.min()
    window_s = begin_s + (trips.window_s[selection] - begin_s) / _PERIOD_DIVISOR
    ends = trips.origin[selection].copy(), trips.destination[selection].copy()
    trips = Trips(trips.access_points, *ends, window_s, trips.type_index[selection].copy(), trips.fleet)
    return scenario.with_demand(replace(scenario.demand, trips=trips))


def collect_experience(
    scenario: Scenario,
    weights: Mapping[str, np.ndarray],
    label_count: int,
    rng: np.random.Generator,
    worker_pool: WorkerPool,
) -> Experience:
    """Explore the first period of `scenario` with `weights`, and simulate up to `label_count` of its actions."""
    problem, agent = build_problem(scenario.with_demand(scenario.demand)), DqnAgent(rng, weights, _EXPLORATION)
    simulator = Simulator(problem.model, create_meso_builder(problem.model.junction_model), worker_pool.execute_job)
    baseline = equilibrate_baseline(simulator, problem.static_assignment, 0, worker_pool, _EQUILIBRATION_ITERATIONS)
    environment = create_environment(problem, [baseline], SearchOptions(max_edits=10), _STEP_BUDGET)
    if not environment.action_set.actions:
        return Experience(scenario.network.name, [], [])
    agent.propose_actions(environment)
    # The gain model describes subareas, which a user's SUMO model does not have.
    labels = [] if scenario.network.sumo else collect_labels(environment, LabelOptions(label_count))
    return Experience(scenario.network.name, agent.learner.replay_buffer, labels)
