"""Double Q-learning from a replay buffer. One network selects the next action, and the other values it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.data import Data

from trafficopt.search.agent.features import DISCOUNT
from trafficopt.search.agent.qnetwork import QNetwork


@dataclass(frozen=True, eq=False)
class Transition:
    observation: Data
    reward: float
    next_observations: tuple[Data, ...] = ()  # the shortlist of the next state; empty if that is terminal


class Learner:
    def __init__(self, network: QNetwork, rng: np.random.Generator, target_update_interval: int) -> None:
        self.online_network, self._target_network, self._rng = network, copy.deepcopy(network), rng
        self._optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
        self.replay_buffer: list[Transition] = []
        self._update_count, self._target_update_interval = 0, target_update_interval

    @torch.no_grad()
    def compute_targets(self, batch: Sequence[Transition]) -> torch.Tensor:
        """Return each reward plus the discounted value of the best next action. Stop and padding have the value 0."""
        next_values = torch.zeros(len(batch), device=next(self.online_network.parameters()).device)
        if observations := [data for transition in batch for data in transition.next_observations]:
            counts = [len(transition.next_observations) for transition in batch]
            online_values, target_values = (
                pad_sequence(list(network(observations).split(counts)), batch_first=True)
                for network in (self.online_network, self._target_network)
            )
            next_values = target_values.gather(1, online_values.argmax(dim=1, keepdim=True))[:, 0].clamp(min=0.0)
        return next_values.new_tensor([transition.reward for transition in batch]) + DISCOUNT * next_values

    def update_weights(self, batch_size: int, learning_rate: float) -> None:
        """Take one gradient step on `batch_size` random transitions."""
        batch = [self.replay_buffer[index] for index in self._rng.integers(len(self.replay_buffer), size=batch_size)]
        q_values = self.online_network([transition.observation for transition in batch])
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.zero_grad()
        # The squared error fits the mean, and so accounts for the rare large gains that a search is for.
        torch.nn.functional.mse_loss(q_values, self.compute_targets(batch)).backward()
        self._optimizer.step()
        self._update_count += 1
        if self._update_count % self._target_update_interval == 0:
            self._target_network.load_state_dict(self.online_network.state_dict())
