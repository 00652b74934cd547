"""Conflicts between the movements of a junction."""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import combinations, permutations, product

from trafficopt.network.model import RANK, Network
from trafficopt.network.state import NetworkState
from trafficopt.network.turns import STRAIGHT_DEG, Movement, compute_priority

Conflict = tuple[int, int, float]
"""The indices of a yielding movement and of a priority movement, and the weight of the latter's flow."""

_MIN_OPPOSING_DEG = 135.0
# Fitted to microscopic SUMO's throughput at Florence's busiest junctions. A vehicle that merges into one of n lanes
# conflicts with far more than 1/n of their flow.
_LANE_COUNT_EXPONENT, _EQUAL_PRIORITY_WEIGHT = -0.35, 0.8
_CROSS_AND_MERGE_FACTOR = 1.45  # a turn across one movement and into another needs a longer gap, in both at once


class EntryType(Enum):
    """How a movement enters an unsignalised junction."""

    MAIN_ROAD = auto()  # it yields to no road of a higher priority
    ROUNDABOUT = auto()
    SIDE_STREET_MERGE = auto()
    SIDE_STREET_CROSSING = auto()


def find_conflicts(state: NetworkState, movements: Sequence[Movement]) -> list[Conflict]:
    """Return the conflicts among the `movements` of an unsignalised junction."""
    network = state.network
    side, chords = -1.0 if network.drives_on_left else 1.0, _compute_chords(network, movements)
    if movements and (ring_lanes := state.ring_lanes.item(network.target[movements[0].entry])):
        return [
            (index, other_index, ring_lanes**_LANE_COUNT_EXPONENT)
            for index, (entry_deg, _) in enumerate(chords)
            for other_index, (start_deg, end_deg) in enumerate(chords)
            # The other movement circulates past this entry.
            if 0 < side * (entry_deg - start_deg) % 360 < side * (end_deg - start_deg) % 360
        ]
    entry_ranks = _rank_entries(state, movements)
    ranks = [
        (entry_ranks[movement.entry], network.compute_turn_angle(movement.entry, movement.exit) <= STRAIGHT_DEG)
        for movement in movements
    ]
    conflicts = []
    for (index, movement), (other_index, other) in product(enumerate(movements), repeat=2):
        if _is_same_approach(network, movement.entry, other.entry) or ranks[other_index] < ranks[index]:
            continue
        is_minor = ranks[other_index] > ranks[index]
        if other.exit != movement.exit:
            if _is_crossing(chords[index], chords[other_index]):
                conflicts.append((index, other_index, 1.0 if is_minor else _EQUAL_PRIORITY_WEIGHT))
        # Equal ranks merge alternately, as a ramp does with a motorway. The exit's capacity limits those.
        elif is_minor and network.rank[movement.exit] < RANK["trunk"]:
            lanes, other_lanes = movement.exit_lanes, other.exit_lanes
            if shared_count := len(lanes & other_lanes):
                weight = shared_count / len(lanes) * len(other_lanes) ** _LANE_COUNT_EXPONENT
                conflicts.append((index, other_index, weight))
    merging_turns = {
        minor for minor, major, _ in conflicts if movements[major].exit == movements[minor].exit and not ranks[minor][1]
    }
    return [
        (minor, major, weight * _CROSS_AND_MERGE_FACTOR if minor in merging_turns else weight)
        for minor, major, weight in conflicts
    ]


def classify_entries(
    state: NetworkState, movements: Sequence[Movement], conflicts: Sequence[Conflict]
) -> list[EntryType]:
    """Return the entry type of each of the `movements` of an unsignalised junction with `conflicts`."""
    network, entry_ranks, entry_types = state.network, _rank_entries(state, movements), []
    for index, movement in enumerate(movements):
        major_movements = [
            major
            for major in (movements[major_index] for minor_index, major_index, _ in conflicts if minor_index == index)
            if entry_ranks[major.entry] > entry_ranks[movement.entry]
        ]
        if state.ring_lanes[network.target[movement.entry]] or any(
            network.get_street(major.entry).roundabout for major in major_movements
        ):
            entry_types.append(EntryType.ROUNDABOUT)
        elif any(major.exit != movement.exit for major in major_movements):
            entry_types.append(EntryType.SIDE_STREET_CROSSING)
        else:
            entry_types.append(EntryType.SIDE_STREET_MERGE if major_movements else EntryType.MAIN_ROAD)
    return entry_types


def find_signal_conflicts(
    network: Network, movements: Sequence[Movement]
) -> tuple[list[Conflict], set[frozenset[int]]]:
    """Return the conflicts of a signal's permitted turns, and the pairs of approaches that must not share a stage."""
    chords = _compute_chords(network, movements)
    angles = [network.compute_turn_angle(movement.entry, movement.exit) for movement in movements]
    conflicts, incompatible_entries = [], set()
    for (index, first), (other_index, second) in combinations(enumerate(movements), 2):
        if first.entry == second.entry or not (
            first.exit_lanes & second.exit_lanes
            if first.exit == second.exit
            else _is_crossing(chords[index], chords[other_index])
        ):
            continue
        angle_deg = abs((network.heading[first.entry ^ 1] - network.heading[second.entry ^ 1] + 180) % 360 - 180)
        if _is_same_approach(network, first.entry, second.entry):
            conflicts.append((other_index, index, 0.0))  # they share one queue, but SUMO needs one of them to yield
        elif angle_deg > _MIN_OPPOSING_DEG and max(angles[index], angles[other_index]) > STRAIGHT_DEG:
            conflicts.append(
                (index, other_index, 1.0) if angles[index] > angles[other_index] else (other_index, index, 1.0)
            )
        else:
            incompatible_entries.add(frozenset((first.entry, second.entry)))
    return conflicts, incompatible_entries


def find_crossings(network: Network, movements: Sequence[Movement]) -> set[tuple[Movement, Movement]]:
    """Return the pairs of a junction's `movements` whose paths cross, in both orders."""
    chords = dict(zip(movements, _compute_chords(network, movements), strict=True))
    return {
        (first, second)
        for first, second in permutations(movements, 2)
        if first.entry != second.entry and first.exit != second.exit and _is_crossing(chords[first], chords[second])
    }


def _rank_entries(state: NetworkState, movements: Sequence[Movement]) -> dict[int, int]:
    """Return the rank of each entry. Of three or more of the highest priority, the straightest pair is the main road.

    netconvert breaks that tie in the same way, unless all movements merge into one exit.
    """
    ranks = {movement.entry: 2 * compute_priority(state, movement.entry) for movement in movements}
    best_entries = [entry for entry, rank in ranks.items() if rank == max(ranks.values())]
    if len(best_entries) > 2 and len({movement.exit for movement in movements}) > 1:
        pairs = combinations(best_entries, 2)
        for entry in min(pairs, key=lambda pair: abs(state.network.compute_turn_angle(pair[0], pair[1] ^ 1))):
            ranks[entry] += 1
    return ranks


def _is_same_approach(network: Network, first: int, second: int) -> bool:
    """Return whether two entries of a junction are one edge, or parallel copies of one."""
    return first == second or (
        network.get_street(first).via_restriction and network.heading[first ^ 1] == network.heading[second ^ 1]
    )


def _compute_chords(network: Network, movements: Sequence[Movement]) -> list[tuple[float, float]]:
    """Return each movement as a chord of a circle around the junction, by the angles of its ends in degrees.

    An arm's entry and exit are offset by one degree to either side.
    """
    side = -1.0 if network.drives_on_left else 1.0
    return [
        (network.heading[movement.entry ^ 1] + side, network.heading[movement.exit] - side) for movement in movements
    ]


def _is_crossing(first: tuple[float, float], second: tuple[float, float]) -> bool:
    start, span = first[0], (first[1] - first[0]) % 360
    return ((second[0] - start) % 360 < span) != ((second[1] - start) % 360 < span)
