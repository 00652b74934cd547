"""Measures what the agent's gain model and its supervisor contribute.

    python benchmarks/agent_variants.py ranking NETWORK... --training DIR --labels DIR [--count 32] [--seeds 5]
    python benchmarks/agent_variants.py supervisor NETWORK... [--seeds 5]

NETWORK is a file or a city's name; only its morning is used. docs/benchmarks.md describes the metrics. `ranking` stores
each network's labels in the directory `--labels`, and does not simulate them again.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

from trafficopt import load_scenario
from trafficopt.core.progress import Progress
from trafficopt.search.agent.dqn import DqnAgent
from trafficopt.search.agent.gain_model import GainModel
from trafficopt.search.agent.plan_env import PlanEnv
from trafficopt.search.environment import create_environment
from trafficopt.search.methods import GreedySearch
from trafficopt.search.options import SearchOptions
from trafficopt.study.learning.experience import Experience, read_experience, write_experience
from trafficopt.study.learning.fitting import fit_gain_model
from trafficopt.study.learning.labels import LabelOptions, collect_labels
from trafficopt.study.pipeline import build_problem, open_study

TARGET_FRACTION, MAX_EPISODE_COUNT = 0.8, 150


def open_network(source, edit_kinds=None):
    scenario = load_scenario(**{"network" if Path(source).is_file() else "city": source}, period="morning")
    return open_study(scenario, build_problem(scenario, edit_kinds), seed=0, workers=None, progress=Progress())


def load_labels(source, arguments):
    name = Path(source).name.split(".")[0]
    if not (path := arguments.labels / f"{name}.npz").exists():
        with open_network(source, "junction") as study:
            environment = create_environment(study.problem, study.baselines, SearchOptions(), 1)
            labels = collect_labels(environment, LabelOptions(arguments.count, arguments.count, seed_count=2))
        path.parent.mkdir(exist_ok=True)
        write_experience(path, Experience(name, [], labels))
    return read_experience(path).labels


def compare_rankings(arguments):
    samples = {Path(source).name: load_labels(source, arguments) for source in arguments.networks}
    samples["all"] = [label for labels in samples.values() for label in labels]
    paths = sorted(arguments.training.glob("lessons/experience-*.npz"))
    training_labels = [label for path in paths for label in read_experience(path).labels]
    print(f"{len(training_labels)} training labels from {len(paths)} networks")
    models = {"gain model": [], "no message passing": []}
    for seed in range(arguments.seeds):
        for name, layer_count in zip(models, (2, 0), strict=True):
            torch.manual_seed(seed)
            models[name].append(GainModel(layer_count=layer_count))
            fit_gain_model(models[name][-1], training_labels, np.random.default_rng(seed))
    for network, labels in samples.items():
        gains_h = np.array([label["gains_h"] for label in labels])
        estimates_h, measured_h = [label["estimate_h"].item() for label in labels], gains_h.mean(axis=1)
        print(f"{network}: {len(labels)} edits")
        print(f"  one SUMO seed with the other: {spearmanr(gains_h).statistic:.2f}")
        print(f"  route model: {spearmanr(estimates_h, measured_h).statistic:.2f}")
        costs_h = np.array([label["simulated_h"].sum() for label in labels]) * np.greater(estimates_h, 0)
        print(
            f"  of the time simulated for estimated gains, on losses: {costs_h @ (measured_h <= 0) / costs_h.sum():.0%}"
        )
        for name, variants in models.items():
            predictions = ([gain.mean for gain in model.predict_gains(labels)] for model in variants)
            values = [spearmanr(predicted_h, measured_h).statistic for predicted_h in predictions]
            print(f"  {name}: {np.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})")


def count_episodes(environment, target_gain, seed):
    """Return the episodes until a proposal would reach `target_gain`, or None, and the rules' refusals until then."""
    agent = DqnAgent(np.random.default_rng(seed), {})
    env = agent.attach_env(PlanEnv(environment))
    for episode in range(1, MAX_EPISODE_COUNT + 1):
        agent.run_episode(env, is_exploring=True, is_probe=True)
        if not episode % 5:
            environment.restore_rewards()
            is_rejected, environment.is_rejected = environment.is_rejected, np.isnan(environment.last_rewards)
            environment.is_rejected |= is_rejected  # the evaluation may use only what the episodes have found
            gain, environment.is_rejected = agent.run_episode(env).gain, is_rejected
            if gain >= target_gain:
                return episode, int(is_rejected.sum())
    return None, int(environment.is_rejected.sum())


def compare_supervision(arguments):
    for source in arguments.networks:
        with open_network(source) as study:
            options = SearchOptions(max_edits=5)
            environment = create_environment(study.problem, study.baselines, options, 240)
            target_gain = TARGET_FRACTION * GreedySearch(np.random.default_rng(0)).propose_actions(environment).gain
            print(f"{source}: (episodes to {target_gain:.2f}%, refused actions) by seed")
            for advice in ("sometimes", "never"):
                problem = replace(study.problem, settings=replace(study.problem.settings, advice=advice))
                results = [
                    count_episodes(create_environment(problem, study.baselines, options, 10**6), target_gain, seed)
                    for seed in range(arguments.seeds)
                ]
                print(f"  advice = {advice}: {results}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("ranking", "supervisor"))
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--training", type=Path)
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--count", type=int, default=32)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    {"ranking": compare_rankings, "supervisor": compare_supervision}[arguments.benchmark](arguments)
