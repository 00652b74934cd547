"""Bans one movement through a junction."""

from collections.abc import Iterator
from typing import Self

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.edits.base import EditDescription, UnitCost
from trafficopt.edits.movement_edit import MovementEdit, iterate_junction_movements
from trafficopt.edits.registry import register_edit_kind
from trafficopt.network.arrays import Floats
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta

_EXEMPT_CLASSES = {"bus", "coach", "tram", "taxi", "bicycle", "emergency", "authority", "ignoring"}


@register_edit_kind
class BanTurn(MovementEdit):
    kind, title, order = "ban_turn", Message("Ban the turn"), 7
    requirement = "a movement that is not banned"
    sentence = Message("At {junction}, ban the {turn} from {approach} into {exit}")
    unit_cost = UnitCost(
        1500, 0, 4000, Message("assumed: two signs and the arrows repainted; a signal's heads and plan changed")
    )

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        pairs = iterate_junction_movements(network, network.base_state.is_open & (flows > 0))
        return (cls(pair) for pair in pairs if not _list_stranded_classes(network, pair))

    def apply(self, state: NetworkState) -> StateDelta:
        if state.is_banned[movement := state.network.get_movement(*self.edges)]:
            raise InputError(f"{self.kind} needs {self.requirement}, but this one is banned already.")
        if classes := _list_stranded_classes(state.network, self.edges):
            raise InputError(
                f"The turn is on the fixed route of a vehicle of class {classes[0]}, which a ban cannot exempt. "
                "Change that route in the SUMO model."
            )
        return {"is_banned": {movement: True}}

    def describe(self, network: Network) -> EditDescription:
        """Name the classes for which the turn stays open in a SUMO model, because the sign needs that exception."""
        description = super().describe(network)
        if not (classes := _get_fixed_route_classes(network, self.edges)):
            return description
        names = ", ".join(sorted(classes - {"ignoring"} | {"emergency"}))
        sentence = Message("{ban}, except for these vehicle classes: {names}", ban=description.sentence, names=names)
        return description._replace(sentence=sentence)


def _get_fixed_route_classes(network: Network, edges: tuple[int, ...]) -> frozenset[str]:
    """Return the classes of a SUMO model's vehicles whose fixed routes use the turn."""
    return frozenset(network.sumo.fixed_turns.get((edges[0], edges[1]), ()) if network.sumo else ())


def _list_stranded_classes(network: Network, edges: tuple[int, ...]) -> list[str]:
    """Return the classes of a SUMO model's vehicles that need the turn, and for which it cannot stay open."""
    classes = _get_fixed_route_classes(network, edges)
    # SUMO holds a connection's permissions in its internal lane.
    return sorted(classes - _EXEMPT_CLASSES if network.sumo and network.sumo.has_internal_lanes else classes)
