"""Base class for the kinds that add or remove a bus lane."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from trafficopt.core.errors import InputError
from trafficopt.edits.base import EditDescription
from trafficopt.edits.street_set_edit import StreetSetEdit, StreetSetEntry
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta


@dataclass(frozen=True, kw_only=True)
class BusLaneEdit(StreetSetEdit):
    """Applies to those of its open directions that meet `requirement`."""

    instruction: ClassVar[str]  # a `Message` with `location`

    group, changes_bus_lanes = "bus", True
    entry_schema = StreetSetEntry

    @staticmethod
    @abstractmethod
    def compute_lanes(car_lane_count: int, bus_lane_count: int) -> tuple[int, int] | None:
        """Return the car lanes and the bus lanes of an open direction after the edit; None if it is not applicable."""

    def apply(self, state: NetworkState) -> StateDelta:
        counts_by_edge = {
            edge: counts
            for edge in self.directed_edges
            if state.lanes[edge] and (counts := self.compute_lanes(state.lanes.item(edge), state.bus_lanes.item(edge)))
        }
        if not counts_by_edge:
            raise InputError(
                f"{self.kind} needs {self.requirement}, but {state.network.get_label(self.edges[0])} has none. "
                "Check the direction."
            )
        return {
            "lanes": {edge: lane_count for edge, (lane_count, _) in counts_by_edge.items()},
            "bus_lanes": {edge: lane_count for edge, (_, lane_count) in counts_by_edge.items()},
        }

    def describe(self, network: Network) -> EditDescription:
        description = self.describe_location(network)
        return description._replace(sentence=self.instruction.format(location=description.sentence))
