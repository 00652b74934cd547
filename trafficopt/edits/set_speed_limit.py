"""Sets the speed limit of a street or an area."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import shapely
from pydantic import Field

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.edits.base import EditDescription, UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.street_set_edit import StreetSetEdit, StreetSetEntry
from trafficopt.network.model import RANK, Network
from trafficopt.network.sections import Section
from trafficopt.network.state import NetworkState, StateDelta

_SPEED_TOLERANCE_MPS = 0.05  # networks round a limit to different precisions


class SpeedLimitEntry(StreetSetEntry):
    speed_kph: float = Field(ge=5, le=130, title="Speed limit, km/h")
    polygon: Annotated[list[tuple[float, float]], Field(min_length=3, max_length=10_000)] | None = None

    def find_edges(self, network: Network) -> tuple[tuple[int, ...], Section]:
        """With `polygon`, select the segments that have their midpoint in it and a higher limit, below trunk roads."""
        if not self.polygon:
            return super().find_edges(network)
        if self.street or self.start or self.end or self.through or self.way or self.edge or self.direction != "both":
            raise InputError('"polygon" cannot be combined with a street or a "direction". Remove one of them.')
        polygon, coordinate_system = shapely.Polygon(self.polygon), network.coordinate_system
        if not polygon.is_valid:
            raise InputError('"polygon" intersects itself. List the vertices in order along the boundary.')
        area = coordinate_system.project_geometry(polygon) if coordinate_system else polygon
        if not (np.isfinite(area.bounds).all() and (is_inside := shapely.intersects_xy(area, network.midpoints)).any()):
            vertex = "[longitude, latitude]" if coordinate_system else "[x, y] in network coordinates"
            raise InputError(f'"polygon" contains no street. Specify each vertex as {vertex}.')
        is_faster = (network.base_state.speed_mps > self.speed_kph / 3.6 + _SPEED_TOLERANCE_MPS).reshape(-1, 2)
        if not len(segments := np.flatnonzero(is_inside & is_faster.any(axis=1) & (network.rank[::2] < RANK["trunk"]))):
            raise InputError(f'No street in "polygon" has a limit above {self.speed_kph:g} km/h, except trunk roads.')
        return tuple((2 * segments).tolist()), ()


@register_edit_kind
@dataclass(frozen=True, kw_only=True)
class SetSpeedLimit(StreetSetEdit):
    """A limit below the highest of the selection leaves the slower parts unchanged."""

    speed_kph: float

    kind, title, order = "set_speed_limit", Message("Set the speed limit"), 21
    requirement = "a street with another limit"
    unit_cost = UnitCost(1000, 3000, 0, Message("assumed: signs and markings, without traffic calming"))
    entry_schema = SpeedLimitEntry

    def apply(self, state: NetworkState) -> StateDelta:
        edges, limit_mps = np.array(self.directed_edges), round(self.speed_kph / 3.6, 2)
        excess_mps, is_open = state.speed_mps[edges] - limit_mps, state.network.base_state.lanes[edges] > 0
        is_changed = excess_mps > _SPEED_TOLERANCE_MPS
        if not (is_changed & is_open).any():
            is_changed = excess_mps < -_SPEED_TOLERANCE_MPS
        if not (is_changed & is_open).any():
            reason = f"has {self.speed_kph:g} km/h already" if is_open.any() else "has no lane in that direction"
            raise InputError(
                f"{self.kind} needs {self.requirement}, but {state.network.get_label(self.edges[0])} {reason}."
            )
        return {"speed_mps": dict.fromkeys(edges[is_changed].tolist(), limit_mps)}

    def describe(self, network: Network) -> EditDescription:
        description = self.describe_location(network)
        sentence = Message(
            "Set the speed limit to {speed:g} km/h on {location}", speed=self.speed_kph, location=description.sentence
        )
        return description._replace(sentence=sentence)

    @property
    def resources(self) -> list[Hashable]:
        return [("speed_mps", edge) for edge in self.directed_edges]
