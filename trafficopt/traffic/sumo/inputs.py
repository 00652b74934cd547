"""Formats the route file and the configuration of a SUMO run."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from numba import njit

from trafficopt.demand.fleet import VehicleType
from trafficopt.demand.trips import Trips
from trafficopt.network.arrays import Flags, Ints


class RouteEncoding(NamedTuple):
    """The edge ids that each arc of the turn graph adds to a SUMO route: `data[offsets[arc]:offsets[arc + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray


class VehicleElements(NamedTuple):
    """Vehicles that a route file has in addition to its trips."""

    types_xml: bytes = b""
    vehicles_xml: Sequence[bytes] = ()
    departures_s: Sequence[float] = ()

    def format_route_file(self) -> bytes:
        """Return a route file with only these vehicles. SUMO needs them in order of departure."""
        order = np.argsort(self.departures_s, kind="stable").tolist()
        return b"".join([b"<routes>\n", self.types_xml, *(self.vehicles_xml[index] for index in order), b"</routes>\n"])


def encode_routes(encoding: RouteEncoding, arcs: Ints, starts: Ints) -> list[bytes]:
    """Return the space-separated edge ids of each route. Route `i` is `arcs[starts[i]:starts[i + 1]]`."""
    data, offsets = _encode_routes(arcs, starts, *encoding)
    routes = data.tobytes()
    return [routes[start : stop - 1] for start, stop in pairwise(offsets.tolist())]


def build_route_encoding(arc_edge_ids: Iterable[str]) -> RouteEncoding:
    """Return the encoding of `arc_edge_ids`, which has the space-separated edge ids of each arc."""
    tokens = [escape(edge_ids, {'"': "&quot;"}).encode() + b" " for edge_ids in arc_edge_ids]
    return RouteEncoding(np.frombuffer(b"".join(tokens), np.uint8), np.cumsum([0, *map(len, tokens)]))


def format_routes(
    trips: Trips,
    encoding: RouteEncoding,
    arcs: Ints,
    starts: Ints,
    is_displaced: Flags,
    seed: int,
    buses: VehicleElements,
    driver_attributes: str = "",
) -> bytes:
    """Return the route file of `trips`, with the departure times of `seed`, and of `buses`.

    Trip `i` drives `arcs[starts[i]:starts[i + 1]]`. `is_displaced` flags trips that start or end on an edited street.
    `driver_attributes` are further XML attributes of the fleet's vehicle types.
    """
    departures_s = trips.draw_departures(seed)
    if vehicles := trips.sumo_vehicles:
        type_definitions = vehicles.type_definitions
        attributes = list(map(_format_vehicle_attributes, vehicles.attributes, is_displaced, strict=True))
    else:
        type_definitions = "".join(_format_vehicle_type(entry, driver_attributes) for entry in trips.fleet).encode()
        type_ids = [vehicle_type.id.encode() for vehicle_type in trips.fleet]
        attributes = [
            b'id="%d" type="%s" depart="%.2f" departLane="best" departSpeed="max"' % (trip, type_ids[index], depart_s)
            for trip, (index, depart_s) in enumerate(zip(trips.type_index.tolist(), departures_s.tolist(), strict=True))
        ]
    lines = [
        b'<vehicle %s><route edges="%s"/></vehicle>\n' % pair
        for pair in zip(attributes, encode_routes(encoding, arcs, starts), strict=True)
    ]
    return VehicleElements(
        type_definitions + buses.types_xml,
        [*lines, *(vehicle.xml for vehicle in trips.fixed_vehicles), *buses.vehicles_xml],
        [*departures_s.tolist(), *(vehicle.depart_s for vehicle in trips.fixed_vehicles), *buses.departures_s],
    ).format_route_file()


def _format_vehicle_type(vehicle_type: VehicleType, driver_attributes: str) -> str:
    return (
        f'<vType id="{vehicle_type.id}" vClass="{vehicle_type.sumo_class}" length="{vehicle_type.length_m}" '
        f'minGap="{vehicle_type.gap_m}" emissionClass="{vehicle_type.emission_class}" speedDev="0.1" '
        f"{driver_attributes}/>\n"
    )


def _format_vehicle_attributes(attributes: Mapping[str, str], is_displaced: bool) -> bytes:
    """Omit route indices, which rerouting invalidates, and lane indices on an edited street."""
    omitted_keys = {"departEdge", "arrivalEdge", "via"} | ({"departLane", "arrivalLane"} if is_displaced else set())
    return " ".join(
        f"{key}={quoteattr(value)}"
        for key, value in attributes.items()
        if key not in omitted_keys or value in ("best", "free", "random")
    ).encode()


def format_configuration(options: Mapping[str, object]) -> bytes:
    """Return the configuration file of a SUMO program with `options`."""
    lines = [
        f"    <{name} value={quoteattr(str(value).lower() if isinstance(value, bool) else str(value))}/>"
        for name, value in options.items()
    ]
    return "\n".join(["<configuration>", *lines, "</configuration>\n"]).encode()


@njit(cache=True, nogil=True)
def _encode_routes(arcs: Ints, starts: Ints, data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated edge ids of all routes, and the byte offset of each route."""
    byte_count = position = 0
    for arc in arcs:
        byte_count += offsets[arc + 1] - offsets[arc]
    route_data, route_offsets = np.empty(byte_count, np.uint8), np.zeros(len(starts), np.int64)
    for trip in range(len(starts) - 1):
        for arc in arcs[starts[trip] : starts[trip + 1]]:
            for index in range(offsets[arc], offsets[arc + 1]):
                route_data[position] = data[index]
                position += 1
        route_offsets[trip + 1] = position
    return route_data, route_offsets
