"""Estimates the attainable gain of a network: evaluates every feasible action that affects traffic on the route model.

    python benchmarks/every_move.py NETWORK [--best 10 30]

NETWORK is a file or a city's name; only its first period is used. The improving actions are added to a plan in
descending order of gain, if each is still feasible and improving: once without microscopic tests, and once with them.
Their ranks by screening and by the agent are printed too. Actions that improve only on top of others are not found.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np

from trafficopt import load_scenario
from trafficopt.core.progress import Progress
from trafficopt.search import action_set
from trafficopt.search.agent.dqn import DqnAgent
from trafficopt.search.agent.plan_env import PlanEnv
from trafficopt.search.budget import SearchBudget
from trafficopt.search.environment import SearchContext, SearchEnvironment
from trafficopt.search.gain_test import get_test_seeds
from trafficopt.search.options import SearchOptions
from trafficopt.search.plan_evaluator import PlanEvaluator
from trafficopt.search.race import Race
from trafficopt.search.space import rank_indices
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.traffic.micro.gain_sampling import create_gain_sampler


def build_greedy_plan(environment, action_indices, race):
    node = environment.root
    for index in action_indices:
        is_feasible = environment.is_feasible((*node.action_indices, index))
        child = environment.expand_nodes([(node, index)])[0] if is_feasible else None
        if environment.is_improving(child) and (
            not race
            or race.select_steps(node.state.plan, node.state.assignment, {environment.action_set.edits[index]: 0.0})[0]
        ):
            node = child
    return node


def main(source, edit_limits):
    scenario = load_scenario(**{"network" if Path(source).is_file() else "city": source}, period="morning")
    with (
        open_study(scenario, build_problem(scenario), seed=0, workers=None, progress=Progress()) as study,
        patch.multiple(action_set, MAX_SINGLE_COUNT=10**6, MAX_PAIR_COUNT=10**6),
    ):
        budget, sampler = SearchBudget(20, None, Progress()), create_gain_sampler(study.baseline)
        evaluator = PlanEvaluator([study.baseline], budget)
        context = SearchContext(study.problem, evaluator, budget, study.executor, SearchOptions(max_edits=99))
        environment, agent = SearchEnvironment(context, 10**6), DqnAgent(np.random.default_rng(0))
        q_values = agent.estimate_q_values(agent.attach_env(PlanEnv(environment)).reset()[0])
        agent_ranks, action_count = np.argsort(np.argsort(-q_values)), len(environment.action_sizes)
        for start in range(0, action_count, 16):
            environment.expand_nodes([(environment.root, index) for index in range(action_count)[start : start + 16]])
        improving_indices = rank_indices(environment.last_rewards > environment.min_gain, environment.last_rewards)
        print(f"{action_count:,} actions, of which {len(improving_indices)} improve")
        for race in (None, Race(study.problem, sampler, study.worker_pool, get_test_seeds(0))):
            path = build_greedy_plan(environment, improving_indices, race).path
            indices = [node.action_indices[-1] for node in path]
            print("With microscopic tests" if race else "Without microscopic tests")
            print(f"  Ranks by screening {indices}, by the agent {agent_ranks[indices].tolist()}")
            for limit in edit_limits:
                state = [environment.root, *(node for node in path if len(node.state.plan) <= limit)][-1].state
                change = state.assignment.total_s / environment.assignment.total_s - 1
                print(f"  At most {limit} edits: {len(state.plan)}, travel time {change:+.2%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("network")
    parser.add_argument("--best", type=int, nargs="+", default=[10, 30])
    arguments = parser.parse_args()
    main(arguments.network, arguments.best)
