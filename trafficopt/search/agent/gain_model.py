"""An ensemble of graph networks that predicts a step's gain in microscopic SUMO, with its uncertainty."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import SimpleConv, global_add_pool

from trafficopt.search.agent.step_graph import Record
from trafficopt.search.posterior import PRIOR_SHARE, Gaussian

_MIN_SCALE_H = 3.0  # vehicle-hours per hour; the share of a smaller estimate is mostly noise
_MAX_PRIOR_Z = 1.0
_NODE_WIDTH, _POOL_COUNT, _GLOBAL_WIDTH, _WIDTH = 36, 3, 4, 12


def build_gain_input(graph: Record) -> Data:
    """Return the input for a step graph. The model's outputs are in units of its `scale_h`."""
    (before, after), estimate_h = torch.tensor(graph["states"]).unbind(1), torch.tensor(graph["estimate_h"])
    nodes, scale_h = torch.tensor(graph["nodes"]), estimate_h.abs() + _MIN_SCALE_H
    saving = ((before - after)[:, 0] / scale_h).asinh()
    # The three pools: the approaches of edited junctions, the edges that save time, and those that lose time.
    pools = torch.stack([nodes[:, 0] / nodes[:, 0].sum().clamp(min=1), saving.relu(), (-saving).relu()], dim=1)
    totals = [estimate_h / scale_h, scale_h.log() / 3, (after[:, 0].sum() / scale_h).asinh() / 3, pools[:, 2:].sum(0)]
    return Data(
        x=torch.column_stack([nodes, after[:, 0].asinh() / 2, after[:, 1:], saving, 2 * (after - before)[:, 1:]]),
        edge_index=torch.tensor(graph["links"]).T,
        edge_weight=torch.tensor(graph["link_flows"][:, 1]).tanh(),
        pools=pools / pools.sum(0).clamp(min=1),
        totals=torch.cat(totals).asinh()[None],
        scale_h=scale_h,
        prior=PRIOR_SHARE.mean * estimate_h / scale_h,
    )


class GainNetwork(nn.Module):
    """Each layer passes messages downstream and upstream along the movements, weighted by their flow."""

    def __init__(self, layer_count: int) -> None:
        super().__init__()
        self.encoder, self.convolution = nn.Linear(_NODE_WIDTH, _WIDTH), SimpleConv()
        self.layers = nn.ModuleList(nn.Linear(2 * _WIDTH, _WIDTH, bias=False) for _ in range(layer_count))
        self.head = nn.Linear(_POOL_COUNT * _WIDTH + _GLOBAL_WIDTH, 2)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the mean and the standard deviation, by graph."""
        x, directions = self.encoder(batch.x).relu(), (batch.edge_index, batch.edge_index.flip(0))
        for layer in self.layers:
            x = (
                x + layer(torch.cat([self.convolution(x, links, batch.edge_weight) for links in directions], 1))
            ).relu()
        pooled = global_add_pool((batch.pools[:, :, None] * x[:, None]).flatten(1), batch.batch, len(batch))
        offset, spread = self.head(torch.cat([pooled, batch.totals], dim=1)).T
        return batch.prior + offset, PRIOR_SHARE.deviation * spread.tanh().exp()


class GainModel(nn.Module):
    def __init__(self, member_count: int = 5, layer_count: int = 2) -> None:
        super().__init__()
        self.members = nn.ModuleList(GainNetwork(layer_count) for _ in range(member_count))

    @torch.no_grad()
    def predict_gains(self, graphs: Sequence[Record]) -> list[Gaussian]:
        """Return each step's gain in vehicle-hours per hour. Its variance includes the members' disagreement."""
        batch = Batch.from_data_list(list(map(build_gain_input, graphs)))
        means, deviations = np.array([torch.stack(member(batch)).numpy() for member in self.members]).swapaxes(0, 1)
        moments = np.array([means.mean(0), np.sqrt(means.var(0) + np.square(deviations).mean(0))])
        return list(map(Gaussian, *(moments * batch.scale_h.numpy()).tolist(), strict=True))

    def predict_share(self, graph: Record) -> Gaussian:
        """Return the share of a step's estimate that SUMO will measure. It is never so high as to pass a test."""
        mean, deviation = self.predict_gains([graph])[0].multiply_by(
            1 / (abs(graph["estimate_h"].item()) + _MIN_SCALE_H)
        )
        return Gaussian(min(mean, _MAX_PRIOR_Z * deviation), deviation)
