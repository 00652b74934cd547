"""Reads a user's street data: an OpenStreetMap file, OSMnx GraphML or an OSMnx graph."""

import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import networkx as nx
import osmium
import osmnx as ox
from shapely.errors import ShapelyError

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.files.toml_file import require_file
from trafficopt.network.osm import features, relations
from trafficopt.network.osm.bus_patterns import read_bus_patterns
from trafficopt.network.osm.context import DEFAULT_OPTIONS, ContextOptions, build_context
from trafficopt.network.osm.elements import is_road, read_elements
from trafficopt.network.osm.extract import Extract
from trafficopt.network.osm.graph import build_road_graph
from trafficopt.network.osm.graph_normalization import normalize_graph

# A file of this size is parsed to its end within seconds, so a truncated one is detected early.
MAX_SIZE_MB = {".osm": 300, ".osm.gz": 40, ".osm.bz2": 15, ".osm.pbf": 100, ".graphml": 100}
_OSM_ERRORS = (
    RuntimeError,
    ValueError,
    IndexError,
    OSError,
    EOFError,
    zlib.error,
    ExpatError,
    osmium.InvalidLocationError,
)
_GRAPHML_ERRORS = (
    ParseError,
    nx.NetworkXError,
    ShapelyError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OSError,
)


def read_osm(path: Path, options: ContextOptions = DEFAULT_OPTIONS) -> Extract:
    """Read a `.osm`, `.osm.gz`, `.osm.bz2` or `.osm.pbf` file. Raises `InputError` if it is invalid or too large."""
    suffix = {".gz": ".osm.gz", ".bz2": ".osm.bz2", ".pbf": ".osm.pbf"}.get(path.suffix.lower(), ".osm")
    check_file_size(
        path, MAX_SIZE_MB[suffix], "Reduce it with `osmium extract` or `osmium tags-filter`, and save it as .osm.pbf."
    )
    try:
        elements = read_elements(path, suffix[1:])
    except _OSM_ERRORS as error:
        raise InputError(
            f"{path}: it is truncated or not an OpenStreetMap {suffix} file ({error}). Download or export it again."
        ) from error
    roads = {way_id: way for way_id, way in elements.ways.items() if is_road(way.tags)}
    graph = build_road_graph(elements)
    if not graph:
        reason = "its roads have no nodes" if roads else "it has no roads for cars"
        raise InputError(f"{path}: {reason}. Export the area again with its `highway` ways and their nodes.")

    road_ids = {way_id for way_id, way in roads.items() if elements.split_at_missing_nodes(way)}
    context = build_context(graph, options)
    restrictions, unmatched_count = relations.read_restrictions(elements, road_ids, context)
    ztl, ztl_notes = features.read_limited_traffic_zone(elements, context)
    truncated_count = sum(not elements.is_complete(way_id) for way_id in road_ids)
    omission_counts = {
        Message("Roads truncated because the file lacks some of their nodes"): truncated_count,
        Message("Roads omitted because the file lacks their nodes"): len(roads) - len(road_ids),
        Message(
            "Turn restrictions omitted because they are incomplete or name a service road or missing way"
        ): unmatched_count,
    }
    landmarks = features.read_landmarks(elements)
    return Extract(
        graph,
        str(path),
        context,
        restrictions=restrictions,
        bus_routes=relations.read_bus_routes(elements, road_ids),
        bus_patterns=read_bus_patterns(elements, landmarks),
        tram_tracks=features.read_tram_tracks(elements),
        landmarks=landmarks,
        ztl=ztl,
        pedestrian_areas=features.read_pedestrian_areas(elements),
        notes=(
            *(
                Message("{description}: {count:,}.", description=description, count=count)
                for description, count in omission_counts.items()
                if count
            ),
            *ztl_notes,
        ),
    )


def read_graphml(path: Path, options: ContextOptions = DEFAULT_OPTIONS) -> Extract:
    """Read a file from OSMnx's `save_graphml`, simplified or not. Raises `InputError` if it is invalid or too large."""
    check_file_size(path, MAX_SIZE_MB[".graphml"], "Save a smaller area, or a simplified graph.")
    try:
        # It reads lists with ast.literal_eval, which runs no code. With `all_oneway`, `oneway` is the OSM tag's text.
        graph = ox.load_graphml(path, edge_dtypes={"oneway": str})
    except _GRAPHML_ERRORS as error:
        raise InputError(
            f"{path}: it is truncated or not OSMnx GraphML ({error}). Save the graph again with osmnx.save_graphml."
        ) from error
    return read_graph(graph, options, source=str(path))


def read_graph(
    graph: nx.MultiDiGraph, options: ContextOptions = DEFAULT_OPTIONS, *, source: str = "OSMnx graph"
) -> Extract:
    """Read an OSMnx graph, simplified or not, projected or not, without modifying it. Raises `InputError`."""
    road_graph, notes = normalize_graph(graph, source)
    return Extract(road_graph, source, build_context(road_graph, options), notes=tuple(notes))


def check_file_size(path: Path, limit_mb: float, remedy: str) -> None:
    """Raise `InputError` if `path` is missing, empty or larger than `limit_mb`. `remedy` is advice for the last."""
    require_file(path)
    size_mb = path.stat().st_size / 1e6
    if not size_mb:
        raise InputError(f"{path}: the file is empty. Download or export it again.")
    if size_mb > limit_mb:
        raise InputError(f"{path}: at {size_mb:,.1f} MB it exceeds this format's limit of {limit_mb} MB. {remedy}")
