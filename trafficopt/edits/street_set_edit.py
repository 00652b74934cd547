"""Base class for the kinds that apply to any set of streets: a section, a whole street or an area."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

from pydantic import Field

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.edits.base import EditDescription, Keyword
from trafficopt.edits.section_edit import SectionEdit
from trafficopt.edits.section_entry import SectionEntry
from trafficopt.network.model import Network
from trafficopt.network.section_lookup import find_section_by_street, find_street_segments
from trafficopt.network.sections import Section, reverse_section

_MAX_NAMED_STREET_COUNT = 3


class StreetSetEntry(SectionEntry):
    """A section, or with `street` alone all of that street."""

    direction: Keyword[Literal["forward", "backward", "both"]] = Field("both", title="Direction")  # type: ignore[assignment]

    def find_edges(self, network: Network) -> tuple[tuple[int, ...], Section]:
        """Return one edge of each selected segment, and the named section, which is empty for a whole street."""
        is_one_direction = self.direction != "both"
        if self.street and not (self.start or self.end or self.through or self.way or self.edge):
            if is_one_direction:
                raise InputError(f'"direction" is {self.direction}, which needs a section. Add "from" and "to".')
            return tuple(2 * segment for segment in find_street_segments(network, self.street)), ()
        section = self.find_section(network, is_directed=is_one_direction)
        edges = section = reverse_section(section) if self.direction == "backward" else section
        if self.street and not (is_one_direction or self.through or self.way or self.edge):
            # On a divided road, the opposite direction is another carriageway.
            edges += find_section_by_street(network, self.street, self.end, self.start, is_backward=False)
        edges += tuple(copy for edge in edges for copy in _list_parallel_copies(network, edge))
        return tuple({edge >> 1: edge for edge in reversed(edges)}.values())[::-1], section

    def serialize_fields(self) -> str:
        """Return the specified fields, except the note, as JSON."""
        return self.model_dump_json(by_alias=True, exclude_unset=True, exclude={"note"})


@dataclass(frozen=True, kw_only=True)
class StreetSetEdit(SectionEdit):
    """`edges` has one edge of each segment, and need not be a path."""

    is_one_direction: bool = False  # if not, the edit also applies to the opposite edges
    section: Section = field(default=(), compare=False)  # the named path, for the description
    entry_json: str = field(default="", compare=False)  # the plan entry, if `edges` came from its locators

    group, is_searched = "works", False
    sentence = Message("{street} between {start} and {end}")

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Any) -> Iterable[Self]:
        return ()

    @classmethod
    def from_entry(cls, entry: StreetSetEntry, network: Network) -> Self:  # type: ignore[override]
        """A subclass's own fields are read from the fields of `entry` that have the same names."""
        edges, section = entry.find_edges(network)
        return cls(
            edges,
            is_one_direction=entry.direction != "both",
            section=section,
            entry_json=entry.serialize_fields(),
            **entry.model_dump(include={edit_field.name for edit_field in fields(cls)}),
        )

    def to_entry(self, network: Network) -> dict[str, Any]:
        if self.entry_json:
            return json.loads(self.entry_json)
        return super().to_entry(network) | {"direction": "forward" if self.is_one_direction else "both"}

    @property
    def directed_edges(self) -> list[int]:
        """The edges to which the edit applies, open or not."""
        return [edge ^ side for edge in self.edges for side in range(1 if self.is_one_direction else 2)]

    def describe_location(self, network: Network) -> EditDescription:
        """Return the description, with a phrase for the location as its `sentence`."""
        if self.section:
            description = SectionEdit.describe(replace(self, edges=self.section), network)
            if not self.is_one_direction:
                return description
            _, street, start, end = description
            phrase = Message("{street} in the direction from {start} to {end}", street=street, start=start, end=end)
            return description._replace(sentence=phrase)
        longest_first = sorted(
            self.edges, key=lambda edge: (not network.get_street(edge).name, -network.length_m[edge])
        )
        labels = list(dict.fromkeys(map(network.get_label, longest_first)))
        names = ", ".join(labels[:_MAX_NAMED_STREET_COUNT])
        if (count := len(labels) - _MAX_NAMED_STREET_COUNT) > 0:
            names = Message(
                "{names} and {count} other street", "{names} and {count} other streets", names=names, count=count
            )
        return EditDescription(names, labels[0], "", "")


def _list_parallel_copies(network: Network, edge: int) -> list[int]:
    """Return the edges that duplicate `edge` to model a turn restriction via its way."""
    ways = {way for way, _ in network.segments[edge >> 1].ways}
    return [
        other
        for other in network.leaving[network.source[edge]]
        if network.get_street(edge).via_restriction and network.target[other] == network.target[edge]
        if {way for way, _ in network.segments[other >> 1].ways} == ways
    ]
