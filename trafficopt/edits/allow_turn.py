"""Lifts the ban of one movement through a junction."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.movement_edit import MovementEdit, iterate_junction_movements
from trafficopt.edits.registry import register_edit_kind
from trafficopt.network.arrays import Floats
from trafficopt.network.junction_names import name_turn
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta


@register_edit_kind
class AllowTurn(MovementEdit):
    kind, title, order = "allow_turn", Message("Allow the turn"), 8
    requirement = "a banned movement other than a U-turn"
    sentence = Message("At {junction}, allow the {turn} from {approach} into {exit}")
    unit_cost = UnitCost(1500, 0, 8000, Message("assumed: signs removed and the arrows repainted; a signal head added"))

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        state, table = network.base_state, network.movements
        has_lanes = (state.lanes[table.entry] > 0) & (state.lanes[table.exit] > 0)
        has_traffic = np.bincount(table.entry, flows)[table.entry] > 0
        pairs = iterate_junction_movements(network, state.is_banned & has_lanes & has_traffic)
        return (cls(pair) for pair in pairs if name_turn(network, *pair) != "u_turn")

    def apply(self, state: NetworkState) -> StateDelta:
        movement = state.network.get_movement(*self.edges)
        if not state.is_banned[movement] or name_turn(state.network, *self.edges) == "u_turn":
            reason = "a U-turn" if state.is_banned[movement] else "not banned"
            raise InputError(f"{self.kind} needs {self.requirement}, but this one is {reason}.")
        return {"is_banned": {movement: False}}
