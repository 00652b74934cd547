"""The lanes of an edited street before and after the edit, as seen from above."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from trafficopt.network.closures import Closure
from trafficopt.network.state import NetworkState

_MAX_DIAGRAM_COUNT = 4

type Direction = Literal["along", "against", "both", "closed", "access"]


@dataclass(frozen=True)
class StreetLane:
    """`direction` is relative to the edit's edges. The directions share a lane with "both" alternately, and one with
    "access" is closed to through traffic.
    """

    direction: Direction
    is_new: bool = False
    is_bus_lane: bool = False


@dataclass(frozen=True)
class StreetLayout:
    """The street runs from left to right along the edit's edges, and `lanes` are listed from the top."""

    lanes: tuple[StreetLane, ...]
    speed_limits_kph: tuple[int, ...]  # the distinct limits of the open directions, if the edit changes one

    def count_lanes(self, direction: Direction) -> int:
        """Return the number of lanes for cars in `direction`."""
        return sum(lane.direction == direction and not lane.is_bus_lane for lane in self.lanes)


@dataclass(frozen=True)
class StreetDiagram:
    """The segments of an edit that have the same layouts."""

    before: StreetLayout
    after: StreetLayout
    length_m: float


def build_street_diagrams(before: NetworkState, after: NetworkState, edges: Sequence[int]) -> list[StreetDiagram]:
    """Return a diagram for each of the most common pairs of layouts on the changed `edges`, the longest first."""
    changed_segments, lengths_m = {edge >> 1 for edge in after.diff(before).edges}, defaultdict[tuple, float](float)
    for edge in {edge >> 1: edge for edge in reversed(edges) if edge >> 1 in changed_segments}.values():
        shows_speed = any(before.speed_mps[side] != after.speed_mps[side] for side in (edge, edge ^ 1))
        layouts = tuple(_build_layout(state, before, edge, shows_speed=shows_speed) for state in (before, after))
        lengths_m[layouts] += before.network.lines[edge >> 1].length
    diagrams = (StreetDiagram(layouts[0], layouts[1], length_m) for layouts, length_m in lengths_m.items())
    return sorted(diagrams, key=lambda diagram: -diagram.length_m)[:_MAX_DIAGRAM_COUNT]


def has_shared_lane(state: NetworkState, edge: int) -> bool:
    """Return whether the two directions of `edge` alternate on one lane, which the model counts once for each."""
    return state.network.get_street(edge).alternating and state.lanes[[edge, edge ^ 1]].tolist() == [1, 1]


def _build_layout(state: NetworkState, before: NetworkState, edge: int, *, shows_speed: bool) -> StreetLayout:
    def list_lanes(side: int, direction: Direction) -> list[StreetLane]:
        """From the centre line to the kerb."""
        lane_count, bus_lane_count = state.lanes.item(side), state.bus_lanes.item(side)
        if closure := state.closure[side]:
            closed_lane = StreetLane("access" if closure == Closure.THROUGH_TRAFFIC else "closed")
            return [closed_lane] * state.network.base_state.lanes.item(side)
        new_lanes = range(lane_count - before.lanes.item(side))
        car_lanes = [StreetLane(direction, is_new=index in new_lanes) for index in range(lane_count)]
        return car_lanes + [StreetLane(direction, is_bus_lane=True)] * bus_lane_count

    if has_shared_lane(state, edge):
        lanes = [StreetLane("both")]
    else:
        lanes = list_lanes(edge ^ 1, "against")[::-1] + list_lanes(edge, "along") or [StreetLane("closed")]
    if not state.lanes[[edge, edge ^ 1]].any() and has_shared_lane(state.network.base_state, edge):
        lanes = lanes[:1]
    limits_kph = (round(3.6 * state.speed_mps[side]) for side in (edge, edge ^ 1) if shows_speed and state.lanes[side])
    return StreetLayout(tuple(lanes[:: -1 if state.network.drives_on_left else 1]), tuple(dict.fromkeys(limits_kph)))
