"""A bus route as its source describes it, and as it runs on a network."""

from dataclasses import dataclass

from trafficopt.network.arrays import Floats, Ints

DWELL_S = 20.0  # at each stop; assumed
_MIN_STOP_POSITION_M = 13.0  # the front of a bus that is inserted at the start of the edge
_LANE_CHANGE_M = 30.0  # between a stop and the end of its edge


@dataclass(frozen=True, eq=False)
class BusPattern:
    """One sequence of stops of `line`, with its journeys of a day. Points are in longitude and latitude."""

    line: str
    direction: str
    paths: tuple[Floats, ...]  # in driving order; the route between two paths is unknown. Empty if only stops are known
    stops: Floats
    departures_s: Floats  # by journey, after midnight
    stop_times_s: Floats | None = None  # the timetable by journey and stop, after midnight; NaN where it has no time

    @property
    def name(self) -> str:
        return format_line_name(self.line, self.direction)


@dataclass(frozen=True, eq=False)
class BusLeg:
    """A continuous part of a route on the network. The arrays are by position in `edges`."""

    edges: Ints
    stop_counts: Ints
    stop_positions: Floats  # from 0 to 1 along the edge; the mean if it has several stops


@dataclass(frozen=True, eq=False)
class BusService:
    """A `BusPattern` on a network. Between two `legs` the bus uses streets that the network lacks."""

    line: str
    direction: str
    legs: tuple[BusLeg, ...]
    departures_s: Floats  # by journey and leg, after midnight
    timetable_s: Floats | None  # by journey: the scheduled time on all legs
    coverage_pct: float  # the share of the legs in the route's length

    @property
    def name(self) -> str:
        return format_line_name(self.line, self.direction)


def clip_stop_position_m(position: float, length_m: float) -> float:
    """Return the metres along an edge of `length_m` at which a bus can stop that are nearest to `position`, 0 to 1."""
    return max(min(position * length_m, length_m - _LANE_CHANGE_M), _MIN_STOP_POSITION_M)


def format_line_name(line: str, direction: str) -> str:
    """Return one name for a direction of a line."""
    return direction if line in direction.replace(":", " ").split() else f"{line} ({direction})"
