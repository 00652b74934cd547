"""Converts OpenStreetMap elements to an OSMnx graph."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import networkx as nx
import numpy as np
import osmnx as ox

from trafficopt.network.osm.elements import Elements, Tags, is_road
from trafficopt.network.osm.tags import ONEWAY_BACKWARD, ONEWAY_FORWARD

_ACCESS_KEYS = "access|vehicle|motor_vehicle|motorcar|motorcycle|bicycle|bus|psv|taxi|hov|emergency"
# Each key in the second group matches with any suffix: `lanes` also matches `lanes:bus:forward`.
WAY_KEY = re.compile(
    r"(name|ref|highway|junction|bridge|tunnel|layer|lit|embedded_rails|railway|driving_side|dual_carriageway"
    r"|bicycle_road|cyclestreet)$"
    rf"|({_ACCESS_KEYS}|oneway|lanes|turn|width|est_width|maxspeed|source:maxspeed|zone|busway|cycleway|parking"
    r"|priority_road|maxwidth|maxheight)(:|$)"
)
_NODE_KEY = re.compile(
    rf"({_ACCESS_KEYS}|highway|junction|traffic_signals|crossing|barrier|bollard|locked|opening_hours|direction|stop"
    r"|give_way|maxwidth|maxheight)(:|$)"
)


@contextmanager
def override_osmnx_settings(**values: object) -> Iterator[None]:
    """Set OSMnx's global settings to `values`, and restore them on exit, as they belong to the importing program."""
    previous_values = {name: getattr(ox.settings, name) for name in values}
    vars(ox.settings).update(values)
    try:
        yield
    finally:
        vars(ox.settings).update(previous_values)


def build_road_graph(elements: Elements) -> nx.MultiDiGraph:
    """Return the roads of `elements` as an unsimplified graph, which is empty if there are none.

    The nodes and edges are those of `osmnx.graph_from_xml`, which reads only XML files and a fixed list of keys. As
    always in OSMnx, the edges of a `oneway=-1` way run with the traffic and have `reversed=False`.
    """
    edges = [
        edge
        for way_id, way in sorted(elements.ways.items())
        if is_road(way.tags)
        for nodes in elements.split_at_missing_nodes(way)
        for edge in _build_edges(way_id, nodes, way.tags)
    ]
    graph = nx.MultiDiGraph(crs="epsg:4326", simplified=False)
    if not edges:
        return graph
    end_nodes = [node for edge in edges for node in edge[:2]]
    for node in sorted(set(end_nodes)):
        lon, lat = elements.positions[node]
        graph.add_node(node, y=float(lat), x=float(lon))
    for node in elements.node_tags.keys() & graph.nodes:
        graph.nodes[node].update((key, text) for key, text in elements.node_tags[node].items() if _NODE_KEY.match(key))
    u_lon, u_lat, v_lon, v_lat = np.array([elements.positions[node] for node in end_nodes]).reshape(-1, 4).T
    lengths_m = np.asarray(ox.distance.great_circle(u_lat, u_lon, v_lat, v_lon)).tolist()
    for (u, v, attributes), length_m in zip(edges, lengths_m, strict=True):
        graph.add_edge(u, v, **attributes, length=length_m)
    return graph


def _build_edges(way_id: int, nodes: list[int], tags: Tags) -> list[tuple[int, int, dict[str, object]]]:
    """Return the source, the target and the attributes of each directed edge along `nodes`."""
    is_backward = tags.get("oneway") in ONEWAY_BACKWARD
    is_one_way = is_backward or tags.get("oneway") in ONEWAY_FORWARD or tags.get("junction") == "roundabout"
    forward: dict[str, object] = {"osmid": way_id, "oneway": is_one_way, "reversed": False}
    forward |= {"oneway_tag" if key == "oneway" else key: text for key, text in tags.items() if WAY_KEY.match(key)}
    edges = [(u, v, forward) for u, v in pairwise(nodes[::-1] if is_backward else nodes) if u != v]
    backward = forward | {"reversed": True}
    return edges if is_one_way else edges + [(v, u, backward) for u, v, _ in edges]
