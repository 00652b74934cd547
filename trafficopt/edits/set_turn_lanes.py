"""Repaints the arrows on the lanes of one approach."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, join_messages
from trafficopt.edits.approach_lanes import (
    compute_approach_delta,
    format_layout,
    is_applicable,
    list_approach_resources,
    list_exits,
)
from trafficopt.edits.base import Edit, EditDescription, UnitCost
from trafficopt.edits.junction_entry import ApproachEntry, serialize_path
from trafficopt.edits.registry import register_edit_kind
from trafficopt.network.arrays import Floats
from trafficopt.network.arrows import ARROW_DEG, Layout
from trafficopt.network.junction_names import format_approach, format_edge_name, format_junction, list_junction_streets
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta
from trafficopt.network.turns import Movement, list_approach_movements, match_approach_arrows

_MIN_CANDIDATE_FLOW = 200.0  # vehicles per hour on the approach
_MAX_CANDIDATE_COUNT = 2  # per approach
_SHARED_LANE_PENALTY = 0.1  # a movement that waits in a shared lane blocks the others
_MAX_CANDIDATE_LOAD_RATIO = 0.95  # to today's layout
_ARROW_NAMES = {
    "reverse": Message("reverse"),
    "sharp_left": Message("sharp left"),
    "left": Message("left"),
    "slight_left": Message("slight left"),
    "through": Message("through"),
    "slight_right": Message("slight right"),
    "right": Message("right"),
    "sharp_right": Message("sharp right"),
    "none": Message("none"),
}


class TurnLanesEntry(ApproachEntry):
    lanes: Annotated[str, Field(max_length=500)]


@register_edit_kind
@dataclass(frozen=True)
class SetTurnLanes(Edit):
    """`edges` holds the approach, and `exits` all arms of its junction. `lanes` is as OSM's `turn:lanes`, for cars."""

    exits: tuple[int, ...]
    lanes: str

    kind, title, order, group = "set_turn_lanes", Message("Repaint the lane arrows"), 9, "junction"
    requirement = "an approach of two or more lanes to a junction that is no roundabout"
    unit_cost = UnitCost(2500, 0, 4000, Message("assumed: arrows repainted and a lane sign; a signal's heads changed"))
    entry_schema = TurnLanesEntry

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        state = network.base_state
        is_busy = np.bincount(network.movements.entry, flows, len(state.lanes)) >= _MIN_CANDIDATE_FLOW
        is_marked = (state.turn_lanes != "") | (network.sumo is not None)
        for entry in np.flatnonzero(is_busy & is_marked & (state.lanes > 1)).tolist():
            turns = list_approach_movements(state, entry)
            has_u_turn = any(state.is_u_turn(entry, turn.exit) for turn in turns)
            if len(turns) > 1 and not has_u_turn and _has_known_layout(state, turns):
                turn_flows = [flows.item(network.get_movement(entry, turn.exit)) for turn in turns]
                layouts = _list_better_layouts(state, turns, turn_flows)
                exits = list_exits(network, entry)
                edits = (cls((entry,), exits, format_layout(state, turns, layout)) for layout in layouts)
                yield from [edit for edit in edits if is_applicable(edit, state)][:_MAX_CANDIDATE_COUNT]

    @classmethod
    def from_entry(cls, entry: TurnLanesEntry, network: Network) -> Self:
        edge = entry.find_approach(network)
        return cls((edge,), list_exits(network, edge), "".join(entry.lanes.lower().split()))

    def to_entry(self, network: Network) -> dict[str, Any]:
        return {"kind": self.kind} | serialize_path(network, self.edges) | {"lanes": self.lanes}

    def apply(self, state: NetworkState) -> StateDelta:
        return compute_approach_delta(state, self.edges[0], self._compute_delta)

    def _compute_delta(self, state: NetworkState) -> StateDelta:
        network, [entry] = state.network, self.edges
        name, turns = format_approach(network, entry), list_approach_movements(state, entry)
        if state.lanes[entry] < 2 or not turns or state.ring_lanes[network.target[entry]]:
            raise InputError(f"{self.kind} needs {self.requirement}, which {name} is not.")
        if any(turn.bay for turn in turns):
            raise InputError(f"{name} has a turn bay from an earlier edit, which sets its arrows.")
        if unknown_arrows := sorted(set(self.lanes.replace("|", ";").split(";")) - {*ARROW_DEG, "none", ""}):
            raise InputError(
                f'"lanes" has the arrow {unknown_arrows[0]!r:.40}, but takes only: {", ".join(ARROW_DEG)}.'
            )
        if (lane_count := self.lanes.count("|") + 1) != state.lanes[entry]:
            raise InputError(f'"lanes" has {lane_count} lane(s), but {name} has {state.lanes[entry]} for cars.')
        delta = {"turn_lanes": {entry: self.lanes}}
        if not (match := match_approach_arrows(state.apply(delta), entry, [turn.exit for turn in turns])):
            raise InputError(f'"lanes" {self.lanes!r} has no arrow.')
        exit_names = [format_edge_name(network, turn.exit) for turn in turns]
        if match.unmatched_arrows:
            raise InputError(f'"lanes" has the arrow {match.unmatched_arrows[0]!r}, but {name} has no such movement.')
        for index, (turn, lanes) in enumerate(zip(turns, match.layout, strict=True)):
            if index in match.unmarked_exits and not state.is_u_turn(entry, turn.exit):
                raise InputError(f'"lanes" leaves no lane for the movement into {exit_names[index]}. Add or ban it.')
            if len(lanes) > _count_usable_lanes(state, turn):
                raise InputError(
                    f'"lanes" leads {len(lanes)} lanes into {exit_names[index]}, which has {state.lanes[turn.exit]}.'
                )
        for index, (lanes, next_lanes) in enumerate(pairwise(match.layout)):
            if max(lanes) > min(next_lanes):
                raise InputError(
                    f'"lanes" makes the paths into {exit_names[index]} and {exit_names[index + 1]} cross. '
                    "List the lanes from the driver's left to right."
                )
        if list(match.layout) == [turn.entry_lanes for turn in turns]:
            raise InputError(f"{name} has the lanes {self.lanes!r} already.")
        return delta

    def describe(self, network: Network) -> EditDescription:
        [entry] = self.edges
        junction, street = network.target.item(entry), format_edge_name(network, entry)
        markings = (
            join_messages((_ARROW_NAMES[arrow or "none"] for arrow in marking.split(";")), Message(" and "))
            for marking in self.lanes.split("|")
        )
        sentence = Message(
            "At {junction}, repaint the arrows on {approach}, from the left lane to the right one: {arrows}",
            junction=format_junction(network, junction),
            approach=format_approach(network, entry),
            arrows=join_messages(markings, "; "),
        )
        cross_streets = (name for name in list_junction_streets(network, junction) if name != network.get_label(entry))
        return EditDescription(sentence, street, street, next(cross_streets, ""))

    def estimate_cost(self, network: Network, unit_cost: UnitCost) -> float:
        """Return the fixed cost, plus that of a signal if the junction has one."""
        has_signal = network.base_state.has_signal.item(network.target[self.edges[0]])
        return unit_cost.per_edit_eur + unit_cost.per_signal_eur * has_signal

    @property
    def resources(self) -> list[Hashable]:
        return list_approach_resources(self.edges[0], self.exits)


def _has_known_layout(state: NetworkState, turns: Sequence[Movement]) -> bool:
    """Return whether a SUMO model, or arrows that match this junction's exits, give the lanes of all `turns`."""
    match = match_approach_arrows(state, turns[0].entry, [turn.exit for turn in turns])
    return bool(state.network.sumo or (match and not match.unmatched_arrows and not match.unmarked_exits))


def _count_usable_lanes(state: NetworkState, turn: Movement) -> int:
    """Return the most entry lanes that `turn` can have without a merge that it does not have already."""
    return max(state.lanes.item(turn.exit), turn.lane_count)


def _list_better_layouts(state: NetworkState, turns: Sequence[Movement], flows: Sequence[float]) -> list[Layout]:
    """Return the layouts without crossing paths whose busiest lane has a lower load than today's, the best first."""
    lane_count = state.lanes.item(turns[0].entry)
    layouts: list[Layout] = [[]]
    for turn in turns:  # it starts in the last lane of the previous turn, or in the next one
        layouts = [
            [*layout, range(first, stop)]
            for layout in layouts
            for first in ((layout[-1][-1], layout[-1][-1] + 1) if layout else (0,))
            for stop in range(first + 1, min(first + _count_usable_lanes(state, turn), lane_count) + 1)
        ]
    max_load = _MAX_CANDIDATE_LOAD_RATIO * _compute_critical_load([turn.entry_lanes for turn in turns], flows)
    layouts = [
        layout
        for layout in layouts
        if lane_count - 1 in layout[-1] and _compute_critical_load(layout, flows) < max_load
    ]
    return sorted(layouts, key=lambda layout: _compute_critical_load(layout, flows))


def _compute_critical_load(layout: Layout, flows: Sequence[float]) -> float:
    """Return the flow on the busiest lane if drivers balance `flows` over `layout`, with a penalty for shared lanes."""
    lane_flow = max(
        sum(flows[start:stop]) / len(set().union(*layout[start:stop]))
        for start, stop in combinations(range(len(layout) + 1), 2)
    )
    return lane_flow * (1 + _SHARED_LANE_PENALTY * (sum(map(len, layout)) - len(set().union(*layout))))
