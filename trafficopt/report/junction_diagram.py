"""The arms, lanes, arrows and control of an edited junction before and after the edit, as a schematic plan."""

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trafficopt.network.junction_names import format_edge_name
from trafficopt.network.state import NetworkState
from trafficopt.network.turns import STRAIGHT_DEG, Movement, connect_movements
from trafficopt.results.junctions import name_control

LANE_WIDTH, ARM_LENGTH = 18, 64  # in SVG units
_MIN_ARM_GAP_DEG = 50.0  # arms that are closer on the ground are spread, so that they do not overlap
_MIN_RADIUS, _MIN_RING_RADIUS = 24, 44
_ARROW_DEG_RANGE = 45, 90  # of a turn's arrow, which must fit in its lane
_U_TURN_ARROW_DEG = 145


@dataclass(frozen=True)
class EntryLane:
    arrows_deg: tuple[int, ...]  # positive across opposing traffic
    bay_length_m: float = 0.0
    is_new: bool = False  # the lane or its arrows


@dataclass(frozen=True)
class Arm:
    """Drawn outward along the x axis and rotated by `heading_deg`. With right-hand traffic, entries have a lower y."""

    letter: str
    heading_deg: float  # anticlockwise from east
    entry_lanes: tuple[EntryLane, ...]  # from the kerb
    exit_lane_count: int
    gives_way: bool

    @property
    def half_width(self) -> float:
        return LANE_WIDTH * max(len(self.entry_lanes) + self.exit_lane_count, 1) / 2


@dataclass(frozen=True)
class MovementPath:
    """A movement that the edit bans or allows."""

    svg_path: str
    midpoint: tuple[float, float]
    is_banned: bool


@dataclass(frozen=True)
class JunctionLayout:
    control: str  # of `name_control`
    arms: tuple[Arm, ...]
    paths: tuple[MovementPath, ...] = ()


@dataclass(frozen=True)
class JunctionDiagram:
    before: JunctionLayout
    after: JunctionLayout
    radius: float  # from the centre to the stop lines
    arm_names: dict[str, str]  # by letter


def build_junction_diagram(before: NetworkState, after: NetworkState, junction: int) -> JunctionDiagram:
    """Return both layouts of `junction` at one scale, with north at the top."""
    network, states = before.network, (before, after)
    open_arms = [arm for arm in network.leaving[junction] if any(state.lanes[[arm, arm ^ 1]].any() for state in states)]
    edges = sorted(open_arms, key=lambda arm: (100 - network.heading[arm]) % 360)  # clockwise from the north
    headings_deg, min_gap_deg = _spread_headings([network.heading[edge] for edge in edges])
    arms_before, arms_after = (_build_arms(state, junction, edges, headings_deg) for state in states)
    arms_after = [_mark_new_lanes(*pair) for pair in zip(arms_before, arms_after, strict=True)]
    half_width = max((arm.half_width for arm in arms_before + arms_after), default=0)
    has_ring = any(state.ring_lanes[junction] for state in states)
    radius = round(
        max(
            half_width / math.tan(math.radians(min(min_gap_deg, 90) / 2)), _MIN_RING_RADIUS if has_ring else _MIN_RADIUS
        )
    )
    changed_pairs = [
        (entry_index, exit_index, movement)
        for entry_index, entry_arm in enumerate(edges)
        for exit_index, exit in enumerate(edges)
        if before.is_banned[movement := network.get_movement(entry_arm ^ 1, exit)] != after.is_banned[movement]
    ]
    side = -1 if network.drives_on_left else 1
    layouts = [
        JunctionLayout(
            name_control(state, junction),
            tuple(arms),
            tuple(
                _build_path(arms[entry_index], arms[exit_index], radius, side, state.is_banned.item(movement))
                for entry_index, exit_index, movement in changed_pairs
            ),
        )
        for state, arms in zip(states, (arms_before, arms_after), strict=True)
    ]
    names = [format_edge_name(network, edge ^ 1 if before.lanes[edge ^ 1] else edge) for edge in edges]
    return JunctionDiagram(layouts[0], layouts[1], radius, dict(zip(string.ascii_uppercase, names, strict=False)))


def _spread_headings(headings_deg: Sequence[float]) -> tuple[list[float], float]:
    """Return clockwise `headings_deg` with a minimum gap between neighbours, and the smallest gap in degrees."""
    if len(headings_deg) < 2:
        return list(headings_deg), 360.0
    gaps_deg = (np.array(headings_deg) - np.roll(headings_deg, -1)) % 360
    min_gap_deg = min(_MIN_ARM_GAP_DEG, 360 / len(headings_deg))
    excess_deg = (gaps_deg - min_gap_deg).clip(0)
    gaps_deg = min_gap_deg + excess_deg * (360 - min_gap_deg * len(gaps_deg)) / max(excess_deg.sum(), 1e-9)
    spread_deg = headings_deg[0] - np.concatenate([[0], gaps_deg[:-1].cumsum()])
    rotation_deg = ((np.array(headings_deg) - spread_deg + 180) % 360 - 180).mean()
    return (spread_deg + rotation_deg).round(1).tolist(), float(gaps_deg.min())


def _build_arms(state: NetworkState, junction: int, edges: Sequence[int], headings_deg: Sequence[float]) -> list[Arm]:
    movements, arms = connect_movements(state, junction), []
    for letter, edge, heading_deg in zip(string.ascii_uppercase, edges, headings_deg, strict=False):
        turns = [turn for turn in movements if turn.entry == edge ^ 1]
        marked_turns = [] if state.ring_lanes[junction] else turns
        lanes = [
            EntryLane(
                _list_arrows(state, [turn for turn in marked_turns if index in turn.entry_lanes and not turn.bay])
            )
            for index in range(state.lanes[edge ^ 1])
        ]
        if bay := next((turn.bay for turn in turns if turn.bay), None):
            bay_lane = EntryLane(_list_arrows(state, [turn for turn in turns if turn.bay]), bay.length_m)
            lanes.insert(0 if bay.is_at_kerb else len(lanes), bay_lane)
        gives_way = bool(turns) and all(turn.gives_way for turn in turns) and not state.has_signal[junction]
        arms.append(Arm(letter, heading_deg, tuple(lanes), state.lanes.item(edge), gives_way))
    return arms


def _list_arrows(state: NetworkState, turns: Sequence[Movement]) -> tuple[int, ...]:
    def compute_arrow_deg(turn: Movement) -> int:
        if state.is_u_turn(turn.entry, turn.exit):
            return _U_TURN_ARROW_DEG
        if abs(angle_deg := state.network.compute_turn_angle(turn.entry, turn.exit)) <= STRAIGHT_DEG:
            return 0
        return round(math.copysign(np.clip(abs(angle_deg), *_ARROW_DEG_RANGE), angle_deg))

    return tuple(sorted(set(map(compute_arrow_deg, turns))))


def _mark_new_lanes(before: Arm, after: Arm) -> Arm:
    """Return `after` with `is_new` on each lane that differs from its counterpart. Lanes without arrows never do."""
    old_lanes, lanes = list(before.entry_lanes), list(after.entry_lanes)
    offset = int(len(lanes) > len(old_lanes) and lanes[0].bay_length_m > 0)  # a new bay at the kerb
    counterparts = dict(enumerate(old_lanes, offset))
    marked_lanes = (
        replace(lane, is_new=bool(lane.arrows_deg) and lane != counterparts.get(index))
        for index, lane in enumerate(lanes)
    )
    return replace(after, entry_lanes=tuple(marked_lanes))


def _build_path(entry: Arm, exit: Arm, radius: float, side: int, is_banned: bool) -> MovementPath:
    """Return a cubic curve from the middle of the entry lanes to that of the exit lanes. `side` is -1 on the left."""

    def compute_point(arm: Arm, distance: float, offset: float) -> complex:
        return complex(distance, side * offset) * np.exp(-1j * math.radians(arm.heading_deg))

    entry_offset, exit_offset = -LANE_WIDTH * entry.exit_lane_count / 2, LANE_WIDTH * len(exit.entry_lanes) / 2
    points = [
        *(compute_point(entry, distance, entry_offset) for distance in (radius, radius / 4)),
        *(compute_point(exit, distance, exit_offset) for distance in (radius / 4, radius + LANE_WIDTH)),
    ]
    midpoint = np.dot(points, [1, 3, 3, 1]) / 8
    start, *rest = (f"{point.real:.1f} {point.imag:.1f}" for point in points)
    return MovementPath(f"M{start}C{' '.join(rest)}", (round(midpoint.real, 1), round(midpoint.imag, 1)), is_banned)
