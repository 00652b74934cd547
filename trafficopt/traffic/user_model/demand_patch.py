"""Adapts a user's route and additional files to a network state, and preserves everything else in them.

Flows, distributions and trips stay unexpanded, so sumo draws and routes them on each seed as it does for the user.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from lxml import etree

from trafficopt.core.errors import RunError
from trafficopt.demand.bus_diversions import BusDiverter
from trafficopt.demand.expansion import DefinitionIndex, get_edge_ids, slice_route
from trafficopt.demand.trips import FixedVehicle
from trafficopt.network.arrays import Flags
from trafficopt.network.state import NetworkState
from trafficopt.network.sumo.configuration import Configuration
from trafficopt.traffic.routing.model import Assignment, RouteModel
from trafficopt.traffic.sumo.departure_speeds import compute_speed_ratios, scale_departure_speed
from trafficopt.traffic.sumo.patch import get_car_lanes
from trafficopt.traffic.user_model.detours import DetourFinder

type Route = tuple[str, ...]


def find_rerouted_trips(model: RouteModel, assignment: Assignment) -> Flags:
    """Return, by trip, whether its route in `assignment` differs from the one in the user's model."""
    return np.array([old_route != new_route for old_route, new_route in _pair_routes(model, assignment)])


def patch_demand(model: RouteModel, assignment: Assignment, closed_edges: Collection[int]) -> Configuration:
    """Return the user's configuration with the routes of `assignment`, valid in the network state of `assignment`.

    Trip ends on `closed_edges` move to the nearest open edge, and `via` entries on them are removed. This is done
    even if `assignment` has these edges open, so that a control run gets the same freedom as the plan.
    """
    vehicles, network = model.trips.sumo_vehicles, model.network
    assert vehicles and vehicles.configuration
    inputs = vehicles.configuration.parse_inputs()
    roots = [root for option in ("additional-files", "route-files") for root in inputs[option]]
    index, routes = DefinitionIndex(roots, vehicles.configuration.options), _RouteIndex(roots)
    detours, closed_ids = DetourFinder(model, assignment), {network.edge_ids[edge] for edge in closed_edges}
    # The rules admit a fixed route on a closure only if its vehicle is exempt from it, or is a bus with a diversion.
    blocked_ids = closed_ids - {network.edge_ids[edge] for edge in assignment.network_state.relocated_edges}
    fixed_definitions, route_pairs = (
        {index.find_definition(vehicle.id) for vehicle in vehicles.fixed},
        defaultdict(list),
    )
    for vehicle_id, pair in zip(vehicles.ids, _pair_routes(model, assignment), strict=True):
        route_pairs[index.find_definition(vehicle_id)].append(pair)
    for definition in index.definitions.values():
        if not (alternatives := routes.list_alternatives(definition)):
            _relocate_trip(definition, blocked_ids if definition in fixed_definitions else closed_ids, detours)
        elif shares := _compute_route_shares(alternatives, route_pairs[definition]):
            _replace_routes(definition, shares)
    fixed_routes = {tuple(get_edge_ids(etree.fromstring(vehicle.xml))) for vehicle in vehicles.fixed}
    for root in roots:
        _repair_routes(root, detours, {route for route in fixed_routes if blocked_ids.isdisjoint(route)})
        _relocate_zones(root, closed_ids, detours)
    if (diverter := BusDiverter(assignment.network_state, model.trips)).closed_edges and vehicles.fixed:
        _divert_buses(roots, index, vehicles.fixed, diverter)
    routes = _RouteIndex(roots)
    _clamp_lanes(index.definitions.values(), routes, detours.edge_index, assignment.network_state)
    if speed_ratios := compute_speed_ratios(assignment.network_state):
        for definition in index.definitions.values():
            scale_departure_speed(definition, routes.list_end_edges(definition, "from"), speed_ratios)
    return vehicles.configuration.replace_inputs(inputs)


class _RouteIndex:
    """Resolves references to named routes and route distributions."""

    def __init__(self, roots: Iterable[etree._Element]) -> None:
        elements = (element for root in roots for element in root.iter("route", "routeDistribution"))
        self._routes_by_id = {element.get("id"): element for element in elements if element.get("id")}

    def list_alternatives(self, definition: etree._Element) -> list[tuple[Route, float]]:
        """Return the routes that `definition` may take, with weights. The list is empty if sumo routes it."""
        embedded = next(definition.iterchildren("route", "routeDistribution"), None)
        element = self._routes_by_id.get(definition.get("route")) if embedded is None else embedded
        if element is None:
            return []
        weighted_routes = [(element, 1.0)]
        if element.tag == "routeDistribution":
            names, weights = (element.get(key, "").split() for key in ("routes", "probabilities"))
            weights += ["1"] * (len(names) - len(weights))
            weighted_routes = [
                (self._routes_by_id[name], float(weight)) for name, weight in zip(names, weights, strict=False)
            ]
            weighted_routes += [
                (self._routes_by_id.get(route.get("refId"), route), float(route.get("probability", 1)))
                for route in element.iterchildren("route")
            ]
        return [
            (tuple(slice_route(route.get("edges", "").split(), definition)), weight)
            for route, weight in weighted_routes
        ]

    def list_end_edges(self, definition: etree._Element, end_key: str) -> list[str]:
        """Return the ids of the edges on which `definition` may start (`end_key` is "from") or end ("to")."""
        edge_ids = [route[-(end_key == "to")] for route, _ in self.list_alternatives(definition) if route]
        return edge_ids or definition.get(end_key, "").split()


def _pair_routes(model: RouteModel, assignment: Assignment) -> list[tuple[Route, Route]]:
    vehicles, ids = model.trips.sumo_vehicles, np.array(model.network.edge_ids, dtype=object)
    assert vehicles
    old_route, new_route = (
        map(tuple, np.split(ids[edges], starts[1:-1]))
        for edges, starts in ((vehicles.route_edges, vehicles.route_offsets), model.get_edge_routes(assignment))
    )
    return list(zip(old_route, new_route, strict=True))


def _compute_route_shares(
    alternatives: list[tuple[Route, float]], route_pairs: list[tuple[Route, Route]]
) -> dict[Route, float] | None:
    """Split the weight of each alternative over the new routes of the sampled vehicles that took it.

    An alternative that no sampled vehicle took keeps its weight. Returns None if nothing changes.
    """
    new_routes, shares = defaultdict(list), defaultdict[Route, float](float)
    for old_route, new_route in route_pairs:
        new_routes[old_route].append(new_route)
    if all(set(new_routes[old_route]) <= {old_route} for old_route, _ in alternatives):
        return None
    for old_route, weight in alternatives:
        for new_route in (replacements := new_routes[old_route] or [old_route]):
            shares[new_route] += weight / len(replacements)
    return shares


def _replace_routes(definition: etree._Element, shares: dict[Route, float]) -> None:
    etree.strip_elements(definition, "route", "routeDistribution")
    for key in ("route", "via", "departEdge", "arrivalEdge"):
        definition.attrib.pop(key, None)
    if len(shares) == 1:
        definition.insert(0, etree.Element("route", edges=" ".join(*shares)))
        return
    distribution = etree.Element("routeDistribution", id=f"{definition.get('id')}#rerouted")
    for route, share in shares.items():
        etree.SubElement(distribution, "route", edges=" ".join(route), probability=f"{share:.6g}")
    definition.addprevious(distribution)
    definition.set("route", distribution.get("id"))


def _relocate_trip(definition: etree._Element, closed_ids: set[str], detours: DetourFinder) -> None:
    if not closed_ids.isdisjoint(via := definition.get("via", "").split()):
        del definition.attrib["via"]
        if remaining := [edge_id for edge_id in via if edge_id not in closed_ids]:
            definition.set("via", " ".join(remaining))
    ends = {key: definition.get(key).strip() for key in ("from", "to") if definition.get(key)}
    if closed_ids.isdisjoint(ends.values()):
        return
    if len(ends) < 2:
        definition.attrib.update({key: detours.list_substitutes(edge_id)[0] for key, edge_id in ends.items()})
    elif route := detours.find_relocated_route(ends["from"], ends["to"], closed_ids):
        definition.attrib.update({"from": route[0], "to": route[-1]})


def _repair_routes(root: etree._Element, detours: DetourFinder, exempt_routes: set[Route]) -> None:
    """Repair the routes that no sampled vehicle took, because sumo rejects even an unused invalid route.

    `exempt_routes` stay, because a banned turn remains open to their vehicles.
    """
    for route in root.xpath(".//route[@edges and not(stop or ../stop)]"):
        if (edge_ids := tuple(route.get("edges").split())) not in exempt_routes:
            route.set("edges", " ".join(detours.repair_route(edge_ids)))


def _divert_buses(
    roots: list[etree._Element], index: DefinitionIndex, fixed_vehicles: Iterable[FixedVehicle], diverter: BusDiverter
) -> None:
    """Divert the routes that still use a closed edge, with their stops. The other vehicles' routes must be repaired.

    A bus that sumo routes gets the route of its first sampled vehicle. Raises `RunError` if a bus has a route index.
    """
    routes = _RouteIndex(roots)
    for vehicle in fixed_vehicles:
        if diverter.closed_edges.isdisjoint(vehicle.edges) or (definition := index.find_definition(vehicle.id)) is None:
            continue
        if any(definition.get(key, "").isdigit() for key in ("departEdge", "arrivalEdge")):
            raise RunError(
                f"Bus {vehicle.id} has a departEdge or an arrivalEdge, which its diversion would invalidate. "
                "Give it a route without them in the model."
            )
        if not routes.list_alternatives(definition):
            _replace_routes(definition, {tuple(get_edge_ids(etree.fromstring(vehicle.xml))): 1.0})
            for key in [key for key in definition.attrib if key.startswith(("from", "to", "via"))]:
                del definition.attrib[key]
            definition.tag = definition.tag.replace("trip", "vehicle")
    for definition in index.definitions.values():
        for route, _ in routes.list_alternatives(definition) if definition.find("stop") is not None else ():
            diverter.move_stops(definition, route)
    for root in roots:
        for route in root.iterfind(".//route[@edges]"):
            diverter.divert_route(route)


def _relocate_zones(root: etree._Element, closed_ids: set[str], detours: DetourFinder) -> None:
    for zone in root.iter("taz"):
        for element, key in ((zone, "edges"), *((end, "id") for end in zone.iterchildren("tazSource", "tazSink"))):
            if not closed_ids.isdisjoint(edge_ids := element.get(key, "").split()):
                relocated = (
                    detours.list_substitutes(edge_id)[-(element.tag == "tazSink")] if edge_id in closed_ids else edge_id
                    for edge_id in edge_ids
                )
                element.set(key, " ".join(dict.fromkeys(relocated)))


def _clamp_lanes(
    definitions: Iterable[etree._Element],
    routes: _RouteIndex,
    edge_index: Mapping[str, int],
    network_state: NetworkState,
) -> None:
    """Move a departure or an arrival on a lane that no longer exists to the outermost remaining car lane."""
    source = network_state.network.sumo
    assert source
    for definition in definitions:
        for key, end_key in (("departLane", "from"), ("arrivalLane", "to")):
            if not definition.get(key, "").isdigit():
                continue
            for edge in [edge_index[name] for name in routes.list_end_edges(definition, end_key) if name in edge_index]:
                lane, car_lanes = int(definition.get(key)), get_car_lanes(source, network_state, edge)
                is_reserved = lane < source.lane_counts[edge] and lane not in source.car_lanes[edge]
                if car_lanes and lane not in car_lanes and not is_reserved:
                    definition.set(key, str(car_lanes[-1]))
