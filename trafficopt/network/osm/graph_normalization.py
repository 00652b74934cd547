"""Normalises a user's graph, from any version of OSMnx, to the form that `Extract.graph` documents."""

from collections import defaultdict
from typing import Any

import networkx as nx
import numpy as np
import osmnx as ox
import pyproj
import shapely

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.files.projections import validate_crs
from trafficopt.network.osm.elements import MAX_ROADS
from trafficopt.network.osm.extract import HIGHWAYS
from trafficopt.network.osm.graph import WAY_KEY
from trafficopt.network.osm.tags import ONEWAY_BACKWARD, ONEWAY_FORWARD

_REMEDY = "Build the graph with OSMnx and network_type='drive', or specify an OSM file."


def normalize_graph(input_graph: nx.MultiDiGraph, source: str) -> tuple[nx.MultiDiGraph, list[str]]:
    """Return a copy of the roads of `input_graph` in longitude and latitude, and notes. `source` names it in errors."""
    if not isinstance(input_graph, nx.DiGraph):
        raise InputError(f"{source}: the graph is not directed, so one-way streets cannot be identified. {_REMEDY}")
    graph = nx.MultiDiGraph()
    graph.graph.update(input_graph.graph)
    is_all_oneway = _is_all_oneway(input_graph)
    for u, v, edge in input_graph.edges(data=True):
        if HIGHWAYS.intersection(_ensure_list(edge.get("highway"))) and edge.get("area") != "yes":
            if "osmid" not in edge:
                raise InputError(f"{source}, edge {u} to {v}: it has no `osmid`. {_REMEDY}")
            attributes = _copy_attributes(edge)
            if is_all_oneway and len(_ensure_list(edge["osmid"])) > 1 and "oneway" in attributes:
                raise InputError(
                    f"{source}, edge {u} to {v}: it merges several ways of a graph built with `all_oneway`, so it is "
                    "unknown which of them `oneway` describes. Rebuild it with simplify=False or all_oneway=False."
                )
            direction = _read_direction(attributes, is_all_oneway, has_reverse=input_graph.has_edge(v, u))
            graph.add_edges_from([(u, v, attributes | direction)])
    if not graph:
        raise InputError(f"{source}: no edge has the `highway` tag of a road for cars. {_REMEDY}")
    if len({way for _, _, ways in graph.edges(data="osmid") for way in _ensure_list(ways)}) > MAX_ROADS:
        raise InputError(f"{source}: it has more than {MAX_ROADS:,} roads, which is the limit. Use a smaller area.")
    for node, attributes in graph.nodes.items():
        attributes.update(input_graph.nodes[node])
        if not {"x", "y"} <= attributes.keys():
            raise InputError(f"{source}, node {node}: it has no `x` and `y`. {_REMEDY}")
    _reproject_to_lon_lat(graph, source)

    notes: list[str] = [
        Message("An OSMnx graph has no turn restrictions, bus routes or limited-traffic zone. An OSM file has them.")
    ]
    if dropped_count := input_graph.number_of_edges() - graph.number_of_edges():
        notes.append(
            Message(
                "Edges omitted because they are not roads for cars (paths, service roads): {dropped_count:,}.",
                dropped_count=dropped_count,
            )
        )
    if any("reversed" not in edge for _, _, edge in graph.edges(data=True)):
        _orient_ways(graph)
        notes.append(
            Message("The graph lacks `reversed`, so `forward` on a two-way street may differ from OSM's direction.")
        )
    if edges_without_length := [
        (u, v, key) for u, v, key, length in graph.edges(keys=True, data="length") if length is None
    ]:
        ox.distance.add_edge_lengths(graph, edges=edges_without_length)
    return graph, notes


def _is_all_oneway(graph: nx.DiGraph) -> bool:
    """Return whether OSMnx built `graph` with `settings.all_oneway`: one edge per way, and no boolean `oneway`."""
    is_from_osmnx = "created_with" in graph.graph
    directed_ways = set()
    for u, v, edge in graph.edges(data=True):
        way = str(edge.get("osmid"))
        is_boolean = str(_ensure_list(edge.get("oneway"))[0]) in ("True", "False")
        if is_boolean or str(edge.get("reversed")) == "True":
            return False
        directed_ways.add((u, v, way, round(float(edge.get("length") or 0), 1)))
        is_from_osmnx |= "reversed" in edge
    return is_from_osmnx and not any((v, u, *rest) in directed_ways for u, v, *rest in directed_ways if u != v)


def _read_direction(edge: dict[str, Any], is_all_oneway: bool, *, has_reverse: bool) -> dict[str, Any]:
    """Return `oneway` as a boolean and, if the edge has the OSM tag's text there, that text as `oneway_tag`."""
    text = str(edge.get("oneway", ""))
    if text in ("True", "False"):
        return {"oneway": text == "True"}
    if is_all_oneway:  # OSMnx reverses the ways with oneway=-1 in this mode too
        is_one_way = text in (*ONEWAY_FORWARD, *ONEWAY_BACKWARD) or edge.get("junction") == "roundabout"
        return {"oneway": is_one_way, "reversed": False} | ({"oneway_tag": text} if text else {})
    return {"oneway": text in ONEWAY_FORWARD or not has_reverse}


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _copy_attributes(edge: dict[str, Any]) -> dict[str, Any]:
    """Return the non-null attributes of `edge` with its tags as text, as users set lanes and speeds to numbers."""

    def format_value(value: Any) -> Any:
        if isinstance(value, list):
            return [format_value(item) for item in value]
        return f"{value:g}" if isinstance(value, float) else str(value)

    return {
        key: format_value(value) if key != "oneway" and WAY_KEY.match(key) else value
        for key, value in edge.items()
        if not (value is None or (isinstance(value, float) and np.isnan(value)))
    }


def _reproject_to_lon_lat(graph: nx.MultiDiGraph, source: str) -> None:
    crs = graph.graph.get("crs", "epsg:4326")
    try:
        # Early versions of OSMnx wrote "{'init': 'epsg:4326'}" or "+init=epsg:4326".
        code = str(crs).rpartition("init")[2].strip("'\":={} ").split(" ")[0] if "init" in str(crs) else crs
        transformer = pyproj.Transformer.from_crs(validate_crs(code, source), "epsg:4326", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"{source}: its `crs`, {crs}, is not a known coordinate system. {_REMEDY}") from error
    nodes = list(graph.nodes.values())
    lons, lats = transformer.transform(*np.array([(node["x"], node["y"]) for node in nodes], dtype=float).T.tolist())
    if not (np.all(np.abs(lons) <= 180) and np.all(np.abs(lats) <= 90)):
        raise InputError(
            f"{source}: its coordinates do not match its `crs`, {crs}. Set `crs` to the one that they use."
        )
    for node, lon, lat in zip(nodes, lons, lats, strict=True):
        node.update(x=lon, y=lat)
    curved_edges = [edge for _, _, edge in graph.edges(data=True) if "geometry" in edge]
    if curved_edges:
        lines = shapely.transform([edge["geometry"] for edge in curved_edges], transformer.transform, interleaved=False)
        for edge, line in zip(curved_edges, lines, strict=True):
            edge["geometry"] = line
    graph.graph["crs"] = "epsg:4326"


def _orient_ways(graph: nx.MultiDiGraph) -> None:
    """Set `reversed`, which early OSMnx versions lack, so that each two-way way has one direction from end to end."""
    ways: dict[Any, nx.Graph] = defaultdict(nx.Graph)
    for u, v, edge in graph.edges(data=True):
        if not edge["oneway"]:
            ways[frozenset(_ensure_list(edge["osmid"]))].add_edge(u, v)
    forward_edges = {
        (way_ids, u, v) for way_ids, way in ways.items() for u, v in nx.edge_dfs(way, sorted(way, key=way.degree))
    }
    for u, v, edge in graph.edges(data=True):
        is_forward = edge["oneway"] or (frozenset(_ensure_list(edge["osmid"])), u, v) in forward_edges
        edge.setdefault("reversed", not is_forward)
