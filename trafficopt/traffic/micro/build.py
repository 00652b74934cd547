"""Builds the microscopic network of a subarea, with junction interiors."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from lxml import etree

from trafficopt.network.arrays import Flags, Floats
from trafficopt.network.state import NetworkState, cache_by_state
from trafficopt.network.turns import Bay
from trafficopt.sumo_tools.program_cache import run_cached_program
from trafficopt.traffic.capacity import CAR_M
from trafficopt.traffic.micro.bays import find_bays
from trafficopt.traffic.micro.net import describe_subarea, get_minimum_length_m
from trafficopt.traffic.micro.rings import Ring, build_ring
from trafficopt.traffic.routing.control import JunctionModel
from trafficopt.traffic.routing.model import Assignment
from trafficopt.traffic.sumo.build import format_signal_logics
from trafficopt.traffic.sumo.inputs import RouteEncoding, build_route_encoding
from trafficopt.traffic.sumo.netfile import NetFile, parse_net_file
from trafficopt.traffic.sumo.plain import NETCONVERT_OPTIONS, format_bay_id

_SUMO_OPTIONS = {
    "time-to-impatience": 30,  # drivers who have waited this long accept smaller gaps
    "ignore-junction-blocker": 15,  # and after this long drive round a vehicle that stands in the junction
    "collision.action": "warn",  # a collision must not clear the road as a teleport would
    "extrapolate-departpos": True,  # entering at the cordon costs no wait for the next time step
}
_NETCONVERT_OPTIONS = NETCONVERT_OPTIONS | {"output.street-names": True, "output-file": "subarea.net.xml"}


@dataclass(frozen=True, eq=False)
class _BuiltNetwork:
    net_file: NetFile
    length_m: Floats  # per edge of the street model; NaN where it is not built
    route_encoding: RouteEncoding
    bay_edges: list[int]


class MicroBuilder:
    """Builds the junctions `inside` of an imported network, with their edges."""

    options = _SUMO_OPTIONS
    additional = ""

    def __init__(self, junction_model: JunctionModel, inside: Flags) -> None:
        self._junction_model, self.inside = junction_model, inside
        self._get_network = cache_by_state(self._build_network)

    def get_route_encoding(self, network_state: NetworkState) -> RouteEncoding:
        """Return the route encoding of `network_state`, which includes the arcs of roundabouts and the turn bays."""
        return self._get_network(network_state).route_encoding

    def build_network_xml(self, assignment: Assignment) -> str:
        """Return the .net.xml for the network state and the signal programs of `assignment`."""
        programs = {
            junction: program for junction, program in assignment.control.programs.items() if self.inside[junction]
        }
        logics = format_signal_logics(self._junction_model, assignment.network_state, programs, actuated=True)
        return self._get_network(assignment.network_state).net_file.replace_signals(logics).to_xml()

    def get_edge_lengths(self, network_state: NetworkState) -> Floats:
        """Return each edge's length in metres between the junction interiors; NaN for an edge that is not built."""
        return self._get_network(network_state).length_m

    def get_bay_edges(self, network_state: NetworkState) -> list[int]:
        """Return the edges that are split at a turn bay. The second part has the id `format_bay_id`."""
        return self._get_network(network_state).bay_edges

    def _encode_routes(self, rings: Mapping[int, Ring], bays: Mapping[int, Bay]) -> RouteEncoding:
        network, graph = self._junction_model.network, self._junction_model.graph
        split_ids = {edge: f"{network.edge_ids[edge]} {format_bay_id(network, edge)}" for edge in bays}
        arc_edge_ids = [split_ids.get(edge, network.edge_ids[edge]) for edge in graph.head.tolist()]
        for arc, (entry, exit) in enumerate(zip(graph.tail.tolist(), graph.head.tolist(), strict=False)):
            if ring := rings.get(network.target.item(entry)):
                arc_edge_ids[arc] = " ".join([*ring.list_arc_ids(entry, exit), arc_edge_ids[arc]])
        return build_route_encoding(arc_edge_ids)

    def _build_network(self, network_state: NetworkState) -> _BuiltNetwork:
        rings = {
            junction: ring
            for junction in np.flatnonzero(self.inside).tolist()
            if (ring := build_ring(network_state, junction))
        }
        network, bays = network_state.network, find_bays(self._junction_model, network_state, self.inside)
        plain = describe_subarea(self._junction_model, network_state, self.inside, rings, bays)
        files = plain.build_files("subarea", _NETCONVERT_OPTIONS | {"lefthand": network.drives_on_left})
        arguments = "-c", "subarea.netccfg", "--no-warnings", "-X", "never"
        root = etree.fromstring(
            run_cached_program("netconvert", *arguments, output_name="subarea.net.xml", files=files)
        )
        interior_m, length_m = _measure_interiors(root), np.full(len(network.edge_ids), np.nan)
        edge_index = {edge_id: edge for edge, edge_id in enumerate(network.edge_ids)}
        elements = {element.get("id"): element for element in root.xpath("edge[not(@function)]")}
        bay_elements = {edge: elements.pop(format_bay_id(network, edge)) for edge in bays}
        for edge_id, element in elements.items():
            edge = edge_index.get(edge_id)
            # netconvert adds the interiors to an edge's specified length, so half of each is subtracted.
            remaining_m = float(element.get("length", element.find("lane").get("length"))) - interior_m[edge_id]
            if edge in bays:
                remaining_m -= interior_m[format_bay_id(network, edge)]
            remaining_m = round(max(remaining_m, get_minimum_length_m(network, edge, self.inside)), 2)
            if edge is not None:
                length_m[edge] = remaining_m
            if edge in bays:  # the two parts together have the length of the edge without the bay
                bay_m = round(min(bays[edge].length_m, remaining_m - CAR_M), 2)
                _set_length(bay_elements[edge], bay_m)
                remaining_m = round(remaining_m - bay_m, 2)
            _set_length(element, remaining_m)
        net_file = parse_net_file(etree.tostring(root))
        return _BuiltNetwork(net_file, length_m, self._encode_routes(rings, bays), list(bays))


def _set_length(edge_element: etree._Element, length_m: float) -> None:
    for element in (edge_element, *edge_element.iterfind("lane")):
        element.set("length", str(length_m))


def _measure_interiors(root: etree._Element) -> dict[str, float]:
    """Return, by edge id, half the mean length of the paths through the junction at each of its ends, summed."""
    lane_m = {lane.get("id"): float(lane.get("length")) for lane in root.xpath("edge[@function='internal']/lane")}
    connections = root.xpath("connection[@via]")
    next_lane = {f"{link.get('from')}_{link.get('fromLane')}": link.get("via") for link in connections}
    paths_m: dict[tuple[str, str], list[float]] = defaultdict(list)
    for link in connections:
        path_m = lane_m[link.get("via")] + lane_m.get(next_lane.get(link.get("via")), 0.0)
        if not link.get("from").startswith(":"):
            for end in ("from", "to"):
                paths_m[link.get(end), end].append(path_m)
    interior_m: dict[str, float] = defaultdict(float)
    for (edge_id, _), lengths_m in paths_m.items():
        interior_m[edge_id] += sum(lengths_m) / len(lengths_m) / 2
    return interior_m
