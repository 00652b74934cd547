"""Converts a town's topology to OpenStreetMap elements, with names and partially tagged lanes, widths and speeds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import atan2, cos, hypot, radians, sin, tau
from random import Random

from trafficopt.network.osm.elements import Elements, Way
from trafficopt.network.towns.lattice import Lattice, Point
from trafficopt.network.towns.topology import Topology

_LON, _LAT = 12.0, 40.0  # open sea, so that no map shows a real place beneath the town
_METRES_PER_DEGREE = 111_200.0
_RING_RADIUS_M = 18.0
_CARRIAGEWAY_OFFSET_M = 6.0  # from the axis of a boulevard
_BOULEVARD_LANES = {"primary": (2, 3, 3, 4), "secondary": (0, 0, 1, 2, 2)}  # on each carriageway; 0 is undivided
_BYPASS = "trunk"
_SUFFIXES = {_BYPASS: "Bypass", "primary": "Avenue", "secondary": "Road", "tertiary": "Street", "residential": "Lane"}
_STEMS = tuple(
    map(
        "".join,
        product(
            ("Alder", "Ash", "Birch", "Black", "Clay", "Elm", "Fair", "Fox", "Green", "Hazel", "High", "King", "Long"),
            ("bank", "bourne", "brook", "bury", "croft", "dale", "field", "ford", "gate", "hill", "mead", "well"),
        ),
    )
)
# Lanes to draw from: in each direction of a two-way street, and on a one-way street.
_LANES = {
    _BYPASS: ((2,), (2,)),
    "primary": ((1, 1, 2, 2, 2, 3), (2, 2, 3, 3, 4)),
    "secondary": ((1, 1, 1, 2, 2), (1, 2, 2, 2, 3)),
    "tertiary": ((1, 1, 1, 1, 1, 2), (1, 1, 2, 2)),
    "residential": ((1,), (1, 1, 1, 1, 1, 2)),
}
_LIMITS_KPH = {
    _BYPASS: (70, 90),
    "primary": (50, 50, 60),
    "secondary": (40, 50, 50),
    "tertiary": (30, 40, 50),
    "residential": (20, 30, 30, 50),
}


@dataclass(frozen=True)
class _TagCoverage:
    """The probability that a main street has each tag. It is halved for residential streets."""

    lanes: float
    width: float
    maxspeed: float


def build_town_elements(lattice: Lattice, topology: Topology, rng: Random) -> Elements:
    """Return the nodes and ways of a town, with one way for each carriageway of a link and each roundabout."""
    coverage = _TagCoverage(rng.choice((0, 0.4, 0.8, 1)), rng.choice((0, 0, 0.2, 0.6)), rng.choice((0, 0.3, 0.8)))
    stems = rng.sample(_STEMS, len(_STEMS))
    boulevard_lanes: dict[int, int] = {}  # by road
    if lattice.is_dense:
        boulevard_lanes = {
            road: rng.choice(_BOULEVARD_LANES.get(name, (0,))) for road, name in topology.classes.items()
        }
        signal_count = round(len(topology.signals) * rng.uniform(0.3, 1))
        topology = replace(topology, signals=set(rng.sample(sorted(topology.signals), signal_count)))
    builder = _ElementBuilder(lattice, topology)
    for link_group in _group_links(lattice, topology, rng):
        direction, road = topology.directions[link_group[0]], lattice.links[link_group[0]].road
        road_class = topology.classes[road]
        if road_class == "residential" and link_group[0] in topology.loop_links:
            road_class = "secondary"
        tags = {"name": f"{stems[road % len(stems)]} {_SUFFIXES[road_class]}", "highway": road_class}
        tags |= _generate_carriageway_tags(road_class, direction != "both", coverage, rng)
        if lane_count := boulevard_lanes.get(road):
            tags = {"name": tags["name"], "highway": road_class, "lanes": str(lane_count), "oneway": "yes"}
        for start, end, _ in (lattice.links[link] for link in link_group):
            nodes = [builder.add_end_node(start, end, road_class), builder.add_end_node(end, start, road_class)]
            if not lane_count or direction != "both":
                builder.add_way(nodes[::-1] if direction == "back" else nodes, tags)
            elif lattice.is_built_up(start) and lattice.is_built_up(end):
                builder.add_carriageway(nodes, start, end, tags)
                builder.add_carriageway(nodes[::-1], end, start, tags)
            else:  # a dead end requires a two-way street
                builder.add_way(nodes, tags | {"lanes": str(2 * lane_count), "oneway": "no"})
    builder.add_roundabouts()
    return builder.elements


def _group_links(lattice: Lattice, topology: Topology, rng: Random) -> Iterator[list[int]]:
    """Yield consecutive links with one cross-section. It changes with the direction, and at some main junctions."""

    def get_group_key(link: int) -> tuple[int, str, bool]:
        return lattice.links[link].road, topology.directions[link], link in topology.loop_links

    link_group: list[int] = []
    main_junctions = topology.signals | topology.roundabouts
    for link in topology.directions:
        is_continuation = (
            link_group and link_group[-1] == link - 1 and get_group_key(link_group[-1]) == get_group_key(link)
        )
        if link_group and (not is_continuation or (lattice.links[link].start in main_junctions and rng.random() < 0.3)):
            yield link_group
            link_group = []
        link_group.append(link)
    yield link_group


def _generate_carriageway_tags(
    road_class: str, is_one_way: bool, coverage: _TagCoverage, rng: Random
) -> dict[str, str]:
    choices = _LANES[road_class][is_one_way]
    lanes_forward = rng.choice(choices)
    lanes_backward = 0 if is_one_way else rng.choice(choices) if rng.random() < 0.6 else lanes_forward
    tags = {"oneway": "yes"} if is_one_way else {}
    coverage_factor = 0.5 if road_class == "residential" else 1.0
    if rng.random() < coverage.lanes * coverage_factor:
        tags["lanes"] = str(lanes_forward + lanes_backward)
        if lanes_backward and lanes_backward != lanes_forward:
            tags |= {"lanes:forward": str(lanes_forward), "lanes:backward": str(lanes_backward)}
    if rng.random() < coverage.width * coverage_factor:
        parking_m = rng.choice((0, 0, 0, 2, 4))
        tags["width"] = f"{(lanes_forward + lanes_backward) * rng.uniform(2.8, 3.6) + parking_m:.1f}"
    if rng.random() < coverage.maxspeed * coverage_factor:
        tags["maxspeed"] = str(rng.choice(_LIMITS_KPH[road_class]))
    return tags


class _ElementBuilder:
    """Accumulates the town's nodes and ways."""

    def __init__(self, lattice: Lattice, topology: Topology) -> None:
        self.elements = Elements()
        self._lattice, self._topology = lattice, topology
        self._junctions: dict[Point, int] = {}
        self._arms: dict[Point, list[tuple[float, int, str]]] = defaultdict(list)  # bearing, node and class

    def add_end_node(self, point: Point, adjacent_point: Point, road_class: str) -> int:
        """Return the node at which a street from `adjacent_point` reaches `point`, and add it if it is new."""
        x, y = self._lattice.positions_m[point]
        if point in self._topology.roundabouts:
            other_x, other_y = self._lattice.positions_m[adjacent_point]
            bearing = atan2(other_y - y, other_x - x) % tau
            node = self._add_ring_node(point, bearing)
            self._arms[point].append((bearing, node, road_class))
            return node
        if point not in self._junctions:
            self._junctions[point] = self._add_node(x, y)
            if point in self._topology.signals:
                self.elements.node_tags[self._junctions[point]] = {"highway": "traffic_signals"}
        return self._junctions[point]

    def add_way(self, nodes: list[int], tags: dict[str, str]) -> None:
        self.elements.ways[len(self.elements.ways) + 1] = Way(nodes, tags)

    def add_carriageway(self, end_nodes: list[int], start: Point, end: Point, tags: dict[str, str]) -> None:
        """Add a way between the two `end_nodes` that runs to the right of the axis from `start` to `end`."""
        start_m, end_m = self._lattice.positions_m[start], self._lattice.positions_m[end]
        dx, dy = end_m - start_m
        middle_m = (start_m + end_m) / 2 + [_CARRIAGEWAY_OFFSET_M * value / hypot(dx, dy) for value in (dy, -dx)]
        self.add_way([end_nodes[0], self._add_node(*middle_m), end_nodes[1]], tags)

    def add_roundabouts(self) -> None:
        for point, arms in self._arms.items():
            ring_vertices = [
                (bearing, self._add_ring_node(point, bearing)) for bearing in (tau * step / 8 for step in range(8))
            ]
            nodes = [node for _, node in sorted(ring_vertices + [arm[:2] for arm in arms])]
            road_class = min((arm[2] for arm in arms), key=list(_SUFFIXES).index)
            self.add_way([*nodes, nodes[0]], {"highway": road_class, "junction": "roundabout"})

    def _add_ring_node(self, point: Point, bearing: float) -> int:
        x, y = self._lattice.positions_m[point]
        return self._add_node(x + _RING_RADIUS_M * cos(bearing), y + _RING_RADIUS_M * sin(bearing))

    def _add_node(self, x: float, y: float) -> int:
        node = len(self.elements.positions) + 1
        lon, lat = _LON + x / _METRES_PER_DEGREE / cos(radians(_LAT)), _LAT + y / _METRES_PER_DEGREE
        self.elements.positions[node] = round(float(lon), 6), round(float(lat), 6)
        return node
