"""Describes a subarea for microscopic SUMO, with rings, turn bays, minimum lengths and explicit right of way."""

from collections.abc import Mapping, Sequence

import numpy as np

from trafficopt.network.arrays import Flags
from trafficopt.network.conflicts import EntryType
from trafficopt.network.model import RANK, Network
from trafficopt.network.roundabouts import compute_new_ring_radius_m
from trafficopt.network.state import NetworkState
from trafficopt.network.turns import Bay, Movement, compute_priority
from trafficopt.traffic.micro.bays import add_bay_elements
from trafficopt.traffic.micro.rings import Ring, trim_shape
from trafficopt.traffic.routing.control import JunctionModel
from trafficopt.traffic.sumo.plain import PlainXml, format_bay_id, format_edge, format_location, format_node

# An edge must hold two cars, let them change lanes where it has several, and let them enter the subarea at speed.
_MIN_LANE_M, _MIN_LANE_CHANGE_M, _MIN_ENTRY_M = 15.0, 35.0, 80.0
_MIN_RING_ARC_M = 1.0
_MIN_SPECIFIED_M = 0.01  # netconvert rejects a length that is not positive
# A driver approaches a minor link at a speed from which it can stop until it sees its foes, so the visibility distance
# sets the follow-up time, and the speed across the junction the critical gap. These give the published capacities.
_LINK_ATTRIBUTES = {
    EntryType.SIDE_STREET_MERGE: ' visibility="1.5"',
    EntryType.SIDE_STREET_CROSSING: ' visibility="0.35" speed="5.5"',
}


def describe_subarea(
    junction_model: JunctionModel,
    network_state: NetworkState,
    inside: Flags,
    rings: Mapping[int, Ring],
    bays: Mapping[int, Bay],
) -> PlainXml:
    """Describe the junctions `inside` and their edges. An edge that leaves the subarea is only a stub.

    `rings` is keyed by junction, and `bays` by edge.
    """
    network, junctions = junction_model.network, np.flatnonzero(inside).tolist()
    plain = PlainXml(nodes=format_location(network))
    programs = junction_model.build_zero_flow_programs(network_state, junctions)
    edges = np.flatnonzero((network_state.lanes > 0) & (inside[network.source] | inside[network.target]))
    outer_junctions = np.setdiff1d([network.source[edges], network.target[edges]], junctions).tolist()
    plain.nodes += [format_node(network.junctions[junction]) for junction in outer_junctions]
    for edge in edges.tolist():
        ends = network.source.item(edge), network.target.item(edge)
        node_ids = [rings[end].get_node_id(edge) if end in rings else network.junctions[end].id for end in ends]
        # The street model's length includes the distance driven on an imported ring, and the radius of a new one.
        has_imported_ring = any(end in rings and network.junctions[end].ring_lanes for end in ends)
        length_m = network.lines[edge >> 1].length if has_imported_ring else network.length_m.item(edge)
        length_m = max(length_m - sum(compute_new_ring_radius_m(network_state, end) for end in ends), _MIN_SPECIFIED_M)
        shape = trim_shape(network_state, edge)
        if edge in bays:
            add_bay_elements(plain, network_state, edge, bays[edge], node_ids, length_m, shape)
        else:
            length_m = length_m if inside[ends[1]] else _MIN_LANE_M
            plain.edges.append(format_edge(network_state, edge, node_ids, length_m, shape))
        if not inside[ends[1]]:
            plain.connections.append(f'<connection from="{network.edge_ids[edge]}"/>')
    for junction in junctions:
        if junction in rings:
            rings[junction].add_elements(plain, network_state)
            continue
        movements = junction_model.get_movements(network_state, junction)
        node_type = _select_node_type(network_state, movements.turns)
        attributes = {
            index: _LINK_ATTRIBUTES.get(entry_type, "")
            for index, entry_type in enumerate(movements.entry_types)
            if node_type != "zipper"
        }
        plain.add_junction(
            *(network_state, junction, movements.turns, programs.get(junction), node_type),
            has_bay_edges=True,
            attributes_by_movement=attributes,
        )
        # netconvert would assign right of way by road class, so a permitted turn would not always yield.
        if junction in programs:
            turn_ids = [
                f"{format_bay_id(network, turn.entry) if turn.entry in bays else network.edge_ids[turn.entry]}"
                f"->{network.edge_ids[turn.exit]}"
                for turn in movements.turns
            ]
            plain.connections += [
                f'<prohibition prohibitor="{turn_ids[major]}" prohibited="{turn_ids[minor]}"/>'
                for minor, major, _ in movements.conflicts
            ]
    return plain


def get_minimum_length_m(network: Network, edge: int | None, inside: Flags) -> float:
    """Return the minimum length of `edge`, or of an arc of a ring for None. It does not depend on the plan."""
    if edge is None:
        return _MIN_RING_ARC_M
    if not inside[network.source[edge]]:
        return _MIN_ENTRY_M
    return _MIN_LANE_CHANGE_M if max(network.get_street(edge).lanes) > 1 else _MIN_LANE_M


def _select_node_type(state: NetworkState, turns: Sequence[Movement]) -> str:
    """Return "zipper" where roads of equal priority merge or a ramp joins a motorway, and otherwise "priority"."""
    exits, priorities = {turn.exit for turn in turns}, {compute_priority(state, turn.entry) for turn in turns}
    is_zipper = (
        len(exits) == 1 and len(turns) > 1 and (len(priorities) == 1 or state.network.rank[min(exits)] >= RANK["trunk"])
    )
    return "zipper" if is_zipper else "priority"
