"""Splits an approach at the start of its turn bay, so that the additional lane has its real storage length."""

from collections.abc import Sequence

import shapely
from shapely.ops import substring

from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.state import NetworkState
from trafficopt.network.turns import Bay
from trafficopt.traffic.routing.control import JunctionModel
from trafficopt.traffic.sumo.plain import PlainXml, format_bay_id, format_edge

_JUNCTION_RADIUS_M = 8.0  # from a junction's centre to its stop lines; it affects only the drawn length of the bay
_MAX_BAY_SHARE = 0.8  # of the edge's shape


def find_bays(junction_model: JunctionModel, network_state: NetworkState, inside: Flags) -> dict[int, Bay]:
    """Return the turn bays of the junctions `inside`, by edge."""
    junctions = (junction for junction in network_state.changes.junctions if inside[junction])
    turns = (turn for junction in junctions for turn in junction_model.get_movements(network_state, junction).turns)
    return {turn.entry: turn.bay for turn in turns if turn.bay}


def add_bay_elements(
    plain: PlainXml,
    network_state: NetworkState,
    edge: int,
    bay: Bay,
    node_ids: Sequence[str],
    length_m: float,
    shape: Floats,
) -> None:
    """Add `edge` to `plain` as two connected edges. The first gets all of `length_m`, which the builder divides."""
    network, line = network_state.network, shapely.LineString(shape)
    split_m = line.length - min(bay.length_m + _JUNCTION_RADIUS_M, _MAX_BAY_SHARE * line.length)
    first_shape, bay_shape = (
        shapely.get_coordinates(substring(line, *ends_m)) for ends_m in ((0, split_m), (split_m, line.length))
    )
    bay_id, (x, y) = format_bay_id(network, edge), bay_shape[0]
    plain.nodes.append(f'<node id="{bay_id}" x="{x:.2f}" y="{y:.2f}" type="priority" radius="0" keepClear="false"/>')
    plain.edges += [
        format_edge(network_state, edge, (node_ids[0], bay_id), length_m, first_shape),
        format_edge(network_state, edge, (bay_id, node_ids[1]), bay.length_m, bay_shape, is_bay_edge=True),
    ]
    bus_lane_count = network_state.bus_lanes.item(edge)
    lane_count = bus_lane_count + network_state.lanes.item(edge)
    branching_lane = bus_lane_count if bay.is_at_kerb else lane_count - 1
    plain.connections += [
        f'<connection from="{network.edge_ids[edge]}" to="{bay_id}" fromLane="{lane - (lane > branching_lane)}" '
        f'toLane="{lane}"/>'
        for lane in range(lane_count + 1)
    ]
