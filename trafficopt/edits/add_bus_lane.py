"""Reserves the kerb lane for buses, or adds a lane for them where cars have only one."""

from collections.abc import Iterator
from typing import Self

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.bus_lane_edit import BusLaneEdit
from trafficopt.edits.registry import register_edit_kind
from trafficopt.network.arrays import Floats
from trafficopt.network.model import Network
from trafficopt.network.sections import find_open_sections, reverse_section


@register_edit_kind
class AddBusLane(BusLaneEdit):
    kind, title, order, is_searched = "add_bus_lane", Message("Add a bus lane"), 22, True
    requirement = "an open direction without a bus lane"
    instruction = Message("Add a bus lane on {location}")
    unit_cost = UnitCost(5000, 50_000, 8000, Message("assumed: markings and signs, without enforcement cameras"))

    @staticmethod
    def compute_lanes(car_lane_count: int, bus_lane_count: int) -> tuple[int, int] | None:
        return None if bus_lane_count else (max(car_lane_count - 1, 1), 1)

    @classmethod
    def enumerate_candidates(cls, network: Network, flows: Floats) -> Iterator[Self]:
        """Yield the sections that simulated buses use throughout, in each direction and in both."""
        base = network.base_state
        is_eligible = network.has_simulated_buses & (base.lanes > 0) & (base.bus_lanes == 0)
        for edges in find_open_sections(network):
            if is_eligible[list(edges)].all():
                yield cls(edges, is_one_direction=True, section=edges)
                if edges < (opposite := reverse_section(edges)) and is_eligible[list(opposite)].all():
                    yield cls(edges, section=edges)
