"""Adapts the numeric `departSpeed` of a user's vehicles to a lower speed limit on their first edge.

If `departSpeed` exceeds that limit, sumo raises the vehicle's speed factor for its whole trip, which would be a gain.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from lxml import etree

from trafficopt.demand.expansion import get_edge_ids
from trafficopt.network.closures import find_substitute_edges
from trafficopt.network.state import NetworkState


def compute_speed_ratios(network_state: NetworkState) -> dict[str, float]:
    """Return, by edge id, the limit over the base limit of the trips that may start there, if that is below 1."""
    network, speed_mps = network_state.network, network_state.speed_mps
    base_mps = network.base_state.speed_mps
    original_mps = base_mps.copy()
    for edge, substitutes in find_substitute_edges(network_state).items():
        np.maximum.at(original_mps, [other for other in substitutes if other >= 0], base_mps[edge])
    edges = np.flatnonzero(speed_mps < original_mps).tolist()
    return {network.edge_ids[edge]: speed_mps.item(edge) / original_mps.item(edge) for edge in edges}


def scale_departure_speed(vehicle: etree._Element, first_edge_ids: Sequence[str], ratios: Mapping[str, float]) -> None:
    """Multiply a numeric `departSpeed` by the lowest of the `ratios` of `first_edge_ids`; of all, if it is empty."""
    ratio = min((ratios.get(edge_id, 1.0) for edge_id in first_edge_ids or ratios), default=1.0)
    if ratio < 1 and not (speed := vehicle.get("departSpeed", "max").strip()).isalpha():
        vehicle.set("departSpeed", f"{float(speed) * ratio:.2f}")


def scale_departure_speeds(routes_xml: bytes, network_state: NetworkState) -> bytes:
    """Return `routes_xml`, whose vehicles have embedded routes, with the departure speeds for `network_state`."""
    if not (ratios := compute_speed_ratios(network_state)):
        return routes_xml
    root = etree.fromstring(routes_xml)
    for vehicle in root.iterfind("vehicle[@departSpeed]"):
        scale_departure_speed(vehicle, get_edge_ids(vehicle)[:1], ratios)
    return etree.tostring(root, encoding="utf-8")
