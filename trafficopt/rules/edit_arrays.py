"""The deltas of many edits in compressed sparse row form, for NumPy and the compiled kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trafficopt.edits import Edit
from trafficopt.network.arrays import Flags, Floats, Ints
from trafficopt.network.model import Network
from trafficopt.network.state import StateDelta
from trafficopt.rules.paths import compute_bounds


class EditArrays(NamedTuple):
    """Edit `i` is located on `edges[first_edge[i]:first_edge[i + 1]]`, and sets a range of `movements` likewise."""

    first_edge: Ints
    edges: Ints
    lanes: Ints  # by entry of `edges`: the lanes along and against it after the edit
    changes_lanes: Flags  # by edit; false for a closure, which `ClosureRuleEngine` analyses
    bounds: Floats  # by edit: the bounds of its junctions
    first_movement: Ints
    movements: Ints
    is_banned: Flags  # by entry of `movements`: after the edit


def build_edit_arrays(network: Network, edits: Sequence[Edit]) -> EditArrays:
    """Return the arrays of `edits`, each applied alone to the base state."""
    return pack_edit_deltas(network, edits, [edit.apply(network.base_state) for edit in edits])


def pack_edit_deltas(network: Network, edits: Sequence[Edit], deltas: Sequence[StateDelta]) -> EditArrays:
    """Return the arrays of `edits`, given the delta of each from the base state."""
    get_base_lanes = network.base_state.lanes.item
    lane_deltas, ban_deltas = ([delta.get(name, {}) for delta in deltas] for name in ("lanes", "is_banned"))
    rows = [
        (edge, lanes.get(edge, get_base_lanes(edge)), lanes.get(edge ^ 1, get_base_lanes(edge ^ 1)))
        for edit, lanes in zip(edits, lane_deltas, strict=True)
        for edge in edit.edges
    ]
    table, first_edge = (
        np.array(rows, dtype=np.int64).reshape(-1, 3),
        np.cumsum([0, *(len(edit.edges) for edit in edits)]),
    )
    junctions = network.source[table[:, :1] ^ (0, 1)].ravel()
    return EditArrays(
        first_edge=first_edge,
        edges=table[:, 0].copy(),
        lanes=table[:, 1:].copy(),
        changes_lanes=np.array([bool(delta.get("lanes")) and "closure" not in delta for delta in deltas], dtype=bool),
        bounds=compute_bounds(network.junction_xy[junctions], 2 * first_edge[:-1]),
        first_movement=np.cumsum([0, *map(len, ban_deltas)]),
        movements=np.array([movement for bans in ban_deltas for movement in bans], dtype=np.int64),
        is_banned=np.array([is_banned for bans in ban_deltas for is_banned in bans.values()], dtype=bool),
    )
