"""Closes a street: wholly, in one direction, or to through traffic."""

from dataclasses import dataclass

from pydantic import Field

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.edits.base import EditDescription, UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.street_set_edit import StreetSetEdit, StreetSetEntry
from trafficopt.network.closures import Closure, extend_closure
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta


class CloseStreetEntry(StreetSetEntry):
    through_traffic_only: bool = Field(False, title="To through traffic only")


@register_edit_kind
@dataclass(frozen=True, kw_only=True)
class CloseStreet(StreetSetEdit):
    """Also closes the edges that lead only to the closed ones, or only from them."""

    through_traffic_only: bool = False

    kind, title, order = "close_street", Message("Close the street"), 20
    requirement = "a direction that is open to cars"
    unit_cost = UnitCost(5000, 4000, 3000, Message("assumed: barriers and diversion signs; signals reprogrammed"))
    entry_schema = CloseStreetEntry

    def apply(self, state: NetworkState) -> StateDelta:
        # An edge that an earlier closure included is closed again, so that the order of closures does not matter.
        if not (edges := [edge for edge in self.directed_edges if state.lanes[edge] or state.closure[edge]]):
            raise InputError(
                f"{self.kind} needs {self.requirement}, but {state.network.get_label(self.edges[0])} has no lane in "
                "that direction. Check the direction."
            )
        closure = Closure.THROUGH_TRAFFIC if self.through_traffic_only else Closure.ALL_TRAFFIC
        edges = extend_closure(state, edges)
        return {
            "lanes": dict.fromkeys(edges, 0),
            "closure": {edge: max(int(closure), state.closure.item(edge)) for edge in edges},
        }

    def describe(self, network: Network) -> EditDescription:
        description = self.describe_location(network)
        sentence = (
            Message("Close {location} to through traffic") if self.through_traffic_only else Message("Close {location}")
        )
        return description._replace(sentence=sentence.format(location=description.sentence))
