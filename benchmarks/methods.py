"""Compares every search method and ablation by confirmed gain and by the CPU time of its search.

    python benchmarks/methods.py run LOG NETWORK... [--seeds 5] [--only NAME...] [--agent FILE]
    python benchmarks/methods.py show LOG [--plots FILE]

NETWORK is a file or a city's name; only its first period is used. Each completed search appends a line to LOG, and is
not repeated. The search's SUMO runs bypass the cache. Its CPU time includes SUMO's, but not loading, imports or the
baseline's equilibration, which all methods share. Each final plan is confirmed on the same ten independent seeds. So
are the agent's plans after half of each peer's time on that seed, and the plan of SUMO-only annealing after the
agent's time.
"""

import argparse
import json
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trafficopt import load_scenario
from trafficopt.core.progress import Progress
from trafficopt.edits import apply_plan
from trafficopt.search.agent.weights import read_arrays
from trafficopt.search.budget import SearchBudget, compute_default_run_count
from trafficopt.search.environment import SearchContext
from trafficopt.search.gain_test import get_test_seeds
from trafficopt.search.loop import run_search
from trafficopt.search.options import SearchOptions
from trafficopt.search.plan_evaluator import PlanEvaluator
from trafficopt.search.race import Race
from trafficopt.search.registry import GENERIC_METHODS, create_method
from trafficopt.study.confirmation.mesoscopic import confirm_meso
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.traffic.micro.gain_sampling import create_gain_sampler
from trafficopt.traffic.worker_pool import WorkerPool

PEERS = tuple(GENERIC_METHODS)
ABLATIONS = ("no-supervisor", "no-pretraining", "sumo-dqn")
NAMES = ("dqn", *PEERS, "sumo-annealing", *ABLATIONS)


class UncachedWorkerPool(WorkerPool):
    def execute_job(self, job):
        return self.run_job(job, lambda work: None)


def measure_cpu_s():
    return sum(sum(resource.getrusage(scope)[:2]) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure_search(study, name, seed, arguments, deadlines_s):
    options = SearchOptions(reward="sumo" if name.startswith("sumo-") else "mixed")
    problem, weights = build_problem(study.scenario), read_arrays(arguments.agent) if arguments.agent else None
    weights = {} if name == "no-pretraining" else weights
    if name == "no-supervisor":
        problem = replace(problem, settings=replace(problem.settings, advice="never"))
    vars(problem)["static_assignments"] = study.problem.static_assignments
    problem.rule_engine.compute_mask(())
    worker_pool = UncachedWorkerPool(study.executor, study.worker_pool.worker_count, Progress())
    simulator = replace(study.simulator, execute_job=worker_pool.execute_job)
    baseline = replace(study.baseline, worker_pool=worker_pool, simulator=simulator)
    vars(baseline)["runs"] = study.baseline.runs
    rng, method_name = np.random.default_rng(seed), "dqn" if name in ABLATIONS else name.removeprefix("sumo-")
    method = create_method(method_name, rng, weights)
    run_count = arguments.sumo_only_runs if options.reward_from_sumo else None
    run_count = run_count or compute_default_run_count(problem, options.reward_from_sumo)
    budget, improvements, start_s = SearchBudget(run_count, None, Progress()), [], measure_cpu_s()
    evaluator = PlanEvaluator([baseline], budget, lambda plan: improvements.append((measure_cpu_s() - start_s, plan)))
    race = Race(problem, create_gain_sampler(baseline, micro=False), worker_pool, get_test_seeds(seed))
    race.predict_share, start_sumo_s = method.predict_share, measure_cpu_s() - time.process_time()
    result = run_search(SearchContext(problem, evaluator, budget, study.executor, options, race), method)
    total_s, sumo_cpu_s = measure_cpu_s() - start_s, measure_cpu_s() - time.process_time() - start_sumo_s
    failed_s = sum(test.simulated_s for test in race.results.values() if not test.passed)
    # Pruning and the list of rejected edits follow the last evaluation, and do not count as time to the final plan.
    counts = {sum(time_s <= deadline_s for time_s, _ in improvements) for deadline_s in deadlines_s}
    checkpoints = [improvement for count, improvement in enumerate(improvements[:-1], 1) if count in counts]
    checkpoints.append((improvements[-1][0] if improvements else total_s, result.plan))

    def confirm_gain(plan):
        network_state = apply_plan(study.scenario.network, plan)
        comparison = confirm_meso(study.baseline, network_state, all_emissions=False).comparison
        return round(-comparison.kpis["travel_time_h"].change_pct * comparison.significant, 3)

    return {
        "cpu_s": round(total_s, 1),
        "estimates": budget.estimate_count,
        "sumo_runs": budget.used_run_count,
        "edits": len(result.plan),
        "gains": [(round(time_s, 1), confirm_gain(plan)) for time_s, plan in checkpoints],
        "failed_test_share": round(failed_s / max(race.simulated_s, 1.0), 2),
        "sumo_cpu_s": round(sumo_cpu_s, 1),
    }


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def list_deadlines_s(name, other_rows):
    """Return the CPU times at which a search is compared with the others of its seed."""
    if name == "dqn":
        return [row["gains"][-1][0] / 2 for row in other_rows if row["name"] in PEERS]
    return [row["gains"][-1][0] for row in other_rows if (name, row["name"]) == ("sumo-annealing", "dqn")]


def run_benchmark(arguments):
    completed = {(row["network"], row["name"], row["seed"]) for row in read_log(arguments.log)}
    names = arguments.only or NAMES
    for seed in range(arguments.seeds):
        for source in arguments.networks:
            network = Path(source).parent.name if source.endswith(".sumocfg") else Path(source).name.split(".")[0]
            if not (pending_names := [name for name in names if (network, name, seed) not in completed]):
                continue
            scenario = load_scenario(**{"network" if Path(source).is_file() else "city": source}, period="morning")
            with open_study(scenario, build_problem(scenario), seed=seed, workers=None, progress=Progress()) as study:
                for name in sorted(pending_names, key=lambda name: (name not in PEERS, name != "dqn")):
                    rows = [row for row in read_log(arguments.log) if (row["network"], row["seed"]) == (network, seed)]
                    row = {"network": network, "name": name, "seed": seed}
                    row |= measure_search(study, name, seed, arguments, list_deadlines_s(name, rows))
                    with arguments.log.open("a") as log:
                        print(json.dumps(row), file=log)
                    print(network, name, seed, {key: row[key] for key in ("cpu_s", "estimates", "gains")}, flush=True)


def compute_gain_at(rows, reference_rows, time_fraction):
    """Return the mean over the seeds of the gain after `time_fraction` of the reference's time."""
    merged = rows.merge(reference_rows[["seed", "final_plan_s"]], on="seed", suffixes=("", "_reference"))
    return np.mean(
        [
            next((gain for time_s, gain in gains[::-1] if time_s <= deadline_s), 0.0)
            for gains, deadline_s in zip(merged["gains"], time_fraction * merged["final_plan_s_reference"], strict=True)
        ]
    )


def print_summary(arguments):
    all_rows = pd.DataFrame(read_log(arguments.log))
    all_rows["final_plan_s"], all_rows["gain_pct"] = zip(*all_rows["gains"].str[-1], strict=True)
    for network, rows in all_rows.groupby("network", sort=False):
        table = rows.groupby("name", sort=False).agg(
            seeds=("seed", "size"),
            gain_pct=("gain_pct", "mean"),
            gain_std=("gain_pct", "std"),
            **{
                column: (column, "mean")
                for column in ("edits", "final_plan_s", "cpu_s", "sumo_cpu_s", "failed_test_share")
            },
        )
        print(f"\n{network}\n{table.round(2).to_string()}")
        agent_rows, peers = rows[rows["name"] == "dqn"], table[table.index.isin(PEERS)]
        if len(agent_rows) and len(peers):
            best = peers.loc[peers["gain_pct"].idxmax()]
            gain = compute_gain_at(agent_rows, rows[rows["name"] == best.name], 0.5)
            print(f"In half the time of {best.name}, which ends at {best['gain_pct']:.2f}%, the agent has {gain:.2f}%.")
        if len(agent_rows) and len(annealing_rows := rows[rows["name"] == "sumo-annealing"]):
            gain = compute_gain_at(annealing_rows, agent_rows, 1)
            print(f"In the agent's time, SUMO-only annealing has {gain:.2f}%.")
    if arguments.plots:
        write_plots(all_rows, arguments.plots)


def write_plots(rows, path):
    from matplotlib.figure import Figure

    networks = [name for name, group in rows.groupby("network") if group["name"].nunique() == rows["name"].nunique()]
    rows = rows[rows["network"].isin(networks)]
    names = [name for name in NAMES if name in set(rows["name"])][::-1]
    colors = ["#e69f00" if name == "dqn" else "#c9c9c9" if name in ABLATIONS else "#9ecae1" for name in names]
    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, network in zip(figure.subplots(1, len(networks), squeeze=False, sharey=True)[0], networks, strict=True):
        network_rows = rows[rows["network"] == network]
        axes.barh(names, network_rows.groupby("name")["gain_pct"].mean()[names], color=colors)
        axes.plot(network_rows["gain_pct"], network_rows["name"], "k.", markersize=4)
        axes.set(title=network, xlabel="Confirmed gain (%): mean, and each seed")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=("run", "show"))
    parser.add_argument("log", type=Path)
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=NAMES)
    parser.add_argument("--agent", type=Path)
    parser.add_argument("--sumo-only-runs", type=int, help="the budget of sumo-* methods (default: 3 x the usual)")
    parser.add_argument("--plots", type=Path)
    arguments = parser.parse_args()
    {"run": run_benchmark, "show": print_summary}[arguments.action](arguments)
