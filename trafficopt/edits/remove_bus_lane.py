"""Opens a bus lane to all traffic."""

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.bus_lane_edit import BusLaneEdit
from trafficopt.edits.registry import register_edit_kind


@register_edit_kind
class RemoveBusLane(BusLaneEdit):
    """The search never proposes it, because the loss to taxis and to lines that are not simulated is unknown."""

    kind, title, order = "remove_bus_lane", Message("Open the bus lane to all traffic"), 23
    requirement = "a bus lane beside a car lane in the same direction"
    instruction = Message("Open the bus lane to all traffic on {location}")
    unit_cost = UnitCost(2000, 15_000, 3000, Message("assumed: markings and signs removed"))

    @staticmethod
    def compute_lanes(car_lane_count: int, bus_lane_count: int) -> tuple[int, int] | None:
        return (car_lane_count + 1, bus_lane_count - 1) if bus_lane_count else None
