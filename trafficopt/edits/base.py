"""The interface that each kind of edit implements."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from trafficopt.network.arrays import Floats
from trafficopt.network.model import Network
from trafficopt.network.state import NetworkState, StateDelta


def normalize_keyword(value: object) -> object:
    """Return a key or keyword of a plan file in lower case with underscores. Other types are returned unchanged."""
    return "_".join(value.lower().replace("-", " ").split()) if isinstance(value, str) else value


type Keyword[Value] = Annotated[Value, BeforeValidator(normalize_keyword)]
type OneOrMore[Value] = Annotated[
    list[Value], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


class PlanModel(BaseModel):
    """A JSON object of a plan file. Keys may have any letter case, and a null value counts as absent."""

    model_config = ConfigDict(
        extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {normalize_keyword(key): value for key, value in data.items() if value is not None}


class PlanEntry(PlanModel):
    """The fields that every edit has in a plan file. Each kind adds its own."""

    kind: Keyword[str]
    note: str = ""


class UnitCost(NamedTuple):
    """A kind's cost in euros, as a row of the `unit_costs` table."""

    per_edit_eur: float
    per_km_eur: float
    per_signal_eur: float
    basis: str


class EditDescription(NamedTuple):
    """An instruction that a technician can carry out, and the names of its location."""

    sentence: str
    street: str
    from_street: str
    to_street: str


class EditLocation(NamedTuple):
    """The part of the network that an edit changes, for maps and tables."""

    type: Literal["section", "movement", "approach", "junction"]
    edges: tuple[int, ...]  # in driving order; for "junction", the open edges that end at `junctions`
    junctions: tuple[int, ...]  # empty for "section"


@dataclass(frozen=True)
class Edit(ABC):
    """One change to a network. A subclass is a frozen dataclass, whose further fields are the edit's parameters.

    `edges` is its location. Every junction that `apply` affects must be at an end of one of them.
    """

    edges: tuple[int, ...]

    kind: ClassVar[str]  # its name in plan files and in the rule packs
    title: ClassVar[str]  # for menus
    group: ClassVar[str] = "street"  # the name under which --edit-kinds selects it with similar kinds
    is_searched: ClassVar[bool] = True  # if not, only a plan file can specify it
    changes_bus_lanes: ClassVar[bool] = False  # if so, it is searched only on request or for person time
    order: ClassVar[int] = 100  # its position among the kinds
    requirement: ClassVar[str]  # completes "It needs ..."
    unit_cost: ClassVar[UnitCost]
    entry_schema: ClassVar[type[PlanEntry]]

    @classmethod
    @abstractmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterable[Self]:
        """Yield every edit of this kind that is applicable to the base state, whatever the rules say.

        `flows` has each movement's vehicles per hour in its busier period. Useless edits may be omitted.
        """

    @classmethod
    @abstractmethod
    def from_entry(cls, entry: Any, network: Network) -> Self:
        """Return the edit that an instance of `entry_schema` names. Raises `InputError` if `network` lacks it."""

    @abstractmethod
    def to_entry(self, network: Network) -> dict[str, Any]:
        """Return the JSON object from which `from_entry` restores this edit."""

    @abstractmethod
    def apply(self, state: NetworkState) -> StateDelta:
        """Return the values that this edit sets in `state`. Raises `InputError` if it is not applicable."""

    @abstractmethod
    def describe(self, network: Network) -> EditDescription:
        """Return the edit as an instruction."""

    def estimate_cost(self, network: Network, unit_cost: UnitCost) -> float:
        """Return the cost in euros. `unit_cost` is the user's row for this kind, or else the class's own."""
        return unit_cost.per_edit_eur

    def locate(self, state: NetworkState) -> EditLocation:
        """Return the location, from `edges` and the elements of the arrays that `apply` sets in `state`."""
        network = state.network
        elements = {vars(NetworkState)[name].element for name, values in self.apply(state).items() if values}
        ends = tuple(dict.fromkeys(map(network.target.item, self.edges)))
        if "movement" in elements and len(self.edges) == 2 and network.source[self.edges[1]] == ends[0]:
            return EditLocation("movement", self.edges, ends[:1])
        if "edge" in elements:
            return EditLocation("section", self.edges, ())
        if "junction" not in elements and len(self.edges) == 1:
            return EditLocation("approach", self.edges, ends)
        entries = (arm ^ 1 for junction in ends for arm in network.leaving[junction])
        return EditLocation("junction", tuple(entry for entry in entries if state.lanes[entry]), ends)

    @property
    def segments(self) -> list[int]:
        """The segments of `edges`."""
        return [edge >> 1 for edge in self.edges]

    @property
    def resources(self) -> Iterable[Hashable]:
        """What no other edit of the same plan may change. An integer is a segment."""
        return self.segments
