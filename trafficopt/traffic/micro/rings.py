"""Rebuilds the ring of a small roundabout, which the street model represents as one junction."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from shapely.ops import substring

from trafficopt.network.arrays import Floats
from trafficopt.network.model import Junction
from trafficopt.network.roundabouts import compute_new_ring_radius_m
from trafficopt.network.state import NetworkState
from trafficopt.traffic.sumo.plain import PlainXml, format_node

_MIN_RADIUS_M = 9.0
_ARM_SAMPLE_DISTANCE_M = 10.0  # an arm's angle is sampled this far out, which separates two arms that share a node
_MIN_ARC_M = 10.0
_MAX_TRIMMED_SHARE = 0.4  # of an edge's shape, at each end
_SPEED_MPS = 8.33


@dataclass(frozen=True, eq=False)
class Ring:
    """Arc `k` runs from the node of `arms[k]` to the next. `arms` are the outgoing edges, in driving order."""

    junction: Junction
    arms: list[int]
    angles: Floats
    radius_m: float

    def get_node_id(self, edge: int) -> str:
        """Return the id of the node where `edge`, in either direction, meets the ring."""
        return f"{self.junction.id}.{edge >> 1}"

    def list_arc_ids(self, entry: int, exit: int) -> list[str]:
        """Return the ids of the arcs between the edges `entry` and `exit`."""
        first, arm_count = self.arms.index(entry ^ 1), len(self.arms)
        return [
            self._get_arc_id(first + index) for index in range((self.arms.index(exit) - first) % arm_count or arm_count)
        ]

    def _get_arc_id(self, index: int) -> str:
        return f"{self.junction.id}:{index % len(self.arms)}"

    def add_elements(self, plain: PlainXml, network_state: NetworkState) -> None:
        """Add the ring's nodes, arcs and connections to `plain`."""
        network, centre = network_state.network, np.array([self.junction.x, self.junction.y])
        lane_count = network_state.ring_lanes.item(network.source[self.arms[0]])
        node_ids, arc_ids = list(map(self.get_node_id, self.arms)), list(map(self._get_arc_id, range(len(self.arms))))
        for index, arm in enumerate(self.arms):
            arc_angles = np.linspace(self.angles[index], self.angles[index + 1], 6)
            points = (
                (centre + self.radius_m * np.column_stack([np.cos(arc_angles), np.sin(arc_angles)])).round(2).tolist()
            )
            plain.nodes.append(format_node(Junction(node_ids[index], *points[0])))
            plain.edges.append(
                f'<edge id="{arc_ids[index]}" from="{node_ids[index]}" to="{node_ids[(index + 1) % len(node_ids)]}" '
                f'priority="100" numLanes="{lane_count}" speed="{_SPEED_MPS}" spreadType="center" '
                f'length="{max(self.radius_m * abs(arc_angles[-1] - arc_angles[0]), _MIN_ARC_M):.2f}" '
                f'shape="{" ".join(f"{x},{y}" for x, y in points)}"/>'
            )
            previous_arc, next_arc = (
                _LaneRange(arc_ids[index - 1], 0, lane_count),
                _LaneRange(arc_ids[index], 0, lane_count),
            )
            exit_lanes, entry_lanes = (
                _LaneRange(network.edge_ids[edge], network_state.bus_lanes.item(edge), network_state.lanes.item(edge))
                for edge in (arm, arm ^ 1)
            )
            # Every lane may leave at every exit, as the arcs are too short to change lanes on. Real drivers choose
            # their lane to avoid crossing paths, so these connections do not yield.
            plain.connections += _format_connections(previous_arc, next_arc, must_yield=False)
            plain.connections += _format_connections(
                previous_arc, exit_lanes, must_yield=exit_lanes.lane_count < lane_count
            )
            plain.connections += _format_connections(entry_lanes, next_arc, must_yield=True)
        plain.roundabouts.append(f'<roundabout nodes="{" ".join(node_ids)}" edges="{" ".join(arc_ids)}"/>')


class _LaneRange(NamedTuple):
    edge_id: str
    first_lane: int  # above the bus lanes
    lane_count: int


def _format_connections(source: _LaneRange, target: _LaneRange, *, must_yield: bool) -> list[str]:
    pairs = {
        (min(index, source.lane_count - 1), min(index, target.lane_count - 1))
        for index in range(max(source.lane_count, target.lane_count))
    }
    return [
        f'<connection from="{source.edge_id}" to="{target.edge_id}" fromLane="{source.first_lane + from_lane}" '
        f'toLane="{target.first_lane + to_lane}" pass="{str(not must_yield).lower()}"/>'
        for from_lane, to_lane in sorted(pairs)
        if source.lane_count and target.lane_count
    ]


def trim_shape(network_state: NetworkState, edge: int) -> Floats:
    """Return the shape of `edge` without its parts inside new roundabouts. An imported ring's arms end at the ring."""
    network, shape = network_state.network, network_state.network.get_shape(edge)
    start_m, end_m = (
        max(compute_new_ring_radius_m(network_state, junction) - np.hypot(*(point - network.junction_xy[junction])), 0)
        for junction, point in ((network.source.item(edge), shape[0]), (network.target.item(edge), shape[-1]))
    )
    if not (start_m or end_m):
        return shape
    line = shapely.LineString(shape)
    start_m, end_m = np.minimum([start_m, end_m], _MAX_TRIMMED_SHARE * line.length)
    return shapely.get_coordinates(substring(line, start_m, line.length - end_m))


def build_ring(network_state: NetworkState, junction_index: int) -> Ring | None:
    """Return the ring of `junction_index`, or None if it is not a roundabout, has a signal or is a dead end."""
    network = network_state.network
    junction, arms = network.junctions[junction_index], network.leaving[junction_index]
    if not network_state.ring_lanes[junction_index] or network_state.has_signal[junction_index] or len(arms) < 2:
        return None
    lines = [shapely.LineString(trim_shape(network_state, arm)) for arm in arms]
    centre, direction = (junction.x, junction.y), -1 if network.drives_on_left else 1
    arm_ends, arm_samples = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, distance_m)) - centre
        for distance_m in (0, _ARM_SAMPLE_DISTANCE_M)
    )
    radius_m = max(
        float(np.hypot(*arm_ends.T).mean()), _MIN_RADIUS_M, compute_new_ring_radius_m(network_state, junction_index)
    )
    angles = direction * np.arctan2(*(3 * arm_ends + arm_samples).T[::-1])
    order = np.argsort(angles, kind="stable")
    return Ring(
        junction,
        [arms[index] for index in order],
        direction * np.append(angles[order], angles.min() + 2 * np.pi),
        radius_m,
    )
