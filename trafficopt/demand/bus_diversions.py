"""Diverts a SUMO model's own buses, with their stops, round the streets that are closed to all traffic."""

import re
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from lxml import etree
from scipy.sparse import csr_array

from trafficopt.demand.expansion import get_edge_ids
from trafficopt.demand.trips import FixedVehicle, Trips
from trafficopt.network.arrays import Flags
from trafficopt.network.buses.diversions import Bypass, build_access_state, build_diversion_costs, find_bypasses
from trafficopt.network.buses.services import clip_stop_position_m
from trafficopt.network.closures import Closure
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState
from trafficopt.network.sumo.net import allows_vehicle_class

_BUS_CLASSES = frozenset({"bus", "coach"})
_STOPPING_PLACE_TAGS = ("busStop", "trainStop", "containerStop", "parkingArea", "chargingStation")
_STOP_LOCATION_KEYS = (*_STOPPING_PLACE_TAGS, "lane", "edge", "startPos", "endPos", "posLat", "index")
_PASSENGER_TAG = re.compile(rb"<(ride|personTrip|transport)\s")


class DivertedBus(NamedTuple):
    vehicle: FixedVehicle  # its `route_m` and `free_flow_s` remain those of the original route
    bypasses: list[Bypass]


class _ModelIndex(NamedTuple):
    edges: dict[str, int]  # by id, those that are open to cars in the base state
    length_m: dict[str, float]  # by edge id
    allows_buses: Flags  # by edge, on all its car lanes
    stop_edge_ids: dict[str, str]  # by the id of a stopping place
    has_passengers: bool  # whether persons or containers may depend on a stop


class BusDiverter:
    """Diverts the fixed vehicles of `trips` in `state`. Each diversion follows streets and turns for cars."""

    def __init__(self, state: NetworkState, trips: Trips) -> None:
        self._state, self._trips, self._bypasses = state, trips, dict[tuple[str, ...], list[Bypass] | None]()
        self.closed_edges = frozenset(
            edge for edge, closure in state.overrides.get("closure", {}).items() if closure == Closure.ALL_TRAFFIC
        )

    def divert_vehicle(self, vehicle: FixedVehicle) -> DivertedBus | None:
        """Return `vehicle` on a route without `closed_edges`, or None if it uses one and cannot be diverted.

        Only a bus is diverted, and only if it leaves no stop at which the model's persons might board or alight.
        """
        if self.closed_edges.isdisjoint(vehicle.edges):
            return DivertedBus(vehicle, [])
        if self._trips.fleet[vehicle.type_index].sumo_class not in _BUS_CLASSES:
            return None
        edge_ids = tuple(get_edge_ids(element := etree.fromstring(vehicle.xml)))
        if not (bypasses := self.find_bypasses(edge_ids)):
            return None
        if self.move_stops(element, edge_ids) and self._index.has_passengers:
            return None
        self.divert_route(element.find("route"))
        edges = list(vehicle.edges)
        for bypass in reversed(bypasses):
            edges[bypass.first : bypass.last + 1] = bypass.path
        return DivertedBus(replace(vehicle, xml=etree.tostring(element) + b"\n", edges=tuple(edges)), bypasses)

    def find_bypasses(self, edge_ids: tuple[str, ...]) -> list[Bypass] | None:
        """Return the bypasses of a route: empty if it uses none of `closed_edges`, and None if it has no diversion."""
        if edge_ids not in self._bypasses:
            edges = np.array([self._index.edges.get(edge_id, -1) for edge_id in edge_ids], dtype=int)
            is_closed = np.isin(edges, list(self.closed_edges))
            length_m = np.array([self._index.length_m.get(edge_id, 0.0) for edge_id in edge_ids])
            self._bypasses[edge_ids] = find_bypasses(
                self._state.network, self._costs, edges, length_m, is_closed[:-1] | is_closed[1:]
            )
        return self._bypasses[edge_ids]

    def divert_route(self, route: etree._Element) -> None:
        """Rewrite the edges and the stops of the element <route>. One without a diversion is unchanged."""
        edge_ids = route.get("edges").split()
        self.move_stops(route, tuple(edge_ids))
        for bypass in reversed(self.find_bypasses(tuple(edge_ids)) or ()):
            edge_ids[bypass.first : bypass.last + 1] = [self._state.network.edge_ids[edge] for edge in bypass.path]
        route.set("edges", " ".join(edge_ids))

    def move_stops(self, parent: etree._Element, edge_ids: tuple[str, ...]) -> int:
        """Move the <stop> children of `parent` on bypassed edges of the route `edge_ids`. Return their number.

        They are spread evenly over the diversion, and keep their durations.
        """
        stops_by_index, index = list[tuple[int, etree._Element]](), 0
        for stop in parent.iterchildren("stop"):
            if (edge_id := self._get_stop_edge_id(stop)) in edge_ids[index:]:
                stops_by_index.append((index := edge_ids.index(edge_id, index), stop))
        network, moved_count = self._state.network, 0
        for bypass in self.find_bypasses(edge_ids) or ():
            stops = [stop for index, stop in stops_by_index if bypass.first < index < bypass.last]
            for stop, position in zip(stops, np.linspace(0, 1, len(stops) + 2)[1:-1].tolist(), strict=True):
                for key in _STOP_LOCATION_KEYS:
                    stop.attrib.pop(key, None)
                offset, fraction = divmod(position * (len(bypass.path) - 2), 1)
                edge = bypass.path[1 + int(offset)]
                end_m = clip_stop_position_m(fraction, network.length_m.item(edge))
                stop.attrib.update({"edge": network.edge_ids[edge], "endPos": f"{end_m:.1f}", "friendlyPos": "true"})
            moved_count += len(stops)
        return moved_count

    def _get_stop_edge_id(self, stop: etree._Element) -> str:
        place_ids = filter(None, map(stop.get, _STOPPING_PLACE_TAGS))
        own_edge_id = stop.get("edge") or stop.get("lane", "").rpartition("_")[0]
        return self._index.stop_edge_ids.get(next(place_ids, ""), own_edge_id)

    @cached_property
    def _index(self) -> _ModelIndex:
        return _index_model(self._state.network, self._trips)

    @cached_property
    def _costs(self) -> csr_array:
        allows_buses = self._index.allows_buses
        costs = build_diversion_costs(build_access_state(self._state))
        costs = csr_array(costs.multiply(allows_buses).multiply(allows_buses[:, None]))
        costs.eliminate_zeros()
        return costs


@lru_cache(2)  # a study with given edits has two networks
def _index_model(network: Network, trips: Trips) -> _ModelIndex:
    assert network.sumo and trips.sumo_vehicles
    lanes = {edge.get("id"): edge.findall("lane") for edge in etree.fromstring(network.sumo.xml).iterfind("edge")}
    classes = _BUS_CLASSES & {trips.fleet[vehicle.type_index].sumo_class for vehicle in trips.fixed_vehicles}
    allows_buses = np.array(
        [
            all(allows_vehicle_class(lanes[edge_id][lane], name) for lane in car_lanes for name in classes)
            for edge_id, car_lanes in zip(network.edge_ids, network.sumo.car_lanes, strict=True)
        ]
    )
    configuration = trips.sumo_vehicles.configuration or network.sumo.configuration
    return _ModelIndex(
        edges={edge_id: edge for edge, edge_id in enumerate(network.edge_ids) if network.base_state.lanes[edge]},
        length_m={edge_id: float(edge_lanes[-1].get("length")) for edge_id, edge_lanes in lanes.items()},
        allows_buses=allows_buses,
        stop_edge_ids={
            place.get("id"): place.get("lane", "").rpartition("_")[0]
            for root in network.sumo.configuration.parse_inputs()["additional-files"]
            for place in root.iter(*_STOPPING_PLACE_TAGS)
        },
        has_passengers=any(_PASSENGER_TAG.search(xml) for files in configuration.inputs.values() for xml in files),
    )
