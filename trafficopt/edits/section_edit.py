"""Base classes for the kinds that change a section of street."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.edits.base import Edit, EditDescription, UnitCost
from trafficopt.edits.section_entry import SectionEntry, serialize_section
from trafficopt.network.arrays import Floats
from trafficopt.network.junction_names import COMPASS_POINTS
from trafficopt.network.model import Network, Street
from trafficopt.network.sections import find_open_sections, list_cross_streets, reverse_section
from trafficopt.network.state import NetworkState, StateDelta


@dataclass(frozen=True)
class SectionEdit(Edit):
    """`edges` run along the section, in the direction that the edit concerns."""

    entry_schema: ClassVar[type[SectionEntry]] = SectionEntry
    sentence: ClassVar[str]  # a `Message` with `street`, `start` and `end`
    is_directed: ClassVar[bool] = True  # if not, the edit applies to whichever direction is open

    @classmethod
    def from_entry(cls, entry: SectionEntry, network: Network) -> Self:
        edges = entry.find_section(network, is_directed=cls.is_directed)
        is_backward = entry.direction == "backward" if cls.is_directed else not network.base_state.lanes[edges[0]]
        return cls(reverse_section(edges) if is_backward else edges)

    def to_entry(self, network: Network) -> dict[str, Any]:
        return {"kind": self.kind} | serialize_section(network, self.edges)

    def describe(self, network: Network) -> EditDescription:
        first, last_reversed = self.edges[0], self.edges[-1] ^ 1
        start, end = _format_end_name(network, first, last_reversed), _format_end_name(network, last_reversed, first)
        street = network.get_label(first)
        if not (network.get_street(first).name or network.segments[first >> 1].ways):
            street = ", ".join(network.edge_ids[edge] for edge in self.edges)  # the label may be the opposite edge's id
        return EditDescription(self.sentence.format(street=street, start=start, end=end), street, start, end)

    def estimate_cost(self, network: Network, unit_cost: UnitCost) -> float:
        """Return the fixed cost, plus that of the section's length and of each signal along it."""
        length_km = sum(min(network.segments[segment].length_m) for segment in self.segments) / 1000
        junctions = network.source.item(self.edges[0]), *map(network.target.item, self.edges)
        signal_count = sum(network.junctions[junction].signal for junction in junctions)
        return unit_cost.per_edit_eur + unit_cost.per_km_eur * length_km + unit_cost.per_signal_eur * signal_count


@dataclass(frozen=True)
class LaneEdit(SectionEdit):
    """Changes the lane counts of each segment of a section by one function."""

    @staticmethod
    @abstractmethod
    def compute_lanes(street: Street, lanes_along: int, lanes_against: int) -> tuple[int, int] | None:
        """Return the lane counts along and against the edit's direction, or None if the edit is not applicable."""

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        lanes = network.base_state.lanes.tolist()
        for edges in find_open_sections(network):
            if all(cls.compute_lanes(network.get_street(edge), lanes[edge], lanes[edge ^ 1]) for edge in edges):
                yield cls(edges)

    def apply(self, state: NetworkState) -> StateDelta:
        lanes: dict[int, int] = {}
        for edge in self.edges:
            along, against = (lanes.get(side, state.lanes.item(side)) for side in (edge, edge ^ 1))
            if not (lane_counts := self.compute_lanes(state.network.get_street(edge), along, against)):
                raise InputError(
                    f"{self.kind} needs {self.requirement}, but {state.network.get_label(edge)} has {along} lane(s) in "
                    f"that direction and {against} in the other. Check the kind and the direction, or name a shorter "
                    "section."
                )
            lanes[edge], lanes[edge ^ 1] = lane_counts
        return {"lanes": lanes}


def _format_end_name(network: Network, edge: int, far_edge: int) -> str:
    """Return a name for the start of `edge`, on a section whose other end is the start of `far_edge`."""
    if names := list_cross_streets(network, edge):
        return names[0]
    if not network.segments[edge >> 1].ways:
        return Message("junction {id}", id=network.junctions[network.source[edge]].id)
    dx, dy = network.get_shape(far_edge)[0] - network.get_shape(edge)[0]
    return Message(
        "the {direction} end", direction=COMPASS_POINTS[round(math.degrees(math.atan2(dy, dx)) / 45 + 4) % 8]
    )
