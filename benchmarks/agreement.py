"""Measures whether the route model ranks single edits as microscopic SUMO does.

    python benchmarks/agreement.py [--edit-kinds junction] [--count 30] [--seeds 3] NETWORK...

NETWORK is a file or a city's name; only its first period is used. The sample is the first COUNT single edits in the
order of screening, one per junction or street, whether or not the route model expects them to gain. Each is simulated
as in a search's test, on every seed. The metric is Spearman's rank correlation.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from trafficopt import load_scenario
from trafficopt.core.progress import Progress
from trafficopt.search.environment import create_environment
from trafficopt.search.gain_test import get_test_seeds
from trafficopt.search.options import SearchOptions
from trafficopt.search.pruning import assign_plan
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.traffic.micro.gain_sampling import create_gain_sampler
from trafficopt.traffic.routing.model import CONVERGED


def select_edits(action_set, count):
    indices = []
    for index, edits in enumerate(action_set.edits):
        if len(edits) == 1 and not action_set.is_overlapping[index][indices].any():
            indices.append(index)
    return [action_set.edits[index][0] for index in indices[:count]]


def measure_gains(source, arguments):
    """Return the estimated and the measured gain of each edit, in vehicle-hours."""
    scenario = load_scenario(**{"network" if Path(source).is_file() else "city": source}, period="morning")
    problem, model = build_problem(scenario, arguments.edit_kinds), scenario.model
    with open_study(scenario, problem, seed=0, workers=None, progress=Progress()) as study:
        environment = create_environment(problem, study.baselines, SearchOptions(), 1)
        sampler, before, gains_h = create_gain_sampler(study.baseline), environment.assignment, []
        for edit in select_edits(environment.action_set, arguments.count):
            if after := assign_plan(model, before, (edit,)):
                after = model.solve(after, CONVERGED)
                samples = list(sampler.sample_gains(before, after, get_test_seeds(0)[: arguments.seeds]))
                measured_s = np.mean([sample.gain_s for sample in samples] or [0.0])
                gains_h.append(((before.total_s - after.total_s) / 3600, measured_s / 3600))
                sentence = edit.describe(scenario.network).sentence
                print(f"  {gains_h[-1][0]:+8.2f} h {gains_h[-1][1]:+8.2f} h  {sentence}", flush=True)
    return gains_h


def print_correlation(name, gains_h):
    print(f"{name}: {len(gains_h)} edits, rank correlation {spearmanr(gains_h).statistic:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--edit-kinds", default="junction")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=3)
    options, all_gains_h = parser.parse_args(), []
    for network in options.networks:
        all_gains_h += (network_gains_h := measure_gains(network, options))
        print_correlation(network, network_gains_h)
    print_correlation("All", all_gains_h)
