"""The movements through junctions, and the one definition of which of them are open to cars."""

from typing import NamedTuple

from numba import njit

from trafficopt.network.arrays import Flags, Ints


class MovementTable(NamedTuple):
    """Every pair of an entry edge and an exit edge at one junction, open or not, sorted by entry and then by exit."""

    entry: Ints  # by movement
    exit: Ints
    is_u_turn: Flags
    first_movement: Ints  # by edge: the movements from edge `e` are `first_movement[e]` to `first_movement[e + 1]`
    first_leaving: Ints  # by junction, into `leaving`
    leaving: Ints  # the edges, sorted by the junction at which they start


@njit(cache=True, nogil=True)
def update_open_movements(
    table: MovementTable, lanes: Ints, is_banned: Flags, ring_lanes: Ints, first: int, stop: int, is_open: Flags
) -> None:
    """Write to `is_open`, by movement, whether cars may use it, for the junctions `first` to `stop` (exclusive).

    A movement is open if both of its edges have a lane and it is not banned. Except at a roundabout, a U-turn is open
    only if its entry has no other exit, or its exit no other entry.
    """
    first_movement, is_u_turn = table.first_movement, table.is_u_turn
    for junction in range(first, stop):
        arms = table.leaving[table.first_leaving[junction] : table.first_leaving[junction + 1]]
        for arm in arms:
            for movement in range(first_movement[arm ^ 1], first_movement[(arm ^ 1) + 1]):
                is_open[movement] = lanes[arm ^ 1] > 0 and lanes[table.exit[movement]] > 0 and not is_banned[movement]
        for arm in arms[: 0 if ring_lanes[junction] else len(arms)]:
            start = first_movement[arm ^ 1]
            has_other_exit = False
            for movement in range(start, start + len(arms)):
                has_other_exit |= is_open[movement] and not is_u_turn[movement]
            for exit_index in range(len(arms)):
                if has_other_exit and is_u_turn[start + exit_index]:
                    for other_arm in arms:
                        other = first_movement[other_arm ^ 1] + exit_index
                        if is_open[other] and not is_u_turn[other]:
                            is_open[start + exit_index] = False
