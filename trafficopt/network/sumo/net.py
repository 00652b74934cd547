"""Converts a user's SUMO network to the street model, preserving its ids, connections and signal programs."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import shapely
from lxml import etree

from trafficopt.core.errors import InputError
from trafficopt.network.arrays import Floats
from trafficopt.network.model import RANK, CoordinateSystem, Junction, Network, Provenance, Segment, Street
from trafficopt.network.osm.divided import mark_divided
from trafficopt.network.osm.streets import OSM_CREDIT
from trafficopt.network.osm.way_segments import WaySegment
from trafficopt.network.sumo.additions import Additions, select_additions
from trafficopt.network.sumo.configuration import Configuration, discard_outputs, load_configuration
from trafficopt.network.sumo.controllers import read_controllers
from trafficopt.network.sumo.files import SumoModel, parse_time_s, read_xml
from trafficopt.network.sumo.programs import find_active_programs
from trafficopt.network.sumo.source import SumoSource

_MAX_OPPOSITE_DISTANCE_M = 25.0  # two edges between the same junctions are one street up to this Hausdorff distance
_OTHER_MOTOR_CLASSES = {
    *("private", "emergency", "authority", "taxi", "hov", "delivery", "truck", "trailer", "coach", "bus"),
    *("motorcycle", "moped", "evehicle", "vip", "army", "custom1", "custom2"),
}


@dataclass(frozen=True, eq=False)
class _Edge:
    id: str
    ends: tuple[str, str]
    element: etree._Element
    lanes: list[etree._Element]
    car_lanes: tuple[int, ...]  # indices into `lanes`
    shape: Floats

    @property
    def non_car_lanes(self) -> list[etree._Element]:
        return [lane for index, lane in enumerate(self.lanes) if index not in self.car_lanes]


def allows_vehicle_class(element: etree._Element, sumo_class: str) -> bool:
    """Return whether the lane or connection `element` is open to `sumo_class`."""
    if (allowed := element.get("allow")) is not None:
        return not {"all", sumo_class}.isdisjoint(allowed.split())
    return {"all", sumo_class}.isdisjoint(element.get("disallow", "").split())


def read_sumo_network(model: SumoModel) -> Network:
    """Return the street model of `model`. Raises `InputError` if its network is invalid or has no edge for cars."""
    root, configuration = read_xml(model.net), load_configuration(model, include_routes=False)
    if root.tag != "net":
        raise InputError(
            f"{model.net} has the root element <{root.tag}>, not a SUMO network. Specify the .net.xml or the .sumocfg."
        )
    discard_outputs(root)
    try:
        return _build_network(model, root, configuration)
    except (KeyError, ValueError, IndexError) as error:
        raise InputError(f"{model.net} is not a complete SUMO network: {error!r} is missing or invalid.") from None


def _build_network(model: SumoModel, root: etree._Element, configuration: Configuration) -> Network:
    additions = select_additions(configuration, root)
    positions = {
        junction.attrib["id"]: (float(junction.attrib["x"]), float(junction.attrib["y"]))
        for junction in root.iterfind("junction")
    }
    edges = [_parse_edge(element, positions) for element in root.xpath("edge[not(@function) or @function='normal']")]
    if not (pairs := _pair_edges(edges)):
        raise InputError(f"{model.net} has no edge that is open to passenger cars.")
    ring_ids = set(" ".join(root.xpath("roundabout/@edges")).split())
    way_segments = mark_divided(
        [WaySegment(_build_street(edge, opposite, edge.id in ring_ids), (), edge.shape, ()) for edge, opposite in pairs]
    )
    junction_ids = dict.fromkeys(end for edge, _ in pairs for end in edge.ends)
    junction_indices = {junction_id: index for index, junction_id in enumerate(junction_ids)}
    used_ids, segments = {edge.id for edge in edges}, []
    model_edges: list[_Edge | None] = []  # by edge index of the street model; None where cars have no lane
    for (edge, opposite), way_segment in zip(pairs, way_segments, strict=True):
        backward = opposite if opposite and opposite.car_lanes else None
        new_id = edge.id[1:] if edge.id.startswith("-") else f"-{edge.id}"
        while not backward and new_id in used_ids:
            new_id += ".back"
        used_ids.add(new_id)
        forward_m, backward_m = (
            float(direction.lanes[direction.car_lanes[0]].attrib["length"]) for direction in (edge, backward or edge)
        )
        ends = junction_indices[edge.ends[0]], junction_indices[edge.ends[1]]
        edge_ids = edge.id, backward.id if backward else new_id
        segments.append(Segment(way_segment.street, ends, edge.shape, (forward_m, backward_m), edge_ids))
        model_edges += [edge, backward]
    source = _build_source(root, model_edges, configuration, additions)
    open_edges, exits = {index: edge for index, edge in enumerate(model_edges) if edge}, defaultdict(list)
    for index, edge in open_edges.items():
        exits[edge.ends[0]].append(index)
    turns = {(entry, exit) for entry, edge in open_edges.items() for exit in exits[edge.ends[1]]}
    signalized_ids = {open_edges[entry].ends[1] for entry, _ in source.signal_links}
    actuated_ids = {
        open_edges[entry].ends[1]
        for (entry, _), (signal_id, _) in source.signal_links.items()
        if source.controllers[signal_id].is_actuated
    }
    return Network(
        name=model.net.name.split(".")[0],
        junctions=tuple(
            Junction(
                junction_id,
                *positions[junction_id],
                junction_id in signalized_ids,
                is_actuated=junction_id in actuated_ids,
            )
            for junction_id in junction_ids
        ),
        segments=tuple(segments),
        banned_turns=frozenset(turns - source.links.keys()),
        coordinate_system=_parse_coordinate_system(root),
        drives_on_left=root.get("lefthand") in ("true", "1"),
        credit=OSM_CREDIT * any(edge.element.get("type", "").startswith("highway.") for edge in edges),
        notes=(*model.notes, *additions.notes),
        sumo=source,
    )


def _parse_edge(element: etree._Element, positions: dict[str, tuple[float, float]]) -> _Edge:
    lanes, ends = element.findall("lane"), (element.attrib["from"], element.attrib["to"])
    points = [point.split(",")[:2] for point in element.get("shape", "").split()]
    shape = np.array(points if len(points) > 1 else [positions[end] for end in ends], dtype=float)
    car_lanes = tuple(index for index, lane in enumerate(lanes) if allows_vehicle_class(lane, "passenger"))
    return _Edge(element.attrib["id"], ends, element, lanes, car_lanes, shape)


def _pair_edges(edges: list[_Edge]) -> list[tuple[_Edge, _Edge | None]]:
    """Return, for each street that is open to cars, one of its edges and the opposite edge if there is one."""
    edges_by_ends, pairs, paired_ids = defaultdict(list), [], set()
    for edge in edges:
        edges_by_ends[edge.ends].append(edge)
    for edge in sorted((edge for edge in edges if edge.car_lanes), key=lambda edge: edge.id.startswith("-")):
        if edge.id in paired_ids:
            continue
        paired_ids.add(edge.id)
        distances_m = {
            other: shapely.LineString(edge.shape).hausdorff_distance(shapely.LineString(other.shape))
            for other in edges_by_ends[edge.ends[::-1]]
            if other.id not in paired_ids
        }
        candidates = [other for other, distance_m in distances_m.items() if distance_m <= _MAX_OPPOSITE_DISTANCE_M]
        opposite = min(candidates, key=lambda other: (not other.car_lanes, distances_m[other]), default=None)
        paired_ids |= {opposite.id} if opposite else set()
        pairs.append((edge, opposite))
    return pairs


def _build_street(edge: _Edge, opposite: _Edge | None, is_roundabout: bool) -> Street:
    forward_mps, backward_mps = (
        max(float(direction.lanes[index].attrib["speed"]) for index in direction.car_lanes)
        for direction in (edge, opposite if opposite and opposite.car_lanes else edge)
    )
    highway_type = edge.element.get("type", "").split("|")[0].removeprefix("highway.")
    if (road_class := highway_type.removesuffix("_link")) not in RANK:
        main_class = "tertiary" if len(edge.car_lanes) == 1 else "motorway" if forward_mps > 30 else "secondary"
        road_class = "living_street" if highway_type == "service" else "residential" if forward_mps < 9 else main_class
    allowed_classes = [lane.get("allow", "") for lane in edge.lanes + (opposite.lanes if opposite else [])]
    return Street(
        name=edge.element.get("name", ""),
        road_class=road_class,
        lanes=(len(edge.car_lanes), len(opposite.car_lanes) if opposite else 0),
        speed_mps=(forward_mps, backward_mps),
        lanes_basis=Provenance.PROVIDED,
        speed_basis=Provenance.PROVIDED,
        link=highway_type.endswith("_link"),
        roundabout=is_roundabout,
        bus_lanes=(len(_list_bus_lanes(edge)), len(_list_bus_lanes(opposite)) if opposite else 0),
        tram=any("tram" in classes.split() for classes in allowed_classes),
        cycle_lane="bicycle" in allowed_classes,
    )


def _list_bus_lanes(edge: _Edge) -> tuple[int, ...]:
    return tuple(edge.lanes.index(lane) for lane in edge.non_car_lanes if allows_vehicle_class(lane, "bus"))


def _build_source(
    root: etree._Element, model_edges: list[_Edge | None], configuration: Configuration, additions: Additions
) -> SumoSource:
    edges_by_id = {edge.id: (index, edge) for index, edge in enumerate(model_edges) if edge}
    links, minor_turns, signal_links = defaultdict(list), set(), dict[tuple[int, int], tuple[str, int]]()
    for link in root.iterfind("connection"):
        if not (edges_by_id.keys() >= {link.get("from"), link.get("to")} and allows_vehicle_class(link, "passenger")):
            continue
        (entry, from_edge), (exit, to_edge) = edges_by_id[link.get("from")], edges_by_id[link.get("to")]
        from_lane, to_lane = int(link.attrib["fromLane"]), int(link.attrib["toLane"])
        if from_lane in from_edge.car_lanes and to_lane in to_edge.car_lanes:
            links[entry, exit].append((from_edge.car_lanes.index(from_lane), to_edge.car_lanes.index(to_lane)))
            if link.get("tl") and int(link.attrib["linkIndex"]) >= 0:
                signal_links.setdefault((entry, exit), (link.get("tl"), int(link.attrib["linkIndex"])))
            if link.get("state", "M") not in "MO":
                minor_turns.add((entry, exit))
    logics = [
        element
        for element in (*root.iterfind("tlLogic"), *additions.elements)
        if element.tag == "tlLogic" and element.find("phase") is not None
    ]
    network_xml, all_programs = etree.tostring(root), defaultdict[str, tuple[str, ...]](tuple)
    active_logics = find_active_programs(logics, configuration, network_xml)
    programs = {
        signal_id: tuple(
            (parse_time_s(phase.attrib["duration"]), phase.attrib["state"]) for phase in logic.iterfind("phase")
        )
        for signal_id, logic in active_logics.items()
    }
    for logic in logics:
        all_programs[logic.attrib["id"]] += tuple(logic.xpath("phase/@state", smart_strings=False))
    stop_edge_ids = {stop.get("lane", "").rpartition("_")[0] for stop in additions.elements if stop.tag == "busStop"}
    car_lanes = [edge.lanes[index] for edge in model_edges if edge for index in edge.car_lanes]
    car_classes = {name for name in _OTHER_MOTOR_CLASSES if all(allows_vehicle_class(lane, name) for lane in car_lanes)}
    return SumoSource(
        xml=network_xml,
        configuration=configuration,
        additional="".join(etree.tostring(element, encoding="unicode") for element in additions.elements),
        meso_programs=additions.network_programs,
        referenced_ids=additions.referenced_ids,
        junction_types={element.get("id"): element.get("type") for element in root.iterfind("junction")},
        car_lanes=tuple(edge.car_lanes if edge else () for edge in model_edges),
        bus_lanes=tuple(_list_bus_lanes(edge) if edge else () for edge in model_edges),
        lane_counts=tuple(len(edge.lanes) if edge else 0 for edge in model_edges),
        links={turn: tuple(lanes) for turn, lanes in links.items()},
        minor_turns=frozenset(minor_turns),
        signal_links={turn: link for turn, link in signal_links.items() if link[0] in programs},
        programs=programs,
        controllers=read_controllers(root, additions.elements, active_logics),
        all_programs=dict(all_programs),
        bus_stop_edges=frozenset(edges_by_id[edge_id][0] for edge_id in stop_edge_ids & edges_by_id.keys()),
        has_reserved_lanes=any(_is_reserved(lane) for edge in model_edges if edge for lane in edge.non_car_lanes),
        has_internal_lanes=root.find("connection[@via]") is not None,
        car_classes=frozenset({"passenger", "ignoring", *car_classes}),
    )


def _is_reserved(lane: etree._Element) -> bool:
    """Return whether a lane without cars is open to any class other than pedestrians and bicycles."""
    if (allowed := lane.get("allow")) is not None:
        return bool(set(allowed.split()) - {"pedestrian", "bicycle"})
    return "all" not in lane.get("disallow", "").split()


def _parse_coordinate_system(root: etree._Element) -> CoordinateSystem | None:
    if (location := root.find("location")) is None or not location.get("projParameter", "!").startswith("+proj"):
        return None
    x, y = map(float, location.attrib["netOffset"].split(",")[:2])
    return CoordinateSystem(location.attrib["projParameter"], (x, y))
