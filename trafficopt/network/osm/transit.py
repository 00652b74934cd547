"""Maps an extract's bus routes and tram tracks onto street segments."""

from collections import defaultdict

import numpy as np
import shapely

from trafficopt.network.lines import build_lines
from trafficopt.network.model import CoordinateSystem
from trafficopt.network.osm.extract import Extract
from trafficopt.network.osm.way_segments import WaySegment

_MAX_TRACK_DISTANCE_M = 4.0
_SAMPLE_FRACTIONS = np.linspace(0.1, 0.9, 5)  # of a segment's length
_MIN_TRACK_SAMPLE_COUNT = 2


def mark_transit(segments: list[WaySegment], extract: Extract, coordinate_system: CoordinateSystem) -> list[WaySegment]:
    """Set `Street.bus_route`, by direction, and set `Street.tram` where tracks run along a segment."""
    bus_edges = {edge for edges in find_bus_route_edges(segments, extract).values() for edge in edges}
    track_sample_counts = np.zeros(len(segments), dtype=int)
    if extract.tram_tracks and segments:
        tracks = shapely.STRtree(shapely.transform(extract.tram_tracks, coordinate_system.to_metres))
        lines = build_lines([segment.shape for segment in segments])
        nearby = np.unique(tracks.query(lines, predicate="dwithin", distance=_MAX_TRACK_DISTANCE_M)[0])
        for fraction in _SAMPLE_FRACTIONS:
            points = shapely.line_interpolate_point(lines[nearby], fraction, normalized=True)
            indices, _ = tracks.query(points, predicate="dwithin", distance=_MAX_TRACK_DISTANCE_M)
            track_sample_counts[nearby[np.unique(indices)]] += 1
    marked_segments = list(segments)
    for index, segment in enumerate(segments):
        bus_route = 2 * index in bus_edges, 2 * index + 1 in bus_edges
        has_tram = segment.street.tram or track_sample_counts.item(index) >= _MIN_TRACK_SAMPLE_COUNT
        if (bus_route, has_tram) != (segment.street.bus_route, segment.street.tram):
            marked_segments[index] = segment.replace_street(bus_route=bus_route, tram=has_tram)
    return marked_segments


def find_bus_route_edges(segments: list[WaySegment], extract: Extract) -> dict[str, tuple[int, ...]]:
    """Return the edges of each route by name. A relation has no direction, so every open direction is included."""
    edges_by_way: dict[int, list[int]] = defaultdict(list)
    route_ways = {way for ways in extract.bus_routes.values() for way in ways}
    for index, segment in enumerate(segments):
        for way, _ in segment.ways:
            if way in route_ways:
                edges_by_way[way] += [2 * index + side for side in (0, 1) if segment.street.lanes[side]]
    return {
        name: edges
        for name, ways in extract.bus_routes.items()
        if (edges := tuple(dict.fromkeys(edge for way in ways for edge in edges_by_way[way])))
    }
