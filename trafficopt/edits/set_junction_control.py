"""Changes how a junction is controlled: by priority, a fixed-time or actuated signal, or a roundabout."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, join_messages
from trafficopt.edits.base import Edit, EditDescription, Keyword, OneOrMore, UnitCost
from trafficopt.edits.junction_entry import ApproachEntry, JunctionEntry, serialize_junction, serialize_path
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.signal_edit import list_entries, list_signal_junctions, require_editable_controller
from trafficopt.network.arrays import Floats
from trafficopt.network.junction_names import format_edge_name, format_junction, list_junction_streets
from trafficopt.network.model import Network, RightOfWay
from trafficopt.network.signals import find_controller
from trafficopt.network.state import NetworkState, StateDelta
from trafficopt.network.turns import STRAIGHT_DEG
from trafficopt.tables import normalize_name

type ControlType = Literal["priority", "signal", "actuated", "roundabout"]

_MIN_CANDIDATE_FLOW = 500.0  # vehicles per hour through the junction
_MAX_RING_LANES = 2
_EDITABLE_SUMO_TYPES = ("priority", "priority_stop", "right_before_left", "left_before_right", "allway_stop")
_CONTROLS_WITHOUT_MAIN_ROAD: tuple[ControlType, ...] = ("roundabout", "signal", "actuated")
# Multiples of `per_edit_eur`, which is the cost of a new fixed-time signal.
_COST_FACTORS: dict[ControlType, float] = {"priority": 0.05, "signal": 1.0, "actuated": 1.25, "roundabout": 4.0}
_CONVERSION_COST_FACTOR = 0.25  # detectors and a controller for an existing signal, or the removal of one


class JunctionControlEntry(JunctionEntry):
    control: Keyword[ControlType]
    main_street: OneOrMore[str] | None = None
    main_approaches: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=2)] | None = None


@register_edit_kind
@dataclass(frozen=True)
class SetJunctionControl(Edit):
    """`edges` end at the junction, one on each arm. `main_road` holds those of them that get priority.

    A SUMO model's signal may control several junctions. A change of its actuation has the edges of them all.
    """

    control: ControlType
    main_road: tuple[int, ...] = ()

    kind, title, order, group = "set_junction_control", Message("Change the junction's control"), 11, "junction"
    requirement = "a junction of three or more arms that is no roundabout"
    unit_cost = UnitCost(
        80_000,
        0,
        0,
        Message(
            "assumed: a new signal with controller, poles, heads and ducts. The other controls cost a multiple of "
            "that: actuated 1.25, roundabout 4, priority 0.05, and converting a signal 0.25"
        ),
    )
    entry_schema = JunctionControlEntry

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        state = network.base_state
        junction_flows = np.bincount(network.target[network.movements.entry], flows, len(network.junctions))
        edits = []
        for junction in np.flatnonzero((junction_flows >= _MIN_CANDIDATE_FLOW) & (state.ring_lanes == 0)).tolist():
            edges = list_entries(network, [junction])
            edits += [
                cls(_locate_control(network, junction, control), control) for control in _CONTROLS_WITHOUT_MAIN_ROAD
            ]
            # Where the priority is assumed from the road classes, another one would only correct that assumption.
            if state.has_signal[junction] or network.sumo or state.right_of_way[list(edges)].any():
                edits += [
                    cls(edges, "priority", pair)
                    for pair in combinations(edges, 2)
                    if abs(network.compute_turn_angle(pair[0], pair[1] ^ 1)) <= STRAIGHT_DEG
                ]
        for edit in dict.fromkeys(edits):
            if edit.control == "actuated" and not network.sumo:  # both sides would have an assumed timing
                continue
            with suppress(InputError):
                edit.apply(state)
                yield edit

    @classmethod
    def from_entry(cls, entry: JunctionControlEntry, network: Network) -> Self:
        junction = entry.find_junction(network)
        edges, locator = _locate_control(network, junction, entry.control), serialize_junction(network, junction)
        if (entry.control == "priority") != bool(entry.main_street or entry.main_approaches):
            raise InputError('"main_street" or "main_approaches" is required for "priority", and for no other control.')
        if entry.main_approaches:
            approaches = (ApproachEntry.model_validate({"kind": cls.kind} | locator | f) for f in entry.main_approaches)
            return cls(edges, entry.control, tuple(sorted({fields.find_approach(network) for fields in approaches})))
        names = {normalize_name(name) for name in entry.main_street or ()}
        main_road = tuple(edge for edge in edges if normalize_name(network.get_street(edge).name) in names)
        if names and len(main_road) != 2:
            raise InputError(
                f'"main_street" matches {len(main_road)} arms of {format_junction(network, junction)}, but must match '
                'two. Name both streets of a main road that changes its name, or specify "main_approaches".'
            )
        return cls(edges, entry.control, main_road)

    def to_entry(self, network: Network) -> dict[str, Any]:
        locator = serialize_junction(network, network.target.item(self.edges[0]))
        approaches = [
            {key: value for key, value in serialize_path(network, [edge]).items() if key not in locator}
            for edge in self.main_road
        ]
        return {"kind": self.kind, **locator, "control": self.control} | (
            {"main_approaches": approaches} if approaches else {}
        )

    def apply(self, state: NetworkState) -> StateDelta:
        network, junction = state.network, state.network.target.item(self.edges[0])
        name = format_junction(network, junction)
        if network.sumo and network.base_state.has_signal[junction] and self.control in ("signal", "actuated"):
            return self._change_actuation(state)
        if len(self.edges) < 3 or state.ring_lanes[junction]:
            raise InputError(f"{self.kind} needs {self.requirement}, which {name} is not.")
        if network.sumo:
            self._require_sumo_support(network, name)
        edited_arrays = {array for array, _, _ in state.get_junction_key(junction)}
        if self.control == "roundabout" and edited_arrays & {"bay_length_m", "turn_lanes"}:
            raise InputError(f"An approach of {name} has a new turn bay or new arrows, which a roundabout cannot keep.")
        if self.control in ("signal", "actuated") and state.has_signal[junction] and not network.sumo:
            raise InputError(f"{name} has a signal already. Its timing is assumed, so it cannot be changed.")
        if not state.apply(delta := self._compute_delta(state)).diff(state):
            raise InputError(f"{name} has the control {self.control!r} already.")
        return delta

    def describe(self, network: Network) -> EditDescription:
        junction = network.target.item(self.edges[0])
        name, has_signal = format_junction(network, junction), network.base_state.has_signal[junction]
        main_streets = dict.fromkeys(format_edge_name(network, edge) for edge in self.main_road)
        ring_lanes = self._count_ring_lanes(network)
        sentence = {
            "priority": Message("At {junction}, remove the signal and give priority to {main_road}")
            if has_signal
            else Message("At {junction}, give priority to {main_road}"),
            "signal": Message("Run the signal at {junction} on fixed times")
            if has_signal
            else Message("Install a signal at {junction}"),
            "actuated": Message("Add detectors to the signal at {junction}, and actuate its greens")
            if has_signal
            else Message("Install an actuated signal at {junction}"),
            "roundabout": Message(
                "Replace {junction} with a roundabout of {count} lane",
                "Replace {junction} with a roundabout of {count} lanes",
                count=ring_lanes,
            ),
        }[self.control].format(junction=name, main_road=join_messages(main_streets, Message(" and ")))
        first, second, *_ = *list_junction_streets(network, junction), ""
        return EditDescription(sentence, first, first, second)

    def estimate_cost(self, network: Network, unit_cost: UnitCost) -> float:
        """Return a multiple of the cost of a new signal, by the control before and after."""
        is_conversion = network.base_state.has_signal[network.target[self.edges[0]]] and self.control != "roundabout"
        return unit_cost.per_edit_eur * (_CONVERSION_COST_FACTOR if is_conversion else _COST_FACTORS[self.control])

    @property
    def resources(self) -> list[Hashable]:
        resources: list[Hashable] = [("control", edge) for edge in self.edges]
        if self.control == "roundabout":  # a ban, arrows or a bay would be void there
            resources += [("approach", edge) for edge in self.edges]
            resources += [(entry, other ^ 1) for entry in self.edges for other in self.edges]
        return resources

    def _change_actuation(self, state: NetworkState) -> StateDelta:
        junction, is_actuated = state.network.target.item(self.edges[0]), self.control == "actuated"
        controller = require_editable_controller(state.network, junction)
        if state.is_actuated[junction] == is_actuated:
            raise InputError(f"Signal {controller.id} has the control {self.control!r} already.")
        if is_actuated and not controller.greens:
            raise InputError(f"Signal {controller.id} has no green whose duration may vary, so it cannot be actuated.")
        return {"is_actuated": dict.fromkeys(list_signal_junctions(state.network, controller), is_actuated)}

    def _require_sumo_support(self, network: Network, name: str) -> None:
        assert network.sumo
        junction = network.target.item(self.edges[0])
        junction_id, controllers = network.junctions[junction].id, network.sumo.controllers
        turns = [turn for turn in network.sumo.links if turn[0] in self.edges]
        if self.control == "roundabout":
            reason = "a roundabout needs new geometry. Draw it in netedit"
        elif any(junction_id in controller.junction_ids for controller in controllers.values()):
            reason = "its signal cannot be removed, since the model's other files may depend on it"
        elif any(network.get_street(edge).roundabout for edge in self.edges):
            reason = "it is part of a roundabout"
        elif network.sumo.junction_types[junction_id] not in _EDITABLE_SUMO_TYPES:
            reason = f"it has the type {network.sumo.junction_types[junction_id]}"
        elif len({entry for entry, _ in turns}) < 2 or network.sumo.minor_turns.isdisjoint(turns):
            reason = "no stream of cars gives way to another there"
        elif self.control == "signal":
            reason = 'the model gives no timing for a new fixed-time signal. Use "actuated"'
        elif self.control == "actuated" and junction_id in controllers:
            reason = "another signal has its id"
        elif self.main_road and network.sumo.minor_turns.isdisjoint(
            (entry, other ^ 1) for entry, other in permutations(self.main_road, 2)
        ):
            reason = "no through movement of that main road gives way now"
        else:
            return
        raise InputError(f"In a SUMO model, {name} cannot get the control {self.control!r}: {reason}.")

    def _count_ring_lanes(self, network: Network) -> int:
        return int(np.clip(network.base_state.lanes[list(self.edges)].max(), 1, _MAX_RING_LANES))

    def _compute_delta(self, state: NetworkState) -> StateDelta:
        junction = state.network.target.item(self.edges[0])
        signs = {
            edge: RightOfWay.PRIORITY_ROAD if edge in self.main_road else RightOfWay.GIVE_WAY for edge in self.edges
        }
        return {
            "has_signal": {junction: self.control in ("signal", "actuated")},
            "is_actuated": {junction: self.control == "actuated"},
            "ring_lanes": {junction: self._count_ring_lanes(state.network) if self.control == "roundabout" else 0},
            "right_of_way": signs if self.main_road else {},
        }


def _locate_control(network: Network, junction: int, control: ControlType) -> tuple[int, ...]:
    """Return the `edges` of an edit that gives `junction` the `control`."""
    controller = find_controller(network, junction) if control in ("signal", "actuated") else None
    return list_entries(network, list_signal_junctions(network, controller) if controller else [junction])
