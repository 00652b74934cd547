"""Adds one lane within the existing carriageway."""

from trafficopt.core.messages import Message
from trafficopt.edits.base import UnitCost
from trafficopt.edits.registry import register_edit_kind
from trafficopt.edits.section_edit import LaneEdit
from trafficopt.network.model import Street


@register_edit_kind
class AddLane(LaneEdit):
    kind, title, order = "add_lane", Message("Add a lane"), 5
    requirement = "a street that is open in that direction"
    sentence = Message("Add a lane on {street} from {start} to {end}")
    unit_cost = UnitCost(5000, 40_000, 8000, Message("assumed: parking cleared and markings redrawn; no kerb is moved"))

    @staticmethod
    def compute_lanes(street: Street, lanes_along: int, lanes_against: int) -> tuple[int, int] | None:
        return (lanes_along + 1, lanes_against) if lanes_along else None
