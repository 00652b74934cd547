"""The Q-network's input for one action in one state: the surrounding streets as a PyG graph.

An observation is a `Data` with these attributes:
- `x`: the edge features of each street edge within one segment of the action. Street edges are the graph's nodes.
- `edge_index`: a link in each direction between two street edges that meet at a junction.
- `edge_weight`: by link, the scaled flow that drives the two street edges consecutively.
- `action_features`: one row. Its last value is the prior of Q, which the Q-network learns to correct.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from trafficopt.edits import Plan, apply_plan
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.model import Network

_FLOW_COLUMN = 5


@dataclass(frozen=True, eq=False)
class Neighborhood:
    """The part of an observation that does not depend on traffic."""

    edges: Ints
    links: Ints
    arcs: Ints  # by link: its arc in the turn graph
    edit_features: Floats  # by edge: "added_lanes" and "is_edited"


def build_neighborhood(network: Network, edits: Plan) -> Neighborhood:
    """Return the edges of `edits` and every open edge within one segment of them."""
    base_lanes = network.base_state.lanes
    edited_edges = {edge ^ direction for edit in edits for edge in edit.edges for direction in (0, 1)}
    junctions = {network.target[arm] for edge in edited_edges for arm in network.leaving[network.source[edge]]}
    nearby_edges = {edge for junction in junctions for arm in network.leaving[junction] for edge in (arm, arm ^ 1)}
    edges = np.array(sorted(edited_edges | {edge for edge in nearby_edges if base_lanes[edge]}))
    entries, exits = np.nonzero(network.target[edges][:, None] == network.source[edges])
    return Neighborhood(
        edges,
        links=np.array([np.r_[entries, exits], np.r_[exits, entries]]),
        arcs=np.tile(list(map(network.get_movement, edges[entries], edges[exits], strict=True)), 2),
        edit_features=np.c_[(apply_plan(network, edits).lanes - base_lanes)[edges], np.isin(edges, [*edited_edges])],
    )


def create_observation(edge_features: Floats, links: Ints, link_weights: Floats, action_features: Floats) -> Data:
    """Return a `Data` that shares the memory of these arrays."""
    return Data(
        x=torch.from_numpy(edge_features),
        edge_index=torch.from_numpy(links),
        edge_weight=torch.from_numpy(link_weights),
        action_features=torch.from_numpy(action_features[None]),
    )


def extract_observation(observation: Mapping[str, Any], action: int, neighborhood: Neighborhood) -> Data:
    """Return the part of an `observation` of `PlanEnv` that concerns `action`. Flows saturate."""
    graph = observation["graph"]
    x = np.column_stack([graph.nodes[neighborhood.edges], neighborhood.edit_features]).astype(np.float32)
    x[:, _FLOW_COLUMN] = np.tanh(x[:, _FLOW_COLUMN])
    link_weights = np.tanh(graph.edges[neighborhood.arcs, 0])
    return create_observation(x, neighborhood.links, link_weights, observation["moves"][action].copy())
