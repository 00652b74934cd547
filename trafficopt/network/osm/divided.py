"""Detects the carriageways of divided roads, which OSM maps as pairs of one-way streets."""

import numpy as np
import shapely

from trafficopt.network.lines import build_lines
from trafficopt.network.model import RANK
from trafficopt.network.osm.way_segments import WaySegment

_MAX_SAME_NAME_DISTANCE_M = 60.0
_MAX_ANY_NAME_DISTANCE_M = 22.0
_MAX_OPPOSING_COSINE = -0.7  # of the angle between the two directions
_SAMPLE_FRACTIONS = (0.2, 0.5, 0.8)  # of a segment's length
_MIN_MATCH_COUNT = 2


def mark_divided(segments: list[WaySegment]) -> list[WaySegment]:
    """Set `Street.divided` on each one-way segment that has an opposing one nearby over most of its length."""
    one_way_indices = [
        index for index, segment in enumerate(segments) if not (all(segment.street.lanes) or segment.street.roundabout)
    ]
    if not one_way_indices:
        return segments
    lines = build_lines([segments[index].shape for index in one_way_indices])
    names = np.array([segments[index].street.name for index in one_way_indices], dtype=object)
    is_main_road = np.array([RANK[segments[index].street.road_class] >= RANK["tertiary"] for index in one_way_indices])
    tree = shapely.STRtree(lines)
    match_counts = np.array([_MIN_MATCH_COUNT * segments[index].street.divided for index in one_way_indices])
    for sample_index, fraction in enumerate(_SAMPLE_FRACTIONS):
        # Only the lines whose result the remaining samples can change are sampled.
        max_counts = match_counts + len(_SAMPLE_FRACTIONS) - sample_index
        is_undecided = (match_counts < _MIN_MATCH_COUNT) & (max_counts >= _MIN_MATCH_COUNT)
        offsets_m = shapely.length(lines) * fraction
        points = shapely.line_interpolate_point(np.where(is_undecided, lines, np.array(None)), offsets_m)
        pairs = tree.query(points, predicate="dwithin", distance=_MAX_SAME_NAME_DISTANCE_M)
        sampled, nearby = pairs[:, pairs[0] != pairs[1]]
        is_same_road = (names[sampled] == names[nearby]) & (names[sampled] != "")
        may_be_adjacent = ~is_same_road & (is_main_road[sampled] | (names[sampled] == ""))
        distances_m = shapely.distance(points[sampled[may_be_adjacent]], lines[nearby[may_be_adjacent]])
        is_same_road[may_be_adjacent] = distances_m < _MAX_ANY_NAME_DISTANCE_M
        sampled, nearby = sampled[is_same_road], nearby[is_same_road]
        nearby_tangents = _compute_tangents(lines[nearby], shapely.line_locate_point(lines[nearby], points[sampled]))
        distinct, inverse = np.unique(sampled, return_inverse=True)
        cosines = (_compute_tangents(lines[distinct], offsets_m[distinct])[inverse] * nearby_tangents).sum(axis=1)
        match_counts[np.unique(sampled[cosines < _MAX_OPPOSING_COSINE])] += 1
    divided_indices = set(np.compress(match_counts >= _MIN_MATCH_COUNT, one_way_indices).tolist())
    return [
        segment.replace_street(divided=True) if index in divided_indices and not segment.street.divided else segment
        for index, segment in enumerate(segments)
    ]


def _compute_tangents(lines: np.ndarray, offsets_m: np.ndarray) -> np.ndarray:
    """Return the unit direction of each line from 3 m before its offset to 3 m after it."""
    start, end = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, sample_offsets_m))
        for sample_offsets_m in (np.maximum(offsets_m - 3, 0), offsets_m + 3)
    )
    chords = end - start
    return chords / np.maximum(np.hypot(*chords.T), 1e-9)[:, None]
