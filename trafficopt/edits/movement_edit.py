"""Base class for the kinds that change one movement through a junction."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from trafficopt.core.messages import Message
from trafficopt.edits.base import Edit, EditDescription, UnitCost
from trafficopt.edits.junction_entry import MovementEntry, serialize_path
from trafficopt.network.arrays import Flags
from trafficopt.network.junction_names import format_approach, format_edge_name, format_junction, name_turn
from trafficopt.network.model import Network

_TURN_PHRASES = {
    "left": Message("left turn"),
    "right": Message("right turn"),
    "straight": Message("through movement"),
    "u_turn": Message("U-turn"),
}


@dataclass(frozen=True)
class MovementEdit(Edit):
    """`edges` are the movement's entry and exit."""

    group = "junction"
    entry_schema = MovementEntry
    sentence: ClassVar[str]  # a `Message` with `junction`, `turn`, `approach` and `exit`

    @classmethod
    def from_entry(cls, entry: MovementEntry, network: Network) -> Self:
        return cls(entry.find_movement(network))

    def to_entry(self, network: Network) -> dict[str, Any]:
        return {"kind": self.kind} | serialize_path(network, self.edges)

    def describe(self, network: Network) -> EditDescription:
        entry, exit = self.edges
        names = {
            "junction": format_junction(network, network.target.item(entry)),
            "turn": _TURN_PHRASES[name_turn(network, entry, exit)],
            "approach": format_approach(network, entry),
            "exit": format_edge_name(network, exit),
        }
        street = format_edge_name(network, entry)
        return EditDescription(self.sentence.format(**names), street, street, names["exit"])

    def estimate_cost(self, network: Network, unit_cost: UnitCost) -> float:
        """Return the fixed cost, plus that of a signal if the junction has one."""
        has_signal = network.base_state.has_signal.item(network.target[self.edges[0]])
        return unit_cost.per_edit_eur + unit_cost.per_signal_eur * has_signal

    @property
    def resources(self) -> list[Hashable]:
        return [self.edges]


def iterate_junction_movements(network: Network, is_selected: Flags) -> Iterator[tuple[int, int]]:
    """Yield the (entry, exit) of each selected movement whose junction has three or more arms and is no roundabout."""
    table, junctions = network.movements, network.target[network.movements.entry]
    is_editable = (np.diff(table.first_leaving) > 2) & (network.base_state.ring_lanes == 0)
    movements = is_selected & is_editable[junctions]
    return zip(table.entry[movements].tolist(), table.exit[movements].tolist(), strict=True)
