"""The parts of a user's SUMO model that the street model does not represent."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trafficopt.network.sumo.configuration import Configuration
from trafficopt.network.sumo.controllers import SignalController


@dataclass(frozen=True, eq=False)
class SumoSource:
    """The data of a user's SUMO model that a plan must preserve. A turn is a pair (entry edge, exit edge)."""

    xml: bytes  # the network file
    configuration: Configuration  # the options and additional files, without the route files
    additional: str  # the elements of the additional files that a mesoscopic run needs
    meso_programs: dict[str, str]  # by signal id, the network file's programs as a mesoscopic run needs them
    referenced_ids: frozenset[str]  # the edges and lanes that the additional files refer to
    junction_types: Mapping[str, str]  # by junction id
    car_lanes: tuple[tuple[int, ...], ...]  # for each edge, SUMO's indices of its car lanes
    bus_lanes: tuple[tuple[int, ...], ...]  # likewise, of its lanes that allow buses but not cars
    lane_counts: tuple[int, ...]  # for each edge, its number of lanes of all vehicle classes
    links: Mapping[tuple[int, int], tuple[tuple[int, int], ...]]  # each turn's connections, in car lanes
    minor_turns: frozenset[tuple[int, int]]  # the turns that give way
    signal_links: Mapping[tuple[int, int], tuple[str, int]]  # a turn's signal, and its link index
    programs: Mapping[str, tuple[tuple[float, str], ...]]  # each signal's durations and states
    controllers: Mapping[str, SignalController]  # by signal id
    all_programs: Mapping[str, tuple[str, ...]]  # each signal's states, in all phases of all its programs
    bus_stop_edges: frozenset[int]  # the edges that have a busStop on any lane
    has_reserved_lanes: bool  # whether an edge has, beside its car lanes, one for other motor or rail vehicles
    has_internal_lanes: bool
    car_classes: frozenset[str]  # the vehicle classes that every car lane allows
    # By turn, the classes of the vehicles that use it and that no plan may reroute.
    fixed_turns: Mapping[tuple[int, int], frozenset[str]] = field(default_factory=dict)
