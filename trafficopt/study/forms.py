"""A description of an input form, which the what-if page renders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trafficopt.network.model import Network


@dataclass(frozen=True)
class Choice:
    label: str
    value: Any


@dataclass(frozen=True)
class FormField:
    """One input. The value of "choices" is a list; that of "list" holds its `items`, joined by any `separator`."""

    name: str
    label: str
    type: Literal["number", "text", "boolean", "choice", "choices", "list"]
    value: Any = None
    is_required: bool = False
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[Choice, ...] = ()
    items: tuple[FormField, ...] = ()
    separator: str = ""
    hint: str = ""

    @property
    def default_value(self) -> Any:
        """The value that the field has until the user changes it."""
        values = [item.value for item in self.items]
        return self.separator.join(values) if self.separator else values or self.value


@dataclass(frozen=True)
class Form:
    """Its result is one object: the `fixed` values, and the value of each field that is not empty."""

    title: str
    fixed: dict[str, Any]
    fields: tuple[FormField, ...] = ()

    @property
    def default_values(self) -> dict[str, Any]:
        """The result if the user changes no field."""
        return self.fixed | {field.name: field.default_value for field in self.fields}


def compute_compass_index(network: Network, edges: Sequence[int], point_count: int = 8) -> int:
    """Return the direction from the start of `edges` to their end, in 1/`point_count` turns anticlockwise from east."""
    dx, dy = network.get_shape(edges[-1])[-1] - network.get_shape(edges[0])[0]
    return round(point_count * math.atan2(dy, dx) / math.tau) % point_count
