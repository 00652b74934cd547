"""Connects the zones of a user's matrix to the network. A zone that cannot be connected is an error."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import shapely
from scipy.spatial import KDTree

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.demand.connectors import (
    ACCESS_POINT_COUNT,
    CentroidConnectors,
    build_street_connectors,
    compute_street_weights,
)
from trafficopt.demand.fleet import HEAVY_VEHICLE
from trafficopt.demand.matrix import OdMatrix, Zone
from trafficopt.demand.modes import Mode, classify_mode
from trafficopt.demand.permissions import TripPermissions
from trafficopt.demand.zoning import StreetZone, find_external_stations
from trafficopt.network.model import Network
from trafficopt.network.reachability import build_turn_matrix, find_core_edges
from trafficopt.tables import format_names

_DEFAULT_PERIOD_S = {"begin_s": 7.5 * 3600, "end_s": 8.5 * 3600}
_MAX_STREET_DISTANCE_M = 1000.0
_POINT_RADIUS_M = 300.0
_STATION_TOLERANCE_M = 150.0


def fill_default_period(matrix: OdMatrix) -> OdMatrix:
    """Return `matrix` with the period 07:30 to 08:30, and a note, for the cells that have no period."""
    if not matrix.cells["begin_s"].isna().any():
        return matrix
    note = Message("The matrix gives no period, so its trips are assumed to depart between 07:30 and 08:30.")
    return replace(matrix, cells=matrix.cells.fillna(_DEFAULT_PERIOD_S), notes=(*matrix.notes, note))


def build_zone_connectors(
    network: Network, matrix: OdMatrix, zones: Mapping[str, Zone]
) -> tuple[dict[str, CentroidConnectors], list[str]]:
    """Return the connectors of each zone that has trips in `matrix`, and notes on the assumptions made.

    Raises InputError if a zone has no open street, or if `zones` were written for another network.
    """
    digests = {zone.network_digest for zone in zones.values()} - {""}
    if digests and digests != {compute_network_digest(network)}:
        raise InputError(
            f"The zones of {matrix.source} name edges of another map than this one of {network.name}. "
            "Specify the network that they were calibrated on, or calibrate again."
        )
    turns = build_turn_matrix(network.base_state)
    core = find_core_edges(turns)
    weights, stations = compute_street_weights(network, core), find_external_stations(network, core)
    segments = np.flatnonzero(weights)
    midpoints, lines = network.midpoints[segments], network.lines[segments]
    containment_tree, distance_tree = shapely.STRtree(shapely.points(midpoints)), KDTree(midpoints)
    productions, attractions = (
        matrix.cells.groupby(end, observed=True)["trips"].sum() for end in ("origin", "destination")
    )
    trip_ends = productions.add(attractions, fill_value=0)
    edge_index = {edge_id: edge for edge, edge_id in enumerate(network.edge_ids) if network.base_state.lanes[edge]}
    snapped_ids = []

    def connect_zone(zone_id: str) -> CentroidConnectors:
        zone = zones[zone_id]
        if zone.sources or zone.sinks or (area := _project_zone(network, zone)) is None or not len(segments):
            return _build_taz_connectors(zone, edge_index)
        indices = np.sort(containment_tree.query(area if area.area else area.buffer(_POINT_RADIUS_M), "contains"))
        if not (area.area and len(indices)):
            street_distance_m = shapely.distance(area, lines).min()
            # A cordon point represents the main road that leaves the network there, not the minor streets beside it.
            if station_connectors := _build_station_connectors(area, stations, street_distance_m):
                return station_connectors
            if not len(indices):
                if street_distance_m > _MAX_STREET_DISTANCE_M:
                    return CentroidConnectors({}, {})
                snapped_ids.append(zone_id)
                indices = np.atleast_1d(distance_tree.query(area.centroid.coords[0], k=min(3, len(segments)))[1])
        point_count = max(round(ACCESS_POINT_COUNT * trip_ends[zone_id] / trip_ends.sum()), 2)
        return build_street_connectors(segments[indices], weights, point_count)

    permissions = TripPermissions(turns, core, network.sumo.car_classes if network.sumo else None)
    connectors = {zone_id: replace(connect_zone(zone_id), permissions=permissions) for zone_id in trip_ends.index}
    if unconnected_ids := [
        zone_id
        for zone_id, connector in connectors.items()
        if (zone_id in productions and not connector.sources) or (zone_id in attractions and not connector.sinks)
    ]:
        raise InputError(
            f"These zones have trips but no street open to cars in {network.name}: {format_names(unconnected_ids)}. "
            f"Check that they lie within {_MAX_STREET_DISTANCE_M:.0f} m of the network, and that a TAZ's edges exist "
            "and have a weight."
        )
    notes: list[str] = []
    if snapped_ids:
        notes.append(
            Message(
                "These zones contain no open street, so their trips use the nearest: {names}.",
                names=format_names(snapped_ids),
            )
        )
    taz_edge_ids = {edge_id for zone_id in connectors for edge_id in (*zones[zone_id].sources, *zones[zone_id].sinks)}
    if ignored_ids := sorted(taz_edge_ids - edge_index.keys()):
        notes.append(
            Message(
                "These TAZ edges are unknown or closed to cars, and get no trips: {names}.",
                names=format_names(ignored_ids),
            )
        )
    has_heavy_vehicles = Mode.HEAVY in map(classify_mode, matrix.cells["vehicle"].unique())
    if has_heavy_vehicles and not permissions.allows_class(HEAVY_VEHICLE.sumo_class):
        notes.append(
            Message("The network closes some car lanes to trucks. The matrix's trucks ignore these restrictions.")
        )
    return connectors, notes


def compute_network_digest(network: Network) -> str:
    """Return a hash of the edge ids and their positions. Any new OSM way changes the ids of an imported network."""
    positions = np.round(network.midpoints).astype("<i8").tobytes()
    return hashlib.sha256(" ".join(network.edge_ids).encode() + positions).hexdigest()[:16]


def _build_station_connectors(
    area: shapely.Geometry, stations: list[StreetZone], street_distance_m: float
) -> CentroidConnectors | None:
    """Merge the `stations` nearest to `area`, such as two carriageways. Returns None if a street is clearly nearer."""
    distances_m = np.array([area.distance(shapely.Point(station.xy)) for station in stations])
    if not stations or distances_m.min() > min(street_distance_m + _STATION_TOLERANCE_M, _MAX_STREET_DISTANCE_M):
        return None
    nearest = [stations[index] for index in np.flatnonzero(distances_m <= distances_m.min() + _STATION_TOLERANCE_M)]
    return CentroidConnectors(
        {point: weight for station in nearest for point, weight in station.connectors.sources.items()},
        {point: weight for station in nearest for point, weight in station.connectors.sinks.items()},
    )


def _build_taz_connectors(zone: Zone, edge_index: Mapping[str, int]) -> CentroidConnectors:
    """Return connectors on those of the edges of `zone` that are in `edge_index` and have a positive weight."""
    sources, sinks = (
        {
            (edge & ~1, edge | 1) if edge_id in zone.both_side_edges else (edge, -1): weight
            for edge_id, weight in edge_weights.items()
            if (edge := edge_index.get(edge_id)) is not None and weight > 0
        }
        for edge_weights in (zone.sources, zone.sinks)
    )
    return CentroidConnectors(sources, sinks)


def _project_zone(network: Network, zone: Zone) -> shapely.Geometry | None:
    if zone.geometry is None:
        return zone.network_shape
    if network.coordinate_system is None:
        raise InputError(f"{network.name} has no map projection. Specify its zones as a SUMO TAZ file.")
    return shapely.make_valid(network.coordinate_system.project_geometry(zone.geometry))
