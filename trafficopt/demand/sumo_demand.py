"""The demand of a user's SUMO model, split into trips that a plan may reroute and vehicles with fixed routes."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
from lxml import etree

from trafficopt.core.errors import InputError, RunError
from trafficopt.core.messages import Message
from trafficopt.demand.expansion import expand_demand, get_depart_s, get_edge_ids
from trafficopt.demand.trips import FixedVehicle, SumoVehicles, Trips
from trafficopt.network.buses.services import format_line_name
from trafficopt.network.model import Network
from trafficopt.network.sumo.configuration import load_configuration
from trafficopt.network.sumo.files import SumoModel

_DEFAULT_TYPE_ID = "DEFAULT_VEHTYPE"
_TRANSIT_CLASSES = ("bus", "coach", "tram")


def read_sumo_demand(model: SumoModel, network: Network) -> tuple[Trips, Network, tuple[str, ...]] | None:
    """Return the trips of `model`, `network` with the fixed routes marked, and notes.

    Returns None if the model has no route file and no vehicle. Raises `InputError` if sumo rejects the model.
    """
    if not model.routes and not model.additional:
        return None
    assert network.sumo
    configuration = load_configuration(model, include_routes=True)
    try:
        demand = expand_demand(configuration, network.sumo.xml)
    except RunError as error:
        file_names = ", ".join(path.name for path in (*model.routes, *model.additional))
        raise InputError(f"The demand in {file_names} cannot be used. {error}") from None
    network_root = etree.fromstring(network.sumo.xml)
    connections = {(element.get("from"), element.get("to")) for element in network_root.iterfind("connection")}
    vehicles = [
        vehicle
        for vehicle in demand.vehicles
        if connections.issuperset(pairwise(get_edge_ids(vehicle))) or vehicle.xpath("stop/@jump")
    ]
    if not vehicles:
        if model.routes:
            raise InputError(f"{model.routes[0]} has no vehicle that departs between the model's begin and end.")
        return None
    type_ids = list(dict.fromkeys(vehicle.get("type", _DEFAULT_TYPE_ID) for vehicle in vehicles))
    fleet = tuple(demand.types[type_id] for type_id in type_ids)
    edge_index = {edge_id: edge for edge, edge_id in enumerate(network.edge_ids) if network.base_state.lanes[edge]}
    length_and_free_flow_time = {
        lane.getparent().get("id"): (
            length_m := float(lane.get("length")),
            length_m / max(float(lane.get("speed")), 0.1),
        )
        for lane in network_root.xpath("edge/lane[last()]")
    }
    reroutable, fixed_vehicles = [], []
    edges_by_line: dict[str, dict[int, None]] = defaultdict(dict)
    fixed_turns = defaultdict[tuple[int, int], frozenset[str]](frozenset)
    for vehicle in vehicles:
        type_index, edge_ids = type_ids.index(vehicle.get("type", _DEFAULT_TYPE_ID)), get_edge_ids(vehicle)
        edges, sumo_class = [edge_index.get(edge_id, -1) for edge_id in edge_ids], fleet[type_index].sumo_class
        is_car = sumo_class in network.sumo.car_classes - {"bus", "coach"}
        is_car_route = edges[0] >= 0 and all(pair in network.sumo.links for pair in pairwise(edges))
        is_round_trip = len(edges) > 1 and edges[0] == edges[-1]
        if is_car and is_car_route and not is_round_trip and not vehicle.xpath("@line | .//stop"):
            reroutable.append((vehicle, type_index, edges))
            continue
        route_m, free_flow_s = np.sum([length_and_free_flow_time[edge_id] for edge_id in edge_ids], axis=0)
        etree.strip_attributes(vehicle, "triggered", "expected", "expectedContainers")  # the screening has no persons
        xml = etree.tostring(vehicle, with_tail=False) + b"\n"
        fixed_vehicles.append(
            FixedVehicle(
                *(vehicle.get("id"), get_depart_s(vehicle), type_index, xml, route_m, free_flow_s),
                *(_name_line(vehicle, sumo_class), tuple(edges)),
            )
        )
        line = name_fixed_route(fixed_vehicles[-1], sumo_class)
        edges_by_line[line] |= dict.fromkeys(edge for edge in edges if edge >= 0)
        for turn in network.sumo.links.keys() & pairwise(edges):
            fixed_turns[turn] |= {sumo_class}
    if not reroutable:
        raise InputError("Every vehicle in the model has stops, a line or a reserved lane, so none can be rerouted.")
    elements, type_indices, routes = zip(*reroutable, strict=True)
    end_edges, point_index = np.unique([(edges[0], edges[-1]) for edges in routes], return_inverse=True)
    origin, destination = np.ascontiguousarray(point_index.reshape(-1, 2).T, dtype=np.int32)
    trips = Trips(
        access_points=np.column_stack([end_edges, np.full(len(end_edges), -1)]).astype(np.int32),
        origin=origin,
        destination=destination,
        window_s=np.array([[get_depart_s(element)] * 2 for element in elements]),
        type_index=np.array(type_indices),
        fleet=fleet,
        sumo_vehicles=SumoVehicles(
            ids=tuple(element.get("id") for element in elements),
            attributes=tuple(dict(element.attrib) for element in elements),
            route_edges=np.concatenate(routes).astype(np.int32),
            route_offsets=np.cumsum([0, *map(len, routes)]),
            type_definitions=demand.type_definitions,
            fixed=tuple(fixed_vehicles),
            begin_s=model.begin_s or 0.0,
            configuration=configuration,
        ),
    )
    counts_by_note = {
        Message("{count:,} vehicles keep their routes: buses, and those with stops or on reserved lanes."): len(
            fixed_vehicles
        ),
        Message(
            "{count:,} persons, containers and vehicles that wait for them are simulated in the microscopic runs, "
            "not in the screening."
        ): len(demand.dependents),
        Message(
            "{count:,} vehicles have no route, which the model's option ignore-route-errors allows. They are "
            "simulated in the microscopic runs, not in the screening."
        ): len(demand.vehicles) - len(vehicles),
    }
    notes = tuple(note.format(count=count) for note, count in counts_by_note.items() if count)
    network = replace(network, sumo=replace(network.sumo, fixed_turns=dict(fixed_turns)))
    return trips, _mark_bus_routes(network, edges_by_line), notes


def name_fixed_route(vehicle: FixedVehicle, sumo_class: str) -> str:
    """Return the key of `vehicle` in `MapFeatures.bus_routes`: its `line`, its line in the results, or its ends."""
    edge_ids = get_edge_ids(element := etree.fromstring(vehicle.xml))
    ends = f"{sumo_class.replace('ignoring', 'permit')} {edge_ids[0]} to {edge_ids[-1]}"
    return element.get("line") or (format_line_name(*vehicle.line) if vehicle.line else ends)


def _name_line(vehicle: etree._Element, sumo_class: str) -> tuple[str, str] | None:
    """Return the line and the direction of a bus or tram. Without a `line`, the line is its id without the number."""
    if sumo_class not in _TRANSIT_CLASSES:
        return None
    edge_ids, id_stem = get_edge_ids(vehicle), re.sub(r"[._-]?[0-9]+$", "", vehicle.get("id"))
    return vehicle.get("line") or id_stem or sumo_class, f"{edge_ids[0]} → {edge_ids[-1]}"


def _mark_bus_routes(network: Network, edges_by_line: dict[str, dict[int, None]]) -> Network:
    routes = {line: tuple(edges) for line, edges in edges_by_line.items() if edges}
    bus_edges = {edge for edges in routes.values() for edge in edges}
    segments = tuple(
        replace(segment, street=replace(segment.street, bus_route=(2 * index in bus_edges, 2 * index + 1 in bus_edges)))
        for index, segment in enumerate(network.segments)
    )
    return replace(network, segments=segments, features=replace(network.features, bus_routes=routes))
