"""The geometry of edits, approaches and movements, in network coordinates."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from trafficopt.edits.base import EditLocation
from trafficopt.network.arrays import Floats, Ints
from trafficopt.network.model import Network

ARM_LENGTH_M = 40.0  # an approach or an exit is drawn up to this distance from its junction
_ARM_POINT_COUNT = 4


def build_edit_geometry(network: Network, location: EditLocation) -> BaseGeometry:
    """Return a point for each junction of a junction edit, and otherwise a line along each connected run of edges."""
    edges = np.array(location.edges)
    match location.type:
        case "section":
            runs = np.split(edges, np.flatnonzero(network.target[edges[:-1]] != network.source[edges[1:]]) + 1)
            lines = [np.concatenate([network.get_shape(edge) for edge in run]) for run in runs]
            return shapely.MultiLineString(lines) if len(lines) > 1 else shapely.LineString(lines[0])
        case "movement":
            return build_movement_lines(network, edges[:1], edges[1:])[0]
        case "approach":
            return build_approach_lines(network, edges)[0]
        case "junction":
            points = network.junction_xy[list(location.junctions)]
            return shapely.MultiPoint(points) if len(points) > 1 else shapely.Point(points[0])


def build_approach_lines(network: Network, entries: Ints) -> np.ndarray:
    """Return the downstream end of each edge of `entries` as a line."""
    return shapely.linestrings(_sample_arms(network, entries ^ 1)[:, ::-1])


def build_movement_lines(network: Network, entries: Ints, exits: Ints) -> np.ndarray:
    """Return a line from the downstream end of each edge of `entries` into the corresponding edge of `exits`."""
    return shapely.linestrings(np.hstack([_sample_arms(network, entries ^ 1)[:, ::-1], _sample_arms(network, exits)]))


def _sample_arms(network: Network, arms: Ints) -> Floats:
    """Return coordinates by arm and point, along the first `ARM_LENGTH_M` of each edge of `arms`."""
    lines = network.lines[arms >> 1, None]
    length_m = shapely.length(lines)
    distance_m = np.minimum(length_m, ARM_LENGTH_M) * np.linspace(0, 1, _ARM_POINT_COUNT)
    points = shapely.line_interpolate_point(lines, np.where(arms[:, None] & 1, length_m - distance_m, distance_m))
    return shapely.get_coordinates(points).reshape(-1, _ARM_POINT_COUNT, 2)
