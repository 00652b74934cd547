"""Fits the agent's two networks to stored experience, on a CUDA GPU if there is one."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector
from torch_geometric.data import Batch, Data

from trafficopt.search.agent.gain_model import GainModel, build_gain_input
from trafficopt.search.agent.learner import Learner, Transition
from trafficopt.search.agent.qnetwork import QNetwork
from trafficopt.search.agent.step_graph import Record

_BATCH_SIZE, _MAX_LEARNING_RATE, _TARGET_UPDATE_INTERVAL = 64, 4e-3, 20
_GAIN_UPDATE_COUNT, _GAIN_LEARNING_RATE, _GAIN_PENALTY = 100, 1e-2, 8.0  # on the squared change of each weight
_MAX_ABSOLUTE_LABEL = 2.0  # in units of `scale_h`; gridlock has no bound


def get_training_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def fit_q_network(
    network: QNetwork, transitions: Sequence[Transition], update_count: int, rng: np.random.Generator
) -> None:
    """Take `update_count` gradient steps in place, with a linear warm-up and a cosine decay of the rate."""
    learner = Learner(network.to(get_training_device()), rng, _TARGET_UPDATE_INTERVAL)
    learner.replay_buffer = list(transitions)
    for update in range(update_count if transitions else 0):
        schedule = min((update + 1) / 5, 1) * (1 + math.cos(math.pi * update / update_count)) / 2
        learner.update_weights(_BATCH_SIZE, _MAX_LEARNING_RATE * schedule)
    network.cpu()


def fit_gain_model(model: GainModel, labels: Sequence[Record], rng: np.random.Generator) -> None:
    """Fit each member in place, by the Gaussian likelihood of a Bayesian bootstrap sample of `labels`.

    A label's own noise is added to the predicted variance, so that the model's deviation is that of the true gain.
    The weights are penalized for leaving their initial values, so that a few labels do not undo an earlier training.
    """
    batch = Batch.from_data_list(list(map(_build_example, labels))).to(device := get_training_device())
    for member in model.to(device).members:
        sample_weights = torch.tensor(rng.exponential(size=len(labels)), dtype=torch.float32, device=device)
        anchor = parameters_to_vector(member.parameters()).detach()
        optimizer = torch.optim.Adam(member.parameters(), _GAIN_LEARNING_RATE)
        for _ in range(_GAIN_UPDATE_COUNT):
            mean, deviation = member(batch)
            variance = deviation.square() + batch.noise.square()
            losses = torch.nn.functional.gaussian_nll_loss(mean, batch.y, variance, reduction="none")
            penalty = (parameters_to_vector(member.parameters()) - anchor).square().sum()
            optimizer.zero_grad()
            (losses @ sample_weights + _GAIN_PENALTY * penalty).backward()
            optimizer.step()
    model.cpu()


def _build_example(label: Record) -> Data:
    data, noises_h = build_gain_input(label), label["noises_h"]
    share = float(label["gains_h"].mean()) / data.scale_h
    shrinkage = (share.abs() / _MAX_ABSOLUTE_LABEL).clamp(min=1)
    data.y, data.noise = share / shrinkage, float(np.linalg.norm(noises_h)) / len(noises_h) / data.scale_h / shrinkage
    return data
