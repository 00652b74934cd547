"""The network model, into which every source is loaded.

Segment `s` has two edges, `2 * s` (forward) and `2 * s + 1` (backward), whether or not cars may use both. A plan only
changes a `NetworkState`, so all indices are stable under edits.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import Transformer
from shapely.geometry.base import BaseGeometry

from trafficopt.core.text import replace_control_characters
from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.buses.services import BusService
from trafficopt.network.lines import build_lines
from trafficopt.network.movements import MovementTable
from trafficopt.network.state import NetworkState, StateDelta
from trafficopt.network.sumo.source import SumoSource

RANK = {
    "motorway": 7,
    "trunk": 6,
    "primary": 5,
    "secondary": 4,
    "tertiary": 3,
    "unclassified": 2,
    "residential": 2,
    "living_street": 1,
}
_U_TURN_DEG = 150.0
_HEADING_SPAN_M = 20.0  # longer than the flare of a junction approach


class Provenance(StrEnum):
    """The source of a lane count or a speed limit."""

    TAGGED = "tagged"
    PROVIDED = "given"
    ASSUMED = "assumed"


class RightOfWay(IntEnum):
    """The priority sign at the downstream end of an edge."""

    GIVE_WAY = -1  # a give-way or stop sign
    UNSIGNED = 0
    PRIORITY_ROAD = 1


@dataclass(frozen=True, slots=True)
class Street:
    """The attributes of a segment. Pairs are (forward, backward)."""

    name: str
    road_class: str
    lanes: tuple[int, int]  # open to cars
    speed_mps: tuple[float, float]
    lanes_basis: Provenance = Provenance.ASSUMED
    speed_basis: Provenance = Provenance.ASSUMED
    width_m: float | None = None
    link: bool = False  # a slip road or ramp
    roundabout: bool = False
    divided: bool = False  # one carriageway of a divided road
    bus_lanes: tuple[int, int] = (0, 0)
    bus_route: tuple[bool, bool] = (False, False)
    turn_lanes: tuple[str, str] = ("", "")  # as OSM's turn:lanes, car lanes only
    tram: bool = False
    cycle_lane: bool = False
    alternating: bool = False  # one lane, shared by the two directions alternately
    right_of_way: tuple[RightOfWay, RightOfWay] = (RightOfWay.UNSIGNED, RightOfWay.UNSIGNED)
    via_restriction: bool = False  # has or is a parallel copy, which models a turn restriction via this way

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", replace_control_characters(self.name))


@dataclass(frozen=True, slots=True, eq=False)
class Segment:
    """A street from one junction to the next."""

    street: Street
    ends: tuple[int, int]
    shape: Floats  # metres, in the network's coordinates
    length_m: tuple[float, float]
    edge_ids: tuple[str, str]  # in SUMO
    ways: tuple[tuple[int, bool], ...] = ()  # OSM way, and whether it runs forward along the segment


@dataclass(frozen=True, slots=True)
class Junction:
    """A node of the network."""

    id: str
    x: float
    y: float
    signal: bool = False
    ring_lanes: int = 0  # of a roundabout that is modelled as one junction
    osm_nodes: tuple[int, ...] = ()
    is_actuated: bool = False  # known only in a SUMO model


@dataclass(frozen=True)
class CoordinateSystem:
    """The georeference of a network: a projection, and an offset in metres that is added to projected points."""

    projection: str
    offset: tuple[float, float]

    @cached_property
    def _transformer(self) -> Transformer:
        return Transformer.from_crs("EPSG:4326", self.projection, always_xy=True)

    def to_metres(self, lon_lat: Floats) -> Floats:
        return np.column_stack(self._transformer.transform(*lon_lat.T)) + self.offset

    def to_degrees(self, xy: Floats) -> Floats:
        x, y = (xy - self.offset).T
        return np.column_stack(self._transformer.transform(x, y, direction="INVERSE"))

    def project_geometry(self, geometry: BaseGeometry) -> BaseGeometry:
        """Return `geometry`, which is in longitude and latitude, in network coordinates."""
        return shapely.transform(geometry, self.to_metres)


@dataclass(frozen=True)
class MapFeatures:
    """The map features other than drivable streets, in network coordinates."""

    boundary: BaseGeometry | None = None
    ztl: BaseGeometry | None = None
    closed_streets: tuple[tuple[str, Floats], ...] = ()  # name and shape of each street closed to through traffic
    closed_ways: frozenset[int] = frozenset()
    ring_ways: Mapping[int, str] = field(default_factory=dict)  # of the roundabouts that became junctions, with names
    landmarks: tuple[tuple[str, str, float, float], ...] = ()  # kind, name, x, y
    bus_routes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # name to the edges that it uses
    pedestrian_areas: BaseGeometry | None = None
    bus_services: tuple[BusService, ...] = ()  # from a feed or the map; a SUMO model's own buses are in its demand


@dataclass(frozen=True, eq=False)
class Network:
    """A road network for cars. It is immutable: edits apply to a `NetworkState`."""

    name: str
    junctions: tuple[Junction, ...]
    segments: tuple[Segment, ...]
    banned_turns: frozenset[tuple[int, int]]  # (entry edge, exit edge)
    coordinate_system: CoordinateSystem | None
    features: MapFeatures = MapFeatures()
    drives_on_left: bool = False
    credit: str = ""
    notes: tuple[str, ...] = ()
    sumo: SumoSource | None = None
    country: str | None = None  # ISO 3166-1 alpha-2
    date: str | None = None  # the time window for which OSM's conditional tags were evaluated, in ISO 8601
    occupancies: Mapping[str, float] = field(default_factory=dict)  # the user's persons per vehicle, by vehicle class
    given_delta: StateDelta = field(default_factory=dict)  # of the edits that are a fact; see `initial_state`

    def get_street(self, edge: int) -> Street:
        return self.segments[edge >> 1].street

    def get_label(self, edge: int) -> str:
        """Return the street name of `edge`, or else its OSM way id or SUMO edge id."""
        segment = self.segments[edge >> 1]
        return segment.street.name or (f"way {segment.ways[0][0]}" if segment.ways else segment.edge_ids[0])

    def get_shape(self, edge: int) -> Floats:
        return self.segments[edge >> 1].shape[:: -1 if edge & 1 else 1]

    @cached_property
    def base_state(self) -> NetworkState:
        """The state without edits."""
        return NetworkState(self)

    @cached_property
    def initial_state(self) -> NetworkState:
        """The state that a plan starts from and is compared with: the base state with `given_delta`."""
        return self.base_state.apply(self.given_delta) if self.given_delta else self.base_state

    @cached_property
    def movements(self) -> MovementTable:
        leaving, first_leaving = np.argsort(self.source, kind="stable"), np.cumsum([0, *map(len, self.leaving)])
        exit_counts = np.diff(first_leaving)[self.target]
        entry, first_movement = np.repeat(np.arange(len(exit_counts)), exit_counts), np.append(0, exit_counts.cumsum())
        exit = leaving[first_leaving[self.target[entry]] + np.arange(len(entry)) - first_movement[entry]]
        return MovementTable(entry, exit, self._find_reversals(entry, exit), first_movement, first_leaving, leaving)

    def get_movement(self, entry: int, exit: int) -> int:
        """Return the index in `movements` of the movement from edge `entry` to edge `exit`, which must meet."""
        return self.movements.first_movement.item(entry) + self.leaving[self.target.item(entry)].index(exit)

    def flag_movements(self, pairs: Iterable[tuple[int, int]]) -> Flags:
        """Return, by movement, whether it is among the (entry, exit) `pairs`."""
        flags = np.zeros(len(self.movements.entry), dtype=bool)
        flags[[self.get_movement(*pair) for pair in pairs]] = True
        return flags

    def _find_reversals(self, entry: Ints, exit: Ints) -> Flags:
        """Return, by movement, whether it leads back along the same street. One of a SUMO model never counts."""
        heading, streets = np.array(self.heading), [segment.street for segment in self.segments]
        is_sharp = np.abs((heading[exit] - heading[entry ^ 1]) % 360 - 180) >= _U_TURN_DEG
        names = np.array([street.name for street in streets], dtype=object)
        is_divided, first, second = np.array([street.divided for street in streets]), entry >> 1, exit >> 1
        is_reversal = is_sharp & ((names[first] == names[second]) | (is_divided[first] & is_divided[second]))
        if self.sumo:
            is_reversal &= [pair not in self.sumo.links for pair in zip(entry.tolist(), exit.tolist(), strict=True)]
        return is_reversal

    @cached_property
    def edge_ids(self) -> list[str]:
        return [edge_id for segment in self.segments for edge_id in segment.edge_ids]

    @cached_property
    def length_m(self) -> Floats:
        return np.array([segment.length_m for segment in self.segments]).ravel()

    @cached_property
    def source(self) -> Ints:
        return np.array([segment.ends for segment in self.segments]).ravel()

    @cached_property
    def target(self) -> Ints:
        return self.source[np.arange(len(self.source)) ^ 1]

    @cached_property
    def rank(self) -> Ints:
        return np.repeat([RANK[segment.street.road_class] for segment in self.segments], 2)

    @cached_property
    def has_simulated_buses(self) -> Flags:
        """By edge: whether one of `features.bus_services`, or a fixed route of a SUMO model, uses it."""
        is_used = np.array([segment.street.bus_route for segment in self.segments]).ravel() & bool(self.sumo)
        for service in self.features.bus_services:
            is_used[np.concatenate([leg.edges for leg in service.legs])] = True
        return is_used

    @cached_property
    def leaving(self) -> list[list[int]]:
        """By junction: the edges that start there, open or closed. Edge `e ^ 1` ends there."""
        edges: list[list[int]] = [[] for _ in self.junctions]
        for edge, junction in enumerate(self.source.tolist()):
            edges[junction].append(edge)
        return edges

    @cached_property
    def lines(self) -> NDArray[np.object_]:
        """Each segment as a Shapely line."""
        return build_lines([segment.shape for segment in self.segments])

    @cached_property
    def junction_xy(self) -> Floats:
        return np.array([(junction.x, junction.y) for junction in self.junctions], dtype=float)

    @cached_property
    def midpoints(self) -> Floats:
        return shapely.get_coordinates(shapely.line_interpolate_point(self.lines, 0.5, normalized=True))

    @cached_property
    def heading(self) -> list[float]:
        """By edge: the direction in which it leaves its junction, in degrees anticlockwise from east."""
        lines = np.column_stack([self.lines, shapely.reverse(self.lines)]).ravel()
        downstream = shapely.get_coordinates(shapely.line_interpolate_point(lines, _HEADING_SPAN_M))
        start = np.array([segment.shape[end] for segment in self.segments for end in (0, -1)])
        # The heading of a roundabout's arm is its position on the ring.
        is_roundabout = (self.base_state.ring_lanes > 0)[self.source, None]
        dx, dy = np.where(is_roundabout, start - self.junction_xy[self.source], downstream - start).T
        return np.degrees(np.arctan2(dy, dx)).tolist()

    def compute_turn_angle(self, entry: int, exit: int) -> float:
        """Return degrees: 0 is straight on, -90 a kerb-side turn, 90 a turn across opposing traffic, 180 a U-turn."""
        if exit == entry ^ 1:
            return 180.0
        angle = (self.heading[exit] - self.heading[entry ^ 1]) % 360 - 180
        return -angle if self.drives_on_left else angle
