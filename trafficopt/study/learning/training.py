"""Trains the agent on a sequence of networks: collects and stores the experience of each, and fits to all so far."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from trafficopt.core.errors import InputError
from trafficopt.core.progress import Progress, ProgressUpdate
from trafficopt.files.atomic import write_atomically
from trafficopt.report.learning_curves import write_learning_curves
from trafficopt.results.run_directory import open_run_directory
from trafficopt.scenario.loading import Scenario
from trafficopt.search.agent.dqn import DqnAgent
from trafficopt.search.agent.gain_model import GainModel
from trafficopt.search.agent.learner import Learner, Transition
from trafficopt.search.agent.qnetwork import QNetwork
from trafficopt.search.agent.step_graph import Record
from trafficopt.search.agent.weights import AGENT_FILE, read_arrays, write_arrays
from trafficopt.study.learning.collection import collect_experience, load_training_town
from trafficopt.study.learning.experience import Experience, read_experience, write_experience
from trafficopt.study.learning.fitting import fit_gain_model, fit_q_network
from trafficopt.study.learning.labels import LabelOptions
from trafficopt.study.pipeline import check_seed
from trafficopt.traffic.worker_pool import open_worker_pool

MAX_TOWNS = 10_000
_UPDATE_COUNT, _FINAL_UPDATE_COUNT = 10, 20  # per network: after exploring it, and at the end of training
_EXPERIENCE_FILE = "lessons/experience-{}.npz"


@dataclass(frozen=True)
class TrainingMetrics:
    """The metrics of one network, before training on it. The errors are mean squares against the Q-learning target."""

    town: str
    moves: int  # the number of transitions
    paying_pct: float  # the share of exploration steps that improved
    agent_error: float
    screening_error: float  # of Q without the learned correction


@dataclass(frozen=True)
class TrainingResult:
    metrics: tuple[TrainingMetrics, ...]
    agent_file: Path


def train(
    out: str | Path,
    *,
    towns: int = 100,
    scenarios: Sequence[Scenario] = (),
    agent: str | Path | None = None,
    labels: int = LabelOptions.label_count,
    experience: str | Path | None = None,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    resume: bool = False,
    on_progress: Callable[[ProgressUpdate], None] | None = None,
) -> TrainingResult:
    """Train the agent on generated towns, and then on `scenarios`.

    Parameters
    ----------
    out
        The output directory, for agent.npz, the learning curves and the experience of each network.
    towns
        The number of generated towns, up to 10,000. It may be 0 if `scenarios` is not empty.
    scenarios
        Further networks with their demand, from `load_scenario`.
    agent
        The path of an agent.npz to start from. By default the weights are initialized at random.
    labels
        The number of actions of each network that are simulated in microscopic SUMO, for the gain model.
    experience
        The output directory of an earlier training. Its experience replaces `towns` and `scenarios`, and nothing is
        simulated.
    seed
        The seed of the towns, the initial weights and the exploration.
    workers
        The number of concurrent SUMO runs and assignments. By default, the number of available cores.
    ray
        The address of a Ray cluster for the SUMO runs.
    resume
        Whether to resume an interrupted training in `out`, which must have the same arguments.
    on_progress
        Called with each `ProgressUpdate`.

    Returns
    -------
    TrainingResult
        `metrics` for each network, and `agent_file`, the path of the final weights.

    Raises
    ------
    InputError
        If an argument is out of range, `agent` is not a weights file, or `out` is not empty and cannot be resumed.
    """
    check_seed(seed)
    if not 0 <= towns <= MAX_TOWNS or not (experience or towns or scenarios):
        raise InputError(f"--towns is {towns:,}, but must be from 1 to {MAX_TOWNS:,}, or 0 with a --network.")
    if labels < 0:
        raise InputError(f"--labels is {labels}, but must not be negative.")
    output_directory, progress = Path(out), Progress(on_progress)
    experience_directory = Path(experience or out)
    network_count = (
        len(list(Path(experience).glob(_EXPERIENCE_FILE.format("*")))) if experience else towns + len(scenarios)
    )
    if not network_count or (experience and scenarios):
        raise InputError(
            f"--experience {experience} must be a directory that train wrote, without --network or --city."
        )
    network = DqnAgent(np.random.default_rng(seed), read_arrays(Path(agent)) if agent else {}).learner.online_network
    digests = {
        "towns": towns,
        "networks": [scenario.build_setup({})["digests"] for scenario in scenarios],
        "agent": str(agent or ""),
        "labels": labels,
        "experience": str(experience or ""),
    }
    with (
        open_run_directory(out, {"scenario": {}, "options": {"seed": seed}, "digests": digests}, resume=resume),
        open_worker_pool(workers, Progress(), ray) as worker_pool,
    ):
        transitions, all_labels, metrics = list[Transition](), list[Record](), []
        progress.set_total_work(1.1 * network_count)
        for index in range(network_count):
            progress.start_stage(f"Town {index + 1} of {network_count}", 1)
            collection_rng, fitting_rng = np.random.default_rng([seed, index]).spawn(2)
            if not ((path := experience_directory / _EXPERIENCE_FILE.format(index + 1)).exists() or experience):
                scenario = load_training_town(seed * MAX_TOWNS + index) if index < towns else scenarios[index - towns]
                path.parent.mkdir(exist_ok=True)
                weights = network.export_weights()
                write_experience(path, collect_experience(scenario, weights, labels, collection_rng, worker_pool))
            stored = read_experience(path)
            metrics.append(compute_metrics(network, stored))
            transitions += stored.transitions
            all_labels += stored.labels
            fit_q_network(network, transitions, _UPDATE_COUNT, fitting_rng)
            _write_outputs(output_directory, network, metrics)
            progress.advance(1)
        progress.start_stage("Training on all towns", 0.1 * network_count)
        rng = np.random.default_rng([seed, network_count])
        fit_q_network(network, transitions, _FINAL_UPDATE_COUNT * network_count, rng)
        if all_labels:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                network.gain_model = network.gain_model or GainModel()
            fit_gain_model(network.gain_model, all_labels, rng)
        _write_outputs(output_directory, network, metrics)
    return TrainingResult(tuple(metrics), output_directory / AGENT_FILE)


@torch.no_grad()
def compute_metrics(network: QNetwork, experience: Experience) -> TrainingMetrics:
    """Compare `network` and the prior, each with its own targets, on the transitions of `experience`."""
    if not (transitions := experience.transitions):
        return TrainingMetrics(experience.network_name, 0, 0.0, math.nan, math.nan)
    observations = [transition.observation for transition in transitions]
    errors = (
        (model(observations) - Learner(model, np.random.default_rng(0), 1).compute_targets(transitions)).square().mean()
        for model in (network, QNetwork())  # the correction of a new network is zero
    )
    paying_pct = 100 * float(np.mean([transition.reward > 0 for transition in transitions]))
    return TrainingMetrics(experience.network_name, len(transitions), paying_pct, *map(float, errors))


def _write_outputs(output_directory: Path, network: QNetwork, metrics: Sequence[TrainingMetrics]) -> None:
    table = pd.DataFrame(map(asdict, metrics))
    write_atomically(output_directory / "curves.csv", table.drop(columns="town").round(4).to_csv(index=False).encode())
    write_learning_curves(table, output_directory / "curves.html")
    write_arrays(output_directory / AGENT_FILE, network.export_weights())
