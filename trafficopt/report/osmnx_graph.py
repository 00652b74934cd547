"""Converts a network state to a graph with the conventions of OSMnx."""

from collections import Counter
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import shapely

from trafficopt.network.state import NetworkState
from trafficopt.report.gis_layers import georeference_table
from trafficopt.report.street_diagram import has_shared_lane


def build_osmnx_graph(state: NetworkState) -> nx.MultiDiGraph:
    """Return a graph with an edge for each direction that is open to cars in `state`; see docs/api.md."""
    network, edges = state.network, np.flatnonzero(state.lanes).tolist()
    points = georeference_table(network, pd.DataFrame({"geometry": shapely.points(network.junction_xy)}))
    lines = georeference_table(network, pd.DataFrame({"geometry": network.lines})).geometry.to_numpy()
    xy, node_ids = shapely.get_coordinates(points.geometry).tolist(), _assign_node_ids(state)
    graph = nx.MultiDiGraph(crs=points.crs.to_string(), simplified=True, name=network.name, credit=network.credit)
    for edge in edges:
        line = lines[edge >> 1].reverse() if edge & 1 else lines[edge >> 1]
        ends = node_ids[network.source[edge]], node_ids[network.target[edge]]
        graph.add_edges_from([(*ends, _build_edge_attributes(state, edge) | {"geometry": line})])
    for index, (node_id, junction) in enumerate(zip(node_ids, network.junctions, strict=True)):
        if node_id in graph:
            street_count = sum(bool(state.lanes[[arm, arm ^ 1]].any()) for arm in network.leaving[index])
            graph.add_node(node_id, x=xy[index][0], y=xy[index][1], street_count=street_count, junction_id=junction.id)
            if state.has_signal[index] or state.ring_lanes[index]:
                graph.nodes[node_id]["highway"] = "traffic_signals" if state.has_signal[index] else "mini_roundabout"
    return graph


def _assign_node_ids(state: NetworkState) -> list[int]:
    """Return each junction's first OSM node, or a negative number if it has none of its own."""
    first_nodes = [junction.osm_nodes[0] if junction.osm_nodes else 0 for junction in state.network.junctions]
    counts = Counter(first_nodes)
    return [int(node) if node > 0 and counts[node] == 1 else -index for index, node in enumerate(first_nodes, 1)]


def _build_edge_attributes(state: NetworkState, edge: int) -> dict[str, Any]:
    """As in OSMnx, `lanes` covers both directions, and the tags of a two-way street follow its forward direction."""
    network = state.network
    street, way_ids = network.get_street(edge), [int(way) for way, _ in network.segments[edge >> 1].ways]
    forward_lanes, backward_lanes = state.lanes[[edge & ~1, edge | 1]].tolist()
    is_one_way, is_shared = not state.lanes[edge ^ 1], has_shared_lane(state, edge)
    speed_mps, length_m = state.speed_mps.item(edge), network.length_m.item(edge)
    attributes = {
        "osmid": way_ids if len(way_ids) > 1 else way_ids[0] if way_ids else -1 - (edge >> 1),
        "edge_id": network.edge_ids[edge],
        "highway": street.road_class + "_link" * street.link,
        "oneway": is_one_way,
        "reversed": bool(edge & 1) and not is_one_way,
        "lanes": str(1 if is_shared else forward_lanes + backward_lanes),
        "maxspeed": str(round(3.6 * speed_mps)),
        "length": length_m,
        "speed_kph": 3.6 * speed_mps,
        "travel_time": length_m / speed_mps,
    }
    exits = (exit for exit in network.leaving[network.target[edge]] if state.lanes[exit])
    optional_attributes = {
        "name": street.name,
        "junction": "roundabout" * street.roundabout,
        "banned_to": [network.edge_ids[exit] for exit in exits if state.is_banned[network.get_movement(edge, exit)]],
    }
    if not (is_one_way or is_shared):
        attributes |= {"lanes:forward": str(forward_lanes), "lanes:backward": str(backward_lanes)}
    return attributes | {name: value for name, value in optional_attributes.items() if value}
