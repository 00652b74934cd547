"""The gain model's input: the streets that a test of one step simulates, before and after that step.

It reads only the two assignments, so it covers every kind of edit. This module does not import torch.
"""

import numpy as np

from trafficopt.network.arrays import Flags, Floats
from trafficopt.traffic.capacity import CAR_M
from trafficopt.traffic.routing.assignment_iteration import INVERSE_CAPACITY
from trafficopt.traffic.routing.model import Assignment, RouteModel

type Record = dict[str, np.ndarray]


def build_step_graph(model: RouteModel, before: Assignment, after: Assignment, tested_junctions: Flags) -> Record:
    """Return a graph with a node for each open edge at `tested_junctions`, and a link for each movement with traffic.

    `nodes` has the features that the step does not change. `states` and `link_flows` have the values before and after
    it along axis 1. `estimate_h` is the route model's gain in vehicle-hours per hour.
    """
    network, graph, diff = model.network, model.graph, after.network_state.diff(before.network_state)
    is_open = before.network_state.lanes + after.network_state.lanes > 0
    is_node = is_open & (tested_junctions[network.source] | tested_junctions[network.target])
    entries, exits, node_indices = graph.tail, graph.head[: len(graph.tail)], np.cumsum(is_node) - 1
    link_flows = np.column_stack([before.flow[: len(entries)], after.flow[: len(entries)]]) / 1000
    is_link = is_node[entries] & is_node[exits] & (link_flows.max(axis=1) > 1e-3)
    nodes = [
        *(np.isin(ends, diff.junctions) for ends in (network.target, network.source)),
        np.isin(np.arange(len(is_node)), diff.edges),
        tested_junctions[network.target],
        np.log(network.length_m.clip(5) / 100),
        network.rank / 5,
    ]
    states = np.stack([_compute_state_features(model, arm)[is_node] for arm in (before, after)], axis=1)
    return {
        "nodes": np.column_stack(nodes)[is_node].astype(np.float32),
        "states": states.astype(np.float32),
        "links": node_indices[np.column_stack([entries, exits])[is_link]],
        "link_flows": link_flows[is_link].astype(np.float32),
        "estimate_h": np.array([before.total_s - after.total_s], np.float32) / (3600 * model.trips.duration_h),
    }


def _compute_state_features(model: RouteModel, assignment: Assignment) -> Floats:
    """Return a row for each edge. Column 0 is its mean number of vehicles, which is its vehicle-hours per hour."""
    network, state, movements = model.network, assignment.network_state, model.network.movements
    flow, turn_flow = assignment.flow[len(model.graph.head) :], assignment.flow[: len(movements.entry)]
    vehicle_s, heading = model.compute_edge_vehicle_seconds(assignment), np.array(network.heading)
    vehicle_count = vehicle_s / (3600 * model.trips.duration_h)
    delay_s = vehicle_s / model.get_edge_counts(assignment).clip(1) - network.length_m / state.speed_mps
    angle = (heading[movements.exit] - heading[movements.entry ^ 1]) % 360 - 180
    is_crossing = (-angle if network.drives_on_left else angle) > 45
    base_classes = model.junction_model.base_control.headway_classes
    return np.column_stack(
        [
            vehicle_count,
            state.lanes / 2,
            flow / 1000,
            np.nan_to_num(flow * assignment.delay_parameters[len(model.graph.head) :, INVERSE_CAPACITY]).clip(0, 2),
            np.log1p(delay_s.clip(0)) / 3,
            np.tanh(vehicle_count * CAR_M / state.lanes.clip(1) / network.length_m),
            np.bincount(movements.entry, turn_flow * is_crossing, len(flow)) / 300,
            (np.bincount(network.target, flow)[network.target] - flow) / 2000,
            np.arcsinh(assignment.control.headway_classes - base_classes.astype(float)) / 3,
            np.bincount(movements.entry, state.bay_length_m > 0, len(flow)),
            np.bincount(movements.entry, state.is_banned, len(flow)).clip(0, 2),
            state.right_of_way,
            *(flags[network.target] for flags in (state.has_signal, state.is_actuated, state.ring_lanes > 0)),
        ]
    )
