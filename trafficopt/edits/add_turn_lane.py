"""Adds a short lane, a turn bay, for one turn that shares its lane with other traffic."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.edits.approach_lanes import (
    compute_approach_delta,
    format_layout,
    is_applicable,
    list_approach_resources,
    list_exits,
)
from trafficopt.edits.base import EditDescription, UnitCost
from trafficopt.edits.junction_entry import MovementEntry
from trafficopt.edits.movement_edit import MovementEdit, iterate_junction_movements
from trafficopt.edits.registry import register_edit_kind
from trafficopt.network.arrays import Floats
from trafficopt.network.junction_names import format_approach, format_edge_name
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta
from trafficopt.network.turns import STRAIGHT_DEG, Movement, compute_exit_angle, list_approach_movements

MIN_LENGTH_M = 15.0  # two cars
_MAX_CANDIDATE_LENGTH_M = 100.0
_TAPER_M = 20.0  # of the edge, for the taper and the junctions at its ends
_MIN_TURN_FLOW, _MIN_BLOCKED_FLOW = 50.0, 100.0  # vehicles per hour
# A candidate stores the 95th percentile of the arrivals in a signal cycle, if the edge is long enough.
_ARRIVAL_INTERVAL_S, _PERCENTILE_Z, _QUEUE_SPACING_M = 90.0, 1.645, 7.5
_LENGTH_STEP_M = 5


class TurnLaneEntry(MovementEntry):
    length_m: Annotated[float, Field(ge=MIN_LENGTH_M)]


@register_edit_kind
@dataclass(frozen=True)
class AddTurnLane(MovementEdit):
    """`exits` are all arms of the junction. `length_m` is the bay's storage length, without its taper."""

    exits: tuple[int, ...]
    length_m: float

    kind, title, order = "add_turn_lane", Message("Add a turn bay"), 10
    requirement = "an open left or right turn that shares its lanes, at a junction that is no roundabout"
    sentence = Message("At {junction}, add a lane of {length_m:g} m for the {turn} from {approach} into {exit}")
    unit_cost = UnitCost(
        10_000,
        600_000,
        8000,
        Message("assumed: a taper and markings; widening by one lane; a signal's pole and head moved"),
    )
    entry_schema: ClassVar[type[TurnLaneEntry]] = TurnLaneEntry

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        state = network.base_state
        for entry, exit in iterate_junction_movements(network, state.is_open & (flows >= _MIN_TURN_FLOW)):
            if abs(angle_deg := compute_exit_angle(state, entry, exit)) <= STRAIGHT_DEG:
                continue
            turns = {turn.exit: turn for turn in list_approach_movements(state, entry)}
            turn_flows = {other_exit: flows.item(network.get_movement(entry, other_exit)) for other_exit in turns}
            turn = turns.pop(exit)
            blocked_flow = sum(turn_flows[key] for key in turns if turn.entry_lanes[0] in turns[key].entry_lanes)
            must_wait = angle_deg > 0 if state.has_signal[network.target[entry]] else turn.gives_way
            # A turn from several shared lanes is an assumed layout, and replacing it would not be the bay's gain.
            if must_wait and turn.lane_count == 1 and blocked_flow >= _MIN_BLOCKED_FLOW:
                edit = cls(
                    (entry, exit), list_exits(network, entry), _select_length_m(network, entry, turn_flows[exit])
                )
                if is_applicable(edit, state):
                    yield edit

    @classmethod
    def from_entry(cls, entry: TurnLaneEntry, network: Network) -> Self:  # type: ignore[override]
        edges = entry.find_movement(network)
        return cls(edges, list_exits(network, edges[0]), entry.length_m)

    def to_entry(self, network: Network) -> dict[str, Any]:
        return super().to_entry(network) | {"length_m": self.length_m}

    def apply(self, state: NetworkState) -> StateDelta:
        return compute_approach_delta(state, self.edges[0], self._compute_delta)

    def _compute_delta(self, state: NetworkState) -> StateDelta:
        network, (entry, exit) = state.network, self.edges
        name, turns = format_approach(network, entry), list_approach_movements(state, entry)
        self._require_shared_outer_turn(state, turns)
        if network.sumo:
            return self._compute_full_length_delta(state, turns)
        max_length_m = _compute_max_length_m(network, entry)
        if not MIN_LENGTH_M <= self.length_m <= max_length_m:
            raise InputError(
                f'"length_m" is {self.length_m:g}, but a bay needs at least {MIN_LENGTH_M:g} m, and {name} has room '
                f"for {max(max_length_m, 0):g} m after a taper of {_TAPER_M:g} m."
            )
        return {"bay_length_m": {network.get_movement(entry, exit): self.length_m}}

    def describe(self, network: Network) -> EditDescription:
        description = super().describe(network)
        return description._replace(sentence=description.sentence.format(length_m=self.length_m))

    def estimate_cost(self, network: Network, unit_cost: UnitCost) -> float:
        """Return the cost of a movement edit, plus that of the bay's length."""
        return super().estimate_cost(network, unit_cost) + unit_cost.per_km_eur * self.length_m / 1000

    @property
    def resources(self) -> list[Hashable]:
        return list_approach_resources(self.edges[0], self.exits)

    def _require_shared_outer_turn(self, state: NetworkState, turns: Sequence[Movement]) -> None:
        network, (entry, exit) = state.network, self.edges
        name, exits = format_approach(network, entry), [turn.exit for turn in turns]
        angle_deg, first_movement = compute_exit_angle(state, entry, exit), network.movements.first_movement
        if state.bay_length_m[first_movement[entry] : first_movement[entry + 1]].any():
            raise InputError(f"{name} has a turn bay already, and an approach can have only one.")
        other_lanes = {lane for turn in turns if turn.exit != exit for lane in turn.entry_lanes}
        own_lanes = {lane for turn in turns if turn.exit == exit for lane in turn.entry_lanes} - other_lanes
        for is_invalid, reason in (
            (state.ring_lanes[network.target[entry]], "is at a roundabout"),
            (exit not in exits, "is not open"),
            (abs(angle_deg) <= STRAIGHT_DEG, "is a through movement"),
            (own_lanes, "has a lane of its own"),
        ):
            if is_invalid:
                raise InputError(f"{self.kind} needs {self.requirement}, but this movement {reason}.")
        sharper_exits = exits[: exits.index(exit)] if angle_deg < 0 else exits[exits.index(exit) + 1 :]
        if crossed_exits := [other_exit for other_exit in sharper_exits if not state.is_u_turn(entry, other_exit)]:
            crossed_name = format_edge_name(network, crossed_exits[0])
            raise InputError(f"A path from this bay would cross the sharper turn from {name} into {crossed_name}.")
        if len(sharper_exits) == len(exits) - 1:
            raise InputError(f"The bay would serve every movement from {name}, so it would separate none.")

    def _compute_full_length_delta(self, state: NetworkState, turns: Sequence[Movement]) -> StateDelta:
        """Return the delta of a bay that is a lane of the whole edge, with the highest index.

        The other files of a SUMO model refer to its edges and lanes, so an edge cannot be split or renumbered.
        """
        network, (entry, exit) = state.network, self.edges
        edge_m, lane_count = network.length_m.item(entry), state.lanes.item(entry)
        if compute_exit_angle(state, entry, exit) < 0:
            raise InputError("A bay at the kerb would renumber the lanes of a SUMO model. Add it in netedit instead.")
        if not MIN_LENGTH_M <= edge_m <= self.length_m:
            raise InputError(
                f'A bay in a SUMO model spans its whole edge, which must be from {MIN_LENGTH_M:g} m to "length_m" '
                f"({self.length_m:g} m) long, but edge {network.edge_ids[entry]} has {edge_m:g} m. Split it in netedit."
            )
        index = [turn.exit for turn in turns].index(exit)
        layout = [turn.entry_lanes for turn in turns[:index]] + [[lane_count]] * (len(turns) - index)
        return {
            "bay_length_m": {network.get_movement(entry, exit): edge_m},
            "lanes": {entry: lane_count + 1},
            "turn_lanes": {entry: format_layout(state, turns, layout)},
        }


def _compute_max_length_m(network: Network, entry: int) -> float:
    """Return the longest bay on `entry`. The model pads the length of a short edge, so its shape decides."""
    return float(np.floor(min(network.lines[entry >> 1].length, network.length_m[entry]) - _TAPER_M))


def _select_length_m(network: Network, entry: int, flow: float) -> float:
    """Return the length of a candidate for `flow` vehicles per hour. `apply` rejects it if the edge is unsuitable."""
    if network.sumo:
        return float(min(math.ceil(network.length_m[entry]), _MAX_CANDIDATE_LENGTH_M))
    arrival_count = flow * _ARRIVAL_INTERVAL_S / 3600
    queue_m = math.ceil(arrival_count + _PERCENTILE_Z * math.sqrt(arrival_count)) * _QUEUE_SPACING_M
    step_count = min(math.ceil(queue_m / _LENGTH_STEP_M), _compute_max_length_m(network, entry) // _LENGTH_STEP_M)
    return float(min(step_count * _LENGTH_STEP_M, _MAX_CANDIDATE_LENGTH_M))
