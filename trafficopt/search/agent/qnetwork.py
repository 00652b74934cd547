"""A graph neural network that scores an action from its neighbourhood, so that one set of weights fits any city."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import SAGEConv, SimpleConv, global_add_pool, global_mean_pool

from trafficopt.core.errors import InputError
from trafficopt.search.agent.features import ACTION_NAMES_KEY, EDGE_NAMES_KEY, align_columns, list_feature_names
from trafficopt.search.agent.gain_model import GainModel

_MAX_WIDTH = 1024
_EDGE_INPUT_KEYS = ("layers.0.lin_l.weight", "layers.0.lin_r.weight", "along.0.weight")
_HEAD_INPUT_KEY = "head.0.weight"  # its columns are the graph embedding, then the action features


class QNetwork(nn.Module):
    """Q is the feature `prior_value` plus a learned correction. The Q-value of the stop action is 0 by definition.

    Each layer aggregates over the edges that meet at a junction (`layers`), and again by turning flow (`along`).
    """

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.feature_names = list_feature_names()
        edge_width, action_width = (len(self.feature_names[key]) for key in (EDGE_NAMES_KEY, ACTION_NAMES_KEY))
        self.layers = nn.ModuleList([SAGEConv(edge_width, width), SAGEConv(width, width)])
        self.along = nn.ModuleList([nn.Linear(edge_width, width, bias=False), nn.Linear(width, width, bias=False)])
        self.flow_convolution = SimpleConv()
        output_layer = nn.Linear(2 * width, 1)
        nn.init.zeros_(output_layer.weight)
        nn.init.zeros_(output_layer.bias)
        self.head = nn.Sequential(nn.Linear(2 * width + action_width, 2 * width), nn.ReLU(), output_layer)
        self.gain_model: GainModel | None = None  # not a part of Q, but stored in the same file

    def forward(self, observations: Sequence[Data]) -> Tensor:
        batch = Batch.from_data_list(observations).to(next(self.parameters()).device)
        return self.score_actions(self.encode_graphs(batch), batch.action_features)

    def encode_graphs(self, batch: Batch) -> Tensor:
        """Return, by graph, the mean embedding of the edited edges and that of all edges."""
        x, is_edited, has_flow = batch.x, batch.x[:, -1:], batch.edge_weight > 0
        for layer, flow_layer in zip(self.layers, self.along, strict=True):
            x = (
                layer(x, batch.edge_index)
                + flow_layer(self.flow_convolution(x, batch.edge_index[:, has_flow], batch.edge_weight[has_flow]))
            ).relu()
        edited_mean = global_add_pool(x * is_edited, batch.batch) / global_add_pool(is_edited, batch.batch)
        return torch.cat([edited_mean, global_mean_pool(x, batch.batch)], dim=1)

    def score_actions(self, embeddings: Tensor, action_features: Tensor) -> Tensor:
        return action_features[:, -1] + self.head(torch.cat([embeddings, action_features], dim=1))[:, 0]

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return the content of agent.npz: the parameters, and the names of the input features."""
        parameters = {key: tensor.cpu().numpy().copy() for key, tensor in self.state_dict().items()}
        return parameters | {key: np.array(names) for key, names in self.feature_names.items()}


def load_q_network(weights: Mapping[str, np.ndarray]) -> QNetwork:
    """Return the network with `weights`, whose inputs are aligned by name. Absent features and layers get weight zero.

    Raises `InputError` if `weights` is not the result of `QNetwork.export_weights` in this or an earlier release.
    """
    try:
        (width,) = weights["layers.0.lin_l.bias"].shape
        arrays = {key: array for key, array in weights.items() if key not in (EDGE_NAMES_KEY, ACTION_NAMES_KEY)}
        if not 0 < width <= _MAX_WIDTH or not all(
            array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()
        ):
            raise ValueError("the width or a value is out of range")
        arrays |= {key: align_columns(arrays[key], weights, EDGE_NAMES_KEY) for key in arrays.keys() & _EDGE_INPUT_KEYS}
        embedding_columns, action_columns = np.hsplit(arrays[_HEAD_INPUT_KEY], [2 * width])
        arrays[_HEAD_INPUT_KEY] = np.hstack(
            [embedding_columns, align_columns(action_columns, weights, ACTION_NAMES_KEY)]
        )
        network = QNetwork(width)
        network.gain_model = GainModel() if any(key.startswith("gain_model.") for key in arrays) else None
        zeros = {key: torch.zeros_like(tensor) for key, tensor in network.state_dict().items()}
        network.load_state_dict(zeros | {key: torch.from_numpy(array) for key, array in arrays.items()})
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError("Invalid agent weights. Specify an agent.npz that train or optimize wrote.") from error
    return network
